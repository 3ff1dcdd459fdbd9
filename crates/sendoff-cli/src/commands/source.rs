//! The options of `run` that say where events come from.

use anyhow::{Result, bail};
use sendoff_relay::{Done, Pipeline, Table};

#[derive(clap::Args)]
#[command(next_help_heading = "A table that you already have")]
pub struct Source {
    /// Read this table in place of sendoff_events; its columns are found by their usual names
    #[arg(long, value_name = "NAME")]
    table: Option<String>,
    /// The timestamp, flag or status that shows a row as delivered [default: published_at]
    #[arg(long, value_name = "COLUMN[=VALUE]")]
    mark: Option<String>,
    /// Delete a row once it is delivered
    #[arg(long, conflicts_with = "mark")]
    delete: bool,
    /// Send only rows with this status [default: any that does not mean done]
    #[arg(long, value_name = "VALUE")]
    pending: Vec<String>,
    /// Say which column is a field, such as payload=body
    #[arg(long, value_name = "FIELD=COLUMN", value_parser = pair)]
    column: Vec<(String, String)>,
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    let (field, column) = text.split_once('=').ok_or("write FIELD=COLUMN, such as payload=body")?;
    Ok((field.into(), column.into()))
}

impl Source {
    pub fn overrule(&self, pipeline: &mut Pipeline) -> Result<()> {
        if let Some(name) = &self.table {
            pipeline.table.get_or_insert_with(Table::default).name = name.clone();
        }
        let done = self.mark.clone().map(Done::Mark).or(self.delete.then_some(Done::Delete));
        let Some(table) = &mut pipeline.table else {
            if done.is_some() || !self.pending.is_empty() || !self.column.is_empty() {
                bail!("--mark, --delete, --pending and --column are for a table that you name with --table");
            }
            return Ok(());
        };
        table.done = done.or(table.done.take());
        table.columns.extend(self.column.iter().cloned());
        if !self.pending.is_empty() {
            table.pending = self.pending.clone();
        }
        Ok(())
    }
}
