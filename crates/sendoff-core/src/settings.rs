use std::time::Duration;

use crate::Backoff;

/// How hard one [`Engine`](crate::Engine) works.
#[derive(Clone, Debug)]
pub struct Settings {
    /// Rows in one read. About five such batches are in memory at most.
    pub batch_size: usize,
    /// Bytes in one read, or in one call to the sink. One event may be larger.
    pub batch_bytes: usize,
    /// Progress is saved early once this much has been read, for a source that keeps it until then.
    pub unsaved_bytes: Option<usize>,
    /// The pause between reads of a table that has been quiet for a while.
    pub poll_interval: Duration,
    pub events_per_second: Option<f64>,
    pub lease: Duration,
    pub retry: Backoff,
    /// A failing event shows as quarantined from this many attempts on, and is still retried.
    pub quarantine_after: u32,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            batch_size: 2000,
            batch_bytes: 2 << 20,
            unsaved_bytes: None,
            poll_interval: Duration::from_millis(55),
            events_per_second: None,
            lease: Duration::from_secs(10),
            retry: Backoff { first: Duration::from_millis(100), longest: Duration::from_secs(60) },
            quarantine_after: 10,
        }
    }
}

/// How much a sink takes at once.
#[derive(Clone, Copy, Debug)]
pub struct SinkLimits {
    /// Events in one call.
    pub batch_size: usize,
    /// Calls under way at once. They never share an aggregate.
    pub concurrency: usize,
    /// Whether one call may hold several events of an aggregate. The sink must then never store one
    /// of them without those before it.
    pub keeps_order: bool,
}
