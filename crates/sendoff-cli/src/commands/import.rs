//! Turns a Debezium connector into a `sendoff.toml`. Each option is used, or is said to have no bearing
//! on the records, or is refused.

mod properties;

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, bail};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use sendoff_relay::{Debezium, open_sink};

use crate::terminal::say;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the sendoff.toml that sends the same records as a connector with the outbox event router
    Debezium {
        /// The connector, as JSON or .properties
        file: PathBuf,
        /// The connector's Kafka: kafka://host:port
        #[arg(long, value_name = "URL")]
        sink: String,
        /// The worker's .properties, for converters that the connector does not set
        #[arg(long, value_name = "FILE")]
        worker: Option<PathBuf>,
    },
}

/// Options that change no record of an outbox. One that ends in a dot stands for all that begin so.
const NO_BEARING: &str = "tasks.max max.batch.size max.queue.size max.queue.size.in.bytes poll.interval.ms \
    status.update.interval.ms heartbeat. topic.heartbeat.prefix publication.autocreate.mode tombstones.on.delete \
    slot.max.retries slot.retry.delay.ms slot.failover slot.drop.on.stop retriable.restart.connector.wait.ms errors.log. \
    errors.retry. errors.max.retries snapshot.fetch.size snapshot.max.threads snapshot.delay.ms schema.include.list \
    schema.whitelist include.schema.changes decimal.handling.mode database.tcpKeepAlive topic.creation. \
    table.field.event.type producer.override.acks producer.override.batch.size producer.override.linger.ms \
    producer.override.buffer.memory producer.override.compression.type producer.override.enable.idempotence \
    producer.override.max.in.flight.requests.per.connection producer.override.max.request.size";

/// Options that can be reproduced with this value only.
const FIXED: [(&str, &str); 7] = [
    ("time.precision.mode", "adaptive"),
    ("binary.handling.mode", "bytes"),
    ("errors.tolerance", "none"),
    ("provide.transaction.metadata", "false"),
    ("event.processing.failure.handling.mode", "fail"),
    ("schema.name.adjustment.mode", "none"),
    ("skipped.operations", "t"),
];

/// Each field, the router's option for its column, and that option's default.
const COLUMNS: [(&str, &str, &str); 4] = [
    ("event_id", "table.field.event.id", "id"),
    ("aggregate_id", "table.field.event.key", "aggregateid"),
    ("aggregate_type", "route.by.field", "aggregatetype"),
    ("payload", "table.field.event.payload", "payload"),
];

const CONVERTERS: [&str; 3] = ["key.converter", "value.converter", "header.converter"];

struct Connector {
    options: BTreeMap<String, String>,
    notes: Vec<String>,
    refusals: Vec<String>,
}

pub fn run(Command::Debezium { file, sink, worker }: Command) -> Result<()> {
    open_sink(&sink)?;
    let worker = worker.as_deref().map(properties::load).transpose()?.unwrap_or_default();
    let mut connector =
        Connector { options: properties::load(&file)?, notes: Vec::new(), refusals: Vec::new() };
    let config = connector.translate(&sink, worker);
    if !connector.refusals.is_empty() {
        bail!(
            "sendoff cannot send the same records as {}:\n{}",
            file.display(),
            connector.refusals.join("\n")
        );
    }
    connector.notes.iter().try_for_each(|note| say(format!("# {note}")))?;
    config.lines().try_for_each(say)
}

/// As a TOML string in which nothing is taken for a variable.
fn literal(text: &str) -> String {
    quoted(&text.replace("${", "$${"))
}

fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

impl Connector {
    fn take(&mut self, name: &str) -> Option<String> {
        self.options.remove(name).map(|value| value.trim().to_owned())
    }

    /// Takes all that begin with `prefix`, and gives them without it.
    fn take_all(&mut self, prefix: &str) -> BTreeMap<String, String> {
        let taken = self.options.extract_if(.., |name, _| name.starts_with(prefix));
        taken.map(|(name, value)| (name[prefix.len()..].into(), value)).collect()
    }

    fn translate(&mut self, sink: &str, worker: BTreeMap<String, String>) -> String {
        if !self.take("connector.class").is_some_and(|class| class.ends_with("PostgresConnector")) {
            self.refusals.push("connector.class must be Debezium's PostgresConnector".into());
        }
        let name = self.take("name").unwrap_or("outbox".into());
        let name: String =
            name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-").chars().take(64).collect();
        let (url, table, start) = (self.url(), self.table(), self.start());
        let mut router = self.router();
        let columns = COLUMNS.map(|(field, option, usual)| {
            format!("{field} = {}\n", literal(router.remove(option).as_deref().unwrap_or(usual).trim()))
        });
        self.add_converters(&mut router, worker);
        let prefix = self.take("topic.prefix").or(self.take("database.server.name"));
        router.extend(prefix.map(|prefix| ("topic.prefix".into(), prefix)));
        router.insert(
            "extended.headers.enabled".into(),
            self.take("extended.headers.enabled").unwrap_or("true".into()),
        );
        self.options.extend(router.remove_entry("table.field.event.type"));
        self.refusals.extend(Debezium::new(router.clone()).err().map(|error| error.to_string()));
        if !router.keys().any(|option| option.starts_with("tracing.")) {
            self.notes.push(
                "If the worker runs with OpenTelemetry, add \"tracing.span.context.field\" at the end."
                    .into(),
            );
        }
        self.sift_the_rest();
        let router: String = router
            .iter()
            .map(|(option, value)| format!("{} = {}\n", quoted(option), quoted(value)))
            .collect();
        format!(
            "\n[databases.main]\nurl = {}\n\n[pipelines.{name}]\nsink = {}\ncapture = \"log\"\ntable = {}\ninsert_only = true\n{start}\
             format = \"debezium\"\n\n[pipelines.{name}.columns]\n{}topic = \"\"\n\n[pipelines.{name}.debezium]\n{router}",
            quoted(&url),
            literal(sink),
            literal(&table),
            columns.concat()
        )
    }

