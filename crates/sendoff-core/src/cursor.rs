//! Which numbers have not been seen yet, and the proof that a missing one never will be.

use crate::{Anchor, Position, Ranges, Seq};

/// Every read probes every gap, so past this many no new ground is read until some close.
const MAX_GAPS: usize = 50_000;

/// A transaction that has drawn a number and not yet ended.
#[derive(Clone, Debug, PartialEq)]
pub struct Holder {
    pub name: String,
    /// A transaction takes a new name when it is prepared for two-phase commit.
    pub prepared: bool,
}

/// Where reading ends.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Until {
    Forever,
    /// Once every committed event up to this number has been seen.
    Seen(Seq),
    /// Once the open ranges have been read. Their transactions all ended long ago.
    Replayed,
}

pub(crate) struct Cursor {
    /// Its open numbers are those not seen; events in memory are added when it is saved.
    seen: Position,
    last: Seq,
    /// No number up to this one belongs to a running transaction.
    ended: Seq,
    /// What `ended` becomes once these holders are gone.
    watch: Option<(Seq, Vec<Holder>)>,
}

impl Cursor {
    pub fn new(position: Position, until: Until) -> Self {
        let (last, ended) = match until {
            Until::Forever => (Seq::MAX, 0),
            Until::Seen(last) => (last.max(position.high), 0),
            Until::Replayed => (position.high, position.high),
        };
        Self { seen: position, last, ended, watch: None }
    }

    pub fn seen(&self) -> &Position {
        &self.seen
    }

    pub fn has_too_many_gaps(&self) -> bool {
        self.seen.open.as_slice().len() >= MAX_GAPS
    }

    pub fn to_read(&self) -> Ranges {
        self.seen.owed(if self.has_too_many_gaps() { self.seen.high } else { self.last })
    }

    /// Takes in one snapshot's rows. A read that was `cut` says nothing past its last row.
    pub fn advance(&mut self, rows: &[Seq], last_row: Option<Anchor>, cut: bool) {
        let covered = if cut { rows.last().copied().unwrap_or(0) } else { Seq::MAX };
        if let Some(anchor) = last_row.filter(|anchor| anchor.seq > self.seen.high) {
            self.seen.open.push((self.seen.high + 1, anchor.seq));
            self.seen.high = anchor.seq;
            self.seen.anchor = Some(anchor);
        }
        let dead = covered.min(self.ended);
        self.seen.open = self.seen.open.without(rows).clip((dead + 1, Seq::MAX));
    }

    /// Whether some gap may still be filled, for all that is known.
    pub fn needs_proof(&self) -> bool {
        self.seen.open.last().is_some_and(|gap| gap > self.ended)
    }

    /// Every number up to `high` was drawn before `holders` were listed, so it is theirs or final.
    pub fn observe(&mut self, holders: Vec<Holder>) {
        if let Some((high, mut watched)) = self.watch.take() {
            let may_be_renamed = watched.iter().any(|holder| !holder.prepared);
            watched = (holders.iter())
                .filter(|holder| watched.contains(holder) || (may_be_renamed && holder.prepared))
                .cloned()
                .collect();
            if !watched.is_empty() {
                self.watch = Some((high, watched));
                return;
            }
            self.ended = high;
        }
        if holders.is_empty() {
            self.ended = self.seen.high;
        } else {
            self.watch = Some((self.seen.high, holders));
        }
    }

    pub fn watched(&self) -> impl Iterator<Item = &Holder> {
        self.watch.iter().flat_map(|(_, holders)| holders)
    }
}
