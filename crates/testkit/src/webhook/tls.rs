//! HTTPS for the receiver.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::serve::Listener;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::ring;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::server::TlsStream;

use crate::Certificates;

pub struct TlsListener(TcpListener, TlsAcceptor);

impl TlsListener {
    pub fn new(listener: TcpListener, files: &Certificates) -> Self {
        let certificate = PemObject::from_pem_file(files.path("server.crt")).expect("a certificate");
        let key = PemObject::from_pem_file(files.path("server.key")).expect("a key");
        #[expect(deprecated, reason = "ring builds with a C compiler alone")]
        let builder = ServerConfig::builder_with_provider(ring::default_provider().into());
        let config = builder
            .with_safe_default_protocol_versions()
            .expect("ring supports them")
            .with_no_client_auth()
            .with_single_cert(vec![certificate], key);
        Self(listener, Arc::new(config.expect("a key that fits")).into())
    }
}

impl Listener for TlsListener {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            let (stream, peer) = Listener::accept(&mut self.0).await;
            if let Ok(stream) = self.1.accept(stream).await {
                return (stream, peer);
            }
        }
    }

    fn local_addr(&self) -> std::io::Result<SocketAddr> {
        self.0.local_addr()
    }
}
