//! Taking on a table that sendoff did not make, with as little asked of the user as can be.

use super::Context;
use crate::foreign::{self, Discovery, Foreign};
use crate::store::Session;
use crate::tables::pipelines::{self, Stored};
use crate::tables::schema;
use crate::{Error, ErrorKind, Filter, Pipeline, Result, Roles};

/// The source of each of the outbox's pipelines. Makes sendoff's tables if one of them needs it to.
pub(super) async fn survey(context: &Context) -> Result<Vec<Option<Foreign>>> {
    let mut sources = Vec::new();
    for pipeline in &context.outbox.pipelines {
        sources.push(source(context, pipeline).await?);
    }
    if sources.iter().any(Option::is_some)
        && !schema::is_set_up(&mut context.outbox.store.session().await?).await?
    {
        create_tables(context).await?;
    }
    Ok(sources)
}

pub(super) async fn source(context: &Context, pipeline: &Pipeline) -> Result<Option<Foreign>> {
    let Some(table) = &pipeline.table else { return Ok(None) };
    let Discovery { mapping, notes } =
        foreign::discover(&mut context.outbox.store.session().await?, table).await?;
    check_options(pipeline)?;
    let label = context.label(format_args!("pipeline {}", pipeline.name));
    notes.iter().for_each(|note| tracing::info!("{label}: {note}"));
    Ok(Some(Foreign::Table { mapping, has_retention: context.outbox.retention.is_some() }))
}

async fn create_tables(context: &Context) -> Result<()> {
    let store = &context.outbox.store;
    match store.init(&Roles::default()).await {
        Ok(false) => {}
        Ok(true) => {
            tracing::info!("{}: created the sendoff_* tables, for leases and quarantine", store.name())
        }
        Err(error) if error.kind == ErrorKind::Unreachable => return Err(error),
        Err(error) => {
            return Err(Error::invalid(format!(
                "sendoff keeps leases and quarantine in tables of its own, and could not create them ({error}). Run \
                 `sendoff init --relay-role ROLE` once, as a role that may"
            )));
        }
    }
    Ok(())
}

fn check_options(pipeline: &Pipeline) -> Result<()> {
    if pipeline.filter.as_ref().is_none_or(|filter| *filter == Filter::default()) {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "pipeline {} marks or deletes every row, so it can have no filter",
        pipeline.name
    )))
}

/// Takes up a new mapping, and says whether there was one. Another source is refused.
pub(super) fn update(stored: &mut Stored, mut given: Option<Foreign>) -> Result<bool> {
    let [old, new] = [&stored.foreign, &given].map(|foreign| Foreign::describe(foreign.as_ref()));
    if old != new {
        return Err(Error::invalid(format!(
            "pipeline {0} reads {old}, and this relay was told to read {new}. Give it the options that it was started \
             with, another name with `--pipeline NAME`, or first run `sendoff pipeline remove {0}`",
            stored.name
        )));
    }
    if let (Some(Foreign::Table { has_retention: had, .. }), Some(Foreign::Table { has_retention, .. })) =
        (&stored.foreign, &mut given)
    {
        *has_retention |= had;
    }
    Ok(std::mem::replace(&mut stored.foreign, given) != stored.foreign)
}

/// A row that one pipeline has marked or deleted would be lost to the other.
pub(super) async fn check_rivals(session: &mut Session) -> Result<()> {
    let all = pipelines::all(session).await?;
    let mapped: Vec<_> =
        all.iter().filter_map(|stored| Some((&stored.name, stored.foreign.as_ref()?.mapping()?))).collect();
    for (index, (name, mapping)) in mapped.iter().enumerate() {
        for (other_name, other) in mapped[..index].iter().filter(|other| other.1.name() == mapping.name()) {
            let Some((ours, theirs)) = mapping.ending.as_ref().zip(other.ending.as_ref()) else { continue };
            if ours.column().zip(theirs.column()).is_none_or(|(ours, theirs)| ours == theirs) {
                return Err(Error::invalid(format!(
                    "the pipelines {other_name} and {name} would take rows of {} from each other; give each a column of \
                     its own to mark, or remove one",
                    mapping.name()
                )));
            }
        }
    }
    Ok(())
}
