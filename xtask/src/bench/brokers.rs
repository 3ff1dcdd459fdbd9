//! NATS, RabbitMQ and Redis, each with a client of the library that sendoff uses, which waits for the
//! same acknowledgement and sends the same headers.

mod nats;
mod rabbitmq;
mod redis;

use anyhow::{Context, Result, ensure};

pub use self::nats::Nats;
pub use self::rabbitmq::RabbitMq;
pub use self::redis::Redis;
use super::events::{self, Events};
use super::tally::Tally;
use super::topic;

pub struct Publication {
    pub id: String,
    pub key: String,
    pub payload: String,
}

pub trait Broker: Sized {
    const NAME: &str;

    /// A new server with an empty destination named [`topic::NAME`].
    async fn start() -> Result<Self>;

    fn url(&self) -> String;

    /// Sends all without a pause, then waits for every acknowledgement.
    async fn publish(&self, batch: Vec<Publication>) -> Result<()>;

    async fn count(&self) -> Result<u64>;

    /// Hands the id, key and payload of the first `count` messages to `see`.
    async fn read(&self, count: u64, see: impl FnMut([&[u8]; 3]) -> Result<()>) -> Result<()>;

    /// That it holds all of `events`, each aggregate in order and every byte right.
    async fn check(&self, events: Events) -> Result<()> {
        let mut tally = Tally::new(events);
        let read = self.read(self.count().await?, |[id, key, payload]| tally.add(id, key, payload).map(drop));
        read.await.context(Self::NAME)?;
        ensure!(tally.missing == 0, "{} lacks {} events", Self::NAME, tally.missing);
        Ok(())
    }
}

impl Publication {
    pub fn new(events: Events, number: u64) -> Self {
        Self { id: events::id(number), key: events.key(number), payload: events.payload(number) }
    }

    fn headers(&self) -> [(&'static str, &str); 8] {
        [
            ("ce-specversion", "1.0"),
            ("ce-id", &self.id),
            ("ce-source", "/sendoff/0123456789abcdef"),
            ("ce-type", "order.paid"),
            ("ce-subject", &self.key),
            ("ce-time", "2030-01-02T03:04:05.678901Z"),
            ("ce-aggregatetype", topic::NAME),
            ("content-type", "application/json"),
        ]
    }
}
