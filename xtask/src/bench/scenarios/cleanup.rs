//! One backlog is drained, replayed and pruned. All three are timed from the start of their first
//! command, so the counting that `replay` and `prune` do beforehand is included. A checkpoint precedes
//! the pruning, since old rows cost a full-page write to delete.

use std::time::Instant;

use anyhow::{Result, ensure};

use crate::bench::report::{EVENTS_PER_SECOND, Row, Target};
use crate::bench::servers::settle;
use crate::bench::{Bench, drain, outbox};

pub async fn run(bench: &mut Bench) -> Result<Vec<Row>> {
    let outbox = bench.take_backlog().await?;
    let (bench, events) = (&*bench, bench.events);
    let drained = outbox.deliver(bench, events).await?;

    let replay = async || outbox.command(bench, &["replay", "--yes"]).await.map(|_| outbox.start(bench));
    let (replayed, relay) = drain::measure(&bench.servers.kafka, events, replay).await?;
    outbox::stop(relay).await?;
    // Closes the replay, in case the relay was stopped just before it could.
    outbox.command(bench, &["run", "--once", "--sink", &bench.servers.kafka.url()]).await?;

    let client = outbox.table.database.connect().await;
    client.batch_execute("CHECKPOINT").await?;
    settle()?;
    let started = Instant::now();
    outbox.command(bench, &["prune", "--older-than", "0s", "--yes"]).await?;
    let pruned = events.count as f64 / started.elapsed().as_secs_f64();
    // The newest event stays, as the position's anchor.
    let left: i64 = client.query_one("SELECT count(*) FROM sendoff_events", &[]).await?.get(0);
    ensure!(left <= 1, "prune left {left} events");

    let row = |measure, rate| {
        Row::new(measure, EVENTS_PER_SECOND, rate)
            .against("drain from process start", drained.rate_from_start)
            .target(Target::AtLeast(0.5))
    };
    Ok(vec![row("Replay", replayed.rate_from_start), row("Clean-up", pruned)])
}
