//! An event as a sink received it.

use std::collections::HashMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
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

    /// From the `envelope` format.
    pub fn from_envelope(envelope: &str) -> Self {
        let fields: HashMap<&str, &RawValue> = serde_json::from_str(envelope)
            .unwrap_or_else(|error| panic!("{error} in the envelope {envelope}"));
        let field =
            |name| fields.get(name).unwrap_or_else(|| panic!("no {name} in the envelope {envelope}")).get();
        let text = |name| serde_json::from_str::<String>(field(name)).expect("a JSON string");
        let body = match fields.contains_key("data_base64") {
            true => BASE64_STANDARD.decode(text("data_base64")).expect("Base64"),
            false => field("data").into(),
        };
        Self { id: text("event_id"), body }
    }

    /// From what `file:` or `stdout:` has written, leaving out a last line that is not yet complete.
    pub fn from_lines(text: &str) -> Vec<Self> {
        text.split_inclusive('\n').filter(|line| line.ends_with('\n')).map(Self::from_envelope).collect()
    }
}
