//! SQS and SNS carry only text and ten attributes, so the relay packs what does not fit.

use std::borrow::Cow;
use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::Error;

/// The headers that travelled together in one.
pub fn headers(headers: &[(&str, &[u8])]) -> Result<BTreeMap<String, String>, Error> {
    let packed = find(headers, "sendoff-headers").map(serde_json::from_slice);
    packed.unwrap_or(Ok(BTreeMap::new())).map_err(|_| malformed("sendoff-headers"))
}

pub fn body<'a>(headers: &[(&str, &[u8])], body: &'a [u8]) -> Result<Cow<'a, [u8]>, Error> {
    match find(headers, "sendoff-encoding") {
        None => Some(body.into()),
        Some(b"empty") => Some(Cow::default()),
        Some(b"base64") => BASE64_STANDARD.decode(body).ok().map(Into::into),
        Some(_) => None,
    }
    .ok_or_else(|| malformed("sendoff-encoding"))
}

fn find<'a>(headers: &[(&str, &'a [u8])], wanted: &str) -> Option<&'a [u8]> {
    headers.iter().find(|(name, _)| *name == wanted).map(|(_, value)| *value)
}

fn malformed(header: &str) -> Error {
    Error::Undecodable(format!("the message's {header} header is malformed, or does not fit its body"))
}
