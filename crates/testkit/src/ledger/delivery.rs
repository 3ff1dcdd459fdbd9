//! An event as a sink received it.

use std::collections::HashMap;

use serde_json::value::RawValue;

#[derive(Clone, Debug, PartialEq)]
pub struct Delivery {
    pub id: String,
    pub body: Vec<u8>,
}

impl Delivery {
    pub fn new(id: &str, body: impl AsRef<[u8]>) -> Self {
        Self { id: id.into(), body: body.as_ref().into() }
    }

    /// From the `envelope` format, for an event with a JSON payload.
    pub fn from_envelope(envelope: &str) -> Self {
        let fields: HashMap<&str, &RawValue> = serde_json::from_str(envelope)
            .unwrap_or_else(|error| panic!("{error} in the envelope {envelope}"));
        let field =
            |name| fields.get(name).unwrap_or_else(|| panic!("no {name} in the envelope {envelope}")).get();
        Self { id: serde_json::from_str(field("event_id")).expect("a text id"), body: field("data").into() }
    }

    /// From what `file:` or `stdout:` has written, leaving out a last line that is not yet complete.
    pub fn from_lines(text: &str) -> Vec<Self> {
        text.split_inclusive('\n').filter(|line| line.ends_with('\n')).map(Self::from_envelope).collect()
    }
}
