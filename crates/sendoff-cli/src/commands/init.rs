use std::io::Write;

use anyhow::{Result, bail};
use sendoff_relay::Roles;

use crate::target::{Each, Target};
use crate::terminal::say;

#[derive(clap::Args)]
pub struct Args {
    /// Print the SQL for a migration tool, without connecting. It is for PostgreSQL unless --database says otherwise
    #[arg(long)]
    print: bool,
    /// Grant this role what an application needs
    #[arg(long, value_name = "ROLE", alias = "application-role")]
    app_role: Option<String>,
    /// Grant this role what the relay and its operators need
    #[arg(long, value_name = "ROLE")]
    relay_role: Option<String>,
}

pub async fn run(args: Args, target: Target) -> Result<()> {
    let roles = Roles { application: args.app_role, relay: args.relay_role };
    let target = if args.print && !target.is_given() { target.with_database("postgres://") } else { target };
    let outboxes = target.choose()?.outboxes;
    if args.print {
        let [outbox] = &outboxes[..] else {
            bail!("--print is for one database; choose it with --database NAME")
        };
        return Ok(std::io::stdout().write_all(outbox.store.init_sql(&roles)?.as_bytes())?);
    }
    let mut results = Vec::new();
    for outbox in &outboxes {
        let result = outbox.store.init(&roles).await;
        if let Ok(created) = result {
            say(format!(
                "{}: {}",
                outbox.store.name(),
                if created { "created the tables" } else { "the tables are up to date" }
            ))?;
        }
        results.push(result.map_err(Into::into));
    }
    Each::new(&outboxes, results)?.finish()
}
