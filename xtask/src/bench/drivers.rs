//! The `sendoff` crate against hand-written SQL on the same driver, from one connection.
//!
//! Both sides serialise the same value, make a version 7 id and use the driver's statement cache where it
//! has one. They take turns on one table in many short rounds, and each figure is a median. Events are
//! written 1,000 to a transaction, so that no commit hides what a call costs.

mod postgres;
mod sqlite;

use std::time::Instant;

use anyhow::{Result, ensure};
use sendoff::{Received, TypedEvent};
use serde::{Deserialize, Serialize};
use testkit::{Outbox, Postgres};
use tokio::sync::Mutex;

use super::events::{self, Events};
use super::report::{EVENTS_PER_SECOND, Report, Row, Target, hardware};
use super::servers::POSTGRES;
use super::statistics::alternate;

const ROUNDS: usize = 41;
const EMITTED_IN_A_ROUND: u64 = 1000;
const CONSUMED_IN_A_ROUND: u64 = 100;

const AS_FAST: Target = Target::AtLeast(0.95);
const FIVE_TIMES: Target = Target::AtLeast(5.0);

const INSERT: &str = "INSERT INTO sendoff_events (event_type, aggregate_type, event_id, aggregate_id, payload) \
    VALUES ('order.paid', 'order', $1, $2, $3)";
const CLAIM: &str =
    "INSERT INTO sendoff_inbox (consumer_name, event_id) VALUES ('bench', $1) ON CONFLICT DO NOTHING";
const EFFECTS: &str = "CREATE TABLE effects (event_id text)";
const EFFECT: &str = "INSERT INTO effects VALUES ($1)";

#[derive(Clone, Copy)]
enum Way {
    Sendoff,
    ByHand,
}

/// The payload of the other scenarios.
#[derive(Serialize, Deserialize)]
struct Paid {
    order_id: String,
    payment_id: String,
    customer_id: String,
    currency: String,
    total_cents: i64,
    status: String,
    items: Vec<Item>,
    gift: bool,
}

#[derive(Serialize, Deserialize)]
struct Item {
    sku: String,
    quantity: u32,
}

impl TypedEvent for Paid {
    const TYPE: &str = "order.paid";

    fn aggregate(&self) -> Option<(&str, String)> {
        Some(("order", self.order_id.clone()))
    }
}

impl Paid {
    /// The id and the payload, for the hand-written side.
    fn spell(&self) -> Result<(String, String)> {
        Ok((uuid::Uuid::now_v7().into(), serde_json::to_string(self)?))
    }
}

pub async fn run() -> Result<()> {
    let server = Postgres::start(18, POSTGRES);
    let mut report = Report::on(vec![
        format!("Machine, shared with the server: {}.", hardware()?),
        format!(
            "PostgreSQL 18 over loopback; SQLite {} in WAL mode, synchronous=NORMAL.",
            rusqlite::version()
        ),
        format!("One connection, {}-byte JSON, medians of {ROUNDS} rounds in turn.", events::PAYLOAD_BYTES),
    ]);
    report.extend(postgres::run(&server).await?);
    report.extend(sqlite::run().await?);
    print!("{report}");
    Ok(())
}

/// `write` commits the events in one transaction.
async fn writing(
    database: &Outbox,
    measure: &str,
    against: &'static str,
    write: impl AsyncFnMut(Way, &[Paid]) -> Result<()>,
) -> Result<Row> {
    let paid = |number| serde_json::from_str(&Events::new(0).payload(number)).expect("a payment");
    let [ours, theirs] = compare(database, &["sendoff_events"], EMITTED_IN_A_ROUND, paid, write).await?;
    Ok(Row::new(measure, EVENTS_PER_SECOND, ours).against(against, theirs))
}

/// `consume` records each event and makes its [`EFFECT`]; by hand, in a transaction for each.
async fn consuming(
    database: &Outbox,
    measure: &str,
    consume: impl AsyncFnMut(Way, &[Received]) -> Result<()>,
) -> Result<Row> {
    let received = |number| Received { event_id: events::id(number), ..Received::default() };
    let tables = ["sendoff_inbox", "effects"];
    let [ours, theirs] = compare(database, &tables, CONSUMED_IN_A_ROUND, received, consume).await?;
    Ok(Row::new(measure, EVENTS_PER_SECOND, ours).against("two statements", theirs))
}

/// Each way's rate, provided that every input left one row in each of `tables`.
async fn compare<I>(
    database: &Outbox,
    tables: &[&str],
    count: u64,
    input: impl Fn(u64) -> I,
    work: impl AsyncFnMut(Way, &[I]) -> Result<()>,
) -> Result<[f64; 2]> {
    let empty = if let Outbox::Postgres(_) = database { "TRUNCATE" } else { "DELETE FROM" };
    for table in tables {
        database.execute(&format!("{empty} {table}")).await;
    }
    let state = Mutex::new((work, 0));
    let rate = async |way| {
        let (work, done) = &mut *state.lock().await;
        let inputs = Vec::from_iter((*done..*done + count).map(&input));
        *done += count;
        let started = Instant::now();
        work(way, &inputs).await?;
        Ok(count as f64 / started.elapsed().as_secs_f64())
    };
    let rates =
        alternate(ROUNDS, async || rate(Way::Sendoff).await, async || rate(Way::ByHand).await).await?;
    let (_, done) = state.into_inner();
    for table in tables {
        let rows = database.number(&format!("SELECT count(*) FROM {table}")).await;
        ensure!(rows as u64 == done, "{table} has {rows} rows for {done} events");
    }
    Ok(rates)
}

/// For Diesel, whose typed queries are the ones that it caches.
mod typed {
    diesel::table! {
        sendoff_events (seq) {
            seq -> BigInt,
            event_type -> Text,
            aggregate_type -> Text,
            event_id -> Text,
            aggregate_id -> Text,
            payload -> Text,
        }
    }

    macro_rules! insert {
        ($paid:expr) => {{
            use diesel::ExpressionMethods;

            use $crate::bench::drivers::typed::sendoff_events::dsl::*;
            let (id, json) = $paid.spell()?;
            diesel::insert_into(sendoff_events).values((
                event_type.eq("order.paid"),
                aggregate_type.eq("order"),
                event_id.eq(id),
                aggregate_id.eq(&$paid.order_id),
                payload.eq(json),
            ))
        }};
    }
    pub(super) use insert;
}

/// The same text serves sqlx on either database.
macro_rules! with_sqlx {
    ($connection:expr) => {
        async |way, events: &[Paid]| {
            let mut tx = sqlx::Connection::begin(&mut $connection).await?;
            for paid in events {
                match way {
                    Way::Sendoff => _ = sendoff::emit(&mut tx, paid).await?,
                    Way::ByHand => {
                        let (id, json) = paid.spell()?;
                        sqlx::query(INSERT)
                            .bind(id)
                            .bind(&paid.order_id)
                            .bind(json)
                            .execute(&mut *tx)
                            .await?;
                    }
                }
            }
            Ok(tx.commit().await?)
        }
    };
}
use with_sqlx;
