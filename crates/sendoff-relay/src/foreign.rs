//! Events that are not in sendoff's own table.
//!
//! `discover` matches a table's columns to an event's fields, `mapping` turns a row into an event,
//! and `rows` is all that is ever run on the application's table.

mod discover;
mod mapping;
pub(crate) mod rows;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub(crate) use self::discover::{Discovery, discover};
pub(crate) use self::mapping::{Column, Ending, Kind, Mapping};

/// An outbox table that the application already has.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Table {
    /// `NAME` or `SCHEMA.NAME`. Either part may be in double quotes.
    pub name: String,
    /// Without it, a column `published_at` is marked if there is one.
    pub done: Option<Done>,
    /// The values of a status column that mean "to be sent". Without any, all that do not mean done.
    pub pending: Vec<String>,
    /// The column for each field whose usual name does not fit. An empty name leaves the field out.
    pub columns: BTreeMap<String, String>,
}

/// What happens to a row once its event is delivered.
#[derive(Clone, Debug, PartialEq)]
pub enum Done {
    /// `COLUMN` for a timestamp or a flag, and `COLUMN=VALUE` for a status.
    Mark(String),
    /// The row is deleted.
    Delete,
}

impl Table {
    /// The table of that name, with nothing else given.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }
}

/// Where a pipeline's events come from. It is stored with the pipeline.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Foreign {
    /// The rows that are not done. Marked ones are deleted only if a retention was ever given.
    Table { mapping: Mapping, has_retention: bool },
}

impl Foreign {
    pub fn mapping(&self) -> Option<&Mapping> {
        match self {
            Self::Table { mapping, .. } => Some(mapping),
        }
    }

    /// Names the source. A pipeline's progress means nothing for another.
    pub fn describe(foreign: Option<&Self>) -> String {
        match foreign {
            None => "the table sendoff_events".into(),
            Some(Self::Table { mapping, .. }) => format!("the table {}", mapping.name()),
        }
    }
}
