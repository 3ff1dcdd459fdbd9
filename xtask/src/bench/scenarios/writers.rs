//! pgbench runs a business transaction, which updates an order and inserts an event, against sendoff's
//! table and against a usual one. Both make their own ids. No relay runs: this is the cost of the table
//! alone, and the usual one is spared the updates that its relay would make.

use std::fs;

use anyhow::{Context, Result};
use testkit::process;
use testkit::scratch::Scratch;

use crate::bench::Bench;
use crate::bench::events::AGGREGATES;
use crate::bench::outbox::Outbox;
use crate::bench::report::{Row, Target, Unit};
use crate::bench::servers::settle;
use crate::bench::statistics::alternate;

const WRITERS: &str = "16";

const SCHEMA: &str = "
    CREATE TABLE orders (id integer PRIMARY KEY, version bigint NOT NULL DEFAULT 0) WITH (fillfactor = 70);
    CREATE TABLE usual_outbox (
        id uuid PRIMARY KEY DEFAULT gen_random_uuid(), event_type text NOT NULL, aggregate_type text NOT NULL,
        aggregate_id text NOT NULL, payload jsonb NOT NULL, created_at timestamptz NOT NULL DEFAULT now(),
        published_at timestamptz);
    CREATE INDEX ON usual_outbox (created_at) WHERE published_at IS NULL";

pub async fn run(bench: &Bench) -> Result<Vec<Row>> {
    let database = Outbox::create(bench).await?.table.database;
    let orders = format!("{SCHEMA}; INSERT INTO orders SELECT generate_series(1, {AGGREGATES})");
    database.connect().await.batch_execute(&orders).await?;

    let dir = Scratch::new("pgbench");
    let rate = async |table: &str| -> Result<f64> {
        let script = format!(
            "\\set order random(1, {AGGREGATES})
            BEGIN;
            UPDATE orders SET version = version + 1 WHERE id = :order;
            INSERT INTO {table} (event_type, aggregate_type, aggregate_id, payload)
            VALUES ('order.paid', 'order', 'ord_' || :order, :payload);
            COMMIT;"
        );
        fs::write(dir.join("script"), script)?;
        let mut pgbench = bench.servers.postgres.command("pgbench");
        pgbench.args(["--no-vacuum", "--protocol=prepared", "--time=1", "--client", WRITERS]);
        pgbench.arg(format!("--define=payload={}", bench.events.payload(0))).arg("--file");
        let output = process::run(pgbench.arg(dir.join("script")).arg(database.name()))?;
        let rate =
            output.lines().find_map(|line| line.strip_prefix("tps = ")?.split(' ').next()?.parse().ok());
        rate.with_context(|| format!("pgbench gave no rate:\n{output}"))
    };
    settle()?;
    // Many short rounds even out a noisy machine better than a few long ones.
    let rounds = bench.period(9).as_secs() as usize;
    let [ours, usual] =
        alternate(rounds, async || rate("sendoff_events").await, async || rate("usual_outbox").await).await?;
    Ok(vec![
        Row::new(format!("The application, with {WRITERS} writers"), Unit::PerSecond("transactions"), ours)
            .against("a usual outbox table", usual)
            .target(Target::AtLeast(0.95)),
    ])
}
