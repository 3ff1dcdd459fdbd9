//! The application: it changes an order and writes the event in one transaction.

use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use rusqlite::{Connection, TransactionBehavior};
use sendoff::Event;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::terminal::say;

const STEPS: [&str; 3] = ["placed", "paid", "shipped"];

pub struct Shop {
    database: Connection,
    narrate: bool,
}

#[derive(Default)]
pub struct Books {
    pub committed: HashSet<String>,
    pub rolled_back: u64,
}

impl Shop {
    pub fn open(path: &Path, narrate: bool) -> Result<Self> {
        let database = Connection::open(path)?;
        database.execute_batch(
            "PRAGMA synchronous = NORMAL; CREATE TABLE orders (id TEXT PRIMARY KEY, status TEXT)",
        )?;
        Ok(Self { database, narrate })
    }

    /// Keeps a few orders going at once, and has every seventh transaction fail.
    pub fn trade(mut self, events: u64, pause: Duration, closing: &CancellationToken) -> Result<Books> {
        let mut books = Books::default();
        let mut open_orders = [(1, 0), (2, 0), (3, 0)];
        while (books.committed.len() as u64) < events && !closing.is_cancelled() {
            let (order, step) = &mut open_orders[fastrand::usize(..3)];
            let fails = (books.committed.len() as u64 + books.rolled_back) % 7 == 3;
            match self.advance(&format!("ord_{order}"), *step, fails)? {
                Some(event_id) => {
                    books.committed.insert(event_id);
                    (*order, *step) =
                        if *step + 1 == STEPS.len() { (*order + 3, 0) } else { (*order, *step + 1) };
                }
                None => books.rolled_back += 1,
            }
            std::thread::sleep(pause);
        }
        Ok(books)
    }

    fn advance(&mut self, order: &str, step: usize, fails: bool) -> Result<Option<String>> {
        let status = STEPS[step];
        let transaction = self.database.transaction_with_behavior(TransactionBehavior::Immediate)?;
        transaction.execute("INSERT OR REPLACE INTO orders VALUES (?1, ?2)", [order, status])?;
        let event = Event::json(format!("order.{status}"), &json!({ "order_id": order }));
        let event_id =
            sendoff::emit_blocking(&transaction, event.aggregate("order", order).numbered())?.event_id;
        if self.narrate {
            say(format!(
                "shop      {order} {status}{}",
                if fails { ", but the transaction rolls back" } else { "" }
            ))?;
        }
        if fails {
            transaction.rollback().map(|()| None)
        } else {
            transaction.commit().map(|()| Some(event_id))
        }
        .map_err(Into::into)
    }
}
