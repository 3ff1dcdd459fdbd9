use serde::{Deserialize, Serialize};

use crate::{Lane, Ranges, Seq};

/// The numbers that a reader is done with: everything up to `high`, except the `open` ones.
/// An event that has been moved to the held table counts as done.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Position {
    pub high: Seq,
    pub open: Ranges,
    pub anchor: Option<Anchor>,
    /// For each change of the shard count that is not yet behind us, where the old shards stood.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inherited: Vec<Vec<Position>>,
}

/// Names the event at `high`. If that row is gone or another, numbers may have been issued twice.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Anchor {
    pub seq: Seq,
    pub event_id: String,
    pub created_at_micros: i64,
}

pub fn shard_of(lane: Lane, shards: usize) -> usize {
    (lane % shards as i64) as usize
}

impl Position {
    /// Done with everything up to this event.
    pub fn after(anchor: Anchor) -> Self {
        Self { high: anchor.seq, anchor: Some(anchor), ..Self::default() }
    }

    /// Where every new shard starts: it reads what any old shard owed, and passes over the rest.
    pub fn merge(shards: Vec<Position>) -> Self {
        let furthest = shards.iter().max_by_key(|shard| shard.high).cloned().unwrap_or_default();
        let open = shards.iter().flat_map(|shard| shard.owed(furthest.high).as_slice().to_vec()).collect();
        Self { open, inherited: vec![shards], ..furthest }.tidy()
    }

    /// Forgets old shards that have nothing left to say.
    pub(crate) fn tidy(mut self) -> Self {
        let floor = self.floor();
        self.inherited.retain(|shards| shards.iter().any(|shard| shard.high > floor));
        self
    }

    /// The highest number up to which nothing is open.
    pub fn floor(&self) -> Seq {
        self.open.first().map_or(self.high, |first| first - 1)
    }

    /// The numbers up to `last` that are still to be read.
    pub fn owed(&self, last: Seq) -> Ranges {
        let mut owed = self.open.clone();
        owed.push((self.high + 1, last));
        owed.clip((1, last))
    }

    pub fn is_past(&self, seq: Seq, lane: Lane) -> bool {
        (seq <= self.high && !self.open.contains(seq)) || self.old_shard_is_past(seq, lane)
    }

    pub(crate) fn old_shard_is_past(&self, seq: Seq, lane: Lane) -> bool {
        self.inherited.iter().any(|shards| shards[shard_of(lane, shards.len())].is_past(seq, lane))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn merged_shards_owe_exactly_what_each_owed() {
        let even = Position { high: 10, open: Ranges::from_iter([(4, 4)]), ..Position::default() };
        let odd = Position { high: 6, ..Position::default() };
        let merged = Position::merge(vec![even, odd]);
        let owed = |lane| (1..=11).filter(|seq| !merged.is_past(*seq, lane)).collect::<Vec<_>>();
        assert_eq!(owed(0), [4, 11]);
        assert_eq!(owed(1), [7, 8, 9, 10, 11]);
        assert_eq!(merged.floor(), 3);
    }
}
