use std::time::{Duration, Instant};

/// Keeps an outage from flooding the log.
#[derive(Default)]
pub(super) struct Throttle {
    last: Option<(Instant, String)>,
    held_back: u64,
}

impl Throttle {
    /// Logs something new at most every 2 seconds, and the same thing every 30.
    pub fn warn(&mut self, message: String) {
        let pause = |said: &String| Duration::from_secs(if *said == message { 30 } else { 2 });
        if self.last.as_ref().is_some_and(|(at, said)| at.elapsed() < pause(said)) {
            self.held_back += 1;
            return;
        }
        match std::mem::take(&mut self.held_back) {
            0 => tracing::warn!("{message}"),
            more => tracing::warn!("{message} (and {more} more since the last such line)"),
        }
        self.last = Some((Instant::now(), message));
    }

    /// Says once that the trouble of the last warning is over.
    pub fn recover(&mut self, message: impl FnOnce() -> String) {
        if let Some((_, said)) = self.last.as_mut().filter(|(_, said)| !said.is_empty()) {
            said.clear();
            tracing::info!("{}", message());
        }
    }
}
