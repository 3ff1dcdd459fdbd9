//! The contract of a source of events other than sendoff's own table.
//!
//! A feed numbers its events one after another, so the engine sees no gaps. An event that comes to be
//! held is copied, and from then on is treated as one of sendoff's own.

mod table;

use async_trait::async_trait;
use sendoff_core::{Changes, Position, Read, Until};

use crate::Result;
use crate::foreign::Foreign;
use crate::store::Session;
use crate::tables::events::Rows;

#[async_trait]
pub(super) trait Feed: Send {
    /// The next events, as rows of sendoff's own table. Unless they are `cut`, no more are committed.
    async fn read(&mut self, session: &mut Session, read: &Read) -> Result<Rows>;

    /// In the checkpoint's fenced transaction: copies the newly held events, and records as done all
    /// others that `position` has passed. It takes out of `changes` any event that is no longer owed.
    async fn save(&mut self, session: &mut Session, position: &Position, changes: &mut Changes)
    -> Result<()>;
}

/// Also moves `position` to where the feed goes on.
pub(super) fn open(
    pipeline: &str,
    foreign: &Foreign,
    position: &mut Position,
    until: Until,
) -> Box<dyn Feed> {
    match foreign {
        Foreign::Table { mapping, .. } => {
            // What was in flight is still pending in the table, and gets new numbers.
            position.open = Default::default();
            Box::new(table::TableFeed::new(pipeline, mapping.clone(), position.high, until != Until::Forever))
        }
    }
}
