//! Each server installs, starts and does what the other tests rely on.

#[cfg(feature = "kafka")]
mod kafka;
mod postgres;
