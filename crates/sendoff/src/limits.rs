//! What the databases and the relay accept, checked before any SQL runs.

use crate::Error;

pub const PAYLOAD_BYTES: usize = 32 << 20;
pub const HEADERS_BYTES: usize = 1 << 20;

// The gate's key is two names and two ids, and a PostgreSQL index entry holds about 2,700 bytes.
const NAME_BYTES: usize = 255;
const ID_BYTES: usize = 1024;

pub fn name(what: &str, text: &str) -> Result<(), Error> {
    label(what, text, NAME_BYTES)
}

pub fn id(what: &str, text: &str) -> Result<(), Error> {
    label(what, text, ID_BYTES)
}

pub fn label(what: &str, text: &str, most_bytes: usize) -> Result<(), Error> {
    require(!text.is_empty(), || format!("{what} is empty: give it a value"))?;
    require(!text.contains('\0'), || format!("{what} holds a NUL character, which SQL text cannot"))?;
    size(what, text.len(), most_bytes)
}

pub fn size(what: &str, bytes: usize, most_bytes: usize) -> Result<(), Error> {
    require(bytes <= most_bytes, || format!("{what} takes {bytes} bytes: keep it within {most_bytes}"))
}

pub fn require<M: Into<String>>(holds: bool, otherwise: impl FnOnce() -> M) -> Result<(), Error> {
    if holds { Ok(()) } else { Err(Error::Invalid(otherwise().into())) }
}
