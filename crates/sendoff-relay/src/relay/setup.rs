//! What a relay is told to do.

use std::sync::Arc;
use std::time::Duration;

use crate::debezium::Router;
use crate::foreign::Mapping;
use crate::tables::pipelines::check_shards;
use crate::{
    Capture, Debezium, Error, Event, Filter, Format, Result, Settings, Sink, Store, Table, Template,
};

/// The name of a pipeline that was given none. It refuses a new sink once it has delivered anything.
pub const DEFAULT_PIPELINE: &str = "default";

/// One outbox and its pipelines. Each option is stored in the database when it is given, and otherwise
/// stays as it was.
#[derive(Clone)]
#[non_exhaustive]
pub struct Outbox {
    /// For messages, and `{database}` in templates.
    pub name: String,
    /// Where its tables are.
    pub store: Store,
    /// Each gets every event that its filter matches.
    pub pipelines: Vec<Pipeline>,
    /// At first 7 days.
    pub retention: Option<Retention>,
    /// A folder or an object store's URL for events that are about to be deleted, or `none`.
    pub archive: Option<String>,
    /// What consumers see as the events' source. At first a random name.
    pub source: Option<String>,
}

/// How long an event is kept after its last delivery.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Retention {
    /// Then it is deleted.
    For(Duration),
    /// Nothing is deleted.
    Forever,
}

/// A filter and a sink, with their own progress.
#[derive(Clone)]
#[non_exhaustive]
pub struct Pipeline {
    /// What its progress is stored under: a new name starts afresh.
    pub name: String,
    /// Where its events go.
    pub sink: Arc<dyn Sink>,
    /// To be read in place of sendoff's own table.
    pub table: Option<Table>,
    /// How it learns of new events.
    pub capture: Capture,
    /// How they travel.
    pub format: Format,
    /// For [`Format::Debezium`].
    pub debezium: Debezium,
    /// Which events it takes. None keeps the stored filter, which at first takes everything.
    pub filter: Option<Filter>,
    /// In place of each event's own topic.
    pub topic: Option<Template>,
    /// An event whose payload breaks its contract is quarantined.
    #[cfg(feature = "contracts")]
    pub contracts: Option<sendoff::contracts::Contracts>,
    /// Where a new pipeline begins.
    pub start: Start,
    /// Into how many parts, each for any relay, its aggregates are split. None keeps the stored count.
    pub shards: Option<usize>,
    /// Rows in one read.
    pub batch_size: Option<usize>,
    /// The longest pause between reads.
    pub poll_interval: Option<Duration>,
    /// Calls to the sink under way at once, for each shard.
    pub concurrency: Option<usize>,
    /// Events a second, over all shards.
    pub rate_limit: Option<f64>,
}

/// Where a new pipeline begins.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Start {
    /// With all that is kept.
    #[default]
    Earliest,
    /// With what commits from now on.
    Now,
}

impl Outbox {
    /// Named `default`, with no option given.
    pub fn new(store: Store, pipelines: impl IntoIterator<Item = Pipeline>) -> Self {
        let pipelines = Vec::from_iter(pipelines);
        Self { name: "default".into(), store, pipelines, retention: None, archive: None, source: None }
    }

    /// Fails, with the remedy, on a value that makes no sense.
    pub fn check(&self) -> Result<()> {
        self.archive.as_deref().map(crate::admin::archive::location).transpose()?;
        for (index, pipeline) in self.pipelines.iter().enumerate() {
            pipeline.check()?;
            if self.pipelines[..index].iter().any(|earlier| earlier.name == pipeline.name) {
                return Err(Error::invalid(format!("two pipelines are named {}", pipeline.name)));
            }
        }
        Ok(())
    }
}

impl Retention {
    /// None for ever.
    pub fn duration(self) -> Option<Duration> {
        if let Self::For(duration) = self { Some(duration) } else { None }
    }
}

impl std::fmt::Display for Retention {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self.duration().map(|kept| kept.as_secs()) {
            None => f.write_str("forever"),
            Some(seconds) if seconds > 0 && seconds % 86_400 == 0 => write!(f, "{}d", seconds / 86_400),
            Some(seconds) => write!(f, "{:#}", jiff::SignedDuration::from_secs(seconds as i64)),
        }
    }
}

impl Pipeline {
    /// With every event, from the earliest that is kept, in the raw format.
    pub fn new(name: impl Into<String>, sink: impl Sink + 'static) -> Self {
        Self {
            name: name.into(),
            sink: Arc::new(sink),
            table: None,
            capture: Capture::default(),
            format: Format::default(),
            debezium: Debezium::default(),
            filter: None,
            topic: None,
            #[cfg(feature = "contracts")]
            contracts: None,
            start: Start::default(),
            shards: None,
            batch_size: None,
            poll_interval: None,
            concurrency: None,
            rate_limit: None,
        }
    }

    /// Fails, with the allowed range, on a value that makes no sense.
    pub fn check(&self) -> Result<()> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        let poll_intervals = Duration::from_millis(1)..=Duration::from_hours(1);
        let rules = [
            (
                (1..=64).contains(&self.name.len()) && self.name.chars().all(is_plain),
                "a pipeline's name has 1 to 64 letters, digits, dots, hyphens or underscores",
            ),
            (
                self.batch_size.is_none_or(|size| (1..=100_000).contains(&size)),
                "the batch size must be between 1 and 100000",
            ),
            (
                self.poll_interval.is_none_or(|pause| poll_intervals.contains(&pause)),
                "the poll interval must be between 1ms and 1h",
            ),
            (
                self.concurrency.is_none_or(|calls| (1..=10_000).contains(&calls)),
                "the concurrency must be between 1 and 10000",
            ),
            (
                self.rate_limit.is_none_or(|rate| (0.001..=1e9).contains(&rate)),
                "the rate limit must be at least 0.001 events a second; for none, leave it out",
            ),
        ];
        match rules.into_iter().find(|rule| !rule.0) {
            Some((_, rule)) => Err(Error::invalid(rule)),
            None => self.shards.map_or(Ok(()), check_shards),
        }
    }

    /// The columns' types shape Debezium's records.
    pub(super) fn router(&self, mapping: Option<&Mapping>) -> Result<Option<Router>> {
        (self.format == Format::Debezium).then(|| Router::new(&self.debezium, mapping)).transpose()
    }

    /// Why an otherwise sound event must not be sent.
    pub(super) fn objection(&self, _event: &Event) -> Option<String> {
        #[cfg(feature = "contracts")]
        if let Some(contracts) = &self.contracts {
            let checked =
                contracts.validate(&_event.event_type, _event.event_version, _event.payload.as_bytes());
            return checked.err().map(|violation| violation.to_string());
        }
        None
    }

    pub(super) fn settings(&self, shards: usize, lease: Duration, poll_interval: Duration) -> Settings {
        let usual = Settings::default();
        Settings {
            batch_size: self.batch_size.unwrap_or(usual.batch_size),
            poll_interval: self.poll_interval.unwrap_or(poll_interval),
            events_per_second: self.rate_limit.map(|rate| rate / shards as f64),
            lease,
            ..usual
        }
    }
}
