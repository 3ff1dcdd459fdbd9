//! A NATS server with JetStream.

use std::fs;
use std::net::SocketAddr;

use crate::install;
use crate::port::Port;
use crate::process::{Launch, Process, Signal};
use crate::scratch::Scratch;

/// It starts in a moment, so each test has its own.
pub struct Nats {
    _process: Process,
    port: Port,
    _dir: Scratch,
}

impl Nats {
    /// `settings` are added to its configuration file.
    pub fn start(settings: &str) -> Self {
        let (port, dir) = (Port::reserve(), Scratch::new("nats"));
        let config = format!("listen: \"{}\"\njetstream {{ store_dir: data }}\n{settings}", port.address());
        fs::write(dir.join("nats.conf"), config).expect("write nats.conf");
        let mut server = install::debian(&["nats-server"], "usr/sbin").unwrap().command("nats-server");
        server.args(["--config", "nats.conf"]).current_dir(&*dir);
        let mut process = Launch::new(&server, Signal::KILL).spawn(&dir.join("log"));
        process.wait_until_ready(|process| process.log().contains("Server is ready"));
        Self { _process: process, port, _dir: dir }
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    pub fn url(&self) -> String {
        format!("nats://{}", self.address())
    }
}
