use std::fs::{self, File};
use std::process::Command;

use testkit::scratch::Scratch;

use crate::site::*;
use crate::support::*;

on_each_store!(without_a_terminal_a_bulk_action_shows_its_count_and_changes_nothing);

async fn without_a_terminal_a_bulk_action_shows_its_count_and_changes_nothing(store: Store) {
    let site = Site::poisoned(store).await;
    site.commit(&series("c", 2)).await;
    site.try_to_deliver(&[]).await.failure();
    let before = (site.report("audit").await, site.report("events list").await);
    for (command, count) in [
        ("quarantine retry --all", "1 event"),
        ("replay --since 1h", "3 events"),
        ("prune --older-than 0s", "2 delivered events"),
        ("erase --aggregate a --reason request", "3 events"),
        ("pipeline reset", "3 events"),
        ("pipeline remove --reason unused", "3 events"),
    ] {
        assert_mentions(&site.refused(command).await, &[count, "--yes"]);
    }
    assert_eq!((site.report("audit").await, site.report("events list").await), before);
}

/// Whether a command succeeds on a pseudo-terminal where `keys` are typed, and what it shows there.
fn at_terminal(site: &Site, line: &str, keys: &str) -> (bool, String) {
    let dir = Scratch::new("terminal");
    fs::write(dir.join("keys"), keys).unwrap();
    let output = Command::new("script")
        .args(["-qec", &format!(r#""$PROGRAM" {line} --database "$URL""#), "/dev/null"])
        .env_clear()
        .envs([("SHELL", "/bin/sh"), ("TERM", "xterm"), ("PROGRAM", SENDOFF), ("URL", &site.url())])
        .stdin(File::open(dir.join("keys")).unwrap())
        .output()
        .expect("run util-linux's `script`");
    (output.status.success(), String::from_utf8_lossy(&output.stdout).into())
}

#[tokio::test]
async fn at_a_terminal_only_a_yes_goes_ahead() {
    let site = Site::delivered(Store::Sqlite).await;
    for (keys, goes_ahead) in [("\n", false), ("no\n", false), ("Y\n", true)] {
        let (succeeded, screen) = at_terminal(&site, "replay --aggregate a", keys);
        assert_mentions(&screen, &["3 events", "[y/N]"]);
        assert_eq!(succeeded, goes_ahead, "{keys:?}");
        assert_eq!(site.deliver(&[]).await.len(), if goes_ahead { 3 } else { 0 }, "{keys:?}");
    }
}

#[tokio::test]
async fn at_a_terminal_progress_shows_before_and_after_the_question() {
    let site = Site::delivered(Store::Sqlite).await;
    let (_, screen) = at_terminal(&site, "prune --older-than 0s", "y\n");
    assert_mentions(&screen, &["counting", "deleting", "%", "Deleted 2 events"]);
}
