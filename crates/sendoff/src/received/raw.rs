//! The raw format: the body is the payload, and the metadata travels as CloudEvents headers.

use std::collections::BTreeMap;
use std::str::FromStr;

use percent_encoding::percent_decode;

use super::JSON;
use crate::{Error, Received};

/// These belong to the delivery, not the event, and the gate's buffer must not store a credential.
const TRANSPORT: &[&str] = &[
    "accept",
    "accept-encoding",
    "authorization",
    "ce-datacontenttype",
    "connection",
    "content-length",
    "cookie",
    "host",
    "idempotency-key",
    "nats-msg-id",
    "proxy-authorization",
    "sendoff-encoding",
    "sendoff-escaping",
    "sendoff-headers",
    "transfer-encoding",
    "user-agent",
    "webhook-id",
    "webhook-signature",
    "webhook-timestamp",
];

#[derive(Clone, Copy, PartialEq)]
pub enum Binding {
    /// `ce_id`.
    Kafka,
    /// `ce-id`, percent-encoded as on HTTP and NATS.
    Escaped,
    /// `ce-id` as it is. Where that makes a difference, the relay says so.
    Verbatim,
}

impl Binding {
    pub fn of(headers: &[(&str, &[u8])]) -> Option<Self> {
        let is_verbatim = headers.iter().any(|(name, _)| *name == "sendoff-escaping");
        headers.iter().find_map(|(name, _)| match *name {
            "ce_specversion" => Some(Self::Kafka),
            "ce-specversion" if is_verbatim => Some(Self::Verbatim),
            name if name.eq_ignore_ascii_case("ce-specversion") => Some(Self::Escaped),
            _ => None,
        })
    }
}

pub fn decode(binding: Binding, headers: &[(&str, &[u8])], body: &[u8]) -> Result<Received, Error> {
    let mut headers = Headers::new(binding, headers);
    let version: String = headers.required("specversion")?;
    if !version.starts_with("1.") {
        return Err(Error::Undecodable("the message is not in version 1 of CloudEvents".into()));
    }
    Ok(Received {
        event_id: headers.required("id")?,
        event_type: headers.required("type")?,
        source: headers.required("source")?,
        event_version: headers.attribute("eventversion")?.unwrap_or(1),
        occurred_at: headers.attribute("time")?,
        aggregate_type: headers.attribute("aggregatetype")?,
        aggregate_id: headers.attribute("subject")?,
        aggregate_version: headers.attribute("aggregateversion")?,
        topic: headers.take("sendoff-topic"),
        content_type: headers.take("content-type").unwrap_or_else(|| JSON.to_owned()),
        headers: headers.rest(),
        payload: body.to_vec(),
    })
}

struct Headers<'a> {
    binding: Binding,
    unread: BTreeMap<String, &'a [u8]>,
}

impl<'a> Headers<'a> {
    fn new(binding: Binding, headers: &[(&str, &'a [u8])]) -> Self {
        // Only HTTP ignores the case of names.
        let is_http = (headers.iter())
            .any(|(name, _)| ["host", "sendoff-topic"].iter().any(|sign| name.eq_ignore_ascii_case(sign)));
        let own = |&(name, value): &(&str, &'a [u8])| {
            let lower = name.to_ascii_lowercase();
            match binding {
                Binding::Kafka => Some((name.to_owned(), value)),
                _ if TRANSPORT.contains(&lower.as_str()) => None,
                _ if is_http || lower.starts_with("ce-") || lower == "content-type" => Some((lower, value)),
                _ => Some((name.to_owned(), value)),
            }
        };
        Self { binding, unread: headers.iter().filter_map(own).collect() }
    }

    fn name_of(&self, attribute: &str) -> String {
        format!("ce{}{attribute}", if self.binding == Binding::Kafka { '_' } else { '-' })
    }

    fn attribute<T: FromStr>(&mut self, attribute: &str) -> Result<Option<T>, Error> {
        let name = self.name_of(attribute);
        let Some(value) = self.unread.remove(&name).filter(|value| !value.is_empty()) else {
            return Ok(None);
        };
        let text = match self.binding {
            Binding::Kafka | Binding::Verbatim => str::from_utf8(value).map(Into::into),
            Binding::Escaped => percent_decode(value).decode_utf8(),
        };
        let parsed = text.ok().and_then(|text| text.parse().ok());
        parsed
            .map(Some)
            .ok_or_else(|| Error::Undecodable(format!("the message's {name} header is malformed")))
    }

    fn required(&mut self, attribute: &str) -> Result<String, Error> {
        self.attribute(attribute)?.ok_or_else(|| {
            Error::Undecodable(format!("the message has no {} header", self.name_of(attribute)))
        })
    }

    fn take(&mut self, name: &str) -> Option<String> {
        self.unread.remove(name).and_then(text)
    }

    /// An event's own headers are text, so any other was added on the way.
    fn rest(self) -> BTreeMap<String, String> {
        self.unread.into_iter().filter_map(|(name, value)| Some((name, text(value)?))).collect()
    }
}

fn text(value: &[u8]) -> Option<String> {
    str::from_utf8(value).ok().map(str::to_owned)
}
