//! Timing the delivery of a backlog, in the same way for either side.
//!
//! While a relay drains, only the topic's end offsets are watched, so that no consumer takes a core
//! from it. The records are read and checked afterwards, and the broker's append times give the duration.

use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, ensure};
use testkit::Kafka;

use super::events::Events;
use super::servers::{settle, touch_page_cache};
use super::topic::{PATIENCE, Topic};

/// A running relay, sendoff or a peer. It ends on drop.
pub trait Contender {
    fn name(&self) -> String;
    fn is_running(&mut self) -> bool;
    fn log(&self) -> String;
    /// In bytes.
    fn peak_rss(&self) -> u64;
}

#[derive(Clone, Copy)]
pub struct Drain {
    /// Events a second, from the first event's append to the last's.
    pub rate: f64,
    /// Events a second, from the moment of starting it to the last append.
    pub rate_from_start: f64,
    /// In bytes.
    pub peak_rss: f64,
}

/// Measures the relay that `start` starts, and hands it back still running.
pub async fn measure<C: Contender>(
    kafka: &Kafka,
    events: Events,
    start: impl AsyncFnOnce() -> Result<C>,
) -> Result<(Drain, C)> {
    let topic = Topic::fresh(kafka).await?;
    settle()?;
    touch_page_cache()?;
    let started = SystemTime::now();
    let mut contender = start().await?;
    wait_for(&topic, events.due(), &mut contender).await?;

    let (mut first, mut last) = (SystemTime::now(), started);
    topic
        .check(events, |arrival| (first, last) = (first.min(arrival.appended), last.max(arrival.appended)))
        .with_context(|| contender.name())?;
    ensure!(contender.is_running(), "{} has ended:\n{}", contender.name(), contender.log());
    let rate_since = |moment| {
        let elapsed = last.duration_since(moment).unwrap_or_default().max(Duration::from_millis(1));
        events.due() as f64 / elapsed.as_secs_f64()
    };
    let drain = Drain {
        rate: rate_since(first),
        rate_from_start: rate_since(started),
        peak_rss: contender.peak_rss() as f64,
    };
    eprintln!(
        "  {}: {} events checked, {:.0} a second, {:.0} MB",
        contender.name(),
        events.due(),
        drain.rate,
        drain.peak_rss / 1e6
    );
    Ok((drain, contender))
}

/// Waits until the topic holds so many records, for as long as it keeps growing.
pub async fn wait_for(topic: &Topic, records: u64, contender: &mut impl Contender) -> Result<()> {
    let (mut seen, mut last_news) = (0, Instant::now());
    while seen < records {
        ensure!(
            contender.is_running() && last_news.elapsed() < PATIENCE,
            "{} stopped at {seen} of {records} events:\n{}",
            contender.name(),
            contender.log()
        );
        tokio::time::sleep(Duration::from_millis(100)).await;
        let now = topic.records()?;
        if now > seen {
            (seen, last_news) = (now, Instant::now());
        }
    }
    Ok(())
}
