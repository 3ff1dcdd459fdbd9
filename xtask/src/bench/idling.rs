//! What a relay costs while it has nothing to do.
//!
//! It first delivers some events, so that it holds every connection that it needs, and gets time to
//! calm down. CPU time is the kernel's count for all of its threads. Queries are counted in the
//! server's log, where every statement sent to this database shows, BEGIN and COMMIT too.

use anyhow::Result;
use testkit::{Database, Relay};
use tokio::time::{Instant, sleep};

use super::events::Events;
use super::{Bench, drain, outbox};

pub struct Idling {
    pub percent_of_core: f64,
    pub queries_per_second: f64,
    pub connections: f64,
    /// In bytes.
    pub peak_rss: f64,
}

/// The relay that `start` starts must owe `events`.
pub async fn measure(
    bench: &Bench,
    database: &Database,
    events: Events,
    start: impl FnOnce() -> Relay,
) -> Result<Idling> {
    // It applies to later sessions, so not to this one.
    let client = database.connect().await;
    client.batch_execute(&format!("ALTER DATABASE {} SET log_statement = 'all'", database.name())).await?;
    let (_, relay) = drain::measure(&bench.servers.kafka, events, async || Ok(start())).await?;
    sleep(bench.period(3)).await;

    let log_start = bench.servers.postgres.log().len();
    let (started, cpu_before) = (Instant::now(), relay.cpu_time());
    sleep(bench.period(10)).await;
    let (seconds, cpu) = (started.elapsed().as_secs_f64(), relay.cpu_time() - cpu_before);
    let log = bench.servers.postgres.log().split_off(log_start);
    let queries = log.matches("LOG:  statement: ").count() + log.matches("LOG:  execute ").count();

    let others = "SELECT count(*) - 1 FROM pg_stat_activity WHERE datname = current_database()";
    let idling = Idling {
        percent_of_core: 100.0 * cpu.as_secs_f64() / seconds,
        queries_per_second: queries as f64 / seconds,
        connections: client.query_one(others, &[]).await?.get::<_, i64>(0) as f64,
        peak_rss: relay.peak_rss() as f64,
    };
    outbox::stop(relay).await?;
    Ok(idling)
}
