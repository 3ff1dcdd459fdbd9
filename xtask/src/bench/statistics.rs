//! Figures out of noisy samples.

use anyhow::Result;

/// By nearest rank. There must be a sample.
pub fn percentile(samples: &[f64], percent: usize) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() * percent).div_ceil(100).max(1) - 1]
}

/// The median of each of two measurements. They take turns as A B, B A, A B…, so that a machine that
/// drifts favours neither.
pub async fn alternate(
    rounds: usize,
    a: impl AsyncFn() -> Result<f64>,
    b: impl AsyncFn() -> Result<f64>,
) -> Result<[f64; 2]> {
    let mut samples = [Vec::new(), Vec::new()];
    for side in [0, 1, 1, 0].into_iter().cycle().take(2 * rounds) {
        samples[side].push(if side == 0 { a().await? } else { b().await? });
    }
    eprintln!("  medians of {:.0?} and {:.0?}", samples[0], samples[1]);
    Ok(samples.map(|samples| percentile(&samples, 50)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_samples_by_nearest_rank() {
        let samples: Vec<_> = (1..=200).rev().map(f64::from).collect();
        assert_eq!([50, 99, 100].map(|percent| percentile(&samples, percent)), [100.0, 198.0, 200.0]);
        assert_eq!(percentile(&[3.0, 1.0, 2.0], 50), 2.0);
    }
}
