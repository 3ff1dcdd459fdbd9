//! The destinations, one module each.

#[cfg(feature = "http")]
mod http;
#[cfg(feature = "kafka")]
mod kafka;
mod lines;

use std::sync::Arc;

use crate::{Error, Result, Sink, unknown_word};

const SCHEMES: &[&str] = &[
    #[cfg(feature = "kafka")]
    "kafka",
    #[cfg(feature = "http")]
    "http",
    #[cfg(feature = "http")]
    "https",
    "file",
    "stdout",
];

/// The sink that a URL names. No connection is made until there is something to send.
pub fn open_sink(url: &str) -> Result<Arc<dyn Sink>> {
    let url = url.trim();
    let (scheme, rest) = match url.split_once(':') {
        Some(parts) => parts,
        None if url == "stdout" => (url, ""),
        None => {
            return Err(Error::invalid(
                "a sink is a URL, such as kafka://host:9092, https://host/path, file:PATH or stdout:",
            ));
        }
    };
    Ok(match scheme.to_ascii_lowercase().as_str() {
        #[cfg(feature = "kafka")]
        "kafka" => Arc::new(kafka::Kafka::new(rest)?),
        #[cfg(feature = "http")]
        "http" | "https" => Arc::new(http::Webhook::new(url)?),
        "file" => Arc::new(lines::Lines::file(rest)?),
        "stdout" => Arc::new(lines::Lines::Stdout),
        _ => return Err(Error::invalid(unknown_word("kind of sink", scheme, SCHEMES))),
    })
}
