//! A database in memory: writers that commit late or roll back, and the relay's stored state.

use std::collections::{BTreeMap, BTreeSet};

use sendoff_core::*;

pub struct Transaction {
    id: u32,
    prepared: bool,
    events: Vec<(Seq, Lane)>,
}

pub struct Held {
    pub seq: Seq,
    pub lane: Lane,
    pub failure: Option<Failure>,
    pub next_try: Option<Time>,
    first_failed_at: Option<Time>,
}

#[derive(Default)]
pub struct Database {
    pub committed: BTreeMap<Seq, Lane>,
    pub positions: Vec<Position>,
    pub held: Vec<Held>,
    pub running: Vec<Transaction>,
    drawn: Seq,
    begun: u32,
}

impl Database {
    /// One step of the application. A lane is locked by the transaction that has written to it.
    pub fn step(&mut self, rng: &mut fastrand::Rng, lanes: Lane) {
        if self.running.len() < 4 && rng.bool() {
            self.begun += 1;
            self.running.push(Transaction { id: self.begun, prepared: false, events: Vec::new() });
        }
        let Some(index) = rng.choice(0..self.running.len()) else { return };
        match rng.u8(..10) {
            0..6 => self.write(index, rng.i64(0..lanes)),
            6 => self.running[index].prepared = true,
            // The oldest transaction tends to stay open.
            _ if index == 0 && rng.u8(..10) > 0 => {}
            outcome => self.end(index, outcome > 7),
        }
    }

    fn write(&mut self, index: usize, lane: Lane) {
        let locks =
            |(other, tx): (usize, &Transaction)| other != index && tx.events.iter().any(|e| e.1 == lane);
        if !self.running[index].prepared && !self.running.iter().enumerate().any(locks) {
            self.drawn += 1;
            self.running[index].events.push((self.drawn, lane));
        }
    }

    pub fn end(&mut self, index: usize, commit: bool) {
        let events = self.running.remove(index).events;
        self.committed.extend(events.into_iter().filter(|_| commit));
    }

    pub fn holders(&self) -> Vec<Holder> {
        let holder =
            |tx: &Transaction| Holder { name: format!("{}{}", tx.id, tx.prepared), prepared: tx.prepared };
        self.running.iter().filter(|tx| !tx.events.is_empty()).map(holder).collect()
    }

    pub fn read(&self, read: &Read, shard: usize) -> Page<Seq> {
        let found = read.ranges.iter().flat_map(|(first, last)| self.committed.range(first..=last));
        let rows: Vec<_> = found.take(read.max_rows).map(|(seq, lane)| (*seq, *lane)).collect();
        Page {
            last_row: rows.last().map(|row| Anchor {
                seq: row.0,
                event_id: String::new(),
                created_at_micros: 0,
            }),
            bytes: rows.len() * 100,
            cut: rows.len() == read.max_rows,
            items: rows
                .iter()
                .filter(|row| self.shard(row.1) == shard)
                .map(|row| item(row.0, row.1))
                .collect(),
            rows: rows.iter().map(|row| row.0).collect(),
        }
    }

    pub fn shard(&self, lane: Lane) -> usize {
        shard_of(lane, self.positions.len())
    }

    pub fn held_lanes(&self, shard: usize) -> Vec<Lane> {
        self.held.iter().map(|held| held.lane).filter(|lane| self.shard(*lane) == shard).collect()
    }

    pub fn save(&mut self, now: Time, shard: usize, checkpoint: Checkpoint) -> Option<Due<Seq>> {
        if let Some(position) = checkpoint.position {
            self.positions[shard] = position;
        }
        for (seq, lane) in checkpoint.changes.held {
            assert!(self.held.iter().all(|held| held.seq != seq), "event {seq} is held twice");
            self.held.push(Held { seq, lane, failure: None, next_try: None, first_failed_at: None });
        }
        for held in &mut self.held {
            if let Some(failure) = checkpoint.changes.failed.get(&held.seq) {
                held.next_try = failure.retry_in.map(|wait| now + wait);
                held.first_failed_at.get_or_insert(now);
                held.failure = Some(failure.clone());
            }
        }
        self.held.retain(|held| !checkpoint.changes.delivered.contains(&(held.seq, held.lane)));
        let mut lanes = BTreeSet::new();
        for first in self.held.iter_mut().filter(|held| lanes.insert(held.lane) && held.failure.is_none()) {
            first.next_try.get_or_insert(now);
        }
        checkpoint.recall.map(|recall| self.recall(now, shard, &recall))
    }

    fn recall(&self, now: Time, shard: usize, recall: &Recall) -> Due<Seq> {
        let wanted = |held: &&Held| self.shard(held.lane) == shard && !recall.except.contains(&held.lane);
        let mut firsts: Vec<_> =
            self.held.iter().filter(wanted).filter_map(|h| Some((h.next_try?, h))).collect();
        firsts.sort_by_key(|first| first.0);
        let due = firsts.iter().take(recall.max_events).filter(|first| first.0 <= now).count();
        let lane = |(_, first): &(Time, &Held)| {
            let mut events = self.held.iter().filter(|held| held.lane == first.lane);
            DueLane {
                record: Record {
                    attempts: first.failure.as_ref().map_or(0, |failure| failure.attempts),
                    since_first_failure: first.first_failed_at.map(|at| now - at),
                },
                items: events.by_ref().take(recall.max_events / due).map(|h| item(h.seq, h.lane)).collect(),
                more: events.next().is_some(),
            }
        };
        let next_in = firsts.get(due).map(|first| first.0.saturating_sub(now));
        Due { lanes: firsts[..due].iter().map(lane).collect(), next_in }
    }
}

fn item(seq: Seq, lane: Lane) -> Item<Seq> {
    Item { seq, lane, bytes: 100, message: Ok(seq) }
}