    fn url(&mut self) -> String {
        let port = self.url_part("port").unwrap_or("5432".into());
        let password =
            self.url_part("password").filter(|text| !text.is_empty()).map(|password| format!(":{password}"));
        let [user, host, name] = ["user", "hostname", "dbname"].map(|part| {
            self.url_part(part).unwrap_or_else(|| {
                self.refusals.push(format!("database.{part} is missing"));
                String::new()
            })
        });
        let tls = ["sslmode", "sslrootcert", "sslcert", "sslkey"]
            .map(|part| Some(format!("{part}={}", self.url_part(part)?)));
        let query = tls.into_iter().flatten().collect::<Vec<_>>().join("&");
        let mark = if query.is_empty() { "" } else { "?" };
        format!("postgres://{user}{}@{host}:{port}/{name}{mark}{query}", password.unwrap_or_default())
    }

    /// What a config provider fills in becomes an environment variable.
    fn url_part(&mut self, part: &str) -> Option<String> {
        const ESCAPED: &percent_encoding::AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');
        let value = self.take(&format!("database.{part}"))?;
        let Some(reference) = value.strip_prefix("${").and_then(|rest| rest.strip_suffix('}')) else {
            return Some(utf8_percent_encode(&value, ESCAPED).to_string());
        };
        let variable =
            reference.strip_prefix("env:").map_or(format!("DATABASE_{}", part.to_uppercase()), String::from);
        self.notes.push(format!("Set the variable {variable} to database.{part}, percent-encoded."));
        Some(format!("${{{variable}}}"))
    }

    fn table(&mut self) -> String {
        let list = self.take("table.include.list").or(self.take("table.whitelist")).unwrap_or_default();
        let name = list.trim_start_matches('^').trim_end_matches('$').replace("\\.", ".");
        if name.is_empty() || name.contains(|character| ",*+?|()[]\\".contains(character)) {
            self.refusals
                .push("table.include.list must name one table; import the connector once for each".into());
        }
        name
    }

    fn start(&mut self) -> String {
        let (slot, publication) = (self.take("slot.name"), self.take("publication.name"));
        let mut lines = String::new();
        match self.take("plugin.name").as_deref() {
            Some("pgoutput") => {
                lines += &format!("publication = {}\n", literal(publication.as_deref().unwrap_or("dbz_publication")));
                lines += &format!("take_over = {}\n", literal(slot.as_deref().unwrap_or("debezium")));
            }
            _ => self.notes.push("plugin.name is not pgoutput, so the slot cannot be taken over: start sendoff before stopping the connector.".into()),
        }
        match self.take("snapshot.mode").map(|mode| mode.to_lowercase()).as_deref() {
            None | Some("initial" | "when_needed") => {}
            Some("never" | "no_data") => lines += "start = \"now\"\n",
            Some(mode) => self.refusals.push(format!("snapshot.mode = {mode} is not supported")),
        }
        lines
    }

    fn router(&mut self) -> BTreeMap<String, String> {
        let mut router = None;
        for alias in self
            .take("transforms")
            .unwrap_or_default()
            .split(',')
            .map(str::trim)
            .filter(|alias| !alias.is_empty())
        {
            let mut options = self.take_all(&format!("transforms.{alias}."));
            match options.remove("type").unwrap_or_default().trim() {
                "io.debezium.transforms.outbox.EventRouter" if router.is_none() => router = Some(options),
                class => self
                    .refusals
                    .push(format!("transforms.{alias} ({class}) is not supported; one EventRouter is")),
            }
        }
        self.refusals.extend(router.is_none().then(|| "transforms has no outbox EventRouter".into()));
        router.unwrap_or_default()
    }

    /// A converter comes with all its options from the connector, or else from the worker.
    fn add_converters(&mut self, router: &mut BTreeMap<String, String>, worker: BTreeMap<String, String>) {
        for converter in CONVERTERS {
            let own = self.take_all(converter);
            if own.contains_key("") {
                router.extend(own.into_iter().map(|(rest, value)| (format!("{converter}{rest}"), value)));
                continue;
            }
            self.notes.extend(
                own.keys()
                    .map(|rest| format!("{converter}{rest} has no effect in Connect without {converter}.")),
            );
            if worker.contains_key(converter) {
                router.extend(worker.clone().into_iter().filter(|option| option.0.starts_with(converter)));
            } else if converter != "header.converter" {
                router.insert(converter.into(), "org.apache.kafka.connect.json.JsonConverter".into());
                self.notes.push(format!(
                    "CHECK: {converter} is taken to be JSON with schemas, as in a stock worker; see --worker."
                ));
            }
        }
    }

    fn sift_the_rest(&mut self) {
        let mut harmless = Vec::new();
        for (name, value) in std::mem::take(&mut self.options) {
            let fits = |known: &str| known == name || (known.ends_with('.') && name.starts_with(known));
            match FIXED.iter().find(|fixed| fixed.0 == name) {
                Some((_, only)) if value.trim().eq_ignore_ascii_case(only) => harmless.push(name),
                Some((_, only)) => self.refusals.push(format!("{name} is supported only as {only}")),
                None if NO_BEARING.split(' ').any(fits) => harmless.push(name),
                None => self.refusals.push(format!("{name} is not supported")),
            }
        }
        if !harmless.is_empty() {
            self.notes.push(format!(
                "Not carried over, since no event's record depends on them: {}.",
                harmless.join(", ")
            ));
        }
    }
}
