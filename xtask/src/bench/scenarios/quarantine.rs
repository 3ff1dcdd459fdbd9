//! Drains of one backlog take turns with and without malformed headers on the first event of 1% of the
//! aggregates. Nothing of those aggregates may arrive, and the rate counts only the others' events.

use anyhow::{Result, ensure};

use crate::bench::Bench;
use crate::bench::events::{self, Events};
use crate::bench::report::{EVENTS_PER_SECOND, Row, Target};
use crate::bench::statistics::alternate;

pub async fn run(bench: &Bench) -> Result<Vec<Row>> {
    let outbox = bench.backlog().await?;
    let client = outbox.table.database.connect().await;
    let events = Events { held_aggregates: bench.events.aggregates / 100, ..bench.events };
    let first_events: Vec<_> = (0..events.held_aggregates).map(events::id).collect();
    let set_headers = async |headers: Option<&str>| {
        let sql = "UPDATE sendoff_events SET headers = $1 WHERE event_id = ANY($2) AND event_id <> ''";
        client.execute(sql, &[&headers, &first_events]).await
    };
    let troubled = async || {
        set_headers(Some("{malformed")).await?;
        let drain = outbox.deliver(bench, events).await?;
        let status = outbox.status(bench).await?;
        ensure!(
            status["quarantined"] == events.held_aggregates,
            "not all bad events are quarantined: {status}"
        );
        set_headers(None).await?;
        outbox.rewind(bench).await?;
        Ok(drain.rate)
    };
    let plain = async || Ok(outbox.drain(bench, bench.events).await?.rate);
    let [troubled, plain] = alternate(7, troubled, plain).await?;
    Ok(vec![
        Row::new("Drain of the rest, with 1% of aggregates quarantined", EVENTS_PER_SECOND, troubled)
            .against("none quarantined", plain)
            .target(Target::Above(0.9)),
    ])
}
