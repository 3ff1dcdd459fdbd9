//! The consumer's metrics. Without the `metrics` feature they cost nothing.

use std::sync::Arc;

#[derive(Clone, Copy)]
pub enum Fate {
    Applied,
    Duplicate,
    Gap,
}

#[cfg(not(feature = "metrics"))]
pub fn record(_consumer: &Arc<str>, _fate: Fate, _occurred_at: Option<jiff::Timestamp>) {}

#[cfg(feature = "metrics")]
pub fn record(consumer: &Arc<str>, fate: Fate, occurred_at: Option<jiff::Timestamp>) {
    let outcome = match fate {
        Fate::Applied => "applied",
        Fate::Duplicate => "duplicate",
        Fate::Gap => "gap",
    };
    metrics::counter!("sendoff_inbox_events_total", "consumer" => consumer.clone(), "outcome" => outcome)
        .increment(1);
    if let (Fate::Applied, Some(occurred_at)) = (fate, occurred_at) {
        // The writer's clock may be ahead of ours.
        let lag = jiff::Timestamp::now().duration_since(occurred_at).as_secs_f64().max(0.0);
        metrics::histogram!("sendoff_inbox_lag_seconds", "consumer" => consumer.clone()).record(lag);
    }
}
