//! The kernel's high-water mark of resident memory, from the process's start to the end of a drain.
//! Debezium would need minutes for ten times the backlog, so its figure is for the usual one in both rows.

use anyhow::Result;

use crate::bench::Bench;
use crate::bench::report::{EVENTS_PER_SECOND, Row, Target, Unit, grouped};

pub async fn run(bench: &Bench) -> Result<Vec<Row>> {
    let usual = bench.first_drain().await?;
    let peer = bench.tuned_peer().await?.map(|drain| drain.peak_rss);
    let table = bench.large_table().await?;
    let (large, count) = (table.outbox.drain(bench, table.events).await?, grouped(table.events.count));
    let target = Target::AtMost(0.1);
    Ok(vec![
        Row::new("Peak memory", Unit::Bytes, usual.peak_rss).against("Debezium tuned", peer).target(target),
        Row::new(format!("Peak memory, backlog of {count}"), Unit::Bytes, large.peak_rss)
            .against("Debezium tuned, on the usual backlog", peer)
            .target(target),
        Row::new(format!("Drain, backlog of {count} loaded in bulk"), EVENTS_PER_SECOND, large.rate),
    ])
}
