//! The blocking twin of each async call.
//!
//! The logic exists once, as async code. A blocking driver has its answer by the time that it is
//! awaited, so one poll runs the whole call, and no runtime is needed.

use std::cell::RefCell;
use std::future::ready;
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use crate::drivers::Reply;
use crate::handler::{Each, Once};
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

fn once<'t, T: 't, R, E>(handler: impl FnOnce(&mut T) -> Result<R, E>) -> impl Once<Eager<&'t mut T>, R, E> {
    |tx: &mut Eager<&mut T>| ready(handler(tx.0))
}

fn each<'t, T: 't, E>(
    handler: &RefCell<impl FnMut(&mut T, &Received) -> Result<(), E>>,
) -> impl Each<Eager<&'t mut T>, E> {
    |tx: &mut Eager<&mut T>, event: &Received| ready(handler.borrow_mut()(tx.0, event))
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
        finish(self.run(&mut Eager(tx), event, once(handler)))
    }

    /// [`handle_all`](Self::handle_all) for a blocking driver.
    pub fn handle_all_blocking<T: BlockingTransaction, E: From<Error>>(
        &self,
        tx: &mut T,
        events: &[Received],
        handler: impl FnMut(&mut T, &Received) -> Result<(), E>,
    ) -> Result<usize, E> {
        finish(self.run_all(&mut Eager(tx), events, each(&RefCell::new(handler))))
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
        handler: impl FnMut(&mut T, &Received) -> Result<(), E>,
    ) -> Result<Verdict, E> {
        finish(self.admit(&mut Eager(tx), event, each(&RefCell::new(handler))))
    }

    /// [`reload`](Self::reload) for a blocking driver.
    pub fn reload_blocking<T: BlockingTransaction, E: From<Error>>(
        &self,
        tx: &mut T,
        aggregate: &Aggregate,
        version: i64,
        store: impl FnOnce(&mut T) -> Result<(), E>,
        handler: impl FnMut(&mut T, &Received) -> Result<(), E>,
    ) -> Result<Verdict, E> {
        finish(self.jump(&mut Eager(tx), aggregate, version, once(store), each(&RefCell::new(handler))))
    }

    /// [`waiting`](Self::waiting) for a blocking driver.
    pub fn waiting_blocking(&self, tx: impl BlockingTransaction, limit: u32) -> Result<Vec<Waiting>, Error> {
        finish(self.waiting(Eager(tx), limit))
    }
}
