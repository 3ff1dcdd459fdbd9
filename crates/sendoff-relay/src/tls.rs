//! The cryptography behind every TLS connection that rustls makes.

use rustls::crypto::CryptoProvider;

/// Some clients take it from the process, so it is installed there. An application's own choice stands.
pub(crate) fn provider() -> std::sync::Arc<CryptoProvider> {
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds with a C compiler alone")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    CryptoProvider::get_default().expect("one is installed").clone()
}
