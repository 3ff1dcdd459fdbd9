use std::io::Write;
use std::ops::ControlFlow;

use anyhow::Result;

use super::select::Select;
use crate::target::Target;
use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    /// Begin this many events back
    #[arg(long, short = 'n', default_value_t = 10, value_name = "N")]
    last: u32,
    /// Do not wait for more
    #[arg(long)]
    once: bool,
    #[command(flatten)]
    select: Select,
}

pub async fn run(args: Args, target: Target) -> Result<()> {
    let shutdown = terminal::shutdown_signal()?;
    let tail = async {
        let admin = target.admin().await?;
        let selection = args.select.resolve(&admin).await?;
        let mut written = Ok(());
        let show = |envelope: sendoff_relay::Envelope| {
            let mut line = Vec::new();
            envelope.write_line(&mut line);
            written = std::io::stdout().write_all(&line);
            if written.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        };
        admin.tail(&selection, args.last as usize, !args.once, show).await?;
        Ok(written?)
    };
    tokio::select! {
        result = tail => result,
        () = shutdown => Ok(()),
    }
}
