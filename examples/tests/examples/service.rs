//! An example's process, with a database and a port of its own.

use std::future::pending;
use std::process::Command;

use sendoff_relay::{Relay, Roles, Store, open_sink};
use testkit::port::Port;
use testkit::process::{Launch, Process, Signal};
use testkit::scratch::Scratch;
use testkit::{Database, Outbox, Postgres};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

pub struct Service {
    process: Option<Process>,
    pub database: Database,
    /// The same database, to look into.
    pub tables: Outbox,
    port: Port,
    dir: Scratch,
}

impl Service {
    /// With sendoff's tables and what `sql` creates. It is not started yet.
    pub async fn new(sql: &str) -> Self {
        let database = Postgres::shared().database().await;
        Store::new(&database.url()).unwrap().init(&Roles::default()).await.unwrap();
        let tables = Outbox::Postgres(database.clone());
        tables.execute(sql).await;
        Self { process: None, database, tables, port: Port::reserve(), dir: Scratch::new("example") }
    }

    pub fn port(&self) -> String {
        self.port.to_string()
    }

    pub fn webhook(&self) -> String {
        format!("http://{}/events", self.port.address())
    }

    pub fn start(&mut self, mut command: Command) {
        command
            .env("DATABASE_URL", self.database.url())
            .env("PORT", self.port())
            .env("NO_PROXY", "127.0.0.1");
        let mut process = Launch::new(&command, Signal::KILL).spawn(&self.dir.join("log"));
        process.wait_until_ready(|_| std::net::TcpStream::connect(self.port.address()).is_ok());
        self.process = Some(process);
    }

    /// Whether it exited with success.
    pub fn end(&mut self, signal: Signal) -> bool {
        self.process.take().expect("it was started").end(signal).success()
    }

    /// The status and body of the answer to a request such as `POST /orders`.
    pub async fn ask(&self, request: &str, json: &str) -> (u16, String) {
        let (host, length) = (self.port.address(), json.len());
        let message = format!(
            "{request} HTTP/1.0\r\nHost: {host}\r\nContent-Type: application/json\r\n\
            Content-Length: {length}\r\n\r\n{json}"
        );
        let (mut stream, mut answer) = (TcpStream::connect(host).await.unwrap(), String::new());
        stream.write_all(message.as_bytes()).await.unwrap();
        stream.read_to_string(&mut answer).await.unwrap();
        let (head, body) = answer.split_once("\r\n\r\n").expect("an HTTP answer");
        (head.split(' ').nth(1).expect("a status").parse().unwrap(), body.into())
    }

    /// A pipeline with a new name starts from the first event, so each is a source of duplicates.
    pub fn relay(&self, pipeline: &str, sink: &str) -> Relay {
        Relay::single(&self.database.url(), pipeline, open_sink(sink).unwrap()).unwrap()
    }

    /// Returns once the sink has accepted every event.
    pub async fn deliver(&self, pipeline: &str, sink: &str) {
        self.relay(pipeline, sink).run_once(pending()).await.unwrap();
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        if let Some(process) = self.process.as_ref().filter(|_| std::thread::panicking()) {
            eprintln!("--- log of the example ---\n{}", process.log_tail());
        }
    }
}
