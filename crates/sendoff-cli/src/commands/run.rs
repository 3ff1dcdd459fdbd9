use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Error, Result, bail};
use sendoff::contracts::Contracts;
use sendoff_relay::{DEFAULT_PIPELINE, Format, Pipeline, Relay, Retention, Start, open_sink_with};

use super::source::Source;
use crate::target::{Chosen, Target};
use crate::{terminal, typed};

#[derive(clap::Args)]
pub struct Args {
    /// kafka://, nats://, amqp://, redis://, sqs://, sns://, http(s)://, file:PATH or stdout: [env: SENDOFF_SINK]
    #[arg(long, value_name = "URL")]
    sink: Option<String>,
    /// An option of the sink; the value may be ${VARIABLE} or ${file:PATH}, to keep a secret out of sight
    #[arg(long, value_name = "NAME=VALUE")]
    sink_option: Vec<String>,
    /// Create a topic, stream, queue or binding that is missing
    #[arg(long)]
    create_missing: bool,
    /// Each name has its own progress. With a config, run only this pipeline
    #[arg(long, value_name = "NAME")]
    pipeline: Option<String>,
    /// Deliver what is committed, then exit; with an error if anything is left owing
    #[arg(long)]
    once: bool,
    /// raw, envelope or cloudevents [default: raw]
    #[arg(long)]
    format: Option<Format>,
    /// Where a new pipeline begins: earliest or now [default: earliest]
    #[arg(long, value_parser = typed::start)]
    start: Option<Start>,
    /// A folder of JSON Schemas; an event that breaks its schema is quarantined
    #[arg(long, value_name = "DIR", value_parser = |folder: &str| Contracts::load(folder))]
    contracts: Option<Contracts>,
    /// How long after this relay's death another takes over [default: 10s]
    #[arg(long, value_parser = typed::duration, value_name = "DURATION")]
    lease: Option<Duration>,
    /// How long to keep events after delivery, or forever; stored in the database [at first: 7d]
    #[arg(long, value_parser = typed::retention, value_name = "DURATION")]
    retention: Option<Retention>,
    /// A folder, s3://, gs:// or az:// for events before they are deleted, or none; stored in the database
    #[arg(long, value_name = "PLACE")]
    archive: Option<String>,
    #[command(flatten)]
    source: Source,
    /// Split the pipeline by aggregate, so that relays can share it; stored in the database [at first: 1]
    #[arg(long, value_name = "N", help_heading = "Capacity")]
    shards: Option<usize>,
    /// Rows in one read [default: 2000]
    #[arg(long, value_name = "N", help_heading = "Capacity")]
    batch_size: Option<usize>,
    /// The pause between reads of a quiet table [default: 55ms, and more with many pipelines]
    #[arg(long, value_parser = typed::duration, value_name = "DURATION", help_heading = "Capacity")]
    poll_interval: Option<Duration>,
    /// Calls to the sink under way at once [default: by sink]
    #[arg(long, value_name = "N", help_heading = "Capacity")]
    concurrency: Option<usize>,
    /// Events a second, at most
    #[arg(long, value_name = "N", help_heading = "Capacity")]
    rate_limit: Option<f64>,
}

pub async fn run(args: Args, target: Target) -> Result<()> {
    let shutdown = terminal::shutdown_signal()?;
    let Chosen { mut outboxes, config } = target.choose()?;
    let options = args.sink_options()?;
    match (&config, args.sink.clone().or_else(|| std::env::var("SENDOFF_SINK").ok())) {
        (Some(_), _) if args.sink.is_some() => {
            bail!("the config names the sinks; leave out --sink, or give --database URL with it")
        }
        (Some(config), _) => config.add_pipelines(&mut outboxes, args.pipeline.as_deref(), &options)?,
        (None, Some(sink)) => {
            let name = args.pipeline.as_deref().unwrap_or(DEFAULT_PIPELINE);
            outboxes[0].pipelines.push(Pipeline::new(name, open_sink_with(&sink, &options)?));
        }
        (None, None) => bail!("say where events go: --sink URL. To only look at them, use `sendoff tail`"),
    }
    outboxes.retain(|outbox| !outbox.pipelines.is_empty());
    if outboxes.is_empty() {
        bail!("no pipeline of the config is for this database");
    }
    for outbox in &mut outboxes {
        if let Some(url) = &args.source.direct_url {
            outbox.store = outbox.store.with_direct_url(url)?;
        }
        outbox.retention = args.retention.or(outbox.retention);
        outbox.archive = args.archive.clone().or(outbox.archive.take());
        for pipeline in &mut outbox.pipelines {
            args.overrule(pipeline);
            args.source.overrule(pipeline)?;
        }
    }
    let mut relay = Relay::new(outboxes);
    relay.lease =
        args.lease.or(config.map(|config| config.lease()).transpose()?.flatten()).unwrap_or(relay.lease);
    Ok(if args.once { relay.run_once(shutdown).await } else { relay.run(shutdown).await }?)
}

impl Args {
    /// Not parsed by clap, which would quote a mistyped secret.
    fn sink_options(&self) -> Result<BTreeMap<String, String>> {
        let option = |pair: &str| {
            let (name, value) = pair.split_once('=').context("--sink-option takes NAME=VALUE")?;
            Ok((name.into(), crate::config::expand(value, "".as_ref()).map_err(Error::msg)?))
        };
        let create = self.create_missing.then_some("create_missing=true");
        self.sink_option.iter().map(String::as_str).chain(create).map(option).collect()
    }

    fn overrule(&self, pipeline: &mut Pipeline) {
        pipeline.format = self.format.unwrap_or(pipeline.format);
        pipeline.contracts = self.contracts.clone().or(pipeline.contracts.take());
        pipeline.start = self.start.unwrap_or(pipeline.start);
        pipeline.shards = self.shards.or(pipeline.shards);
        pipeline.batch_size = self.batch_size.or(pipeline.batch_size);
        pipeline.poll_interval = self.poll_interval.or(pipeline.poll_interval);
        pipeline.concurrency = self.concurrency.or(pipeline.concurrency);
        pipeline.rate_limit = self.rate_limit.or(pipeline.rate_limit);
    }
}
