//! A saga across three services, each a process with its own database, outbox and inbox.
//!
//! ```text
//! order.placed ─┬─ stock.refused                                          the order is rejected
//!               └─ stock.reserved ─┬─ payment.taken                       the order is confirmed
//!                                  └─ payment.declined ── stock.released  the order is cancelled
//! ```
//!
//! Each step is one transaction, which records the event that it answers, makes its change and emits the
//! next event. So a service may be killed, and an event may come again, at any moment.

mod inventory;
mod order;
mod payment;

use std::env;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use axum::Router;
use axum::body::Bytes;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use sendoff::{Event, Inbox, Received};
use sendoff_relay::{Outbox, Pipeline, Relay, Store, open_sink};
use serde::{Deserialize, Serialize};
use sqlx::PgPool;
use tokio::net::TcpListener;

type Tx = sqlx::PgTransaction<'static>;

/// The payload of every step.
#[derive(Serialize, Deserialize)]
struct Order {
    id: String,
    customer: String,
    item: String,
    cents: u32,
}

impl Order {
    async fn announce(&self, tx: &mut Tx, fact: &str) -> Result<()> {
        sendoff::emit(tx, Event::json(fact, self).aggregate("order", &self.id)).await?;
        Ok(())
    }
}

#[derive(Clone, Copy)]
enum Service {
    Order,
    Inventory,
    Payment,
}

async fn receive(service: Service, pool: &PgPool, headers: &HeaderMap, body: &[u8]) -> Result<()> {
    let event = Received::from_message(headers, body)?;
    let (fact, order) = (event.event_type.as_str(), event.json()?);
    let mut tx = pool.begin().await?;
    Inbox::new("saga")?
        .handle(&mut tx, &event, async |tx| match service {
            Service::Order => order::react(tx, fact, &order).await,
            Service::Inventory => inventory::react(tx, fact, &order).await,
            Service::Payment => payment::react(tx, fact, &order).await,
        })
        .await?;
    Ok(tx.commit().await?)
}

/// After a 500, the sender tries again.
fn answer(result: Result<()>) -> StatusCode {
    let result = result.inspect_err(|error| eprintln!("{error}"));
    if result.is_ok() { StatusCode::NO_CONTENT } else { StatusCode::INTERNAL_SERVER_ERROR }
}

#[tokio::main]
async fn main() -> Result<()> {
    tracing_subscriber::fmt::init();
    let setting = |name| env::var(name).with_context(|| format!("set {name}"));
    let (service, routes) = match setting("SERVICE")?.as_str() {
        "order" => (Service::Order, Router::new().route("/orders", post(order::place))),
        "inventory" => (Service::Inventory, Router::new()),
        "payment" => (Service::Payment, Router::new()),
        _ => bail!("set SERVICE to order, inventory or payment"),
    };
    let database_url = setting("DATABASE_URL")?;

    // A pipeline for each, so that one that is down does not hold up the other.
    let mut pipelines = Vec::new();
    for subscriber in setting("SUBSCRIBERS")?.split(',') {
        let (name, url) = subscriber.split_once('=').context("write SUBSCRIBERS as NAME=URL,NAME=URL")?;
        pipelines.push(Pipeline::new(name, open_sink(url)?));
    }
    let mut relay = Relay::new([Outbox::new(Store::new(&database_url)?, pipelines)]);
    // How long a killed process keeps its successor waiting.
    relay.lease = Duration::from_secs(2);
    let _relay = relay.start().await?;

    let events = async move |State(pool): State<PgPool>, headers: HeaderMap, body: Bytes| {
        answer(receive(service, &pool, &headers, &body).await)
    };
    let routes = routes.route("/events", post(events)).with_state(PgPool::connect(&database_url).await?);
    Ok(axum::serve(TcpListener::bind(format!("127.0.0.1:{}", setting("PORT")?)).await?, routes).await?)
}
