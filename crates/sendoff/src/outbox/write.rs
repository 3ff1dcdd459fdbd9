//! Numbering rows and inserting them.

use std::collections::{BTreeMap, HashSet};

use serde::Serialize;

use super::row::Row;
use crate::event::Number;
use crate::limits::require;
use crate::sql::{Param, Query, Tables, to_json};
use crate::{Error, Transaction};

/// A longer batch is cut, because PostgreSQL's `jsonb` ends at 256 MiB.
const STATEMENT_BYTES: usize = 64 << 20;

pub async fn write(tables: &Tables, tx: &mut impl Transaction, rows: &mut [Row]) -> Result<(), Error> {
    require(has_distinct_ids(rows), || "two events of the batch have the same id: give each its own")?;
    // A statement of its own, so that the locks are held before the INSERT draws any `seq`.
    number(tables, tx, rows).await?;

    let mut rest = &*rows;
    while !rest.is_empty() {
        let (batch, later) = rest.split_at(fitting(rest));
        if let [row] = batch {
            tables.execute(tx, Query::Insert, &row.columns()).await?;
        } else {
            let (json, bytes) = pack(batch);
            tables
                .execute(tx, Query::InsertMany, &[Param::Bytes(Some(&bytes)), json.as_str().into()])
                .await?;
        }
        rest = later;
    }
    Ok(())
}

fn has_distinct_ids(rows: &[Row]) -> bool {
    rows.len() < 2 || rows.iter().map(|row| &row.id).collect::<HashSet<_>>().len() == rows.len()
}

async fn number(tables: &Tables, tx: &mut impl Transaction, rows: &mut [Row]) -> Result<(), Error> {
    // Sorted, so that two batches lock their aggregates in the same order and cannot deadlock.
    let mut wanted = BTreeMap::<(String, String), Vec<usize>>::new();
    for (index, row) in rows.iter().enumerate() {
        if let (Number::Next, Some(aggregate)) = (row.event.number, &row.event.aggregate) {
            wanted.entry(aggregate.clone()).or_default().push(index);
        }
    }
    if wanted.is_empty() {
        return Ok(());
    }

    let counts: Vec<_> = wanted.iter().map(|((kind, id), indexes)| (kind, id, indexes.len())).collect();
    let counts = to_json(&counts);
    let drawn =
        tables.query::<(String, String, i64)>(tx, Query::DrawNumbers, &[counts.as_str().into()]).await?;
    for (kind, id, last) in drawn {
        let indexes = wanted.remove(&(kind, id)).unwrap_or_default();
        for (back, index) in (0..).zip(indexes.into_iter().rev()) {
            rows[index].event.number = Number::Given(last - back);
        }
    }
    if wanted.is_empty() { Ok(()) } else { Err(Error::database("sendoff_aggregates gave too few numbers")) }
}

/// How many rows go into the next statement. One always fits.
fn fitting(rows: &[Row]) -> usize {
    let mut bytes = 0;
    let overflows = |row: &Row| {
        bytes += row.size();
        bytes > STATEMENT_BYTES
    };
    rows.iter().position(overflows).unwrap_or(rows.len())
}

/// Two parameters for any number of rows, so that the statement's text is fixed and can be cached: a JSON
/// array of rows, and the binary payloads end to end, to which the rows point by start and length.
fn pack(rows: &[Row]) -> (String, Vec<u8>) {
    #[derive(Serialize)]
    #[serde(untagged)]
    enum Cell<'a> {
        Text(Option<&'a str>),
        Int(Option<i64>),
        Span(Option<(usize, usize)>),
    }

    // Never empty: SQLite takes a part of an empty blob to be NULL.
    let mut binary = vec![0];
    let mut cell = |column| match column {
        Param::Text(text) => Cell::Text(text),
        Param::Int(number) => Cell::Int(number),
        Param::Bytes(bytes) => Cell::Span(bytes.map(|bytes| {
            let start = binary.len() + 1;
            binary.extend_from_slice(bytes);
            (start, bytes.len())
        })),
    };
    let cells: Vec<_> = rows.iter().map(|row| row.columns().map(&mut cell)).collect();
    (to_json(&cells), binary)
}
