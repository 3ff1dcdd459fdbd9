//! tokio-postgres, alone or under deadpool.

use tokio_postgres::Row;
use tokio_postgres::types::{ToSql, Type};

use super::Reply;
use crate::sql::{Dialect, Param, Statement};
use crate::{Error, Transaction};

macro_rules! adapt {
    ($module:ident: $($transaction:ty),*) => {$(
        impl Transaction for $transaction {
            fn dialect(&self) -> Result<Dialect, Error> {
                Ok(Dialect::Postgres)
            }

            fn change_rows<'a>(&'a mut self, statement: Statement<'a>) -> Reply<'a, u64> {
                Box::pin(async move { $module::execute(self, statement).await.map_err(Error::database) })
            }

            fn read_rows<'a>(&'a mut self, statement: Statement<'a>) -> Reply<'a, Vec<String>> {
                let rows = $module::query(self, statement);
                Box::pin(async { rows.await.and_then(texts).map_err(Error::database) })
            }
        }
    )*};
}

adapt!(unnamed: tokio_postgres::Transaction<'_>, &tokio_postgres::Transaction<'_>);
#[cfg(feature = "deadpool-postgres")]
adapt!(cached: deadpool_postgres::Transaction<'_>, &deadpool_postgres::Transaction<'_>);

/// Without a cache, only a statement that states its parameters' types takes one round trip.
mod unnamed {
    use tokio_postgres::{Error, Row, Transaction};

    use super::{Statement, typed};

    pub async fn execute(tx: &Transaction<'_>, statement: Statement<'_>) -> Result<u64, Error> {
        tx.execute_typed(statement.sql(), &typed::<Vec<_>>(statement)).await
    }

    pub async fn query(tx: &Transaction<'_>, statement: Statement<'_>) -> Result<Vec<Row>, Error> {
        tx.query_typed(statement.sql(), &typed::<Vec<_>>(statement)).await
    }
}

#[cfg(feature = "deadpool-postgres")]
mod cached {
    use deadpool_postgres::Transaction;
    use tokio_postgres::{Error, Row};

    use super::{Statement, typed};

    pub async fn execute(tx: &Transaction<'_>, statement: Statement<'_>) -> Result<u64, Error> {
        let (values, types): (Vec<_>, Vec<_>) = typed(statement);
        tx.execute(&tx.prepare_typed_cached(statement.sql(), &types).await?, &values).await
    }

    pub async fn query(tx: &Transaction<'_>, statement: Statement<'_>) -> Result<Vec<Row>, Error> {
        let (values, types): (Vec<_>, Vec<_>) = typed(statement);
        tx.query(&tx.prepare_typed_cached(statement.sql(), &types).await?, &values).await
    }
}

type Typed<'a> = (&'a (dyn ToSql + Sync), Type);

fn typed<'a, C: FromIterator<Typed<'a>>>(statement: Statement<'a>) -> C {
    let typed = |param: &'a Param<'a>| -> Typed<'a> {
        match param {
            Param::Text(text) => (text, Type::TEXT),
            Param::Int(number) => (number, Type::INT8),
            Param::Bytes(bytes) => (bytes, Type::BYTEA),
        }
    };
    statement.params().iter().map(typed).collect()
}

fn texts(rows: Vec<Row>) -> Result<Vec<String>, tokio_postgres::Error> {
    rows.iter().map(|row| row.try_get(0)).collect()
}
