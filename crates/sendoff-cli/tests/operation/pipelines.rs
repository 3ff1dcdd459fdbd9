use serde_json::json;
use testkit::{Webhook, eventually};

use crate::site::*;
use crate::support::*;

on_each_store!(
    list_shows_each_pipeline_with_its_own_progress,
    a_paused_pipeline_waits_and_others_go_on,
    set_sink_moves_what_is_owed_and_stops_the_old_relay,
    a_reset_to_earliest_sends_all_that_is_kept_again,
    a_reset_to_now_gives_up_what_is_owed_for_a_reason,
    a_removed_pipeline_no_longer_holds_back_clean_up,
    removing_a_pipeline_says_what_it_owed_and_drops_its_holds,
    resharding_keeps_held_events_and_their_order,
);

async fn list_shows_each_pipeline_with_its_own_progress(store: Store) {
    let site = Site::poisoned(store).await;
    site.once("stdout:", &["--pipeline", "copy"]).await.success();
    let list = site.report("pipeline list").await;
    assert_has(&list[0], json!({ "name": "copy", "sink": "stdout:", "pending": 0, "delivered": 4 }));
    assert_has(&list[1], json!({ "name": "default", "pending": 3, "quarantined": 1, "delivered": 1 }));
    assert_mentions(&site.ok("pipeline list").await, &["copy", "default", "no relay"]);

    assert_mentions(&site.refused("pipeline pause").await, &["copy", "default"]);
    assert_mentions(&site.refused("pipeline pause coppy").await, &["did you mean `copy`"]);
}

async fn a_paused_pipeline_waits_and_others_go_on(store: Store) {
    let site = Site::new(store).await;
    let other = Webhook::start();
    let _relays = [site.start_relay(&[]), site.relay(&other.url(), &["--pipeline", "other"])];
    site.commit(&series("a", 1)).await;
    site.wait_for_count("delivered", 1).await;
    site.ok("pipeline pause default").await;

    site.commit(&series("b", 2)).await;
    wait_for_arrival(&other, "b2").await;
    assert_mentions(&site.try_to_deliver(&[]).await.failure(), &["paused", "pipeline resume"]);
    assert_has(&site.status().await, json!({ "paused": true, "pending": 2 }));
    assert_eq!(ids(&site.sink), ["a1"]);

    site.ok("pipeline resume default").await;
    site.ledger.wait_for_all(async || site.sink.deliveries()).await;
}

async fn set_sink_moves_what_is_owed_and_stops_the_old_relay(store: Store) {
    let site = Site::poisoned(store).await;
    let new = Webhook::start();
    assert_mentions(&site.once(&new.url(), &[]).await.failure(), &["set-sink"]);
    let mut old_relay = site.start_relay(&[]);
    old_relay.wait_for_log("delivering").await;

    site.run(&["pipeline", "set-sink", "default", &new.url()]).await.success();
    eventually("the old relay lets go", async || site.status().await["shards"][0]["owner"].is_null()).await;
    site.commit(&series("c", 1)).await;
    site.ok("quarantine retry a1").await;
    site.once(&new.url(), &[]).await.success();
    assert_eq!(sorted(ids(&new)), ["a1", "a2", "a3", "c1"]);
    assert_eq!(ids(&site.sink), ["b1"]);
    old_relay.wait_for_log(&new.url()).await;
}

async fn a_reset_to_earliest_sends_all_that_is_kept_again(store: Store) {
    let site = Site::delivered(store).await;
    let mut relay = site.start_relay(&[]);
    relay.wait_for_log("delivering").await;
    site.ok("pipeline reset --yes").await;
    site.ledger.wait_for_all(async || site.sink.deliveries().split_off(3)).await;
}

async fn a_reset_to_now_gives_up_what_is_owed_for_a_reason(store: Store) {
    let site = Site::poisoned(store).await;
    site.commit(&series("c", 1)).await;
    assert_mentions(&site.refused("pipeline reset --to now --yes").await, &["--reason"]);
    site.ok("pipeline reset --to now --yes --reason obsolete").await;

    site.commit(&series("d", 1)).await;
    assert_eq!(site.deliver(&[]).await, ["d1"]);
    assert_ne!(site.state_of("a1").await, "delivered");
    assert_ne!(site.state_of("c1").await, "delivered");
}

async fn a_removed_pipeline_no_longer_holds_back_clean_up(store: Store) {
    let site = Site::new(store).await;
    site.once("stdout:", &["--pipeline", "trial"]).await.success();
    site.commit(&series("a", 3)).await;
    site.deliver(&[]).await;
    assert_eq!(site.report("prune --older-than 0s --yes").await["deleted"], 0);
    site.wait_for_blocker(&["trial", "no relay"]).await;

    site.ok("pipeline remove trial --yes --reason unused").await;
    assert_eq!(column(&site.report("pipeline list").await, "name"), ["default"]);
    assert_eq!(site.report("prune --older-than 0s --yes").await["deleted"], 2);
}

async fn removing_a_pipeline_says_what_it_owed_and_drops_its_holds(store: Store) {
    let site = Site::poisoned(store).await;
    let removal = site.run(&words("pipeline remove --yes")).await;
    assert_mentions(&removal.stderr, &["owes 3 events"]);
    removal.success();

    reject(&site.sink, &[]);
    assert_eq!(
        sorted(site.deliver(&[]).await),
        ["a1", "a2", "a3", "b1"],
        "its name now means a new pipeline"
    );
}

async fn resharding_keeps_held_events_and_their_order(store: Store) {
    let site = Site::poisoned(store).await;
    assert_mentions(&site.refused("pipeline reshard --shards 0").await, &["1 to 64"]);
    for shards in [5, 2] {
        site.ok(&format!("pipeline reshard --shards {shards}")).await;
        let behind_a1 = testkit::Event::new(format!("after-{shards}")).of("a");
        site.commit(&[vec![behind_a1], series(&format!("c{shards}-"), 2)].concat()).await;
        site.try_to_deliver(&[]).await.failure();
        assert_eq!(site.status().await["shards"].as_array().unwrap().len(), shards);
    }
    assert_has(&site.status().await, json!({ "quarantined": 1, "waiting": 4, "delivered": 5 }));

    reject(&site.sink, &[]);
    site.ok("quarantine retry a1").await;
    assert_eq!(site.deliver(&[]).await, ["a1", "a2", "a3", "after-5", "after-2"]);
    site.ledger.judge(&site.sink.deliveries()).assert_clean();
}
