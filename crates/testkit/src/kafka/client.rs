//! Creating topics and reading them back.

use std::collections::HashSet;
use std::time::Duration;

use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::consumer::{Consumer as _, StreamConsumer};
use rdkafka::error::KafkaError;
use rdkafka::message::{BorrowedMessage, Headers};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use tokio::time::timeout;

use super::Kafka;
use crate::ledger::Delivery;
use crate::wait::{DEADLINE, eventually};

#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub key: Option<Vec<u8>>,
    pub partition: i32,
    pub offset: i64,
    pub timestamp_millis: Option<i64>,
    /// The names of the headers whose value is null, and shows as empty.
    pub null_headers: Vec<String>,
    pub headers: Vec<(String, Vec<u8>)>,
    /// `None` is a tombstone, which is not the same as empty.
    pub payload: Option<Vec<u8>>,
}

impl Record {
    /// The first header of this name, which must be text.
    pub fn header(&self, name: &str) -> Option<&str> {
        let (_, value) = self.headers.iter().find(|(key, _)| key == name)?;
        Some(str::from_utf8(value).expect("a header in UTF-8"))
    }

    fn of(message: &BorrowedMessage) -> Self {
        let headers = || message.headers().into_iter().flat_map(Headers::iter);
        Self {
            key: message.key().map(Vec::from),
            partition: message.partition(),
            offset: message.offset(),
            timestamp_millis: message.timestamp().to_millis(),
            null_headers: headers()
                .filter(|header| header.value.is_none())
                .map(|header| header.key.into())
                .collect(),
            headers: headers()
                .map(|header| (header.key.into(), header.value.unwrap_or_default().into()))
                .collect(),
            payload: message.payload().map(Vec::from),
        }
    }
}

/// Reads every partition of a topic from its start.
pub struct Consumer {
    topic: String,
    partitions: usize,
    stream: StreamConsumer,
}

enum Fetched {
    Record(Record),
    EndOf(i32),
}

impl Kafka {
    /// The start of a configuration for a client of the caller's own.
    pub fn client_config(&self) -> ClientConfig {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", self.address().to_string()).set("reconnect.backoff.max.ms", "500");
        config
    }

    /// `configs` are topic settings, such as `max.message.bytes`.
    pub async fn create_topic(&self, name: &str, partitions: i32, configs: &[(&str, &str)]) {
        let admin: AdminClient<_> = self.client_config().create().expect("create a Kafka client");
        let mut topic = NewTopic::new(name, partitions, TopicReplication::Fixed(1));
        topic.config = configs.into();
        let options = AdminOptions::new().request_timeout(Some(DEADLINE)).operation_timeout(Some(DEADLINE));
        for result in admin.create_topics([&topic], &options).await.expect("reach Kafka") {
            result.expect("create a topic");
        }
        // A first write that comes before its partition is open can be overtaken by the second.
        eventually(&format!("every partition of {name} is open"), async || {
            let is_open =
                |partition| admin.inner().fetch_watermarks(name, partition, Duration::from_secs(1)).is_ok();
            (0..partitions).all(is_open)
        })
        .await;
    }

    /// Waits for the topic to exist, without creating it.
    pub async fn consumer(&self, topic: &str) -> Consumer {
        let stream: StreamConsumer = self
            .client_config()
            .set("group.id", "testkit")
            .set("enable.auto.commit", "false")
            .set("enable.partition.eof", "true")
            .set("fetch.wait.max.ms", "50")
            .set("fetch.queue.backoff.ms", "10")
            .create()
            .expect("create a Kafka consumer");
        let mut partitions = 0;
        eventually(&format!("the topic {topic} exists"), async || {
            let metadata = stream.fetch_metadata(Some(topic), Duration::from_secs(1));
            partitions = metadata.map_or(0, |metadata| metadata.topics()[0].partitions().len());
            partitions > 0
        })
        .await;
        let mut assignment = TopicPartitionList::new();
        assignment.add_partition_range(topic, 0, partitions as i32 - 1);
        assignment
            .set_all_offsets(Offset::Beginning)
            .and_then(|()| stream.assign(&assignment))
            .expect("assign");
        Consumer { topic: topic.into(), partitions, stream }
    }

    /// All that the topic holds now, each partition's records in their order.
    pub async fn records(&self, topic: &str) -> Vec<Record> {
        let consumer = self.consumer(topic).await;
        let (mut records, mut ended) = (Vec::new(), HashSet::new());
        let read = async {
            while ended.len() < consumer.partitions {
                match consumer.fetch().await {
                    Fetched::Record(record) => records.push(record),
                    Fetched::EndOf(partition) => _ = ended.insert(partition),
                }
            }
        };
        timeout(DEADLINE, read).await.unwrap_or_else(|_| panic!("did not reach the end of {topic}"));
        records
    }

    /// The topic's records as events in the `raw` format, for the ledger.
    pub async fn deliveries(&self, topic: &str) -> Vec<Delivery> {
        let delivery = |record: &Record| {
            let body = record.payload.as_ref().expect("an event, not a tombstone");
            Delivery::new(record.header("ce_id").expect("a ce_id header"), body)
        };
        self.records(topic).await.iter().map(delivery).collect()
    }
}

impl Consumer {
    /// Waits for the next `count` records.
    pub async fn take(&mut self, count: usize) -> Vec<Record> {
        let mut records = Vec::new();
        let read = async {
            while records.len() < count {
                if let Fetched::Record(record) = self.fetch().await {
                    records.push(record);
                }
            }
        };
        let in_time = timeout(DEADLINE, read).await.is_ok();
        assert!(in_time, "{} of {count} records came from {} in {DEADLINE:?}", records.len(), self.topic);
        records
    }

    async fn fetch(&self) -> Fetched {
        loop {
            match self.stream.recv().await {
                Ok(message) => return Fetched::Record(Record::of(&message)),
                Err(KafkaError::PartitionEOF(partition)) => return Fetched::EndOf(partition),
                // The client reconnects by itself, and the caller has a deadline.
                Err(error) => eprintln!("reading {}: {error}", self.topic),
            }
        }
    }
}
