//! An event that has passed every check, as its columns.

use jiff::Timestamp;
use serde::de::IgnoredAny;

use crate::context::Scope;
use crate::error::describe_json;
use crate::event::{Number, Payload};
use crate::limits::{self, require};
use crate::sql::Param;
use crate::{Emitted, Error, Event};

pub const COLUMNS: usize = 12;

pub struct Row {
    pub event: Event,
    pub id: String,
    headers: Option<String>,
    occurred_at: Option<String>,
}

impl Row {
    pub fn new(mut event: Event, scope: &Scope) -> Result<Self, Error> {
        check_metadata(&event)?;
        check_payload(&event)?;

        scope.fill(&mut event.headers);
        let headers = (!event.headers.is_empty()).then(|| crate::sql::to_json(&event.headers));
        limits::size("the headers' JSON", headers.as_ref().map_or(0, String::len), limits::HEADERS_BYTES)?;

        let occurred_at = event.occurred_at.map(spell_time).transpose()?;
        let id = event.event_id.take().unwrap_or_else(|| uuid::Uuid::now_v7().into());
        Ok(Self { event, id, headers, occurred_at })
    }

    /// In the order of the INSERT statements, with `payload_bytes` last.
    pub fn columns(&self) -> [Param<'_>; COLUMNS] {
        let event = &self.event;
        let aggregate = event.aggregate.as_ref();
        let (text, bytes) = match &event.payload {
            Payload::Json(text) | Payload::Text(text) => (Some(text.as_str()), None),
            other => (None, Some(other.as_bytes())),
        };
        [
            event.event_type.as_str().into(),
            self.id.as_str().into(),
            Param::Text(aggregate.map(|(aggregate_type, _)| aggregate_type.as_str())),
            Param::Text(aggregate.map(|(_, id)| id.as_str())),
            Param::Int(self.aggregate_version()),
            Param::Text(event.topic.as_deref()),
            event.event_version.into(),
            Param::Text(event.content_type.as_deref()),
            Param::Text(self.headers.as_deref()),
            Param::Text(self.occurred_at.as_deref()),
            Param::Text(text),
            Param::Bytes(bytes),
        ]
    }

    /// The columns that most events have, unless this one needs more.
    pub fn usual_columns(&self) -> Option<[Param<'_>; 6]> {
        use Param::{Bytes, Int, Text};
        let [event_type, id, aggregate_type, aggregate_id, number, topic, version, content_type, rest @ ..] =
            self.columns();
        let [headers, occurred_at, payload, bytes] = rest;
        let others = [number, topic, version, content_type, occurred_at, bytes];
        matches!(others, [Int(None), Text(None), Int(Some(1)), Text(None), Text(None), Bytes(None)])
            .then_some([event_type, id, aggregate_type, aggregate_id, headers, payload])
    }

    /// Roughly the bytes that it adds to a statement.
    pub fn size(&self) -> usize {
        let size_of = |column: Param<'_>| match column {
            Param::Text(Some(text)) => text.len(),
            Param::Bytes(Some(bytes)) => bytes.len(),
            _ => 8,
        };
        self.columns().into_iter().map(size_of).sum()
    }

    pub fn into_emitted(self) -> Emitted {
        Emitted { aggregate_version: self.aggregate_version(), event_id: self.id }
    }

    fn aggregate_version(&self) -> Option<i64> {
        if let Number::Given(version) = self.event.number { Some(version) } else { None }
    }
}

fn check_metadata(event: &Event) -> Result<(), Error> {
    limits::name("the event type", &event.event_type)?;
    require(
        (1..=i32::MAX.into()).contains(&event.event_version),
        || "the event version is out of range: versions count from 1, in 31 bits",
    )?;
    event.event_id.iter().try_for_each(|id| limits::id("the event id", id))?;
    event.topic.iter().try_for_each(|topic| limits::name("the topic", topic))?;
    event.content_type.iter().try_for_each(|name| limits::name("the content type", name))?;
    event.headers.keys().try_for_each(|name| limits::name("a header's name", name))?;
    if let Some((aggregate_type, id)) = &event.aggregate {
        limits::name("the aggregate type", aggregate_type)?;
        limits::id("the aggregate id", id)?;
    }
    require(
        event.number == Number::None || event.aggregate.is_some(),
        || "only an aggregate's events have an aggregate version: give the event an `aggregate`",
    )?;
    require(
        !matches!(event.number, Number::Given(..=0)),
        || "the aggregate version is below 1: versions count from 1",
    )
}

fn check_payload(event: &Event) -> Result<(), Error> {
    limits::size("the payload", event.payload.as_bytes().len(), limits::PAYLOAD_BYTES)?;
    let problem = match &event.payload {
        Payload::Unwritable(why) => format!("the payload cannot be written as JSON: {why}"),
        Payload::Text(text) if text.contains('\0') => {
            "the payload holds a NUL character, which SQL text cannot: use `Event::bytes`".to_owned()
        }
        Payload::Text(text) if event.content_type.as_deref().is_none_or(is_json) => {
            let Err(error) = serde_json::from_str::<IgnoredAny>(text) else { return Ok(()) };
            format!("the payload is not JSON ({}): mend it or set its `content_type`", describe_json(&error))
        }
        _ => return Ok(()),
    };
    Err(Error::Invalid(problem))
}

fn spell_time(time: std::time::SystemTime) -> Result<String, Error> {
    const YEAR_1: Timestamp = Timestamp::constant(-62_135_596_800, 0);
    match Timestamp::try_from(time) {
        Ok(time) if time >= YEAR_1 => Ok(format!("{time:.6}")),
        _ => Err(Error::Invalid("`occurred_at` is out of range: keep it in the years 1 to 9999".into())),
    }
}

fn is_json(content_type: &str) -> bool {
    let essence = content_type.split(';').next().unwrap_or_default().trim();
    essence.rsplit(['/', '+']).next().is_some_and(|suffix| suffix.eq_ignore_ascii_case("json"))
}
