//! A Redis stream, in memory.

use std::collections::HashMap;

use anyhow::{Context, Result};
use redis::AsyncConnectionConfig;
use redis::aio::MultiplexedConnection;

use super::{Broker, Publication};
use crate::bench::topic::NAME;

pub struct Redis {
    server: testkit::Redis,
    connection: MultiplexedConnection,
}

impl Broker for Redis {
    const NAME: &str = "Redis";

    async fn start() -> Result<Self> {
        let server = testkit::Redis::start("");
        let config = AsyncConnectionConfig::new().set_response_timeout(Some(testkit::wait::DEADLINE));
        let connection =
            redis::Client::open(server.url())?.get_multiplexed_async_connection_with_config(&config).await?;
        Ok(Self { server, connection })
    }

    fn url(&self) -> String {
        self.server.url()
    }

    async fn publish(&self, batch: Vec<Publication>) -> Result<()> {
        let mut pipeline = redis::Pipeline::with_capacity(batch.len());
        for event in &batch {
            pipeline.cmd("XADD").arg(NAME).arg("*").arg(&event.headers()).arg("payload").arg(&event.payload);
        }
        Ok(pipeline.exec_async(&mut self.connection.clone()).await?)
    }

    async fn count(&self) -> Result<u64> {
        Ok(redis::cmd("XLEN").arg(NAME).query_async(&mut self.connection.clone()).await?)
    }

    async fn read(&self, count: u64, mut see: impl FnMut([&[u8]; 3]) -> Result<()>) -> Result<()> {
        const PAGE: u64 = 5000;
        let mut start = "-".to_owned();
        for _ in 0..count.div_ceil(PAGE) {
            let mut range = redis::cmd("XRANGE");
            range.arg(NAME).arg(&start).arg("+").arg("COUNT").arg(PAGE);
            let entries: Vec<(String, HashMap<String, String>)> =
                range.query_async(&mut self.connection.clone()).await?;
            for (id, fields) in entries {
                let field = |name| fields.get(name).map(String::as_bytes).context(name);
                see([field("ce-id")?, field("ce-subject")?, field("payload")?])?;
                start = format!("({id}");
            }
        }
        Ok(())
    }
}
