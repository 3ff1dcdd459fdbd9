use jiff::Timestamp;

use crate::site::*;
use crate::support::*;

on_each_store!(every_change_is_recorded_with_who_when_and_why, looking_is_not_recorded);

async fn every_change_is_recorded_with_who_when_and_why(store: Store) {
    let began = Timestamp::now();
    let site = Site::poisoned(store).await;
    let changes = [
        ("retry", "quarantine retry a1"),
        ("retry", "quarantine retry --all --yes"),
        ("edit", "quarantine edit a1 --topic mended"),
        ("skip", "quarantine skip a1"),
        ("replay", "replay --id b1 --yes"),
        ("cancel replay", "replay --cancel 1"),
        ("erase", "erase --aggregate b --yes"),
        ("prune", "prune --yes"),
        ("pause", "pipeline pause"),
        ("resume", "pipeline resume"),
        ("set sink", "pipeline set-sink default stdout:"),
        ("reshard", "pipeline reshard --shards 2"),
        ("reset", "pipeline reset --yes"),
        ("remove", "pipeline remove --yes"),
    ];
    for (_, command) in changes {
        let args = [words(command), vec!["--reason", "it's incident 12"]].concat();
        site.start_with_env(&args, &[("SENDOFF_USER", "on-call")]).wait().await.success();
    }

    let trail = site.json(&["audit", "--limit", &changes.len().to_string()]).await;
    assert_eq!(column(&trail, "action"), changes.iter().rev().map(|change| change.0).collect::<Vec<_>>());
    assert!(column(&trail, "who").iter().all(|who| who.starts_with("on-call@")), "{trail:#}");
    assert!(column(&trail, "reason").iter().all(|reason| reason == "it's incident 12"), "{trail:#}");
    let during = began..=Timestamp::now();
    assert!(column(&trail, "at").iter().all(|at| during.contains(&at.parse().unwrap())), "{trail:#}");
    assert_mentions(&site.ok("audit").await, &["on-call@", "event a1", "aggregate b", "incident 12"]);
}

async fn looking_is_not_recorded(store: Store) {
    let site = Site::delivered(store).await;
    site.deliver(&["--retention", "2d"]).await;
    for command in ["status", "events list", "events show a1", "quarantine list", "pipeline list"] {
        site.ok(command).await;
    }
    site.deliver(&["--retention", "2d"]).await;

    let trail = site.report("audit").await;
    assert_eq!(column(&trail, "action"), ["set retention", "create"]);
    assert_mentions(&trail[0].to_string(), &["relay ", "from 7d to 2d"]);
}
