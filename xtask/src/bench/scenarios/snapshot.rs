//! Drains of one backlog take turns with and without a bystander: a transaction in the same database,
//! begun before the relay starts, that holds a snapshot and a transaction id until it has finished.

use anyhow::Result;

use crate::bench::Bench;
use crate::bench::report::{EVENTS_PER_SECOND, Row, Target};
use crate::bench::statistics::alternate;

const HOLD: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT pg_current_xact_id()";

pub async fn run(bench: &Bench) -> Result<Vec<Row>> {
    let outbox = bench.backlog().await?;
    let bystander = outbox.table.database.connect().await;
    let plain = async || Ok(outbox.drain(bench, bench.events).await?.rate);
    let held = async || {
        bystander.batch_execute(HOLD).await?;
        let rate = plain().await?;
        bystander.batch_execute("COMMIT").await?;
        Ok(rate)
    };
    let [held, plain] = alternate(5, held, plain).await?;
    Ok(vec![
        Row::new("Drain while an old snapshot is open", EVENTS_PER_SECOND, held)
            .against("without", plain)
            .target(Target::AtLeast(0.9)),
    ])
}
