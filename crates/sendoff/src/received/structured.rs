//! The cloudevents format: attributes and payload in one JSON object.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::value::RawValue;

use super::JSON;
use super::raw::{self, Binding};
use crate::{Error, Received};

/// `None` if the body is no CloudEvent. Its attributes are read as the headers that they stand for.
pub fn decode(headers: &[(&str, &[u8])], body: &[u8]) -> Option<Result<Received, Error>> {
    let mut members: BTreeMap<String, &RawValue> = serde_json::from_slice(body).ok()?;
    members.get("specversion")?;
    let text = |json: &RawValue| serde_json::from_str::<String>(json.get()).unwrap_or(json.get().into());
    members.retain(|_, json| json.get() != "null");
    let content_type = members.remove("datacontenttype").map_or(JSON.into(), text);
    let is_json = content_type.split(';').next()?.trim().to_ascii_lowercase().ends_with("json");
    let payload = match (members.remove("data_base64"), members.remove("data")) {
        (Some(encoded), _) => BASE64_STANDARD.decode(text(encoded)),
        (None, Some(data)) => Ok(if is_json { data.get().into() } else { text(data).into() }),
        (None, None) => Ok(Vec::new()),
    };
    let Ok(payload) = payload else {
        return Some(Err(Error::Undecodable("the CloudEvent has malformed `data_base64`".into())));
    };
    let header_for = |name: String| match name.as_str() {
        "traceparent" | "tracestate" => name,
        _ => format!("ce-{name}"),
    };
    let attributes: Vec<_> = members.into_iter().map(|(name, json)| (header_for(name), text(json))).collect();
    // What the body says counts, since a signature covers nothing else.
    let is_attribute = |name: &str| name.get(..3).is_some_and(|start| start.eq_ignore_ascii_case("ce-"));
    let all: Vec<_> = (headers.iter().copied().filter(|(name, _)| !is_attribute(name)))
        .chain(attributes.iter().map(|(name, value)| (name.as_str(), value.as_bytes())))
        .collect();
    Some(raw::decode(Binding::Verbatim, &all, &payload).map(|event| Received { content_type, ..event }))
}
