//! PostgreSQL 14 and later, through unnamed statements only: they pass any pooler, and are planned
//! anew as the table grows.

mod sql;
mod tables;
mod tls;
mod url;
mod values;

use async_trait::async_trait;
use futures_util::TryStreamExt;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_util::task::AbortOnDropHandle;

use self::url::Options;
use crate::error::root_cause;
use crate::store::{Connection, Database, Dialect, Row, Value};
use crate::{Error, ErrorKind, Result};

pub(crate) struct Postgres {
    options: Options,
    config: Config,
}

impl Postgres {
    pub fn new(after_scheme: &str) -> Result<Self> {
        let options = Options::parse(after_scheme, |name| std::env::var(name).ok())?;
        Ok(Self { config: options.config()?, options })
    }
}

#[async_trait]
impl Database for Postgres {
    fn dialect(&self) -> &'static dyn Dialect {
        &sql::PostgresSql
    }

    fn name(&self) -> String {
        self.options.name()
    }

    async fn connect(&self) -> Result<Box<dyn Connection>> {
        // Certificates are read each time, so that renewed ones are picked up.
        let tls = MakeRustlsConnect::new(tls::config(&self.options)?);
        let (client, connection) = self.config.connect(tls).await.map_err(explain)?;
        let driver = tokio::spawn(async { _ = connection.await });
        Ok(Box::new(Link { client, _driver: AbortOnDropHandle::new(driver) }))
    }
}

struct Link {
    client: Client,
    /// Closes the socket at once, even in the middle of a statement.
    _driver: AbortOnDropHandle<()>,
}

fn typed(params: &[Value]) -> Vec<(&(dyn ToSql + Sync), Type)> {
    params.iter().map(|value| (value as _, values::type_of(value))).collect()
}

#[async_trait]
impl Connection for Link {
    async fn query(&mut self, sql: String, params: Vec<Value>, max_bytes: usize) -> Result<Vec<Row>> {
        let results = self.client.query_typed_raw(&sql, typed(&params)).await.map_err(explain)?;
        let mut results = std::pin::pin!(results);
        let (mut rows, mut bytes) = (Vec::new(), 0);
        while bytes < max_bytes
            && let Some(result) = results.try_next().await.map_err(explain)?
        {
            let mut row = Row::with_capacity(result.len());
            for index in 0..result.len() {
                row.push(result.try_get(index).map_err(explain)?);
            }
            bytes += row.iter().map(Value::size).sum::<usize>();
            rows.push(row);
        }
        Ok(rows)
    }

    async fn execute(&mut self, sql: String, params: Vec<Value>) -> Result<u64> {
        self.client.execute_typed(&sql, &typed(&params)).await.map_err(explain)
    }

    async fn script(&mut self, sql: String) -> Result<()> {
        self.client.batch_execute(&sql).await.map_err(explain)
    }

    fn is_closed(&self) -> bool {
        self.client.is_closed()
    }
}

/// Only the server's main message is kept: its details can quote a row.
fn explain(error: tokio_postgres::Error) -> Error {
    let Some(server) = error.as_db_error() else {
        let cause = root_cause(&error);
        let (kind, remedy) = match &cause {
            cause if cause.contains("password") => {
                (ErrorKind::Invalid, "give it in the URL or in PGPASSWORD")
            }
            cause if cause.contains("certificate") => {
                (ErrorKind::Invalid, "check sslrootcert and the host name")
            }
            cause if cause.contains("TLS") => (ErrorKind::Invalid, "check sslmode"),
            _ => (ErrorKind::Unreachable, "check that the primary server runs at this host and port"),
        };
        return Error::new(kind, format!("cannot connect: {cause}; {remedy}"));
    };
    let (kind, remedy) = match *server.code() {
        SqlState::INVALID_PASSWORD | SqlState::INVALID_AUTHORIZATION_SPECIFICATION => {
            (ErrorKind::Invalid, "; check the user, the password, sslmode and pg_hba.conf")
        }
        SqlState::INVALID_CATALOG_NAME => (ErrorKind::Unreachable, "; create it, or correct the URL"),
        SqlState::INSUFFICIENT_PRIVILEGE => {
            (ErrorKind::Failed, "; `sendoff init --print --relay-role ROLE` shows the grants that are needed")
        }
        SqlState::READ_ONLY_SQL_TRANSACTION => {
            (ErrorKind::Unreachable, "; connect to the primary, not a standby")
        }
        _ if server.severity() == "FATAL" => (ErrorKind::Unreachable, ""),
        _ => (ErrorKind::Failed, ""),
    };
    Error::new(kind, format!("{}{remedy}", server.message()))
}
