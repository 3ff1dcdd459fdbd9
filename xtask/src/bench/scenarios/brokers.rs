//! Three publishers fill a new server each, and what they stored is checked afterwards:
//!
//! - sendoff, draining the usual backlog;
//! - a bare publisher with no database, which keeps four batches of 500 in flight;
//! - the usual loop, which claims 100 rows with `FOR UPDATE SKIP LOCKED`, awaits each publish, marks the
//!   rows and commits. It gets a tenth of the events, being slow.
//!
//! Each is timed alike, by asking the server how many messages it holds.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::{StreamExt, TryStreamExt};
use testkit::Relay;

use crate::bench::Bench;
use crate::bench::brokers::{Broker, Publication};
use crate::bench::events::{Events, Sql};
use crate::bench::load::Table;
use crate::bench::outbox::stop;
use crate::bench::report::{EVENTS_PER_SECOND, Row, Target};
use crate::bench::servers::settle;
use crate::bench::topic::PATIENCE;

const BATCH: u64 = 500;
const BATCHES_IN_FLIGHT: usize = 4;

pub async fn run<B: Broker>(bench: &Bench) -> Result<Vec<Row>> {
    let (events, kafka) = (bench.events, bench.first_drain().await?.rate);
    let outbox = bench.backlog().await?;
    let mut relay = None;
    let ours = measure(events, async |broker: &B| {
        let args = ["run", "--database", &outbox.table.database.url(), "--sink", &broker.url()];
        relay = Some(Relay::start(&bench.binary, &args));
        Ok(())
    });
    let (ours, broker) = ours.await?;
    stop(relay.expect("it was started")).await?;
    outbox.rewind(bench).await?;
    drop(broker);

    let bare = measure(events, async |broker: &B| publish_bare(broker, events).await).await?.0;
    let few = Events::new(events.count / 10);
    let table = usual_table(bench, few).await?;
    let usual = measure(few, async |broker: &B| usual_loop(broker, &table).await).await?.0;

    let row = || Row::new(format!("Drain to {}", B::NAME), EVENTS_PER_SECOND, ours);
    let [to_bare, to_kafka] =
        [row().against("a bare pipelined publisher", bare), row().against("sendoff to Kafka", kafka)];
    let (lower, higher) = if bare <= kafka { (to_bare, to_kafka) } else { (to_kafka, to_bare) };
    Ok(vec![
        lower.target(Target::AtLeast(0.7)),
        higher,
        row().against("a SKIP LOCKED loop", usual).target(Target::AtLeast(2.0)),
    ])
}

/// Events a second, from the first look that finds any to the first that finds all.
async fn measure<B: Broker>(events: Events, publish: impl AsyncFnOnce(&B) -> Result<()>) -> Result<(f64, B)> {
    let broker = B::start().await?;
    settle()?;
    let watch = async {
        let (mut first, mut last) = (None, (0, Instant::now()));
        while last.0 < events.count {
            ensure!(last.1.elapsed() < PATIENCE, "{} stopped at {} events", B::NAME, last.0);
            tokio::time::sleep(Duration::from_millis(10)).await;
            let count = broker.count().await?;
            if count > last.0 {
                last = (count, Instant::now());
                first.get_or_insert(last);
            }
        }
        let first = first.expect("something arrived");
        ensure!(first.0 < last.0, "all arrived between two looks; use more --events");
        Ok((last.0 - first.0) as f64 / (last.1 - first.1).as_secs_f64())
    };
    let ((), rate) = tokio::try_join!(publish(&broker), watch)?;
    broker.check(events).await?;
    Ok((rate, broker))
}

async fn publish_bare(broker: &impl Broker, events: Events) -> Result<()> {
    let batch = |first: u64| (first..events.count.min(first + BATCH)).map(|n| Publication::new(events, n));
    let batches = futures_util::stream::iter((0..events.count).step_by(BATCH as usize));
    batches
        .map(|first| broker.publish(batch(first).collect()))
        .buffered(BATCHES_IN_FLIGHT)
        .try_collect()
        .await
}

async fn usual_table(bench: &Bench, events: Events) -> Result<Table> {
    let insert = |Sql { id, key, payload }| {
        format!("INSERT INTO outbox (id, key, payload) SELECT {id}, {key}, {payload}")
    };
    let table = Table { database: bench.servers.postgres.database().await, insert };
    let client = table.database.connect().await;
    let create = "CREATE TABLE outbox (seq bigserial PRIMARY KEY, id text, key text, payload text, sent_at timestamptz);
        CREATE INDEX ON outbox (seq) WHERE sent_at IS NULL";
    client.batch_execute(create).await?;
    table.load(events, 0..events.count).await?;
    client.batch_execute("VACUUM ANALYZE outbox").await?;
    Ok(table)
}

async fn usual_loop(broker: &impl Broker, table: &Table) -> Result<()> {
    let mut client = table.database.connect().await;
    let claim = "SELECT seq, id, key, payload FROM outbox WHERE sent_at IS NULL ORDER BY seq LIMIT 100 FOR UPDATE SKIP LOCKED";
    let claim = client.prepare(claim).await?;
    let mark = client.prepare("UPDATE outbox SET sent_at = now() WHERE seq = ANY($1)").await?;
    loop {
        let transaction = client.transaction().await?;
        let rows = transaction.query(&claim, &[]).await?;
        if rows.is_empty() {
            return Ok(());
        }
        for row in &rows {
            broker
                .publish(vec![Publication { id: row.get(1), key: row.get(2), payload: row.get(3) }])
                .await?;
        }
        transaction.execute(&mark, &[&Vec::<i64>::from_iter(rows.iter().map(|row| row.get(0)))]).await?;
        transaction.commit().await?;
    }
}
