//! What goes to the sink next, and what follows from its answers.

use std::time::Duration;

use super::Engine;
use crate::gate::{Fault, Gate, SUSPICIOUS_STREAK};
use crate::{Answer, Lane, Time};

/// How long slow aggregates may fill memory, while the sink has room, before they move to disk.
const SLOW_LANE_PATIENCE: Duration = Duration::from_millis(500);

/// A shorter lane is not what fills memory, however slow the sink is.
const LONG_LANE: usize = 8;

/// How long failing events may fill memory before they move to disk, in case better ones follow.
const SUSPECT_PATIENCE: Duration = Duration::from_secs(10);

const MAX_SNUBS: u32 = 3;

/// One call to the sink. Hand its answers, in the same order, to [`Engine::answered`].
pub struct Batch<T> {
    pub id: u64,
    pub messages: Vec<T>,
}

impl<T: Clone> Engine<T> {
    pub fn next_batch(&mut self, now: Time) -> Option<Batch<T>> {
        self.make_room(now);
        if !self.may_call(now) || now < self.gate.opens_at() {
            return None;
        }
        self.rotate_probe();
        let mut room = self.sink.batch_size.min(Gate::max_events(&self.settings));
        let mut bytes = 0;
        let mut picked = Vec::new();
        while room > 0
            && bytes < self.settings.batch_bytes
            && let Some(lane) = self.lanes.ready.pop_front()
        {
            let entries = self.lanes.entries(lane);
            if let Err(defect) = &entries[0].item.message {
                self.fail(now, lane, defect.clone(), true, true);
                continue;
            }
            let before = picked.len();
            for entry in entries.iter().take(if self.sink.keeps_order { room } else { 1 }) {
                match &entry.item.message {
                    Ok(message) if bytes < self.settings.batch_bytes => {
                        bytes += entry.item.bytes;
                        picked.push((entry.arrival, lane, message.clone()));
                    }
                    _ => break,
                }
            }
            room -= picked.len() - before;
            self.lanes.dispatch(lane, picked.len() - before);
        }
        if picked.is_empty() {
            return None;
        }
        // Not promised, but the order of the table is what a reader of a file expects.
        picked.sort_unstable_by_key(|(arrival, ..)| *arrival);
        self.gate.sent(now, picked.len(), &self.settings);
        let (lanes, messages) = picked.into_iter().map(|(_, lane, message)| (lane, message)).unzip();
        self.calls_made += 1;
        self.calls.insert(self.calls_made, lanes);
        Some(Batch { id: self.calls_made, messages })
    }

    pub fn answered(&mut self, now: Time, batch: u64, answers: Vec<Answer>) {
        let lanes = self.calls.remove(&batch).expect("a batch is answered once");
        let sink_works = answers.contains(&Answer::Accepted);
        if sink_works {
            // The sink was not to blame after all, so those that waited their turn lose the doubt too.
            if self.gate.outage.as_ref().is_some_and(|outage| outage.suspected) {
                for lane in self.lanes.ready.clone() {
                    self.lanes.first_mut(lane).first_failed_at.get_or_insert(Time::ZERO);
                }
            }
            self.gate.accepted(now);
        }
        let silence = std::iter::repeat_with(|| Answer::Failed("the sink gave no answer".into()));
        for (lane, answer) in lanes.into_iter().zip(answers.into_iter().chain(silence)) {
            // Once an event of a lane is not accepted, what is said of later ones counts for nothing.
            if !self.lanes.is_in_flight(lane) {
                continue;
            }
            match answer {
                Answer::Accepted => {
                    self.lanes.settle(lane);
                    self.accepted += 1;
                    self.moved = true;
                }
                Answer::Invalid(reason) => self.fail(now, lane, reason, true, true),
                Answer::Rejected(reason) => self.fail(now, lane, reason, true, sink_works),
                Answer::Unroutable(reason) => self.fail(now, lane, reason, false, true),
                Answer::Failed(reason) => self.fail(now, lane, reason, false, sink_works),
                Answer::Unavailable { reason, retry_after: None } if self.is_singled_out(now, lane) => {
                    self.fail(now, lane, reason, false, true);
                }
                Answer::Unavailable { reason, retry_after } => {
                    self.gate.unavailable(now, reason, retry_after);
                    self.lanes.take_back(lane);
                }
                Answer::Unsent => self.lanes.take_back(lane),
            }
        }
    }

