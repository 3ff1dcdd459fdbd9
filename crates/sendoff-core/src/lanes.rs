//! The events in memory, queued by aggregate. This is what keeps their order.
//!
//! Within a lane, events that are on disk always come before those that are only in memory.

use std::collections::VecDeque;
use std::collections::hash_map::Entry as Slot;

use rustc_hash::FxHashMap;

use crate::held::KnownLanes;
use crate::{Changes, DueLane, Lane, Seq, Time};

/// An event, as far as the engine cares.
#[derive(Clone, Debug)]
pub struct Item<T> {
    pub seq: Seq,
    pub lane: Lane,
    pub bytes: usize,
    /// What the sink is given, or why the row cannot be sent.
    pub message: Result<T, String>,
}

pub(crate) struct Entry<T> {
    pub item: Item<T>,
    pub attempts: u32,
    pub first_failed_at: Option<Time>,
    /// How often the sink was unavailable for it after taking others, and when it last was.
    pub snubs: (u32, Option<Time>),
    pub arrival: u64,
    on_disk: bool,
}

struct Queue<T> {
    entries: VecDeque<Entry<T>>,
    /// How many at the front are with the sink.
    in_flight: usize,
    /// Later events wait on disk, so new ones must join them there.
    behind: bool,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Load {
    pub events: usize,
    pub bytes: usize,
}

pub(crate) struct Lanes<T> {
    queues: FxHashMap<Lane, Queue<T>>,
    /// The lanes with nothing in flight, longest waiting first.
    pub ready: VecDeque<Lane>,
    pub known: KnownLanes,
    pub changes: Changes,
    /// Set when a lane that left memory has an event on disk that can go now.
    pub recall_wanted: bool,
    /// Of the entries that are only in memory, and of those on disk too.
    loads: [Load; 2],
    arrivals: u64,
}

impl<T> Lanes<T> {
    pub fn new(held: &[Lane]) -> Self {
        let mut known = KnownLanes::default();
        held.iter().for_each(|lane| known.insert(*lane));
        Self {
            queues: FxHashMap::default(),
            ready: VecDeque::new(),
            known,
            changes: Changes::default(),
            recall_wanted: !held.is_empty(),
            loads: Default::default(),
            arrivals: 0,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.queues.is_empty()
    }

    pub fn len(&self) -> usize {
        self.queues.len()
    }

    pub fn live(&self) -> Load {
        self.loads[0]
    }

    pub fn recalled(&self) -> Load {
        self.loads[1]
    }

    /// The events that only an open number protects.
    pub fn unsettled(&self) -> impl Iterator<Item = Seq> + '_ {
        let entries = self.queues.values().flat_map(|queue| &queue.entries);
        entries.filter(|entry| !entry.on_disk).map(|entry| entry.item.seq)
    }

    pub fn recalled_lanes(&self) -> Vec<Lane> {
        self.queues.iter().filter(|(_, queue)| queue.entries[0].on_disk).map(|(lane, _)| *lane).collect()
    }

    pub fn longer_than(&self, events: usize) -> Vec<Lane> {
        self.queues.iter().filter(|(_, queue)| queue.entries.len() > events).map(|(lane, _)| *lane).collect()
    }

    pub fn entries(&self, lane: Lane) -> &VecDeque<Entry<T>> {
        &self.queues[&lane].entries
    }

    pub fn first_mut(&mut self, lane: Lane) -> &mut Entry<T> {
        &mut self.queue(lane).entries[0]
    }

    pub fn is_in_flight(&self, lane: Lane) -> bool {
        self.queues.get(&lane).is_some_and(|queue| queue.in_flight > 0)
    }

    /// Takes an event from the table, behind whatever its lane already has.
    pub fn admit(&mut self, item: Item<T>) {
        let queue = self.queues.get(&item.lane);
        if queue.map_or_else(|| self.known.may_contain(item.lane), |queue| queue.behind) {
            self.changes.held.push((item.seq, item.lane));
        } else {
            self.push(item, false);
        }
    }

