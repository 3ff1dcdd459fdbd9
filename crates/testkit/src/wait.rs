//! Waiting for conditions instead of for time.

use std::fmt::Debug;
use std::panic::Location;
use std::time::Duration;

use tokio::time::{sleep, timeout};

/// How long anything may take. Generous, since only a failing test waits it out.
pub const DEADLINE: Duration = Duration::from_secs(90);

pub(crate) const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Waits until `condition` holds. `what` completes "waiting until …" in the failure.
#[track_caller]
pub fn eventually(what: &str, condition: impl AsyncFnMut() -> bool) -> impl Future<Output = ()> {
    eventually_eq(what, true, condition)
}

/// Waits until `observe` gives `expected`. The failure shows what it gave last.
#[track_caller]
pub fn eventually_eq<T: PartialEq + Debug>(
    what: &str,
    expected: T,
    mut observe: impl AsyncFnMut() -> T,
) -> impl Future<Output = ()> {
    let caller = Location::caller();
    async move {
        let mut last = None;
        let poll = async {
            while *last.insert(observe().await) != expected {
                sleep(POLL_INTERVAL).await;
            }
        };
        if timeout(DEADLINE, poll).await.is_err() {
            let last = last.map_or("no answer".into(), |value| format!("{value:?}"));
            panic!(
                "{caller}: gave up after {DEADLINE:?} waiting until {what}: wanted {expected:?}, saw {last}"
            );
        }
    }
}
