//! sendoff against the loop that most teams write: lock a batch, send it, wait for Kafka, mark it, commit.
//!
//! Each run has a table of its own, loaded in the same way and with the partial index that both want. The
//! loop has one worker, as it must to keep any order, and sends only the id as a header. It is tried at
//! several batch sizes, and its best counts. Both are timed from their start.

use anyhow::Result;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseRecord, DefaultProducerContext, Producer, ThreadedProducer};
use testkit::wait::DEADLINE;
use tokio::task::JoinHandle;
use tokio_postgres::Client;

use crate::bench::drain::{self, Contender};
use crate::bench::events::Sql;
use crate::bench::load::Table;
use crate::bench::report::{EVENTS_PER_SECOND, Row, Target};
use crate::bench::{Bench, outbox, topic};

const BATCH_SIZES: [usize; 4] = [100, 1000, 5000, 20_000];

const SCHEMA: &str = "
    CREATE TABLE outbox (
        id uuid PRIMARY KEY, topic text NOT NULL, aggregate_id text NOT NULL, payload text NOT NULL,
        created_at timestamptz NOT NULL DEFAULT clock_timestamp(), published_at timestamptz,
        attempts integer NOT NULL DEFAULT 0, last_error text);
    CREATE INDEX ON outbox (created_at) WHERE published_at IS NULL";

pub async fn run(bench: &Bench) -> Result<Vec<Row>> {
    let (kafka, events) = (&bench.servers.kafka, bench.events);
    let table = loaded(bench).await?;
    let (ours, relay) =
        drain::measure(kafka, events, async || Ok(outbox::start(bench, &table, &["--table", "outbox"])))
            .await?;
    outbox::stop(relay).await?;
    let mut best = 0.0;
    for size in BATCH_SIZES {
        let client = loaded(bench).await?.database.connect().await;
        let mut config = kafka.client_config();
        config.set("enable.idempotence", "true").set("linger.ms", "1").set("socket.nagle.disable", "true");
        let producer = config.create()?;
        let start = async || Ok(Loop { size, task: tokio::spawn(skip_locked(client, producer, size)) });
        best = drain::measure(kafka, events, start).await?.0.rate_from_start.max(best);
    }
    let row = Row::new("Draining a `published_at` table", EVENTS_PER_SECOND, ours.rate_from_start);
    Ok(vec![row.against("the SKIP LOCKED loop at its best batch size", best).target(Target::AtLeast(2.0))])
}

async fn loaded(bench: &Bench) -> Result<Table> {
    let insert = |Sql { id, key, payload }| {
        format!("INSERT INTO outbox SELECT {id}::uuid, '{}', {key}, {payload}", topic::NAME)
    };
    let table = Table { database: bench.servers.postgres.database().await, insert };
    let client = table.database.connect().await;
    client.batch_execute(SCHEMA).await?;
    table.load_in_bulk(bench.events, 0..bench.events.count).await?;
    client.batch_execute("ANALYZE outbox").await?;
    Ok(table)
}

async fn skip_locked(
    mut client: Client,
    producer: ThreadedProducer<DefaultProducerContext>,
    size: usize,
) -> Result<()> {
    let lock = format!(
        "SELECT id::text, topic, aggregate_id, payload FROM outbox WHERE published_at IS NULL
         ORDER BY created_at LIMIT {size} FOR UPDATE SKIP LOCKED"
    );
    loop {
        let transaction = client.transaction().await?;
        let rows = transaction.query(&lock, &[]).await?;
        if rows.is_empty() {
            drop(transaction);
            return std::future::pending().await;
        }
        let ids: Vec<&str> = rows.iter().map(|row| row.get(0)).collect();
        for (row, id) in rows.iter().zip(&ids) {
            let headers = OwnedHeaders::new().insert(Header { key: "id", value: Some(*id) });
            let record =
                BaseRecord::<str, str>::to(row.get(1)).key(row.get(2)).payload(row.get(3)).headers(headers);
            producer.send(record).map_err(|(error, _)| error)?;
        }
        // Looking this often keeps the wait itself from costing the loop anything.
        let since = std::time::Instant::now();
        while producer.in_flight_count() > 0 {
            anyhow::ensure!(since.elapsed() < DEADLINE, "Kafka does not answer");
            std::thread::sleep(std::time::Duration::from_micros(100));
        }
        transaction
            .execute("UPDATE outbox SET published_at = now() WHERE id = ANY ($1::text[]::uuid[])", &[&ids])
            .await?;
        transaction.commit().await?;
    }
}

struct Loop {
    size: usize,
    task: JoinHandle<Result<()>>,
}

impl Drop for Loop {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Contender for Loop {
    fn name(&self) -> String {
        format!("SKIP LOCKED, {} a batch", self.size)
    }

    fn is_running(&mut self) -> bool {
        !self.task.is_finished()
    }

    fn log(&self) -> String {
        "a statement or a send failed".into()
    }

    fn peak_rss(&self) -> u64 {
        0
    }
}
