use serde::{Deserialize, Serialize};

use crate::Seq;

/// The first and the last number, both included.
pub type Range = (Seq, Seq);

/// A set of numbers, as ascending ranges that do not touch.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ranges(Vec<Range>);

impl Ranges {
    pub fn as_slice(&self) -> &[Range] {
        &self.0
    }

    pub fn iter(&self) -> impl Iterator<Item = Range> + '_ {
        self.0.iter().copied()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn first(&self) -> Option<Seq> {
        self.0.first().map(|range| range.0)
    }

    pub fn last(&self) -> Option<Seq> {
        self.0.last().map(|range| range.1)
    }

    pub fn contains(&self, seq: Seq) -> bool {
        let index = self.0.partition_point(|range| range.1 < seq);
        self.0.get(index).is_some_and(|range| range.0 <= seq)
    }

    /// Adds a range that starts no lower than any already here. An empty one adds nothing.
    pub fn push(&mut self, (first, last): Range) {
        match self.0.last_mut() {
            _ if first > last => {}
            Some(previous) if first - 1 <= previous.1 => previous.1 = previous.1.max(last),
            _ => self.0.push((first, last)),
        }
    }

    /// The part of the set from `from` to `to`.
    pub fn clip(&self, (from, to): Range) -> Self {
        self.iter().map(|(first, last)| (first.max(from), last.min(to))).collect()
    }

    /// The set less some ascending numbers.
    pub fn without(&self, numbers: &[Seq]) -> Self {
        let mut rest = Self::default();
        let mut numbers = numbers.iter().copied().peekable();
        for (mut first, last) in self.iter() {
            while let Some(seq) = numbers.next_if(|seq| *seq <= last) {
                rest.push((first, seq - 1));
                first = first.max(seq + 1);
            }
            rest.push((first, last));
        }
        rest
    }
}

impl FromIterator<Range> for Ranges {
    fn from_iter<I: IntoIterator<Item = Range>>(ranges: I) -> Self {
        let mut sorted = Vec::from_iter(ranges);
        sorted.sort_unstable();
        let mut set = Self::default();
        sorted.into_iter().for_each(|range| set.push(range));
        set
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_behave_as_a_plain_set() {
        let mut rng = fastrand::Rng::with_seed(7);
        for _ in 0..500 {
            let added: Vec<Range> = (0..rng.usize(..6)).map(|_| (rng.i64(1..40), rng.i64(1..40))).collect();
            let removed: Vec<Seq> = (1..40).filter(|_| rng.u8(..4) == 0).collect();
            let (from, to) = (rng.i64(0..20), rng.i64(15..45));
            let set = Ranges::from_iter(added.clone()).without(&removed).clip((from, to));
            for seq in 0..45 {
                let expected = added.iter().any(|(first, last)| (*first..=*last).contains(&seq))
                    && !removed.contains(&seq)
                    && (from..=to).contains(&seq);
                assert_eq!(set.contains(seq), expected);
            }
            assert!(set.as_slice().windows(2).all(|pair| pair[0].1 + 1 < pair[1].0));
        }
    }
}
