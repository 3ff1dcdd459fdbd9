//! A quorum queue, with persistent and mandatory messages.

use anyhow::{Context, Result, ensure};
use futures_util::StreamExt;
use futures_util::future::try_join_all;
use lapin::options::{BasicConsumeOptions, BasicPublishOptions, BasicQosOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, Channel, Confirmation, Connection};

use super::{Broker, Publication};
use crate::bench::topic::NAME;

pub struct RabbitMq {
    server: testkit::RabbitMq,
    channel: Channel,
}

fn table<'a>(entries: impl IntoIterator<Item = (&'a str, &'a str)>) -> FieldTable {
    let mut table = FieldTable::default();
    for (name, value) in entries {
        table.insert(name.into(), AMQPValue::LongString(value.into()));
    }
    table
}

impl Broker for RabbitMq {
    const NAME: &str = "RabbitMQ";

    async fn start() -> Result<Self> {
        let server = testkit::RabbitMq::start("");
        let channel = Connection::connect(&server.url(), Default::default()).await?.create_channel().await?;
        channel.confirm_select(Default::default()).await?;
        let broker = Self { server, channel };
        broker.count().await.map(|_| broker)
    }

    fn url(&self) -> String {
        self.server.url()
    }

    async fn publish(&self, batch: Vec<Publication>) -> Result<()> {
        let publishes = batch.iter().map(|event| {
            let properties = BasicProperties::default()
                .with_delivery_mode(2)
                .with_message_id(event.id.as_str().into())
                .with_type("order.paid".into())
                .with_content_type("application/json".into())
                .with_headers(table(event.headers()));
            let options = BasicPublishOptions { mandatory: true, immediate: false };
            self.channel.basic_publish("".into(), NAME.into(), options, event.payload.as_bytes(), properties)
        });
        for confirmation in try_join_all(publishes).await? {
            ensure!(confirmation.await? == Confirmation::Ack(None), "RabbitMQ did not take a message");
        }
        Ok(())
    }

    async fn count(&self) -> Result<u64> {
        let options = QueueDeclareOptions { durable: true, ..Default::default() };
        let queue =
            self.channel.queue_declare(NAME.into(), options, table([("x-queue-type", "quorum")])).await?;
        Ok(queue.message_count().into())
    }

    async fn read(&self, count: u64, mut see: impl FnMut([&[u8]; 3]) -> Result<()>) -> Result<()> {
        self.channel.basic_qos(1000, BasicQosOptions::default()).await?;
        let options = BasicConsumeOptions { no_ack: true, ..Default::default() };
        let consumer = self.channel.basic_consume(NAME.into(), "".into(), options, table([])).await?;
        let mut messages = consumer.take(count as usize);
        while let Some(message) = messages.next().await.transpose()? {
            let headers = message.properties.headers().as_ref().context("a message has no headers")?.inner();
            let header = |name| headers.get(name).and_then(AMQPValue::as_long_string).context(name);
            see([header("ce-id")?.as_bytes(), header("ce-subject")?.as_bytes(), &message.data])?;
        }
        Ok(())
    }
}
