//! The application side of the transactional outbox.

#[doc(hidden)]
pub mod schema;
