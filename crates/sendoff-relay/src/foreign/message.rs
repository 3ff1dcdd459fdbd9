//! An event that was written straight to the log, as a JSON object with the columns of sendoff's table.

use std::collections::HashMap;

use jiff::Timestamp;
use sendoff_core::Seq;
use serde_json::value::RawValue;

use super::Kind;
use super::mapping::Parts;
use crate::store::{Row, Value};

/// Each field, and the name that it has in Debezium's table.
const FIELDS: [(&str, &str); 11] = [
    ("event_id", "id"),
    ("event_type", "type"),
    ("aggregate_type", "aggregatetype"),
    ("aggregate_id", "aggregateid"),
    ("aggregate_version", ""),
    ("topic", ""),
    ("event_version", ""),
    ("content_type", ""),
    ("occurred_at", ""),
    ("headers", ""),
    ("payload", ""),
];

/// Content that is no event gives a row without a type, which is held.
pub fn event_row(seq: Seq, place: &str, committed_at: Timestamp, content: Vec<u8>) -> Row {
    let id = format!("{:x}-{place}", committed_at.as_microsecond());
    let parts = parse(&content).unwrap_or_else(|| {
        let mut parts = Parts::default();
        parts.take("payload", Kind::Bytes, content.into());
        parts
    });
    parts.into_row(seq, &id, "", committed_at)
}

fn parse(content: &[u8]) -> Option<Parts> {
    let object: HashMap<String, &RawValue> = serde_json::from_slice(content).ok()?;
    object.get("payload")?;
    let mut parts = Parts::default();
    for (field, alias) in FIELDS {
        let Some(json) = object.get(field).or(object.get(alias).filter(|_| !alias.is_empty())) else {
            continue;
        };
        // A string stands for its text, and anything else for itself.
        let text = serde_json::from_str(json.get()).unwrap_or_else(|_| Some(json.get().to_owned()));
        let value = match text {
            Some(text) if text.contains('\0') => Value::Bytes(text.into()),
            text => text.into(),
        };
        parts.take(field, Kind::Text, value);
    }
    Some(parts)
}
