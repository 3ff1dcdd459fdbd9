//! The keys of a pipeline that say where its events come from.

use anyhow::Result;
use sendoff_relay::{Capture, Done, Pipeline, Table};

use super::Config;
use super::file::{PipelineTable, Text};
use crate::typed;

impl Config {
    pub(super) fn source(&self, keys: &PipelineTable, pipeline: &mut Pipeline) -> Result<()> {
        pipeline.capture = self.capture(keys)?;
        pipeline.table = self.table(keys)?;
        Ok(())
    }

    fn capture(&self, keys: &PipelineTable) -> Result<Capture> {
        let given = [&keys.messages, &keys.publication, &keys.take_over];
        let Capture::Log(mut options) = self.optional(&keys.capture, typed::capture)?.unwrap_or_default()
        else {
            return match given.into_iter().flatten().next() {
                Some(stray) => Err(self.error(stray.span(), "this is for a pipeline with capture = \"log\"")),
                None => Ok(Capture::Poll),
            };
        };
        let text = |key: &Option<Text>| key.as_ref().map(|text| self.expand(text)).transpose();
        (options.messages, options.publication, options.take_over) =
            (text(given[0])?, text(given[1])?, text(given[2])?);
        Ok(Capture::Log(options))
    }

    fn table(&self, keys: &PipelineTable) -> Result<Option<Table>> {
        let mut endings = Vec::new();
        if let Some(mark) = &keys.mark {
            endings.push((mark.span(), Done::Mark(self.expand(mark)?)));
        }
        for (key, done) in [(&keys.delete, Done::Delete), (&keys.insert_only, Done::Never)] {
            endings.extend(key.as_ref().filter(|key| *key.get_ref()).map(|key| (key.span(), done)));
        }
        if let Some((span, _)) = endings.get(1) {
            return Err(self.error(span.clone(), "give one of `mark`, `delete` and `insert_only`"));
        }
        let pending = keys.pending.iter().flat_map(|list| &list.0);
        let Some(name) = &keys.table else {
            let strays = pending.chain(keys.columns.values()).map(Text::span);
            return match strays.chain(endings.into_iter().map(|ending| ending.0)).next() {
                Some(span) => Err(self.error(span, "this is for a pipeline that names a `table`")),
                None => Ok(None),
            };
        };
        let mut table = Table::new(self.expand(name)?);
        table.done = endings.pop().map(|ending| ending.1);
        table.pending = pending.map(|text| self.expand(text)).collect::<Result<_>>()?;
        for (field, column) in &keys.columns {
            table.columns.insert(field.clone(), self.expand(column)?);
        }
        Ok(Some(table))
    }
}
