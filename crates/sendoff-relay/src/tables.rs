//! sendoff's tables, a module each, in SQL that every store runs. `tables/schema.sql` defines them.
//!
//! Locks are taken in this order: the `meta` row, a pipeline's `tracks`, anything else.

pub mod audit;
pub mod bookmarks;
pub mod copies;
pub mod edits;
pub mod events;
pub mod held;
pub mod history;
pub mod meta;
pub mod pipelines;
pub mod relays;
pub mod schema;
pub mod tracks;
