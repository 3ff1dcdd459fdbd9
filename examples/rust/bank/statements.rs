//! The read model: each event's id and its effect commit together, and only then does the offset move.

use std::time::Duration;

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use rdkafka::consumer::{Consumer, StreamConsumer};
use rdkafka::message::Headers;
use rdkafka::{ClientConfig, Message};
use sendoff::{Inbox, Received};
use sqlx::PgPool;

use crate::{Deposited, internal};

pub async fn follow(brokers: &str, pool: &PgPool) -> anyhow::Result<()> {
    let inbox = Inbox::new("statements")?;
    let consumer: StreamConsumer = ClientConfig::new()
        .set("bootstrap.servers", brokers)
        .set("group.id", "statements")
        .set("auto.offset.reset", "earliest")
        .set("enable.auto.offset.store", "false")
        .create()?;
    consumer.subscribe(&["account"])?;
    loop {
        // The client reconnects by itself.
        let Ok(message) = consumer.recv().await.inspect_err(|error| eprintln!("{error}")) else { continue };
        while let Err(error) = apply(pool, &inbox, &message).await {
            eprintln!("trying again: {error}");
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        // This fails if the partition has moved to another consumer, whose inbox will ignore the repeat.
        _ = consumer.store_offset_from_message(&message);
    }
}

async fn apply(pool: &PgPool, inbox: &Inbox, message: &impl Message) -> anyhow::Result<()> {
    let headers = message.headers().into_iter().flat_map(Headers::iter);
    let headers = headers.map(|header| (header.key, header.value.unwrap_or_default()));
    let event = Received::from_message(headers, message.payload().unwrap_or_default())?;
    let Some(Deposited { account, cents, balance }) = event.decode()? else { return Ok(()) };

    let mut tx = pool.begin().await?;
    let insert = sqlx::query("INSERT INTO statements (account, cents, balance) VALUES ($1, $2, $3)");
    let insert = insert.bind(account).bind(cents).bind(balance);
    inbox.handle(&mut tx, &event, async |tx| anyhow::Ok(insert.execute(&mut **tx).await?)).await?;
    Ok(tx.commit().await?)
}

/// Each deposit, with the balance after it.
pub async fn show(
    State(pool): State<PgPool>,
    Path(account): Path<String>,
) -> Result<Json<Vec<(i64, i64)>>, StatusCode> {
    let lines = sqlx::query_as("SELECT cents, balance FROM statements WHERE account = $1 ORDER BY line");
    lines.bind(account).fetch_all(&pool).await.map(Json).map_err(internal)
}
