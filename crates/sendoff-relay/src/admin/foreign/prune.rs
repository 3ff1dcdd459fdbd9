//! Clean-up of an application's own table, which happens only if a retention or an age was given.

use jiff::Timestamp;

use super::MAX_COUNT;
use crate::Result;
use crate::foreign::rows::{self, Which};
use crate::foreign::{Column, Ending, Foreign, Mapping};
use crate::store::{Session, params};
use crate::tables::pipelines::{self, Stored};
use crate::tables::{copies, meta};

/// Rows in one statement.
const BATCH: usize = 5000;

/// For each table whose rows may go: which of them every pipeline that marks it was done with by `cutoff`.
async fn doomed(
    session: &mut Session,
    cutoff: Timestamp,
    age_was_given: bool,
) -> Result<Vec<(Mapping, Which)>> {
    // The archive has no place for them, and whoever set one up expects nothing to be lost.
    if meta::load(session).await?.archive.is_some() {
        return Ok(Vec::new());
    }
    let mut tables: Vec<(Mapping, Option<Which>)> = Vec::new();
    for pipeline in pipelines::all(session).await? {
        let Some(Foreign::Table { mapping, has_retention }) = pipeline.foreign else { continue };
        let earlier = tables.iter().position(|table| table.0.name() == mapping.name());
        let which = earlier.map_or(Some(Which::all()), |index| tables.swap_remove(index).1);
        let which = which.zip(settled_at(&mapping)).filter(|_| has_retention || age_was_given).map(
            |(which, time)| {
                let is_old =
                    format!("{} AND {} < $?", rows::done(&mapping), session.store.tables().instant(time));
                which.and(&is_old, cutoff)
            },
        );
        tables.push((mapping, which));
    }
    Ok(tables.into_iter().filter_map(|(mapping, which)| Some((mapping, which?))).collect())
}

/// Why the retention does not apply to the pipeline's rows.
pub fn blocker(foreign: &Foreign, has_archive: bool) -> Option<String> {
    let Foreign::Table { mapping, has_retention } = foreign else { return None };
    let why = match () {
        () if mapping.ending == Some(Ending::Delete) => return None,
        () if !has_retention => "no --retention was given",
        () if has_archive => "they cannot be archived",
        () if settled_at(mapping).is_none() => "no column tells their age",
        () => return None,
    };
    Some(format!("the rows of {} are kept, since {why}", mapping.name()))
}

/// A flag or a status does not say when it was set, so the time of writing stands in.
fn settled_at(mapping: &Mapping) -> Option<&Column> {
    match &mapping.ending {
        Some(Ending::Delete) => None,
        Some(Ending::Stamp(column)) => Some(column),
        _ => mapping.column("created_at").or(mapping.column("occurred_at")),
    }
}

pub async fn count(session: &mut Session, cutoff: Timestamp, age_was_given: bool) -> Result<u64> {
    let mut count = 0;
    for (mapping, which) in doomed(session, cutoff, age_was_given).await? {
        count += rows::count(session, &mapping, which, 100 * MAX_COUNT).await?.0;
    }
    Ok(count)
}

pub async fn delete(session: &mut Session, cutoff: Timestamp, age_was_given: bool) -> Result<u64> {
    let mut deleted = 0;
    for (mapping, which) in doomed(session, cutoff, age_was_given).await? {
        loop {
            let started = tokio::time::Instant::now();
            let addresses = rows::any(session, &mapping, which.clone(), BATCH).await?;
            if addresses.is_empty() {
                break;
            }
            deleted +=
                rows::delete(session, &mapping, which.clone().at(session, &mapping, &addresses)).await?;
            tokio::time::sleep(started.elapsed()).await;
        }
    }
    for pipeline in pipelines::all(session).await? {
        forget_skips(session, &pipeline, cutoff).await?;
    }
    Ok(deleted)
}

/// The copy of a skipped or erased row is all that keeps it from being sent, for as long as it is pending.
async fn forget_skips(session: &mut Session, pipeline: &Stored, cutoff: Timestamp) -> Result<()> {
    let mapping = match &pipeline.foreign {
        None => return Ok(()),
        Some(Foreign::Table { mapping, .. }) => mapping,
        Some(Foreign::Log(_)) => {
            let is_old = "replay = 0 AND EXISTS (SELECT 1 FROM @sendoff_outcomes AS o WHERE o.pipeline = $1 AND o.seq = c.seq AND at < $2)";
            return copies::remove(session, is_old, params![&pipeline.name, cutoff]).await;
        }
    };
    let condition = format!(
        "replay = 0 AND NOT EXISTS (SELECT 1 FROM @sendoff_held AS h WHERE h.pipeline = $1 AND h.seq = c.seq)
         AND NOT EXISTS (SELECT 1 FROM {} AS t WHERE {} AND {} = c.source_key)",
        mapping.sql(),
        rows::pending(mapping),
        rows::identity(session.store.tables(), mapping)
    );
    copies::remove(session, &condition, params![&pipeline.name]).await
}
