//! A relay with one outbox and nothing to do.

use anyhow::Result;

use crate::bench::events::Events;
use crate::bench::outbox::Outbox;
use crate::bench::report::{Row, Target, Unit};
use crate::bench::{Bench, idling};

pub async fn run(bench: &Bench) -> Result<Vec<Row>> {
    let events = Events::new(1000);
    let outbox = Outbox::loaded(bench, events).await?;
    let cost = idling::measure(bench, &outbox.table.database, events, || outbox.start(bench)).await?;
    Ok(vec![
        Row::new("Idle, CPU", Unit::PercentOfCore, cost.percent_of_core).target(Target::Below(1.0)),
        Row::new("Idle, queries", Unit::PerSecond("queries"), cost.queries_per_second)
            .target(Target::AtMost(25.0)),
    ])
}
