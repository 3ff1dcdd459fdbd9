//! A shop, its relay and a consumer in one process, on a SQLite file that is thrown away.

mod consumer;
mod shop;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, ensure};
use sendoff_relay::{Handlers, Outbox, Pipeline, Relay, Roles, Store};
use tokio_util::sync::CancellationToken;

use self::consumer::Consumer;
use self::shop::Shop;
use crate::terminal::{self, say};

/// Up to so many events, each step is told.
const MAX_NARRATED: u64 = 100;

#[derive(clap::Args)]
pub struct Args {
    /// Commit this many events, then check what arrived. Without it, run until Ctrl-C
    #[arg(long, value_name = "N")]
    events: Option<u64>,
}

pub async fn run(args: Args) -> Result<()> {
    let interrupted = terminal::shutdown_signal()?;
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("shop.db");
    let store = Store::new(&format!("sqlite:{}", path.display()))?;
    store.init(&Roles::default()).await?;
    let narrate = args.events.is_none_or(|events| events <= MAX_NARRATED);
    if args.events.is_none() {
        say(format!("In another terminal, try: sendoff status --database {}", store.name()))?;
    }

    let consumer = Arc::new(Mutex::new(Consumer::open(narrate)?));
    let handlers = Handlers::new().on_any("order.*", {
        let consumer = consumer.clone();
        move |event| std::future::ready(consumer.lock().unwrap().receive(&event).map_err(Into::into))
    });
    let relay = || Relay::new([Outbox::new(store.clone(), [Pipeline::new("demo", handlers.clone())])]);
    let closing = CancellationToken::new();
    let shop = Shop::open(&path, narrate)?;
    let trading = tokio::task::spawn_blocking({
        let (closing, pause) =
            (closing.clone(), Duration::from_millis(if args.events.is_none() { 400 } else { 0 }));
        move || {
            let _stops_the_relay = closing.clone().drop_guard();
            shop.trade(args.events.unwrap_or(u64::MAX), pause, &closing)
        }
    });
    let closed = async {
        closing.run_until_cancelled(interrupted).await;
        closing.cancel();
    };
    relay().run(closed).await?;
    let books = trading.await??;
    relay().run_once(std::future::pending()).await?;

    let tally = consumer.lock().unwrap().tally(&books.committed)?;
    say(format!(
        "{} committed, {} rolled back, {} delivered, {} ignored: {} lost, {} invented, {} out of order",
        books.committed.len(),
        books.rolled_back,
        tally.applied,
        terminal::count(tally.duplicates as u64, "duplicate"),
        tally.lost,
        tally.invented,
        tally.out_of_order
    ))?;
    ensure!(tally.lost + tally.invented + tally.out_of_order == 0, "the tally is wrong");
    Ok(())
}