    /// Takes the start of a lane from disk.
    pub fn recall(&mut self, now: Time, DueLane { record, items, more }: DueLane<T>) {
        let Some(lane) = items.first().map(|item| item.lane) else { return };
        if self.queues.contains_key(&lane) {
            return;
        }
        items.into_iter().for_each(|item| self.push(item, true));
        self.known.remove(lane);
        let queue = self.queue(lane);
        queue.behind = more;
        queue.entries[0].attempts = record.attempts;
        queue.entries[0].first_failed_at = record.since_first_failure.map(|ago| now.saturating_sub(ago));
    }

    /// Notes that the sink has the first events of a lane that was taken from `ready`.
    pub fn dispatch(&mut self, lane: Lane, events: usize) {
        self.queue(lane).in_flight = events;
    }

    /// The first event of a lane was accepted.
    pub fn settle(&mut self, lane: Lane) {
        let queue = self.queue(lane);
        let entry = queue.entries.pop_front().expect("an answered event is queued");
        queue.in_flight -= 1;
        let (idle, empty, behind) = (queue.in_flight == 0, queue.entries.is_empty(), queue.behind);
        self.unload(&entry);
        if entry.on_disk {
            self.changes.delivered.push((entry.item.seq, lane));
        }
        if empty {
            self.recall_wanted |= behind;
            self.forget(lane, behind);
        } else if idle {
            self.ready.push_back(lane);
        }
    }

    /// Nothing more of this lane was accepted, and it is to be offered again.
    pub fn take_back(&mut self, lane: Lane) {
        self.queue(lane).in_flight = 0;
        self.ready.push_back(lane);
    }

    /// Moves a lane to disk and out of memory, whatever the sink may still say of it.
    pub fn hold(&mut self, lane: Lane) {
        self.queue(lane).in_flight = 0;
        self.spill(lane);
    }

    /// Moves a lane that is not in `ready` to disk, and keeps in memory only what is in flight.
    pub fn spill(&mut self, lane: Lane) {
        let mut queue = self.queues.remove(&lane).expect("a spilled lane is queued");
        for entry in &queue.entries {
            self.unload(entry);
            if !entry.on_disk {
                self.changes.held.push((entry.item.seq, lane));
            }
        }
        queue.entries.truncate(queue.in_flight);
        for entry in &mut queue.entries {
            entry.on_disk = true;
            self.load(entry);
        }
        if queue.in_flight == 0 {
            self.known.insert(lane);
        } else {
            self.queues.insert(lane, Queue { behind: true, ..queue });
        }
    }

    fn push(&mut self, item: Item<T>, on_disk: bool) {
        self.arrivals += 1;
        let lane = item.lane;
        let entry = Entry {
            item,
            attempts: 0,
            first_failed_at: None,
            snubs: (0, None),
            arrival: self.arrivals,
            on_disk,
        };
        self.load(&entry);
        match self.queues.entry(lane) {
            Slot::Occupied(queue) => queue.into_mut().entries.push_back(entry),
            Slot::Vacant(slot) => {
                slot.insert(Queue { entries: [entry].into(), in_flight: 0, behind: false });
                self.ready.push_back(lane);
            }
        }
    }

    fn forget(&mut self, lane: Lane, behind: bool) {
        self.queues.remove(&lane);
        if behind {
            self.known.insert(lane);
        }
    }

    fn queue(&mut self, lane: Lane) -> &mut Queue<T> {
        self.queues.get_mut(&lane).expect("the lane is queued")
    }

    fn load(&mut self, entry: &Entry<T>) {
        let load = &mut self.loads[usize::from(entry.on_disk)];
        load.events += 1;
        load.bytes += entry.item.bytes;
    }

    fn unload(&mut self, entry: &Entry<T>) {
        let load = &mut self.loads[usize::from(entry.on_disk)];
        load.events -= 1;
        load.bytes -= entry.item.bytes;
    }
}
