use anyhow::{Result, bail};

use super::select::Select;
use crate::target::Target;
use crate::terminal::{self, Consent, count, say};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    select: Select,
}

pub async fn run(args: Args, target: Target) -> Result<()> {
    let admin = target.admin().await?;
    let selection = args.select.resolve(&admin).await?;
    if !args.consent.yes {
        let preview = admin.preview_erase(&selection).await?;
        let events = count(preview.events, "event");
        let archived = match preview.archive_files.len() as u64 {
            0 => String::new(),
            files => format!(", and bars those in {} from replay", count(files, "archive file")),
        };
        args.consent.ask(&format!(
            "This erases the payloads and headers of {events}{archived}. Any that are not delivered yet never will be."
        ))?;
    }
    let erasure = admin.erase(&selection).await?;
    if target.json {
        terminal::json(&erasure)?;
    } else {
        say(format!("Erased {}.", count(erasure.events, "event")))?;
        erasure.sinks.iter().try_for_each(|(sink, events)| {
            say(format!("Already sent to {sink}: {}", count(*events, "event")))
        })?;
        erasure.other_tables.iter().try_for_each(|table| say(format!("Not changed: the table {table}")))?;
        erasure.archive_files.iter().try_for_each(|file| say(format!("Still in the archive file {file}")))?;
        let perhaps = |sink| say(format!("A relay was running, so more may have gone to {sink}"));
        erasure.perhaps_sinks.iter().try_for_each(perhaps)?;
        let missing = |file| say(format!("Not searched, because it is gone or on another host: {file}"));
        erasure.missing_archive_files.iter().try_for_each(missing)?;
    }
    if !erasure.unreadable_archive_files.is_empty() {
        bail!(
            "some archive files could not be searched; run this again once they can:\n{}",
            erasure.unreadable_archive_files.join("\n")
        );
    }
    Ok(())
}
