//! Runs every example as a process, against real servers.

mod bank;
mod languages;
mod saga;
mod service;
