//! Talking to the person at the keyboard. Reports go to standard output, and all else to standard error.

use std::io::{IsTerminal, Write};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use indicatif::{ProgressBar, ProgressStyle};
use sendoff_relay::admin::Progress;

/// Without a terminal, a long job writes a line this often.
const PROGRESS_LINE_INTERVAL: Duration = Duration::from_secs(2);

static BAR: LazyLock<ProgressBar> = LazyLock::new(|| {
    let style = ProgressStyle::with_template("{msg} {bar:30} {percent}%").expect("the template is valid");
    ProgressBar::no_length().with_style(style)
});

pub fn progress() -> Progress {
    let last_line = Mutex::new(Instant::now());
    Arc::new(move |stage, done, total| {
        let mut last_line = last_line.lock().unwrap();
        if !BAR.is_hidden() {
            if BAR.is_finished() {
                BAR.reset();
            }
            BAR.set_message(stage.to_owned());
            BAR.set_length(total);
            BAR.set_position(done);
        } else if last_line.elapsed() > PROGRESS_LINE_INTERVAL {
            *last_line = Instant::now();
            eprintln!("{stage}: {}%", done.saturating_mul(100) / total.max(1));
        }
    })
}

fn clear_progress() {
    BAR.finish_and_clear();
}

/// Event text must not be able to drive the terminal.
fn plain(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.into() }).collect()
}

fn print(text: &str) -> Result<()> {
    clear_progress();
    Ok(writeln!(std::io::stdout(), "{text}")?)
}

pub fn say(line: impl AsRef<str>) -> Result<()> {
    print(&plain(line.as_ref()))
}

pub fn note(line: impl AsRef<str>) {
    clear_progress();
    eprintln!("{}", plain(line.as_ref()));
}

pub fn json(report: &impl serde::Serialize) -> Result<()> {
    print(&serde_json::to_string_pretty(report)?)
}

pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> Result<()> {
    let mut table = comfy_table::Table::new();
    table.load_style(comfy_table::presets::NOTHING).set_header(header);
    table.add_rows(rows.into_iter().map(|row| row.map(|cell| plain(&cell))));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    print(&table.trim_fmt())
}

/// Labelled lines, less those without a value.
pub fn fields<'a>(fields: impl IntoIterator<Item = (&'a str, Option<String>)>) -> Result<()> {
    fields
        .into_iter()
        .try_for_each(|(label, value)| value.map_or(Ok(()), |value| say(format!("{label:<18}{value}"))))
}

pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

#[derive(clap::Args)]
pub struct Consent {
    /// Do not ask
    #[arg(long, short)]
    pub yes: bool,
}

impl Consent {
    /// Says what is about to happen, and fails unless that is agreed to.
    pub fn ask(&self, plan: &str) -> Result<()> {
        note(plan);
        if self.yes {
            return Ok(());
        }
        if !std::io::stdin().is_terminal() {
            bail!("nothing was changed; add --yes to go ahead");
        }
        eprint!("Go ahead? [y/N] ");
        let mut answer = String::new();
        std::io::stdin().read_line(&mut answer)?;
        match answer.trim().to_lowercase().as_str() {
            "y" | "yes" => Ok(()),
            _ => bail!("nothing was changed"),
        }
    }
}

pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe)
}

/// Completes on Ctrl-C or SIGTERM, from the moment of this call.
pub fn shutdown_signal() -> Result<impl Future<Output = ()>> {
    #[cfg(unix)]
    {
        use tokio::signal::unix::{SignalKind, signal};
        let (mut interrupt, mut terminate) =
            (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        Ok(async move {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
        })
    }
    #[cfg(not(unix))]
    Ok(async { _ = tokio::signal::ctrl_c().await })
}
