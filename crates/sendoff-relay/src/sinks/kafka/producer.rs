//! A librdkafka producer that can be thrown away, and the counting of its delivery reports.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rdkafka::ClientContext;
use rdkafka::client::OAuthToken;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::OwnedHeaders;
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer as _, ProducerContext};
use sendoff_core::Answer;
use tokio::time::{Instant, sleep};

use super::settings::Settings;
use super::tokens::Tokens;
use super::topics::Known;
use crate::debezium::Body;
use crate::{Header, Message};

/// How long a batch may go without any report.
pub(super) const DEADLINE: Duration = Duration::from_secs(10);

/// The client has things to tell between batches too.
const IDLE_POLL: Duration = Duration::from_millis(200);

#[derive(Clone, Copy)]
pub(super) enum Mode {
    Batching { bytes: usize, linger_ms: u8 },
    Single,
}

pub(super) struct Producer {
    pub id: u64,
    pub mode: Mode,
    pub settings: Arc<Settings>,
    pub topics: Known,
    client: Option<BaseProducer<Context>>,
    discarded: AtomicBool,
}

impl Producer {
    pub fn start(settings: &Arc<Settings>, mode: Mode) -> Result<Arc<Self>, Answer> {
        static MADE: AtomicU64 = AtomicU64::new(0);
        let mut config = settings.client.clone();
        match mode {
            Mode::Batching { bytes, linger_ms } => config
                .set("enable.gapless.guarantee", "true")
                .set("batch.size", bytes.max(1).to_string())
                .set("linger.ms", settings.client.get("linger.ms").unwrap_or(&linger_ms.to_string())),
            Mode::Single => config.set("batch.num.messages", "1").set("linger.ms", "0"),
        };
        let context = Context { tokens: settings.tokens.clone(), last_error: Mutex::default() };
        let client = config.create_with_context(context);
        let client =
            client.map_err(|error| Answer::unavailable(format!("cannot start the Kafka client: {error}")))?;
        let id = MADE.fetch_add(1, Ordering::Relaxed);
        let producer = Arc::new(Self {
            id,
            mode,
            settings: settings.clone(),
            topics: Known::default(),
            client: Some(client),
            discarded: false.into(),
        });
        let weak = Arc::downgrade(&producer);
        tokio::spawn(async move {
            while weak.upgrade().map(|producer| producer.poll()).is_some() {
                sleep(IDLE_POLL).await;
            }
        });
        settings.tokens.iter().for_each(|tokens| tokens.keep_fresh_for(Arc::downgrade(&producer)));
        Ok(producer)
    }

    pub fn client(&self) -> &BaseProducer<Context> {
        self.client.as_ref().expect("it is there until the drop")
    }

    /// Calls that are under way may finish with it. What it still sends is in order.
    pub fn discard(&self) {
        self.discarded.store(true, Ordering::Relaxed);
    }

    pub fn is_usable(&self) -> bool {
        !self.discarded.load(Ordering::Relaxed) && self.client().client().fatal_error().is_none()
    }

    /// Takes in reports and errors. A thread for this would free what another thread has allocated,
    /// which costs more than all the rest of sending.
    fn poll(&self) {
        let mut before = None;
        // This count includes the events that wait to be polled.
        while let count = Some(self.client().in_flight_count())
            && std::mem::replace(&mut before, count) != count
        {
            self.client().poll(Duration::ZERO);
        }
    }

    pub fn last_error(&self) -> Option<String> {
        self.poll();
        self.client().context().last_error.lock().unwrap().clone()
    }

    /// Whether the record was queued. Either way, `tally` gets its report.
    pub fn enqueue(&self, message: &Message, tally: &Arc<Tally>, index: usize) -> bool {
        let mut headers = message.record.is_none().then(|| OwnedHeaders::new_with_capacity(10));
        let mut attribute = String::with_capacity(24) + "ce_";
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
        let is_tombstone =
            self.settings.tombstones && body.is_empty() && message.event.aggregate_id.is_some();
        let mut record = BaseRecord {
            key: message.event.aggregate_id.as_deref().map(str::as_bytes),
            payload: (!is_tombstone).then_some(&*body),
            headers,
            ..BaseRecord::with_opaque_to(&message.event.topic, Box::new((tally.clone(), index)))
        };
        if let Some(made) = &message.record {
            // It has what the other protocols have not: nulls, a key of its own, a partition and a time.
            let add = |headers: OwnedHeaders, (key, value): &(String, Option<String>)| {
                headers.insert(rdkafka::message::Header { key, value: value.as_ref() })
            };
            record.headers =
                Some(made.headers.iter().fold(OwnedHeaders::new_with_capacity(made.headers.len()), add));
            record.payload.take_if(|_| matches!(made.value, Body::Tombstone));
            (record.key, record.partition, record.timestamp) =
                (made.key.as_deref(), made.partition, made.timestamp_millis);
        }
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

pub(super) struct Context {
    tokens: Option<Arc<Tokens>>,
    last_error: Mutex<Option<String>>,
}

impl ClientContext for Context {
    const ENABLE_REFRESH_OAUTH_TOKEN: bool = true;

    fn generate_oauth_token(&self, _: Option<&str>) -> Result<OAuthToken, Box<dyn std::error::Error>> {
        let token = self.tokens.as_ref().and_then(|tokens| tokens.current());
        Ok(token.ok_or("there is no token; give the sink sasl=oauthbearer")?)
    }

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
        Arc::new(Self { reports: reports.into() })
    }

    fn report(&self, index: usize, code: Code) {
        let mut reports = self.reports.lock().unwrap();
        reports.codes[index] = Some(code);
        reports.awaited -= 1;
    }

    /// Waits for all reports, for as long as some keep coming.
    pub async fn wait(&self, producers: &[&Producer]) -> Reports {
        let awaited = || self.reports.lock().unwrap().awaited;
        let mut progress = (awaited(), Instant::now());
        while progress.0 > 0 && progress.1.elapsed() < DEADLINE {
            // The timer counts in milliseconds, so this is its next tick while reports are flowing.
            sleep(progress.1.elapsed() / 8 + Duration::from_micros(1)).await;
            producers.iter().for_each(|producer| producer.poll());
            if awaited() != progress.0 {
                progress = (awaited(), Instant::now());
            }
        }
        let reports = self.reports.lock().unwrap();
        Reports { timed_out: reports.awaited > 0, ..reports.clone() }
    }
}
