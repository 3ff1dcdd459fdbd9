//! Writing events to an outbox table.

use std::ops::Range;

use anyhow::Result;
use futures_util::future::try_join_all;
use testkit::Database;

use super::events::{Events, Sql};

/// A table in a database, and how an event becomes a row of it.
pub struct Table {
    pub database: Database,
    /// `INSERT INTO … SELECT …`, without a FROM.
    pub insert: fn(Sql) -> String,
}

impl Table {
    /// The statement that writes one event, whose number is an SQL expression.
    pub fn insert_one(&self, events: Events, number: &str) -> String {
        (self.insert)(events.sql(number))
    }

    /// One event a transaction, as an application writes them.
    pub async fn load(&self, events: Events, numbers: Range<u64>) -> Result<()> {
        let insert = self.insert_one(events, "n");
        self.in_parallel(events, numbers, |first, last, step| {
            format!("DO $$ BEGIN FOR n IN {first}..{last} BY {step} LOOP {insert}; COMMIT; END LOOP; END $$")
        })
        .await
    }

    /// With so many events in each transaction.
    pub async fn load_in_groups(&self, events: Events, size: u64) -> Result<()> {
        let insert = self.insert_one(events, "n");
        self.in_parallel(events, 0..events.count, |first, last, step| {
            let commit = format!("IF n / {step} % {size} = {size} - 1 THEN COMMIT; END IF");
            format!(
                "DO $$ BEGIN FOR n IN {first}..{last} BY {step} LOOP {insert}; {commit}; END LOOP; END $$"
            )
        })
        .await
    }

    /// In huge transactions. Only for a reader of the table, and never for a rate that is set against a
    /// peer's: the first reading of such rows looks up fewer transactions.
    pub async fn load_in_bulk(&self, events: Events, numbers: Range<u64>) -> Result<()> {
        let insert = self.insert_one(events, "n");
        self.in_parallel(events, numbers, |first, last, step| {
            format!("{insert} FROM (SELECT generate_series({first}, {last}, {step}) AS n) AS numbers")
        })
        .await
    }

    /// Two sessions share the work, if each aggregate can keep to one of them.
    async fn in_parallel(
        &self,
        events: Events,
        numbers: Range<u64>,
        script: impl Fn(u64, u64, u64) -> String,
    ) -> Result<()> {
        let sessions = if events.aggregates.is_multiple_of(2) { 2 } else { 1 };
        let write = async |session| {
            let client = self.database.connect().await;
            client.batch_execute("SET synchronous_commit = off; SET wal_init_zero = off").await?;
            client.batch_execute(&script(numbers.start + session, numbers.end - 1, sessions)).await
        };
        try_join_all((0..sessions).map(write)).await?;
        Ok(())
    }
}
