//! Delivery, judged from outside the real binary against real servers.

#[macro_use]
#[path = "../support/mod.rs"]
mod support;

mod arrivals;
mod sinks;
