//! The peer: Debezium's PostgreSQL connector and outbox router, on a standalone Kafka Connect worker.
//!
//! The worker has the JVM options of Connect's own start script. Whatever the tuning, the payload is a
//! `text` column and the converters pass strings through: that is the least work for Debezium, and puts
//! the same bytes on the wire as sendoff does. Its slot exists before the backlog is written, so it
//! streams the backlog from the WAL as it would after an outage.

use anyhow::Result;
use testkit::debezium;

use super::Bench;
use super::drain::{self, Contender, Drain};
use super::events::{Events, Sql};
use super::load::Table;
use super::topic;

const JVM: &[&str] = &[
    "-Xms256M",
    "-Xmx2G",
    "-XX:+UseG1GC",
    "-XX:MaxGCPauseMillis=20",
    "-XX:InitiatingHeapOccupancyPercent=35",
    "-XX:+ExplicitGCInvokesConcurrent",
    "-XX:MaxInlineLevel=15",
];

const SCHEMA: &str = "
    CREATE TABLE outbox (
        id uuid PRIMARY KEY, aggregatetype varchar(255) NOT NULL, aggregateid varchar(255) NOT NULL,
        type varchar(255) NOT NULL, payload text);
    CREATE PUBLICATION dbz_publication FOR TABLE outbox";

const CONNECTOR: &str = "\
topic.prefix=shop
table.include.list=public.outbox
snapshot.mode=no_data
transforms.outbox.route.topic.replacement=${routedByValue}
";

const TUNED: &str = "\
max.batch.size=8192
max.queue.size=32768
extended.headers.enabled=false
producer.override.batch.size=262144
producer.override.enable.idempotence=true
producer.override.max.in.flight.requests.per.connection=5
";

#[derive(Clone, Copy)]
pub enum Tuning {
    Defaults,
    Throughput,
    Latency,
}

impl Tuning {
    /// Also that of its slot.
    fn name(self) -> &'static str {
        match self {
            Self::Defaults => "defaults",
            Self::Throughput => "throughput",
            Self::Latency => "latency",
        }
    }

    fn properties(self) -> String {
        match self {
            Self::Defaults => String::new(),
            Self::Throughput => format!("{TUNED}poll.interval.ms=5\nproducer.override.linger.ms=5\n"),
            Self::Latency => format!("{TUNED}poll.interval.ms=1\nproducer.override.linger.ms=0\n"),
        }
    }
}

/// A database with Debezium's outbox table.
pub struct Debezium {
    pub table: Table,
}

impl Debezium {
    /// With a slot for each of `tunings`, so that all of them read the same WAL. Load it at once: they
    /// must also read past whatever else is written to the server.
    pub async fn create(bench: &Bench, tunings: &[Tuning]) -> Result<Self> {
        let database = bench.servers.postgres.database().await;
        let client = database.connect().await;
        client.batch_execute(SCHEMA).await?;
        // Slots belong to the server, so an earlier peer's would be in the way.
        client
            .batch_execute(
                "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE NOT active",
            )
            .await?;
        for tuning in tunings {
            client
                .execute("SELECT pg_create_logical_replication_slot($1, 'pgoutput')", &[&tuning.name()])
                .await?;
        }
        Ok(Self { table: Table { database, insert } })
    }

    pub fn start(&self, bench: &Bench, tuning: Tuning) -> Result<Worker> {
        let connector =
            debezium::connector(tuning.name(), &self.table.database) + CONNECTOR + &tuning.properties();
        Ok(Worker { worker: debezium::Worker::start(&bench.servers.kafka, JVM, false, &[connector]), tuning })
    }
}

/// Writes one backlog, and has a new worker drain it for each tuning. None without a peer.
pub async fn drains<const N: usize>(
    bench: &Bench,
    events: Events,
    tunings: [Tuning; N],
) -> Result<[Option<Drain>; N]> {
    let mut drains = [None; N];
    if bench.with_peer {
        let debezium = Debezium::create(bench, &tunings).await?;
        debezium.table.load(events, 0..events.count).await?;
        for (drain, tuning) in drains.iter_mut().zip(tunings) {
            let start = async || debezium.start(bench, tuning);
            *drain = Some(drain::measure(&bench.servers.kafka, events, start).await?.0);
        }
    }
    Ok(drains)
}

fn insert(Sql { id, key, payload }: Sql) -> String {
    format!("INSERT INTO outbox SELECT {id}::uuid, '{}', {key}, 'order.paid', {payload}", topic::NAME)
}

pub struct Worker {
    worker: debezium::Worker,
    tuning: Tuning,
}

impl Contender for Worker {
    fn name(&self) -> String {
        format!("Debezium ({})", self.tuning.name())
    }

    fn is_running(&mut self) -> bool {
        self.worker.process.status().is_none()
    }

    fn log(&self) -> String {
        self.worker.process.log_tail()
    }

    fn peak_rss(&self) -> u64 {
        self.worker.process.peak_rss()
    }
}
