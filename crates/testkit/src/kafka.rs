//! Apache Kafka: KRaft nodes that are both broker and controller.

#[cfg(feature = "kafka")]
mod client;
mod secured;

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
controller.listener.names=CONTROLLER
inter.broker.listener.name=DIRECT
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
    listeners: Vec<Listener>,
    proxy: Proxy,
    dir: Scratch,
}

struct Listener {
    name: &'static str,
    protocol: &'static str,
    port: Port,
}

/// How one node differs from another.
struct Node<'a> {
    id: usize,
    jvm: &'static [&'static str],
    /// Besides the direct and the proxied one.
    listeners: Vec<Listener>,
    settings: &'a [(&'a str, &'a str)],
    /// For the formatting of its storage.
    format_args: &'a [&'a str],
}

impl Listener {
    fn new(name: &'static str, protocol: &'static str) -> Self {
        Self { name, protocol, port: Port::reserve() }
    }
}

impl Node<'_> {
    fn plain(id: usize) -> Self {
        let listeners = vec![Listener::new("CONTROLLER", "PLAINTEXT")];
        Self { id, jvm: QUICK_JVM, listeners, settings: &[], format_args: &[] }
    }

    fn voter(&self) -> String {
        format!("{}@{}", self.id, self.listeners[0].port.address())
    }

    fn start_alone(self) -> Kafka {
        let voters = self.voter();
        Kafka::start_node(self, &voters)
    }
}

impl Kafka {
    /// A broker shared by all tests of this process, so each needs topic names of its own.
    pub fn shared() -> &'static Self {
        static BROKER: OnceLock<Kafka> = OnceLock::new();
        BROKER.get_or_init(|| Node::plain(1).start_alone())
    }

    /// A broker of the caller's own, with `settings` added to its `server.properties`. An optimised build
    /// is taken to be measuring, and gets a JVM set for speed instead of a short start.
    pub fn start(settings: &[(&str, &str)]) -> Self {
        let jvm = if cfg!(debug_assertions) { QUICK_JVM } else { PRODUCTION_JVM };
        Node { jvm, settings, ..Node::plain(1) }.start_alone()
    }

    /// The nodes 1, 2 and 3, which notice a dead one within seconds.
    pub fn cluster() -> [Self; 3] {
        let settings =
            &[("broker.session.timeout.ms", "3000"), ("controller.quorum.election.timeout.ms", "1000")];
        let nodes = [1, 2, 3].map(|id| Node { settings, ..Node::plain(id) });
        let voters = &nodes.each_ref().map(Node::voter).join(",");
        // None is ready until most are up.
        std::thread::scope(|scope| {
            let starting = nodes.map(|node| scope.spawn(move || Self::start_node(node, voters)));
            starting.map(|node| node.join().expect("start a node"))
        })
    }

    fn start_node(Node { id, jvm, mut listeners, settings, format_args }: Node, voters: &str) -> Self {
        let [broker, tools] =
            ["kafka_2.13", "kafka-tools"].map(|name| format!("org.apache.kafka:{name}:{VERSION}"));
        let classpath = install::maven(&[&broker, &tools, "org.slf4j:slf4j-simple:1.7.36"]).unwrap();

        let (port, proxied) = (Port::reserve(), Listener::new("PROXIED", "PLAINTEXT"));
        let proxy = Proxy::start(proxied.port.address());
        let list = |listeners: &[Listener], entry: fn(&Listener) -> String| {
            String::from_iter(listeners.iter().map(entry))
        };
        let address = |listener: &Listener| format!(",{}://{}", listener.name, listener.port.address());
        let advertised = list(&listeners, address);
        listeners.push(proxied);
        let mut properties = format!(
            "{DEFAULTS}node.id={id}\ncontroller.quorum.voters={voters}\n\
            listener.security.protocol.map=DIRECT:PLAINTEXT{}\n\
            listeners=DIRECT://127.0.0.1:{port}{}\n\
            advertised.listeners=DIRECT://127.0.0.1:{port},PROXIED://{}{advertised}\n",
            list(&listeners, |listener| format!(",{}:{}", listener.name, listener.protocol)),
            list(&listeners, address),
            proxy.address()
        );
        properties.extend(settings.iter().map(|(name, value)| format!("{name}={value}\n")));
        let dir = Scratch::new("kafka");
        fs::write(dir.join("server.properties"), properties).expect("write server.properties");

        let mut kafka = Self { process: None, classpath, jvm, port, listeners, proxy, dir };
        let format = ["format", "--config", "server.properties", "--cluster-id", CLUSTER_ID];
        run(kafka.java(QUICK_JVM, "kafka.tools.StorageTool").args(format).args(format_args)).unwrap();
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
