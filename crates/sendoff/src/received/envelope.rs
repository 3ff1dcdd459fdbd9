//! The envelope format: one JSON object that holds the metadata and the payload.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::JSON;
use crate::sql::to_json;
use crate::{Error, Received};

#[derive(Serialize, Deserialize)]
pub struct Envelope {
    event_id: String,
    event_type: String,
    event_version: Option<i64>,
    occurred_at: Option<jiff::Timestamp>,
    source: String,
    aggregate_type: Option<String>,
    aggregate_id: Option<String>,
    aggregate_version: Option<i64>,
    topic: Option<String>,
    content_type: Option<String>,
    headers: Option<BTreeMap<String, String>>,
    data: Box<RawValue>,
    data_base64: Option<String>,
}

impl Envelope {
    /// For the gate's buffer. Always in base 64, which keeps any payload exact.
    pub fn write(event: &Received) -> String {
        let event = event.clone();
        to_json(&Self {
            event_id: event.event_id,
            event_type: event.event_type,
            event_version: Some(event.event_version),
            occurred_at: event.occurred_at,
            source: event.source,
            aggregate_type: event.aggregate_type,
            aggregate_id: event.aggregate_id,
            aggregate_version: event.aggregate_version,
            topic: event.topic,
            content_type: Some(event.content_type),
            headers: Some(event.headers),
            data: RawValue::NULL.to_owned(),
            data_base64: Some(BASE64_STANDARD.encode(event.payload)),
        })
    }

    pub fn open(self) -> Result<Received, Error> {
        let payload = match self.data_base64 {
            Some(encoded) => BASE64_STANDARD.decode(encoded).map_err(|_| {
                Error::Undecodable(format!("the envelope of {} has malformed `data_base64`", self.event_id))
            })?,
            None => self.data.get().into(),
        };
        Ok(Received {
            event_id: self.event_id,
            event_type: self.event_type,
            event_version: self.event_version.unwrap_or(1),
            source: self.source,
            occurred_at: self.occurred_at,
            aggregate_type: self.aggregate_type,
            aggregate_id: self.aggregate_id,
            aggregate_version: self.aggregate_version,
            topic: self.topic,
            content_type: self.content_type.unwrap_or_else(|| JSON.to_owned()),
            headers: self.headers.unwrap_or_default(),
            payload,
        })
    }
}
