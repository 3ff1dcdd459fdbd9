//! One relay with many outboxes, each a schema of one database, and nothing to do. Every tenant has
//! delivered an event before, which proves that the relay serves them all.

use std::fs;

use anyhow::Result;
use testkit::Relay;
use testkit::scratch::Scratch;

use crate::bench::events::Events;
use crate::bench::report::{Row, Unit};
use crate::bench::{Bench, idling, outbox};

const TENANTS: u64 = 200;

pub async fn run(bench: &Bench) -> Result<Vec<Row>> {
    let (database, events) = (bench.servers.postgres.database().await, Events::new(TENANTS));
    let client = database.connect().await;
    let mut config = format!("[pipelines.kafka]\nsink = '{}'\n", bench.servers.kafka.url());
    for tenant in 0..TENANTS {
        client.batch_execute(&format!("CREATE SCHEMA tenant_{tenant}")).await?;
        config +=
            &format!("[databases.tenant_{tenant}]\nurl = '{}'\nschema = 'tenant_{tenant}'\n", database.url());
    }
    let dir = Scratch::new("tenants");
    let file = dir.join("sendoff.toml").display().to_string();
    fs::write(&file, config)?;
    outbox::command(bench, &["init", "--config", &file]).await?;
    for tenant in 0..TENANTS {
        let insert = outbox::insert(events.sql(&tenant.to_string()));
        client.batch_execute(&format!("SET search_path = tenant_{tenant}; {insert}")).await?;
    }
    drop(client);

    let start = || Relay::start(&bench.binary, &["run", "--config", &file]);
    let cost = idling::measure(bench, &database, events, start).await?;
    let row =
        |what, unit, figure| Row::new(format!("Idle with {TENANTS} tenant schemas, {what}"), unit, figure);
    Ok(vec![
        row("CPU", Unit::PercentOfCore, cost.percent_of_core),
        row("queries", Unit::PerSecond("queries"), cost.queries_per_second),
        row("database connections", Unit::Count, cost.connections),
        row("peak memory", Unit::Bytes, cost.peak_rss),
    ])
}
