//! rusqlite, through the connection's statement cache.

use rusqlite::types::{ToSqlOutput, ValueRef};
use rusqlite::{CachedStatement, Connection, Params, Savepoint, Transaction};

use crate::sql::{Dialect, Param, Statement};
use crate::{BlockingTransaction, Error};

macro_rules! adapt {
    ($($transaction:ty),*) => {$(
        impl BlockingTransaction for $transaction {
            fn dialect(&self) -> Result<Dialect, Error> {
                Ok(Dialect::Sqlite)
            }

            fn change_rows(&mut self, statement: Statement<'_>) -> Result<u64, Error> {
                let changed = prepare(self, statement)?.execute(bind(statement));
                Ok(changed.map_err(Error::database)? as u64)
            }

            fn read_rows(&mut self, statement: Statement<'_>) -> Result<Vec<String>, Error> {
                let mut prepared = prepare(self, statement)?;
                let rows = prepared.query_map(bind(statement), |row| row.get(0));
                rows.and_then(Iterator::collect).map_err(Error::database)
            }
        }
    )*};
}

adapt!(Transaction<'_>, &Transaction<'_>, Savepoint<'_>, &Savepoint<'_>);

fn prepare<'c>(connection: &'c Connection, statement: Statement<'_>) -> Result<CachedStatement<'c>, Error> {
    // After some errors SQLite rolls back by itself, and the value outlives its transaction.
    if connection.is_autocommit() {
        return Err(Error::NoTransaction);
    }
    connection.prepare_cached(statement.sql()).map_err(Error::database)
}

fn bind(statement: Statement<'_>) -> impl Params {
    rusqlite::params_from_iter(statement.params().iter().map(|param| {
        ToSqlOutput::Borrowed(match *param {
            Param::Text(text) => text.into(),
            Param::Int(number) => number.map_or(ValueRef::Null, ValueRef::Integer),
            Param::Bytes(bytes) => bytes.into(),
        })
    }))
}
