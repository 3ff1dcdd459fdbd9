//! Loopback ports that stay free while their server is down.

use std::fmt;
use std::io;
use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::ops::Range;

use tokio::net::{TcpListener, TcpSocket};

use crate::background::RUNTIME;
use crate::wait::POLL_INTERVAL;

/// Below the range from which Linux numbers outgoing connections, so none of those takes one.
const CANDIDATES: Range<u16> = 12_000..32_000;

/// A TCP port on 127.0.0.1 that no other test, in any process, is given until this is dropped.
pub struct Port {
    address: SocketAddr,
    /// The UDP port of the same number serves as the lock.
    _claim: UdpSocket,
}

impl Port {
    pub fn reserve() -> Self {
        (0..1000).find_map(|_| Self::claim(fastrand::u16(CANDIDATES)).ok()).expect("a free loopback port")
    }

    fn claim(number: u16) -> io::Result<Self> {
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, number));
        let port = Self { address, _claim: UdpSocket::bind(address)? };
        port.bind()?;
        Ok(port)
    }

    fn bind(&self) -> io::Result<TcpSocket> {
        let socket = TcpSocket::new_v4()?;
        socket.set_reuseaddr(true)?;
        socket.bind(self.address)?;
        Ok(socket)
    }

    /// A listener for tasks on the background runtime.
    pub(crate) fn listen(&self) -> TcpListener {
        let _runtime = RUNTIME.enter();
        let listen = || self.bind()?.listen(1024);
        // A child process holds a copy of the previous listener between its fork and its exec.
        let early = (0..100).find_map(|_| listen().inspect_err(|_| std::thread::sleep(POLL_INTERVAL)).ok());
        early.unwrap_or_else(|| listen().expect("listen on a reserved port"))
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

/// The number alone.
impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.address.port().fmt(f)
    }
}
