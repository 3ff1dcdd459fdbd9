//! Real servers, faults and a ledger for sendoff's tests.
//!
//! Servers are installed on first use (see [`install`]), listen on loopback only, and end with the test
//! process however it ends. Whatever goes wrong here panics with its reason: that fails the test.

pub mod install;
pub mod kafka;
pub mod port;
pub mod postgres;
pub mod process;
pub mod proxy;
pub mod scratch;
pub mod wait;

mod background;

pub use kafka::Kafka;
pub use postgres::{Database, Postgres};
pub use proxy::Proxy;
pub use wait::eventually;
