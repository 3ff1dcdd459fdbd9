//! The other end: it takes the events, and keeps count.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use sendoff_relay::{Answer, Message, Sink, SinkLimits};

use crate::terminal::say;

pub struct Consumer {
    narrate: bool,
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    ids: HashSet<String>,
    versions: HashMap<Option<String>, i64>,
    out_of_order: usize,
}

pub struct Tally {
    pub delivered: usize,
    pub lost: usize,
    pub invented: usize,
    pub out_of_order: usize,
}

impl Consumer {
    pub fn new(narrate: bool) -> Self {
        Self { narrate, seen: Mutex::default() }
    }

    pub fn tally(&self, committed: &HashSet<String>) -> Tally {
        let seen = self.seen.lock().unwrap();
        let (lost, invented) =
            (committed.difference(&seen.ids).count(), seen.ids.difference(committed).count());
        Tally { delivered: seen.ids.len(), lost, invented, out_of_order: seen.out_of_order }
    }
}

#[async_trait::async_trait]
impl Sink for Consumer {
    fn name(&self) -> String {
        "the demo's consumer".into()
    }

    fn limits(&self) -> SinkLimits {
        SinkLimits { batch_size: 1000, concurrency: 1, keeps_order: true }
    }

    async fn send(&self, batch: &[Arc<Message>]) -> Vec<Answer> {
        let mut seen = self.seen.lock().unwrap();
        for event in batch.iter().map(|message| &message.event) {
            if seen.ids.insert(event.event_id.clone()) {
                let version = event.aggregate_version.unwrap_or_default();
                let previous = seen.versions.insert(event.aggregate_id.clone(), version).unwrap_or(0);
                seen.out_of_order += usize::from(version != previous + 1);
            }
            if self.narrate {
                _ = say(format!(
                    "consumer  {} {} {}",
                    event.aggregate_id.as_deref().unwrap_or_default(),
                    event.event_type,
                    event.event_id
                ));
            }
        }
        vec![Answer::Accepted; batch.len()]
    }
}
