//! An axum and sqlx service. Its events go through Kafka to a read model that applies each once.

mod accounts;
mod statements;

use std::env;

use anyhow::Context;
use axum::Router;
use axum::http::StatusCode;
use axum::routing::{get, post};
use sendoff::TypedEvent;
use sendoff_relay::{Relay, open_sink};
use serde::{Deserialize, Serialize};
use sqlx::PgPool;
use tokio::net::TcpListener;

#[derive(Serialize, Deserialize)]
struct Deposited {
    account: String,
    cents: i64,
    balance: i64,
}

impl TypedEvent for Deposited {
    const TYPE: &str = "account.deposited";

    // The type is also the topic, and the id the partition key.
    fn aggregate(&self) -> Option<(&str, String)> {
        Some(("account", self.account.clone()))
    }
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    tracing_subscriber::fmt::init();
    let setting = |name| env::var(name).with_context(|| format!("set {name}"));
    let (database_url, brokers) = (setting("DATABASE_URL")?, setting("KAFKA_BROKERS")?);
    let pool = PgPool::connect(&database_url).await?;

    // `sendoff run` in a process of its own would do the same.
    let kafka = open_sink(&format!("kafka://{brokers}"))?;
    let relay = Relay::single(&database_url, "kafka", kafka)?.start().await?;

    let routes = Router::new()
        .route("/accounts/{id}/deposit/{cents}", post(accounts::deposit))
        .route("/accounts/{id}/statement", get(statements::show))
        .with_state(pool.clone());
    let listener = TcpListener::bind(format!("127.0.0.1:{}", setting("PORT")?)).await?;
    let interrupted = async { _ = tokio::signal::ctrl_c().await };
    tokio::select! {
        served = axum::serve(listener, routes).with_graceful_shutdown(interrupted) => served?,
        followed = statements::follow(&brokers, &pool) => followed?,
    }
    Ok(relay.shutdown().await?)
}

fn internal(error: impl std::fmt::Display) -> StatusCode {
    eprintln!("{error}");
    StatusCode::INTERNAL_SERVER_ERROR
}
