use std::path::PathBuf;

use anyhow::{Result, bail};
use sendoff::contracts::{Contracts, Incompatibility};
use serde_json::json;

use crate::target::Target;
use crate::terminal::{self, count, say};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Fail if a published version of an event has changed incompatibly
    Check {
        /// The folder of JSON Schemas as last released
        old: PathBuf,
        /// The folder as it is now
        new: PathBuf,
    },
}

pub fn run(Command::Check { old, new }: Command, target: &Target) -> Result<()> {
    let old = Contracts::load(old)?;
    let found = old.incompatibilities(&Contracts::load(new)?);
    if target.json {
        let entry = |Incompatibility { event_type, event_version, path, change, .. }: &Incompatibility| json!({ "event_type": event_type, "event_version": event_version, "path": path, "change": change.to_string() });
        terminal::json(&Vec::from_iter(found.iter().map(entry)))?;
    } else if found.is_empty() {
        say(format!("No incompatible change to {}.", count(old.len() as u64, "contract")))?;
    } else {
        found.iter().try_for_each(|change| say(change.to_string()))?;
    }
    if !found.is_empty() {
        bail!(
            "{}; leave published versions as they were, and add new ones",
            count(found.len() as u64, "incompatible change")
        );
    }
    Ok(())
}
