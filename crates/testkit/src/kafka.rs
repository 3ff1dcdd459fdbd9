//! Apache Kafka: one KRaft node that is both broker and controller.

#[cfg(feature = "kafka")]
mod client;

use std::fs;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;
use std::sync::OnceLock;

#[cfg(feature = "kafka")]
pub use client::{Consumer, Record};

use crate::install;
use crate::port::Port;
use crate::process::{Launch, Process, Signal, run};
use crate::proxy::Proxy;
use crate::scratch::Scratch;

pub const VERSION: &str = "4.1.1";

const CLUSTER_ID: &str = "c2VuZG9mZi10ZXN0LWtpdA";

const DEFAULTS: &str = "\
process.roles=broker,controller
node.id=1
controller.listener.names=CONTROLLER
inter.broker.listener.name=DIRECT
listener.security.protocol.map=DIRECT:PLAINTEXT,PROXIED:PLAINTEXT,CONTROLLER:PLAINTEXT
log.dirs=data
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
group.initial.rebalance.delay.ms=0
broker.heartbeat.interval.ms=200
controller.quorum.election.timeout.ms=200
log.cleaner.dedupe.buffer.size=8388608
";

/// Trades top speed for a short start.
const QUICK_JVM: &[&str] = &["-Xmx1g", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"];
/// As Kafka's own start script runs it.
const PRODUCTION_JVM: &[&str] = &["-Xms1g", "-Xmx1g", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20"];

/// A broker. Starting and stopping it block the calling thread.
pub struct Kafka {
    // First, so that it ends before its folder goes.
    process: Option<Process>,
    classpath: PathBuf,
    jvm: &'static [&'static str],
    port: Port,
    _inner_ports: [Port; 2],
    proxy: Proxy,
    dir: Scratch,
}

impl Kafka {
    /// A broker shared by all tests of this process, so each needs topic names of its own.
    pub fn shared() -> &'static Self {
        static BROKER: OnceLock<Kafka> = OnceLock::new();
        BROKER.get_or_init(|| Self::start_on(QUICK_JVM, &[]))
    }

    /// A broker of the caller's own, with `settings` added to its `server.properties`. An optimised build
    /// is taken to be measuring, and gets a JVM set for speed instead of a short start.
    pub fn start(settings: &[(&str, &str)]) -> Self {
        Self::start_on(if cfg!(debug_assertions) { QUICK_JVM } else { PRODUCTION_JVM }, settings)
    }

    fn start_on(jvm: &'static [&'static str], settings: &[(&str, &str)]) -> Self {
        let [broker, tools] =
            ["kafka_2.13", "kafka-tools"].map(|name| format!("org.apache.kafka:{name}:{VERSION}"));
        let classpath = install::maven(&[&broker, &tools, "org.slf4j:slf4j-simple:1.7.36"]).unwrap();

        let [port, proxied, controller] = [(); 3].map(|()| Port::reserve());
        let proxy = Proxy::start(proxied.address());
        let mut properties = format!(
            "{DEFAULTS}\
            controller.quorum.voters=1@127.0.0.1:{controller}\n\
            listeners=DIRECT://127.0.0.1:{port},PROXIED://127.0.0.1:{proxied},CONTROLLER://127.0.0.1:{controller}\n\
            advertised.listeners=DIRECT://127.0.0.1:{port},PROXIED://{}\n",
            proxy.address()
        );
        properties.extend(settings.iter().map(|(name, value)| format!("{name}={value}\n")));
        let dir = Scratch::new("kafka");
        fs::write(dir.join("server.properties"), properties).expect("write server.properties");

        let mut kafka =
            Self { process: None, classpath, jvm, port, _inner_ports: [proxied, controller], proxy, dir };
        let format = ["format", "--config", "server.properties", "--cluster-id", CLUSTER_ID];
        run(kafka.java(QUICK_JVM, "kafka.tools.StorageTool").args(format)).unwrap();
        kafka.restart();
        kafka
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    pub fn url(&self) -> String {
        format!("kafka://{}", self.address())
    }

    /// A second way in, for faults on a private broker. Clients that start at [`Self::proxied_url`] are
    /// told the proxy's address, so they stay behind it, while all others are unaffected.
    pub fn proxy(&self) -> &Proxy {
        &self.proxy
    }

    pub fn proxied_url(&self) -> String {
        format!("kafka://{}", self.proxy.address())
    }

    /// Shuts down cleanly.
    pub fn stop(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.end(Signal::TERM);
        }
    }

    /// Kills it. The next start is slow, as the dead broker's session must expire first.
    pub fn crash(&mut self) {
        self.process = None;
    }

    /// Starts again with the same address and data, after stopping if it is running.
    pub fn restart(&mut self) {
        self.stop();
        let mut broker = self.java(self.jvm, "kafka.Kafka");
        let mut process =
            Launch::new(broker.arg("server.properties"), Signal::KILL).spawn(&self.dir.join("log"));
        process.wait_until_ready(|process| process.log().contains("Kafka Server started"));
        self.process = Some(process);
    }

    fn java(&self, jvm: &[&str], class: &str) -> Command {
        let mut java = install::java();
        java.args(jvm).current_dir(&*self.dir);
        // These two keep a killed JVM from leaving files outside its folder.
        java.arg("-XX:-UsePerfData").arg(format!("-Djava.io.tmpdir={}", self.dir.display()));
        java.arg("-Dorg.slf4j.simpleLogger.defaultLogLevel=warn");
        java.arg("-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info");
        java.arg("-cp").arg(&self.classpath).arg(class);
        java
    }
}
