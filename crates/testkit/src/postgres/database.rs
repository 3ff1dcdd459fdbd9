//! Databases and roles on a server.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicU32, Ordering};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use tokio_postgres::{Client, NoTls};

use super::Postgres;

/// Where a database is, and who logs in to it. It lasts as long as its server.
#[derive(Clone, Debug)]
pub struct Database {
    address: SocketAddr,
    name: String,
    /// `user` or `user:password`, as in a URL.
    login: String,
}

impl Postgres {
    /// Creates an empty database.
    pub async fn database(&self) -> Database {
        static CREATED: AtomicU32 = AtomicU32::new(0);
        let name = format!("test_{}", CREATED.fetch_add(1, Ordering::Relaxed));
        self.administer(&format!("CREATE DATABASE {name}")).await;
        self.existing(&name)
    }

    /// Creates a role that logs in with `password` and has no grants. See [`Database::as_role`].
    pub async fn create_role(&self, name: &str, password: &str) {
        let (name, password) = (name.replace('"', "\"\""), password.replace('\'', "''"));
        self.administer(&format!("CREATE ROLE \"{name}\" LOGIN PASSWORD '{password}'")).await;
    }

    async fn administer(&self, sql: &str) {
        self.existing("postgres").connect().await.batch_execute(sql).await.expect("administer the server");
    }

    fn existing(&self, name: &str) -> Database {
        Database { address: self.address(), name: name.into(), login: "postgres".into() }
    }
}

impl Database {
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// It has no query string, so options can follow a `?`.
    pub fn url(&self) -> String {
        format!("postgres://{}@{}/{}", self.login, self.address, self.name)
    }

    /// A new connection, driven by the caller's runtime.
    pub async fn connect(&self) -> Client {
        self.try_connect().await.expect("connect to the test database")
    }

    pub async fn try_connect(&self) -> Result<Client, tokio_postgres::Error> {
        let (client, connection) = tokio_postgres::connect(&self.url(), NoTls).await?;
        tokio::spawn(connection);
        Ok(client)
    }

    /// The same database through a proxy or pooler.
    pub fn via(&self, address: SocketAddr) -> Self {
        Self { address, ..self.clone() }
    }

    /// Its copy on another server.
    pub fn on(&self, server: &Postgres) -> Self {
        self.via(server.address())
    }

    /// The same database under another login.
    pub fn as_role(&self, name: &str, password: &str) -> Self {
        let [name, password] = [name, password].map(|text| utf8_percent_encode(text, NON_ALPHANUMERIC));
        Self { login: format!("{name}:{password}"), ..self.clone() }
    }
}
