//! A librdkafka producer that can be thrown away, and the counting of its delivery reports.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::OwnedHeaders;
use rdkafka::producer::{BaseRecord, DeliveryResult, Producer as _, ProducerContext, ThreadedProducer};
use rdkafka::{ClientConfig, ClientContext};
use sendoff_core::Answer;
use tokio::sync::Notify;

use super::topics::Known;
use crate::{Header, Message};

/// How long a batch may go without any report.
pub(super) const DEADLINE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub(super) enum Mode {
    Batching { bytes: usize },
    Single,
}

pub(super) struct Producer {
    pub id: u64,
    pub mode: Mode,
    pub topics: Known,
    client: Option<ThreadedProducer<Context>>,
    discarded: AtomicBool,
}

impl Producer {
    pub fn new(brokers: &str, mode: Mode) -> Result<Self, Answer> {
        static MADE: AtomicU64 = AtomicU64::new(0);
        let mut config = ClientConfig::new();
        config
            .set("bootstrap.servers", brokers)
            .set("client.id", "sendoff")
            .set("enable.idempotence", "true")
            .set("acks", "all")
            .set("partitioner", "murmur2_random")
            .set("message.timeout.ms", "0")
            // The broker judges sizes, and the relay bounds what is in flight.
            .set("message.max.bytes", "200000000")
            .set("queue.buffering.max.messages", "0")
            .set("linger.ms", "0")
            .set("socket.nagle.disable", "true")
            .set("socket.keepalive.enable", "true")
            .set("reconnect.backoff.max.ms", "1000")
            .set("enable.metrics.push", "false");
        match mode {
            Mode::Batching { bytes } => {
                config.set("enable.gapless.guarantee", "true").set("batch.size", bytes.max(1).to_string())
            }
            Mode::Single => config.set("batch.num.messages", "1"),
        };
        let client = config.create_with_context(Context::default());
        let client =
            client.map_err(|error| Answer::unavailable(format!("cannot start the Kafka client: {error}")))?;
        let id = MADE.fetch_add(1, Ordering::Relaxed);
        Ok(Self { id, mode, topics: Known::default(), client: Some(client), discarded: false.into() })
    }

    pub fn client(&self) -> &ThreadedProducer<Context> {
        self.client.as_ref().expect("it is there until the drop")
    }

    /// Calls that are under way may finish with it. What it still sends is in order.
    pub fn discard(&self) {
        self.discarded.store(true, Ordering::Relaxed);
    }

    pub fn is_usable(&self) -> bool {
        !self.discarded.load(Ordering::Relaxed) && self.client().client().fatal_error().is_none()
    }

    pub fn last_error(&self) -> Option<String> {
        self.client().context().last_error.lock().unwrap().clone()
    }

    /// Whether the record was queued. Either way, `tally` gets its report.
    pub fn enqueue(&self, message: &Message, tally: &Arc<Tally>, index: usize) -> bool {
        let mut headers = Some(OwnedHeaders::new_with_capacity(10));
        let mut attribute = String::from("ce_");
        message.headers(|name, value| {
            let key = match name {
                Header::Attribute(name) => {
                    attribute.replace_range(3.., name);
                    &attribute
                }
                Header::ContentType => "content-type",
                Header::Own(name) => name,
            };
            headers = headers
                .take()
                .map(|headers| headers.insert(rdkafka::message::Header { key, value: Some(value) }));
        });
        let body = message.body();
        let record = BaseRecord {
            key: message.event.aggregate_id.as_deref(),
            payload: Some(&*body),
            headers,
            ..BaseRecord::with_opaque_to(&message.event.topic, Box::new((tally.clone(), index)))
        };
        tally.reports.lock().unwrap().awaited += 1;
        self.client().send(record).map_err(|(error, _)| tally.report(index, code_of(&error))).is_ok()
    }
}

impl Drop for Producer {
    /// Closing waits for the client's threads, which may be stuck.
    fn drop(&mut self) {
        let client = self.client.take();
        std::thread::spawn(|| drop(client));
    }
}

fn code_of(error: &KafkaError) -> Code {
    error.rdkafka_error_code().unwrap_or(Code::Fail)
}

#[derive(Default)]
pub(super) struct Context {
    last_error: Mutex<Option<String>>,
}

impl ClientContext for Context {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!("librdkafka {facility}: {message}");
    }

    fn error(&self, error: KafkaError, reason: &str) {
        if code_of(&error) != Code::AllBrokersDown {
            // What follows is a count of milliseconds, which would make each repeat look new.
            let reason = reason.split(" (after ").next().unwrap_or(reason);
            *self.last_error.lock().unwrap() = Some(reason.into());
        }
    }
}

impl ProducerContext for Context {
    type DeliveryOpaque = Box<(Arc<Tally>, usize)>;

    fn delivery(&self, result: &DeliveryResult, ticket: Self::DeliveryOpaque) {
        ticket
            .0
            .report(ticket.1, result.as_ref().map_or_else(|(error, _)| code_of(error), |_| Code::NoError));
    }
}

pub(super) struct Tally {
    reports: Mutex<Reports>,
    complete: Notify,
}

#[derive(Clone)]
pub(super) struct Reports {
    /// By index in the batch.
    pub codes: Vec<Option<Code>>,
    pub timed_out: bool,
    awaited: usize,
}

impl Tally {
    pub fn new(batch_size: usize) -> Arc<Self> {
        let reports = Reports { codes: vec![None; batch_size], timed_out: false, awaited: 0 };
        Arc::new(Self { reports: reports.into(), complete: Notify::new() })
    }

    fn report(&self, index: usize, code: Code) {
        let mut reports = self.reports.lock().unwrap();
        reports.codes[index] = Some(code);
        reports.awaited -= 1;
        if reports.awaited == 0 {
            self.complete.notify_one();
        }
    }

    /// Waits for all reports, for as long as some keep coming.
    pub async fn wait(&self) -> Reports {
        let awaited = || self.reports.lock().unwrap().awaited;
        while let before @ 1.. = awaited() {
            if tokio::time::timeout(DEADLINE, self.complete.notified()).await.is_err() && awaited() == before
            {
                break;
            }
        }
        let reports = self.reports.lock().unwrap();
        Reports { timed_out: reports.awaited > 0, ..reports.clone() }
    }
}
