use std::time::Duration;

use anyhow::Result;

use crate::target::Target;
use crate::terminal::{self, Consent, count, note, say};
use crate::typed;

#[derive(clap::Args)]
pub struct Args {
    /// Events that every pipeline delivered longer ago than this [default: the retention]
    #[arg(long, alias = "retention", value_parser = typed::duration, value_name = "DURATION")]
    older_than: Option<Duration>,
    #[command(flatten)]
    consent: Consent,
}

pub async fn run(args: Args, target: Target) -> Result<()> {
    if !args.consent.yes {
        let counted = target.each(async |_, admin| Ok(admin.count_prunable(args.older_than).await?)).await?;
        if counted.total() > 0 {
            args.consent.ask(&format!("This deletes {}.", count(counted.total(), "delivered event")))?;
        } else {
            return report(&target, 0).and(counted.finish());
        }
    }
    let pruned = target.each(async |_, admin| Ok(admin.prune(args.older_than).await?)).await?;
    report(&target, pruned.total()).and(pruned.finish())
}

fn report(target: &Target, deleted: u64) -> Result<()> {
    if deleted == 0 {
        note("`sendoff status` shows the retention, and what holds clean-up back.");
    }
    if target.json {
        terminal::json(&serde_json::json!({ "deleted": deleted }))
    } else {
        say(format!("Deleted {}.", count(deleted, "event")))
    }
}
