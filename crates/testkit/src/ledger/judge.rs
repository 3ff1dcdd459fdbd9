//! Compares what arrived with what was written.

use std::collections::{HashMap, HashSet};
use std::fmt;

use super::{Book, Delivery, Fate};

const IDS_SHOWN: usize = 10;

/// Each list holds the ids of events that break one promise.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Verdict {
    /// Committed, and never delivered.
    pub lost: Vec<String>,
    /// Delivered, though rolled back or never written.
    pub invented: Vec<String>,
    /// Delivered at least once with other bytes than were written.
    pub changed: Vec<String>,
    /// First delivered after a later event of its aggregate.
    pub out_of_order: Vec<String>,
    /// Written events that arrived, each counted once.
    pub delivered: usize,
    /// Deliveries beyond each event's first. They are allowed, and show that a fault had an effect.
    pub duplicates: usize,
}

pub(super) fn judge(book: &Book, deliveries: &[Delivery]) -> Verdict {
    let mut verdict = Verdict::default();
    let (mut arrived, mut seen_to_commit) = (HashSet::new(), HashSet::new());
    let mut latest_by_aggregate = HashMap::new();
    for Delivery { id, body } in deliveries {
        let entry = book.index_by_id.get(id).map(|&index| (index, &book.entries[index]));
        let entry = entry.filter(|(_, (_, transaction))| book.fates[transaction.0] != Fate::RolledBack);
        let Some((index, (event, transaction))) = entry else {
            verdict.invented.push(id.clone());
            continue;
        };
        if event.body() != body {
            verdict.changed.push(id.clone());
        }
        if !arrived.insert(index) {
            verdict.duplicates += 1;
            continue;
        }
        seen_to_commit.insert(transaction);
        if let Some(aggregate_id) = event.aggregate_id.as_deref().filter(|id| !id.is_empty()) {
            let aggregate = (event.aggregate_type.as_deref().unwrap_or_default(), aggregate_id);
            let latest = latest_by_aggregate.entry(aggregate).or_insert(index);
            if index < *latest {
                verdict.out_of_order.push(id.clone());
            }
            *latest = index.max(*latest);
        }
    }
    for (index, (event, transaction)) in book.entries.iter().enumerate() {
        let committed = book.fates[transaction.0] == Fate::Committed || seen_to_commit.contains(transaction);
        if committed && !arrived.contains(&index) {
            verdict.lost.push(event.id.clone());
        }
    }
    Verdict { delivered: arrived.len(), ..verdict }
}

impl Verdict {
    pub fn is_clean(&self) -> bool {
        self.lost.is_empty() && self.is_clean_so_far()
    }

    /// Whether nothing is wrong that further deliveries could not mend.
    pub fn is_clean_so_far(&self) -> bool {
        self.invented.is_empty() && self.changed.is_empty() && self.out_of_order.is_empty()
    }

    #[track_caller]
    pub fn assert_clean(&self) {
        assert!(self.is_clean(), "{self}");
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} delivered, {} duplicates", self.delivered, self.duplicates)?;
        let faults = [
            ("lost", &self.lost),
            ("invented", &self.invented),
            ("changed", &self.changed),
            ("out of order", &self.out_of_order),
        ];
        for (fault, ids) in faults.into_iter().filter(|(_, ids)| !ids.is_empty()) {
            let more = if ids.len() > IDS_SHOWN { " …" } else { "" };
            write!(f, "; {} {fault}: {}{more}", ids.len(), ids[..ids.len().min(IDS_SHOWN)].join(" "))?;
        }
        Ok(())
    }
}
