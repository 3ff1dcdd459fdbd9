//! Whether the sink may be called now, and whether a failure is the event's fault or the sink's.

use std::time::Duration;

use crate::{Backoff, Failure, Lane, Seq, Settings, Time};

/// Failures in this many lanes with nothing accepted between them are put down to the sink.
pub(crate) const SUSPICIOUS_STREAK: usize = 10;

const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);

/// The rate limit lets this much time's allowance go at once.
const BURST: Duration = Duration::from_millis(100);

/// One event's failure, to be judged.
pub(crate) struct Fault {
    pub seq: Seq,
    pub lane: Lane,
    pub attempts: u32,
    pub first_failed_at: Option<Time>,
    pub reason: String,
    /// Trying again cannot help.
    pub permanent: bool,
    /// The sink's health is beyond doubt.
    pub certain: bool,
}

pub(crate) struct Outage {
    pub reason: String,
    /// Inferred from failures, which may yet turn out to be the events' own.
    pub suspected: bool,
    pub probes: u32,
    probe_at: Time,
}

pub(crate) struct Gate {
    pub outage: Option<Outage>,
    streak: Vec<Fault>,
    accepted_at: Option<Time>,
    closed_until: Time,
    rng: fastrand::Rng,
}

impl Gate {
    pub fn new(seed: u64) -> Self {
        let rng = fastrand::Rng::with_seed(seed);
        Self { outage: None, streak: Vec::new(), accepted_at: None, closed_until: Time::ZERO, rng }
    }

    pub fn opens_at(&self) -> Time {
        self.closed_until.max(self.outage.as_ref().map_or(Time::ZERO, |outage| outage.probe_at))
    }

    pub fn max_events(settings: &Settings) -> usize {
        let allowance = |rate: f64| ((rate * BURST.as_secs_f64()) as usize).clamp(1, settings.batch_size);
        settings.events_per_second.map_or(settings.batch_size, allowance)
    }

    pub fn sent(&mut self, now: Time, events: usize, settings: &Settings) {
        if let Some(rate) = settings.events_per_second {
            let from = self.closed_until.max(now.saturating_sub(BURST));
            self.closed_until = from + Duration::from_secs_f64(events as f64 / rate);
        }
        if let Some(outage) = &mut self.outage {
            outage.probes += 1;
            outage.probe_at = now + Backoff::OUTAGE.delay(outage.probes, &mut self.rng);
        }
    }

    pub fn accepted(&mut self, now: Time) {
        self.accepted_at = Some(now);
        self.outage = None;
        self.streak.clear();
    }

    pub fn has_accepted_since(&self, time: Option<Time>) -> bool {
        time.is_some() && time < self.accepted_at
    }

    pub fn unavailable(&mut self, now: Time, reason: String, retry_after: Option<Duration>) {
        let pause = retry_after.unwrap_or_default().clamp(Backoff::OUTAGE.first, LONGEST_RETRY_AFTER);
        self.closed_until = self.closed_until.max(now + pause);
        self.enter_outage(now, reason, false);
    }

    /// What to record for this failure, and for earlier ones that it shows in a new light.
    pub fn judge(&mut self, now: Time, fault: Fault, settings: &Settings) -> Vec<(Seq, Failure)> {
        let others_went_since = self.has_accepted_since(fault.first_failed_at);
        if fault.certain || others_went_since {
            self.streak.retain(|earlier| earlier.lane != fault.lane);
            return vec![self.blame(&fault, settings)];
        }
        if self.outage.is_some() {
            self.enter_outage(now, fault.reason.clone(), true);
            return vec![self.excuse(&fault, settings)];
        }
        let blamed = self.blame(&fault, settings);
        let reason = fault.reason.clone();
        if self.streak.iter().all(|earlier| earlier.lane != fault.lane) {
            self.streak.push(fault);
        }
        if self.streak.len() < SUSPICIOUS_STREAK {
            return vec![blamed];
        }
        self.enter_outage(now, reason, true);
        std::mem::take(&mut self.streak).iter().map(|fault| self.excuse(fault, settings)).collect()
    }

    fn enter_outage(&mut self, now: Time, reason: String, suspected: bool) {
        let (probes, probe_at) = match &self.outage {
            Some(outage) => (outage.probes, outage.probe_at),
            None => (0, now + Backoff::OUTAGE.first),
        };
        self.outage = Some(Outage { reason, suspected, probes, probe_at });
    }

    fn blame(&mut self, fault: &Fault, settings: &Settings) -> (Seq, Failure) {
        let attempts = fault.attempts.saturating_add(1);
        let quarantined = fault.permanent || attempts >= settings.quarantine_after;
        let retry_in = (!fault.permanent).then(|| settings.retry.delay(attempts, &mut self.rng));
        (fault.seq, Failure { attempts, reason: fault.reason.clone(), quarantined, retry_in })
    }

    fn excuse(&mut self, fault: &Fault, settings: &Settings) -> (Seq, Failure) {
        let failure = Failure {
            attempts: fault.attempts,
            reason: fault.reason.clone(),
            quarantined: fault.attempts >= settings.quarantine_after,
            retry_in: Some(settings.retry.delay(fault.attempts, &mut self.rng)),
        };
        (fault.seq, failure)
    }
}
