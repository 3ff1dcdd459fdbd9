//! A JetStream stream on disk, with message ids.

use anyhow::{Context, Result, anyhow};
use async_nats::HeaderMap;
use async_nats::jetstream::{self, consumer, stream};
use futures_util::StreamExt;

use super::{Broker, Publication};
use crate::bench::topic::NAME;

pub struct Nats {
    server: testkit::Nats,
    jetstream: jetstream::Context,
    stream: stream::Stream,
}

impl Broker for Nats {
    const NAME: &str = "NATS";

    async fn start() -> Result<Self> {
        let server = testkit::Nats::start("");
        let jetstream = jetstream::new(async_nats::connect(server.url()).await?);
        let stream = jetstream.create_stream(NAME).await?;
        Ok(Self { server, jetstream, stream })
    }

    fn url(&self) -> String {
        self.server.url()
    }

    async fn publish(&self, batch: Vec<Publication>) -> Result<()> {
        let mut acknowledgements = Vec::with_capacity(batch.len());
        for event in batch {
            let mut headers = HeaderMap::new();
            event.headers().into_iter().for_each(|(name, value)| headers.insert(name, value));
            headers.insert("ce-datacontenttype", "application/json");
            headers.insert(async_nats::header::NATS_MESSAGE_ID, event.id);
            acknowledgements
                .push(self.jetstream.publish_with_headers(NAME, headers, event.payload.into()).await?);
        }
        for acknowledgement in acknowledgements {
            acknowledgement.await?;
        }
        Ok(())
    }

    async fn count(&self) -> Result<u64> {
        Ok(self.stream.get_info().await?.state.messages)
    }

    async fn read(&self, count: u64, mut see: impl FnMut([&[u8]; 3]) -> Result<()>) -> Result<()> {
        let config = consumer::pull::Config { ack_policy: consumer::AckPolicy::None, ..Default::default() };
        let mut messages = self.stream.create_consumer(config).await?.messages().await?.take(count as usize);
        while let Some(message) = messages.next().await {
            let message = message.map_err(|error| anyhow!(error))?;
            let header = |name| message.headers.as_ref().and_then(|all| all.get(name)).context(name);
            see([header("ce-id")?.as_ref(), header("ce-subject")?.as_ref(), &message.payload])?;
        }
        Ok(())
    }
}
