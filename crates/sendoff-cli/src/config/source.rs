//! The keys of a pipeline that say where its events come from.

use anyhow::Result;
use sendoff_relay::{Done, Pipeline, Table};

use super::Config;
use super::file::PipelineTable;

impl Config {
    pub(super) fn source(&self, keys: &PipelineTable, pipeline: &mut Pipeline) -> Result<()> {
        let delete = keys.delete.as_ref().filter(|delete| *delete.get_ref());
        let pending = keys.pending.iter().flat_map(|list| &list.0);
        let Some(name) = &keys.table else {
            let mut strays =
                keys.mark.iter().chain(pending).chain(keys.columns.values()).map(|text| text.span());
            return match strays.next().or(delete.map(|delete| delete.span())) {
                Some(span) => Err(self.error(span, "this is for a pipeline that names a `table`")),
                None => Ok(()),
            };
        };
        let mut table = Table::new(self.expand(name)?);
        table.done = match (&keys.mark, delete) {
            (Some(mark), Some(_)) => return Err(self.error(mark.span(), "give `mark` or `delete`, not both")),
            (Some(mark), None) => Some(Done::Mark(self.expand(mark)?)),
            (None, delete) => delete.map(|_| Done::Delete),
        };
        table.pending = pending.map(|text| self.expand(text)).collect::<Result<_>>()?;
        for (field, column) in &keys.columns {
            table.columns.insert(field.clone(), self.expand(column)?);
        }
        pipeline.table = Some(table);
        Ok(())
    }
}
