use std::collections::HashSet;

use jiff::Timestamp;
use serde_json::json;
use testkit::{Answer, Webhook, eventually};

use crate::events::{SELECTIONS, assorted};
use crate::site::*;
use crate::support::*;

on_each_store!(
    each_selector_sends_the_same_events_again,
    time_delivered_is_not_time_written,
    only_accepted_events_are_sent_again,
    edits_and_skips_are_respected,
    among_several_pipelines_one_must_be_named,
    a_replay_goes_on_in_order_after_a_kill,
    live_events_pass_a_slow_replay_which_can_be_cancelled,
    a_replayed_event_that_is_rejected_is_quarantined,
);

async fn each_selector_sends_the_same_events_again(store: Store) {
    let site = assorted(store).await;
    site.deliver(&[]).await;
    for (selection, expected) in SELECTIONS {
        assert_eq!(sorted(site.replay(&words(selection)).await), *expected, "{selection}");
    }
    site.ledger.judge(&site.sink.deliveries()).assert_clean();
}

async fn time_delivered_is_not_time_written(store: Store) {
    let site = Site::poisoned(store).await;
    site.commit(&series("c", 1)).await;
    let broker_broke = Timestamp::now().to_string();
    reject(&site.sink, &[]);
    site.ok("quarantine retry a1").await;
    site.deliver(&[]).await;

    assert_eq!(site.replay(&["--since", &broker_broke]).await, NONE);
    assert_eq!(sorted(site.replay(&["--delivered-since", &broker_broke]).await), ["a1", "a2", "a3", "c1"]);
}

async fn only_accepted_events_are_sent_again(store: Store) {
    let site = Site::poisoned(store).await;
    site.commit(&series("c", 1)).await;
    assert_eq!(site.report("replay --since 1h --yes").await["events"], 1);

    reject(&site.sink, &[]);
    site.try_to_deliver(&[]).await.failure();
    assert_eq!(sorted(ids(&site.sink)), ["b1", "b1", "c1"]);

    let late = Webhook::start();
    site.once(&late.url(), &["--pipeline", "late", "--start", "now"]).await.success();
    assert_eq!(site.report("replay --pipeline late --since 1h --yes").await["events"], 0);
}

async fn edits_and_skips_are_respected(store: Store) {
    let site = Site::poisoned(store).await;
    reject(&site.sink, &[]);
    site.ok("quarantine skip a2 --reason obsolete").await;
    site.ok("quarantine edit a1 --payload [1] --retry").await;
    site.deliver(&[]).await;

    assert_eq!(site.replay(&["--aggregate", "a"]).await, ["a1", "a3"]);
    assert_eq!(last_accepted(&site.sink, "a1").body, "[1]");
}

async fn among_several_pipelines_one_must_be_named(store: Store) {
    let site = Site::delivered(store).await;
    let other = Webhook::start();
    let deliver_to_other = async || site.once(&other.url(), &["--pipeline", "other"]).await.success();
    deliver_to_other().await;
    assert_mentions(&site.refused("replay --id a2 --yes").await, &["default", "other"]);

    site.ok("replay --id a2 --pipeline other --yes").await;
    assert_eq!(site.deliver(&[]).await, NONE);
    deliver_to_other().await;
    assert_eq!(ids(&other), ["a1", "a2", "a3", "a2"]);
}

async fn a_replay_goes_on_in_order_after_a_kill(store: Store) {
    let site = Site::new(store).await;
    site.commit(&[series("a", 40), series("b", 40)].concat()).await;
    site.deliver(&[]).await;
    site.ok("replay --since 1h --yes").await;

    site.sink.answer(|request| if request.id().ends_with("21") { Answer::never() } else { Answer::ok() });
    let mut relay = site.start_relay(&SHORT_LEASE);
    eventually("half of it is on record", async || site.status().await["replays"][0]["delivered"] == 40)
        .await;
    relay.kill();
    assert_mentions(&site.ok("status").await, &["40 of 80"]);

    reject(&site.sink, &[]);
    assert_eq!(site.deliver(&[]).await.len(), 40);
    site.ledger.judge(&site.sink.deliveries()[80..]).assert_clean();
    assert_eq!(site.status().await["replays"], json!([]));
}

async fn live_events_pass_a_slow_replay_which_can_be_cancelled(store: Store) {
    let site = Site::new(store).await;
    site.commit(&(0..100).flat_map(|number| series(&format!("old{number}-"), 1)).collect::<Vec<_>>()).await;
    let old: HashSet<_> = site.deliver(&[]).await.into_iter().collect();
    site.sink.answer(move |request| if old.contains(request.id()) { Answer::never() } else { Answer::ok() });

    let _relay = site.start_relay(&["--concurrency", "2"]);
    let replay = site.report("replay --since 1h --yes").await["replay"].to_string();
    eventually("the replay fills its calls", async || site.sink.requests().len() >= 102).await;
    site.commit(&series("live", 3)).await;
    wait_for_arrival(&site.sink, "live3").await;
    assert_has(&site.status().await["replays"][0], json!({ "delivered": 0, "total": 100 }));

    site.run(&["replay", "--cancel", &replay]).await.success();
    assert_eq!(site.status().await["replays"], json!([]));
}

async fn a_replayed_event_that_is_rejected_is_quarantined(store: Store) {
    let site = Site::delivered(store).await;
    reject(&site.sink, &["a2"]);
    site.ok("replay --aggregate a --yes").await;
    assert_mentions(&site.try_to_deliver(&[]).await.failure(), &["replay 1"]);
    assert_has(&site.quarantine().await[0], json!({ "event_id": "a2", "replay": 1, "waiting": 1 }));

    site.ok("quarantine skip a2 --reason known").await;
    assert_eq!(site.deliver(&[]).await, ["a3"]);
    assert_eq!(site.state_of("a2").await, "delivered", "skipping a repeat does not undo the first delivery");
}
