use std::time::Duration;

/// Delays that double from `first` up to `longest`, each cut by up to half at random.
#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    pub first: Duration,
    pub longest: Duration,
}

impl Backoff {
    /// For a database or sink that is down: short, so that the end of an outage is soon noticed.
    pub const OUTAGE: Self = Self { first: Duration::from_millis(100), longest: Duration::from_secs(3) };

    pub fn delay(&self, failures: u32, rng: &mut fastrand::Rng) -> Duration {
        let doubled = self.first.saturating_mul(2u32.saturating_pow(failures.saturating_sub(1)));
        doubled.min(self.longest).mul_f64(0.5 + rng.f64() / 2.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_double_with_jitter_up_to_the_longest() {
        let mut rng = fastrand::Rng::with_seed(1);
        for (failures, full_ms) in [(1, 100), (2, 200), (5, 1600), (6, 3000), (u32::MAX, 3000)] {
            let delays: Vec<_> =
                (0..100).map(|_| Backoff::OUTAGE.delay(failures, &mut rng).as_millis()).collect();
            assert!(delays.iter().all(|ms| (full_ms / 2..=full_ms).contains(ms)));
            assert!(delays.iter().any(|ms| *ms != delays[0]));
        }
    }
}
