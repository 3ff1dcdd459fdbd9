//! `status` over a large table of which half is owed, from the process's start to its end. The table
//! has never been vacuumed or analysed. An answer counts only if its backlog is within 1% of the truth.

use std::time::Instant;

use anyhow::{Result, ensure};

use crate::bench::Bench;
use crate::bench::report::{Row, Target, Unit, grouped};
use crate::bench::servers::settle;
use crate::bench::statistics::percentile;

const CALLS: usize = 11;

pub async fn run(bench: &Bench) -> Result<Vec<Row>> {
    let table = bench.large_table().await?;
    let (rows, owed) = (table.events.count, table.events.count / 2);
    settle()?;
    let mut times = Vec::new();
    for _ in 0..CALLS {
        let started = Instant::now();
        let status = table.outbox.status(bench).await?;
        times.push(1000.0 * started.elapsed().as_secs_f64());
        let is_near = status["pending"].as_u64().is_some_and(|pending| pending.abs_diff(owed) <= owed / 100);
        ensure!(is_near, "{owed} events are pending, but status says {status}");
    }
    let row = |which, percent| {
        let measure =
            format!("`status` over {} rows, {} owed, {which} of {CALLS}", grouped(rows), grouped(owed));
        Row::new(measure, Unit::Milliseconds, percentile(&times, percent))
    };
    Ok(vec![row("median", 50).target(Target::AtMost(100.0)), row("slowest", 100)])
}
