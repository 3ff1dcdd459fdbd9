//! Debezium's PostgreSQL connector, on a standalone Kafka Connect worker.

use std::fs;

use crate::install;
use crate::kafka::Kafka;
use crate::port::Port;
use crate::postgres::Database;
use crate::process::{Launch, Process, Signal};
use crate::scratch::Scratch;

pub const VERSION: &str = "3.6.3.Final";
pub const CONNECT_VERSION: &str = "4.3.0";

/// With these on its class path, Debezium carries on traces. Nothing is exported.
const TRACING: [&str; 2] = [
    "io.opentelemetry:opentelemetry-sdk-extension-autoconfigure:1.44.1",
    "io.opentelemetry:opentelemetry-api:1.44.1",
];
const TRACING_OPTIONS: [&str; 4] = [
    "-Dotel.java.global-autoconfigure.enabled=true",
    "-Dotel.traces.exporter=none",
    "-Dotel.metrics.exporter=none",
    "-Dotel.logs.exporter=none",
];

const WORKER: &str = "\
key.converter=org.apache.kafka.connect.storage.StringConverter
value.converter=org.apache.kafka.connect.storage.StringConverter
offset.storage.file.filename=offsets
plugin.discovery=service_load
rest.advertised.host.name=127.0.0.1
";

/// A running worker, killed on drop.
pub struct Worker {
    // First, so that it ends before its folder goes.
    pub process: Process,
    _rest_port: Port,
    _dir: Scratch,
}

/// The properties of a connector with the outbox router, to which the caller adds `topic.prefix` and the table.
pub fn connector(name: &str, database: &Database) -> String {
    let (server, dbname) = (database.address(), database.name());
    format!(
        "name={name}
        slot.name={name}
        connector.class=io.debezium.connector.postgresql.PostgresConnector
        plugin.name=pgoutput
        database.hostname={}
        database.port={}
        database.user=postgres
        database.dbname={dbname}
        transforms=outbox
        transforms.outbox.type=io.debezium.transforms.outbox.EventRouter
        ",
        server.ip(),
        server.port()
    )
}

impl Worker {
    /// Each of `connectors` is the text of a properties file. The worker's own converters pass strings through.
    pub fn start(kafka: &Kafka, jvm: &[&str], traces: bool, connectors: &[String]) -> Self {
        let runtime = format!("org.apache.kafka:connect-runtime:{CONNECT_VERSION}");
        let debezium = format!("io.debezium:debezium-connector-postgres:{VERSION}");
        let mut libraries = vec![runtime.as_str(), &debezium, "org.slf4j:slf4j-simple:1.7.36"];
        libraries.extend(TRACING.iter().filter(|_| traces));

        let (dir, rest_port) = (Scratch::new("connect"), Port::reserve());
        let worker = format!(
            "{WORKER}bootstrap.servers={}\nlisteners=http://{}\n",
            kafka.address(),
            rest_port.address()
        );
        let mut java = install::java();
        java.args(jvm).current_dir(&*dir).arg("-cp").arg(install::maven(&libraries).unwrap());
        java.arg("-XX:-UsePerfData").arg(format!("-Djava.io.tmpdir={}", dir.display()));
        java.arg("-Dorg.slf4j.simpleLogger.defaultLogLevel=warn").args(TRACING_OPTIONS);
        java.arg("org.apache.kafka.connect.cli.ConnectStandalone");
        for (index, properties) in [&worker].into_iter().chain(connectors).enumerate() {
            let file = format!("{index}.properties");
            fs::write(dir.join(&file), properties).expect("write Connect's properties");
            java.arg(file);
        }
        Self {
            process: Launch::new(&java, Signal::KILL).spawn(&dir.join("log")),
            _rest_port: rest_port,
            _dir: dir,
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- log of Kafka Connect ---\n{}", self.process.log_tail());
        }
    }
}
