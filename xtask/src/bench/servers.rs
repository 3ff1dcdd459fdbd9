//! The one PostgreSQL and the one Kafka of a run.

use std::io::Write;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseRecord, DefaultProducerContext, Producer, ThreadedProducer};
use testkit::process::run;
use testkit::wait::DEADLINE;
use testkit::{Kafka, Postgres};

use super::events::{self, Events};
use super::topic::{self, Topic};

pub const POSTGRES: &[(&str, &str)] = &[
    ("fsync", "on"),
    ("wal_level", "logical"),
    ("shared_buffers", "1GB"),
    // Background work would otherwise fall on whichever side happened to be running.
    ("autovacuum", "off"),
    ("checkpoint_timeout", "1h"),
    ("max_wal_size", "16GB"),
];

const KAFKA: &[(&str, &str)] = &[
    ("auto.create.topics.enable", "false"),
    // A checked topic leaves the disk, and the queue of writes to it, at once.
    ("log.segment.delete.delay.ms", "1"),
    ("log.initial.task.delay.ms", "0"),
];

pub struct Servers {
    pub postgres: Postgres,
    pub kafka: Kafka,
}

impl Servers {
    pub async fn start(warm_up_events: u64) -> Result<Self> {
        let servers = Self { postgres: Postgres::start(18, POSTGRES), kafka: Kafka::start(KAFKA) };
        servers.warm_up(Events::new(warm_up_events)).await?;
        Ok(servers)
    }

    /// Has the broker's JVM compile its paths for small and large batches before either side needs them.
    async fn warm_up(&self, events: Events) -> Result<()> {
        let topic = Topic::fresh(&self.kafka).await?;
        let mut config = self.kafka.client_config();
        config.set("enable.idempotence", "true").set("queue.buffering.max.messages", "0");
        config.set("linger.ms", "0").set("socket.nagle.disable", "true");
        let producer: ThreadedProducer<DefaultProducerContext> = config.create()?;
        let one_by_one = events.count / 200;
        for number in 0..events.count {
            let (id, key, payload) = (events::id(number), events.key(number), events.payload(number));
            let headers = OwnedHeaders::new().insert(Header { key: "id", value: Some(&id) });
            let record = BaseRecord::to(topic::NAME).key(&key).payload(&payload).headers(headers);
            producer.send(record).map_err(|(error, _)| error)?;
            if number < one_by_one {
                std::thread::sleep(Duration::from_micros(300));
            }
        }
        producer.flush(DEADLINE)?;
        topic.check(events, |_| ())
    }
}

/// Writes out what loading has left in the page cache, so that the next measurement does not pay for it.
pub fn settle() -> Result<()> {
    run(Command::new("sync").arg("--file-system").arg(std::env::temp_dir())).map(drop)
}

/// A virtual machine pays its host for the first touch of any page, and hands free ones back. That made
/// the broker's appends several times dearer, and vary with whatever ran before, for either side.
pub fn touch_page_cache() -> Result<()> {
    let mut file = tempfile::tempfile()?;
    Ok((0..1024).try_for_each(|_| file.write_all(&[1; 1 << 20]))?)
}
