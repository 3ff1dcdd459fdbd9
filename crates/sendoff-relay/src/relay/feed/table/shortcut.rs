//! Lets most listings begin past a great many held rows.
//!
//! Note the last pending row, and the transactions that are running. Once those have all ended, no row
//! can still appear before that one, so after one more whole listing the rest may start there. An
//! application that makes up its own numbers or times can break this, so whole listings go on, taking
//! a small share of the time.

use std::time::{Duration, Instant};

use crate::Result;
use crate::foreign::{Mapping, rows};
use crate::store::{Session, params};

/// A whole listing that takes less than this needs no shortcut.
const SLOW: Duration = Duration::from_millis(20);

/// A whole listing that finds this many rows was not slow for nothing.
const MANY_ROWS: usize = 2000;

/// The pause between whole listings, as a multiple of how long one takes.
const PAUSE_FACTOR: u32 = 20;

/// For the moment between an application's reading of its clock and its BEGIN.
const SLACK: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Shortcut {
    floor: Option<String>,
    next: Option<Candidate>,
    /// The candidate, once it has been proved.
    proved: Option<String>,
    whole_listing_at: Option<Instant>,
}

struct Candidate {
    floor: String,
    noted_at: Instant,
    running: Vec<String>,
}

impl Shortcut {
    /// Where this listing may begin, if it need not be a whole one.
    pub async fn floor(&mut self, session: &mut Session) -> Result<Option<String>> {
        if self.floor.is_some() && self.whole_listing_at.is_some_and(|at| at > Instant::now()) {
            return Ok(self.floor.clone());
        }
        if let Some(next) = self.next.as_mut().filter(|next| next.noted_at.elapsed() > SLACK) {
            let running = running(session).await?;
            // A transaction loses its name when it is prepared.
            next.running.retain(|name| running.iter().any(|other| other == name || other == "prepared"));
            if next.running.is_empty() {
                self.proved = self.next.take().map(|next| next.floor);
            }
        }
        Ok(None)
    }

    /// A listing from the very start took this long, and found this many new rows.
    pub async fn listed_all(
        &mut self,
        session: &mut Session,
        mapping: &Mapping,
        took: Duration,
        found: usize,
    ) -> Result<()> {
        if took < SLOW || found >= MANY_ROWS {
            *self = Self::default();
            return Ok(());
        }
        self.floor = self.proved.take().or(self.floor.take());
        self.whole_listing_at = Some(Instant::now() + took * PAUSE_FACTOR);
        if self.next.is_none()
            && let Some(floor) = rows::last_in_order(session, mapping).await?
        {
            self.next = Some(Candidate { floor, noted_at: Instant::now(), running: running(session).await? });
        }
        Ok(())
    }
}

async fn running(session: &mut Session) -> Result<Vec<String>> {
    match session.store.tables().running() {
        Some(sql) => session.column(sql, params![]).await,
        None => Ok(Vec::new()),
    }
}
