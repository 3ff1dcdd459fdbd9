//! What the gate is told, and what it answers.

use std::time::Duration;

use crate::Received;

/// What a [`Gate`](crate::Gate) does with an event that skips a version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Keeps it in the database, and applies it once the gap has filled. Commit and acknowledge the
    /// message as usual, so that the partition moves on.
    Buffer,
    /// Only reports the gap. Fetch what is missing, [reload](crate::Gate::reload), or have the message
    /// delivered again later.
    Report,
    /// Applies it, and ignores the skipped versions if they come. For events that carry the whole state.
    NewerWins,
}

/// What a [`Gate`](crate::Gate) did.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It was applied, and so was every buffered event that could follow it.
    Applied {
        /// The aggregate's version now.
        through: i64,
    },
    /// The consumer has this version or a later one already.
    Ignored,
    /// Earlier versions are missing, so it was not applied.
    Gap(Gap),
}

/// The versions from `expected` up to, but not including, `received` have not arrived.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gap {
    /// Whose versions they are.
    pub aggregate: Aggregate,
    /// The version that can be applied next.
    pub expected: i64,
    /// The version that came instead.
    pub received: i64,
}

/// An aggregate whose events wait in the buffer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Waiting {
    /// The gap before the first of them.
    pub gap: Gap,
    /// How many there are.
    pub events: u64,
    /// How long the oldest has waited.
    pub waited: Duration,
}

/// What versions are counted for. Two sources' order 42 are different aggregates.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Aggregate {
    /// The name of the outbox that its events come from.
    pub source: String,
    /// Such as `order`. Empty if its events name none.
    pub aggregate_type: String,
    /// Such as `42`.
    pub aggregate_id: String,
}

impl Aggregate {
    /// The aggregate that `event` belongs to, if any.
    pub fn of(event: &Received) -> Option<Self> {
        Some(Self {
            source: event.source.clone(),
            aggregate_type: event.aggregate_type.clone().unwrap_or_default(),
            aggregate_id: event.aggregate_id.clone()?,
        })
    }
}
