//! PgBouncer in transaction mode.

use std::fs;
use std::net::SocketAddr;

use crate::install;
use crate::port::Port;
use crate::postgres::Postgres;
use crate::process::{Launch, Process, Signal, hand_over};
use crate::scratch::Scratch;

/// A pooler for every database of one server, as the superuser: `database.via(pooler.address())`.
///
/// It rotates among several server connections, so code that relies on session state fails promptly.
pub struct PgBouncer {
    _process: Process,
    port: Port,
    _dir: Scratch,
}

impl PgBouncer {
    pub fn start(server: &Postgres) -> Self {
        let programs = install::debian(&["pgbouncer"], "usr/sbin").unwrap();
        let (port, dir) = (Port::reserve(), Scratch::new("pgbouncer"));
        let config = format!(
            "[databases]\n\
            * = host=127.0.0.1 port={} user=postgres\n\
            [pgbouncer]\n\
            listen_addr = 127.0.0.1\n\
            listen_port = {port}\n\
            unix_socket_dir =\n\
            auth_type = any\n\
            pool_mode = transaction\n\
            min_pool_size = 3\n\
            server_round_robin = 1\n\
            server_login_retry = 1\n",
            server.address().port()
        );
        let path = dir.join("pgbouncer.ini");
        fs::write(&path, config).expect("write pgbouncer.ini");
        hand_over(&dir);
        hand_over(&path);
        let launch = Launch::new(programs.command("pgbouncer").arg(path), Signal::KILL).unprivileged();
        let mut process = launch.spawn(&dir.join("log"));
        process.wait_until_ready(|process| process.log().contains("process up"));
        Self { _process: process, port, _dir: dir }
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }
}
