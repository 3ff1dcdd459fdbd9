use std::cell::Cell;
use std::fs;

use testkit::scratch::Scratch;
use testkit::{Delivery, Relay};

use super::Destination;
use crate::support::{App, SENDOFF, Store, assert_mentions, series};

sink_suite!(Stdout, without outages);

/// What one relay after another has printed, each into a file named by its number.
struct Stdout {
    dir: Scratch,
    relays: Cell<usize>,
}

impl Destination for Stdout {
    async fn open() -> Self {
        Self { dir: Scratch::new("stdout"), relays: Cell::new(0) }
    }

    fn url(&self) -> String {
        "stdout:".into()
    }

    async fn deliveries(&self) -> Vec<Delivery> {
        let printed = |relay: usize| fs::read(self.dir.join(relay.to_string())).unwrap_or_default();
        (0..self.relays.get())
            .flat_map(|relay| Delivery::from_lines(&String::from_utf8_lossy(&printed(relay))))
            .collect()
    }

    async fn set_reachable(&mut self, _: bool) {
        unreachable!("standard output cannot come back once it is gone");
    }

    fn relay(&self, app: &App, options: &[&str]) -> Relay {
        let file = self.dir.join(self.relays.replace(self.relays.get() + 1).to_string());
        printing_to(file.to_str().unwrap(), app, options)
    }
}

fn printing_to(file: &str, app: &App, options: &[&str]) -> Relay {
    let shell = ["-c", r#"exec "$@" > "$0""#, file];
    Relay::start(
        "sh",
        &[&shell, &[SENDOFF, "run", "--sink", "stdout:", "--database", &app.url()][..], options].concat(),
    )
}

#[tokio::test]
async fn what_cannot_be_printed_stays_owed() {
    let app = App::new(Store::Sqlite).await;
    app.commit(&series("a", 3)).await;
    let _relay = printing_to("/dev/full", &app, &[]);
    assert_mentions(&app.wait_for_trouble().await, &["No space left"]);
    assert_eq!(app.status().await["pending"], 3);
}
