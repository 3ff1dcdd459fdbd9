//! An outside record of what the application wrote, against which a sink's deliveries are judged.

mod delivery;
mod judge;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

pub use delivery::Delivery;
pub use judge::Verdict;

use crate::outbox::Event;
use crate::wait::eventually_eq;

/// What became of a transaction.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Committed,
    RolledBack,
    /// Still open, or its commit got no answer. Its events may arrive, but then all of them must.
    InDoubt,
}

/// A transaction in the ledger.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Transaction(usize);

/// Clones share one record.
#[derive(Clone, Default)]
pub struct Ledger(Arc<Mutex<Book>>);

#[derive(Default)]
struct Book {
    /// In the order of writing.
    entries: Vec<(Event, Transaction)>,
    index_by_id: HashMap<String, usize>,
    fates: Vec<Fate>,
}

impl Ledger {
    /// Notes the events of one transaction. The order of calls is taken as each aggregate's order, so
    /// concurrent writers call this while they hold the aggregate's lock.
    pub fn record(&self, events: &[Event], fate: Fate) -> Transaction {
        let book = &mut *self.0.lock().unwrap();
        let transaction = Transaction(book.fates.len());
        book.fates.push(fate);
        for event in events {
            let earlier = book.index_by_id.insert(event.id.clone(), book.entries.len());
            assert!(earlier.is_none(), "the ledger already has an event {}", event.id);
            book.entries.push((event.clone(), transaction));
        }
        transaction
    }

    pub fn settle(&self, transaction: Transaction, fate: Fate) {
        self.0.lock().unwrap().fates[transaction.0] = fate;
    }

    /// How many events have met this fate.
    pub fn count(&self, fate: Fate) -> usize {
        let book = self.0.lock().unwrap();
        book.entries.iter().filter(|(_, transaction)| book.fates[transaction.0] == fate).count()
    }

    /// Judges all that one sink has accepted, given in its order.
    pub fn judge(&self, deliveries: &[Delivery]) -> Verdict {
        judge::judge(&self.0.lock().unwrap(), deliveries)
    }

    /// Waits until `deliveries` lacks no committed event, and fails as soon as it breaks another promise.
    pub async fn wait_for_all(&self, mut deliveries: impl AsyncFnMut() -> Vec<Delivery>) -> Verdict {
        let mut verdict = Verdict::default();
        eventually_eq("every committed event has arrived", None, async || {
            verdict = self.judge(&deliveries().await);
            assert!(verdict.is_clean_so_far(), "{verdict}");
            (!verdict.is_clean()).then(|| verdict.to_string())
        })
        .await;
        verdict
    }
}