    /// Gives up on the answers that are still out, so that the rest can be saved.
    pub fn abandon_calls(&mut self) {
        self.calls.clear();
    }

    pub(super) fn send_wake_at(&self, now: Time) -> Option<Time> {
        let send_at = (self.may_call(now) && !self.lanes.ready.is_empty()).then(|| self.gate.opens_at());
        send_at.into_iter().chain(self.make_room_at(now)).min()
    }

    fn may_call(&self, now: Time) -> bool {
        let has_lease = now < self.renewed_at + self.settings.lease;
        has_lease && !self.stopping && self.calls.len() < self.sink.concurrency
    }

    fn fail(&mut self, now: Time, lane: Lane, reason: String, permanent: bool, certain: bool) {
        let first = &self.lanes.entries(lane)[0];
        let (seq, attempts, first_failed_at) = (first.item.seq, first.attempts, first.first_failed_at);
        let fault = Fault { seq, lane, attempts, first_failed_at, reason, permanent, certain };
        self.lanes.hold(lane);
        for (seq, failure) in self.gate.judge(now, fault, &self.settings) {
            if let Some(wait) = failure.retry_in {
                self.recall_by(now + wait);
            }
            self.lanes.changes.failed.insert(seq, failure);
        }
    }

    /// Whether the sink is unavailable for this event again and again while it takes others, as when a
    /// firewall answers 403 to one payload.
    fn is_singled_out(&mut self, now: Time, lane: Lane) -> bool {
        let first = self.lanes.first_mut(lane);
        let (count, last) = first.snubs;
        first.snubs = (count + u32::from(self.gate.has_accepted_since(last)), Some(now));
        first.snubs.0 >= if first.attempts == 0 { MAX_SNUBS } else { 1 }
    }

    /// Every other probe tries the newest event that has not failed yet: it is the least like those
    /// that have.
    fn rotate_probe(&mut self) {
        let untried = |lane: &Lane| self.lanes.entries(*lane)[0].first_failed_at.is_none();
        if self.gate.outage.as_ref().is_some_and(|outage| outage.probes % 2 == 0)
            && let Some(index) = self.lanes.ready.iter().rposition(untried)
            && let Some(lane) = self.lanes.ready.remove(index)
        {
            self.lanes.ready.push_front(lane);
        }
    }

    fn make_room_at(&self, now: Time) -> Option<Time> {
        let since = self.full_since.filter(|_| self.may_call(now))?;
        match &self.gate.outage {
            Some(outage) => {
                let is_narrow = !self.sink.keeps_order && self.lanes.len() < SUSPICIOUS_STREAK;
                (outage.suspected || is_narrow).then(|| since + SUSPECT_PATIENCE)
            }
            // A sink that takes whole runs drains a busy lane as fast as any other.
            None if self.sink.keeps_order || !self.lanes.ready.is_empty() => None,
            None => Some(self.gate.opens_at().max(since + SLOW_LANE_PATIENCE)),
        }
    }

    /// Moves to disk whatever keeps the events behind it from being read.
    fn make_room(&mut self, now: Time) {
        if self.make_room_at(now).is_none_or(|at| at > now) {
            return;
        }
        self.full_since = None;
        let mut lanes = Vec::from(std::mem::take(&mut self.lanes.ready));
        self.lanes.recall_wanted |= !lanes.is_empty();
        let long = self.lanes.longer_than(LONG_LANE.min(self.settings.batch_size) - 1);
        lanes.extend(long.into_iter().filter(|lane| self.lanes.is_in_flight(*lane)));
        lanes.into_iter().for_each(|lane| self.lanes.spill(lane));
    }
}
