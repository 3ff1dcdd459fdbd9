//! The held table, as the engine sees it.
//!
//! A lane in trouble lives on disk, so that the position can move past it. Its events keep the order
//! in which they were held. Only the first has a time for its next try, and the store gives one to
//! any event that comes to be first.

use std::collections::BTreeMap;
use std::time::Duration;

use rustc_hash::FxHashSet;

use crate::{Item, Lane, Seq};

/// How many held lanes are remembered. Past it every new event takes the slower way, by the disk.
pub const MAX_KNOWN_LANES: usize = 200_000;

/// What to write to the held table, in the order of the fields.
#[derive(Debug, Default)]
pub struct Changes {
    pub held: Vec<(Seq, Lane)>,
    pub failed: BTreeMap<Seq, Failure>,
    pub delivered: Vec<(Seq, Lane)>,
}

impl Changes {
    pub fn len(&self) -> usize {
        self.held.len() + self.failed.len() + self.delivered.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

#[derive(Clone, Debug)]
pub struct Failure {
    pub attempts: u32,
    pub reason: String,
    pub quarantined: bool,
    /// None where only an operator can help.
    pub retry_in: Option<Duration>,
}

/// Fetch the start of some lanes whose next try has come.
#[derive(Debug)]
pub struct Recall {
    /// Lanes that are being sent already.
    pub except: Vec<Lane>,
    pub max_events: usize,
    pub max_bytes: usize,
}

/// What a [`Recall`] found.
pub struct Due<T> {
    pub lanes: Vec<DueLane<T>>,
    /// The wait until the next try of any other lane.
    pub next_in: Option<Duration>,
}

pub struct DueLane<T> {
    pub record: Record,
    /// The lane's first events; at least one.
    pub items: Vec<Item<T>>,
    /// Whether more wait on disk.
    pub more: bool,
}

/// How the first event of a lane has fared.
#[derive(Clone, Copy, Debug, Default)]
pub struct Record {
    pub attempts: u32,
    pub since_first_failure: Option<Duration>,
}

/// The lanes that may have events on disk. One named in error costs a detour and nothing else.
#[derive(Default)]
pub(crate) struct KnownLanes {
    lanes: FxHashSet<Lane>,
    pub overflowed: bool,
}

impl KnownLanes {
    pub fn insert(&mut self, lane: Lane) {
        self.overflowed |= self.lanes.len() >= MAX_KNOWN_LANES;
        if self.overflowed {
            self.lanes = FxHashSet::default();
        } else {
            self.lanes.insert(lane);
        }
    }

    pub fn remove(&mut self, lane: Lane) {
        self.lanes.remove(&lane);
    }

    pub fn may_contain(&self, lane: Lane) -> bool {
        self.overflowed || self.lanes.contains(&lane)
    }
}
