//! The blocking twin of each async call.
//!
//! The logic exists once, as async code. A blocking driver has its answer by the time that it is
//! awaited, so one poll runs the whole call, and no runtime is needed.

use std::future::ready;
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use crate::drivers::Reply;
use crate::sql::{Dialect, Statement};
use crate::{
    Aggregate, BlockingTransaction, Emitted, Error, Event, Gate, Inbox, Outbox, Outcome, Received,
    Transaction, Verdict, Waiting,
};

pub(crate) struct Eager<T>(pub T);

impl<T: BlockingTransaction> Transaction for Eager<T> {
    fn dialect(&self) -> Result<Dialect, Error> {
        self.0.dialect()
    }

    fn change_rows<'a>(&'a mut self, statement: Statement<'a>) -> Reply<'a, u64> {
        Box::pin(ready(self.0.change_rows(statement)))
    }

    fn read_rows<'a>(&'a mut self, statement: Statement<'a>) -> Reply<'a, Vec<String>> {
        Box::pin(ready(self.0.read_rows(statement)))
    }
}

pub(crate) fn finish<R>(call: impl Future<Output = R>) -> R {
    match pin!(call).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(result) => result,
        Poll::Pending => unreachable!("a blocking call awaits only what is ready"),
    }
}

/// [`emit`](crate::emit) for a blocking driver.
///
/// ```
/// # fn example(mut connection: rusqlite::Connection) -> anyhow::Result<()> {
/// let tx = connection.transaction()?;
/// sendoff::emit_blocking(&tx, sendoff::Event::json("order.paid", &950).aggregate("order", 7))?;
/// tx.commit()?;
/// # Ok(()) }
/// ```
pub fn emit_blocking(tx: impl BlockingTransaction, event: impl Into<Event>) -> Result<Emitted, Error> {
    finish(crate::emit(Eager(tx), event))
}

/// [`emit_all`](crate::emit_all) for a blocking driver.
pub fn emit_all_blocking(
    tx: impl BlockingTransaction,
    events: impl IntoIterator<Item: Into<Event>>,
) -> Result<Vec<Emitted>, Error> {
    finish(crate::emit_all(Eager(tx), events))
}

impl Outbox {
    /// [`emit`](Self::emit) for a blocking driver.
    pub fn emit_blocking(
        &self,
        tx: impl BlockingTransaction,
        event: impl Into<Event>,
    ) -> Result<Emitted, Error> {
        finish(self.emit(Eager(tx), event))
    }

    /// [`emit_all`](Self::emit_all) for a blocking driver.
    pub fn emit_all_blocking(
        &self,
        tx: impl BlockingTransaction,
        events: impl IntoIterator<Item: Into<Event>>,
    ) -> Result<Vec<Emitted>, Error> {
        finish(self.emit_all(Eager(tx), events))
    }
}

impl Inbox {
    /// [`handle`](Self::handle) for a blocking driver.
    ///
    /// ```
    /// # use sendoff::{Inbox, Received};
    /// # fn example(mut connection: rusqlite::Connection, inbox: Inbox, event: Received) -> anyhow::Result<()> {
    /// let mut tx = connection.transaction()?;
    /// inbox.handle_blocking(&mut tx, &event, |tx| anyhow::Ok(tx.execute("UPDATE totals SET n = n + 1", [])?))?;
    /// tx.commit()?;
    /// # Ok(()) }
    /// ```
    pub fn handle_blocking<T: BlockingTransaction, R, E: From<Error>>(
        &self,
        tx: &mut T,
        event: &Received,
        handler: impl FnOnce(&mut T) -> Result<R, E>,
    ) -> Result<Outcome<R>, E> {
        finish(self.handle(&mut Eager(tx), event, async |tx| handler(tx.0)))
    }

    /// [`handle_all`](Self::handle_all) for a blocking driver.
    pub fn handle_all_blocking<T: BlockingTransaction, E: From<Error>>(
        &self,
        tx: &mut T,
        events: &[Received],
        mut handler: impl FnMut(&mut T, &Received) -> Result<(), E>,
    ) -> Result<usize, E> {
        finish(self.handle_all(&mut Eager(tx), events, async |tx, event| handler(tx.0, event)))
    }

    /// [`claim`](Self::claim) for a blocking driver.
    pub fn claim_blocking(&self, tx: impl BlockingTransaction, event_id: &str) -> Result<bool, Error> {
        finish(self.claim(Eager(tx), event_id))
    }

    /// [`claim_all`](Self::claim_all) for a blocking driver.
    pub fn claim_all_blocking<'e>(
        &self,
        tx: impl BlockingTransaction,
        events: &'e [Received],
    ) -> Result<Vec<&'e Received>, Error> {
        finish(self.claim_all(Eager(tx), events))
    }

    /// [`prune`](Self::prune) for a blocking driver.
    pub fn prune_blocking(&self, tx: impl BlockingTransaction) -> Result<u64, Error> {
        finish(self.prune(Eager(tx)))
    }
}

impl Gate {
    /// [`handle`](Self::handle) for a blocking driver.
    pub fn handle_blocking<T: BlockingTransaction, E: From<Error>>(
        &self,
        tx: &mut T,
        event: &Received,
        mut handler: impl FnMut(&mut T, &Received) -> Result<(), E>,
    ) -> Result<Verdict, E> {
        finish(self.handle(&mut Eager(tx), event, async |tx, event| handler(tx.0, event)))
    }

    /// [`reload`](Self::reload) for a blocking driver.
    pub fn reload_blocking<T: BlockingTransaction, E: From<Error>>(
        &self,
        tx: &mut T,
        aggregate: &Aggregate,
        version: i64,
        store: impl FnOnce(&mut T) -> Result<(), E>,
        mut handler: impl FnMut(&mut T, &Received) -> Result<(), E>,
    ) -> Result<Verdict, E> {
        let tx = &mut Eager(tx);
        finish(self.reload(
            tx,
            aggregate,
            version,
            async |tx| store(tx.0),
            async |tx, event| handler(tx.0, event),
        ))
    }

    /// [`waiting`](Self::waiting) for a blocking driver.
    pub fn waiting_blocking(&self, tx: impl BlockingTransaction, limit: u32) -> Result<Vec<Waiting>, Error> {
        finish(self.waiting(Eager(tx), limit))
    }
}
