use serde_json::json;
use testkit::{Answer, Event, Webhook, eventually};

use crate::site::*;
use crate::support::*;

on_each_store!(
    list_and_show_say_why_an_event_is_held_and_what_waits_behind_it,
    a_retry_keeps_the_id_and_frees_the_aggregate_in_order,
    a_running_relay_follows_retry_edit_and_skip,
    an_edit_repairs_one_pipeline_and_keeps_the_original,
    an_event_that_only_waits_can_be_edited_and_skipped,
    skipping_needs_a_reason_and_frees_the_aggregate,
    an_event_that_keeps_failing_is_still_owed_and_still_retried,
    pages_and_retry_all_reach_every_held_event,
    mistakes_are_refused_and_change_nothing,
);

async fn list_and_show_say_why_an_event_is_held_and_what_waits_behind_it(store: Store) {
    let site = Site::poisoned(store).await;
    assert_has(&site.status().await, json!({ "pending": 3, "quarantined": 1, "waiting": 2, "delivered": 1 }));

    let [held] = &site.quarantine().await[..] else { panic!("one event has failed") };
    assert_has(held, json!({ "event_id": "a1", "attempts": 1, "waiting": 2, "next_try": null }));
    assert_mentions(&held["error"].to_string(), &["422"]);
    assert_mentions(&site.ok("quarantine list").await, &["a1", "quarantined", "422"]);
    assert_mentions(&site.ok("quarantine show a1").await, &["422", r#"{"id":"a1"}"#, "next try"]);

    assert_eq!(column(&site.report("quarantine list --all").await, "event_id"), ["a1", "a2", "a3"]);
    assert_has(
        &site.report("quarantine show a3").await,
        json!({ "state": "waiting", "waiting_behind": "a1" }),
    );
}

async fn a_retry_keeps_the_id_and_frees_the_aggregate_in_order(store: Store) {
    let site = Site::poisoned(store).await;
    site.ok("quarantine retry a1").await;
    site.try_to_deliver(&[]).await.failure();
    assert_has(&site.quarantine().await[0], json!({ "state": "quarantined", "attempts": 2 }));

    reject(&site.sink, &[]);
    site.try_to_deliver(&[]).await.failure();
    assert_eq!(ids(&site.sink), ["b1"], "a rejected event waits for an operator");

    site.ok("quarantine retry a1").await;
    assert_eq!(site.deliver(&[]).await, ["a1", "a2", "a3"]);
    site.ledger.judge(&site.sink.deliveries()).assert_clean();
    assert_has(&site.status().await, json!({ "pending": 0, "quarantined": 0, "delivered": 4 }));
}

async fn a_running_relay_follows_retry_edit_and_skip(store: Store) {
    let site = Site::new(store).await;
    reject(&site.sink, &["a1", "b1", "c1"]);
    site.commit(&[series("a", 2), series("b", 2), series("c", 2)].concat()).await;
    let _relay = site.start_relay(&[]);
    site.wait_for_count("quarantined", 3).await;
    reject(&site.sink, &[]);

    site.ok("quarantine retry a1").await;
    wait_for_arrival(&site.sink, "a2").await;
    site.ok("quarantine edit b1 --payload [1] --retry").await;
    wait_for_arrival(&site.sink, "b2").await;
    site.ok("quarantine skip c1 --reason obsolete").await;
    wait_for_arrival(&site.sink, "c2").await;

    assert_eq!(ids(&site.sink), ["a1", "a2", "b1", "b2", "c2"]);
    assert_eq!(last_accepted(&site.sink, "b1").body, "[1]");
    site.wait_for_count("pending", 0).await;
}

async fn an_edit_repairs_one_pipeline_and_keeps_the_original(store: Store) {
    let site = Site::poisoned(store).await;
    let other = Webhook::start();
    reject(&other, &["a1"]);
    site.once(&other.url(), &["--pipeline", "other"]).await.failure();

    let edit = r#"quarantine edit a1 --payload {"total":1.10} --topic mended --headers {"x-fix":"yes"}"#;
    assert_mentions(&site.refused(edit).await, &["--pipeline", "default", "other"]);
    site.ok(&format!("{edit} --pipeline default")).await;
    let shown = site.report("quarantine show a1 --pipeline default").await;
    assert_has(&shown, json!({ "payload": r#"{"total":1.10}"#, "topic": "mended" }));
    assert_has(&shown["original"], json!({ "payload": r#"{"id":"a1"}"#, "topic": "order", "headers": null }));

    reject(&site.sink, &[]);
    reject(&other, &[]);
    site.ok("quarantine retry a1").await;
    assert_eq!(site.deliver(&[]).await, ["a1", "a2", "a3"]);
    let mended = last_accepted(&site.sink, "a1");
    assert_eq!(mended.body, r#"{"total":1.10}"#);
    assert_eq!([mended.header("sendoff-topic"), mended.header("x-fix")], [Some("mended"), Some("yes")]);

    site.once(&other.url(), &["--pipeline", "other"]).await.success();
    site.ledger.judge(&other.deliveries()).assert_clean();
    assert_eq!(site.report("events show a1").await["payload"], r#"{"id":"a1"}"#);
}

async fn an_event_that_only_waits_can_be_edited_and_skipped(store: Store) {
    let site = Site::poisoned(store).await;
    let dir = testkit::scratch::Scratch::new("payload");
    let bytes = b"\xff\x00 not text\r\n";
    std::fs::write(dir.join("payload"), bytes).unwrap();
    site.run(&["quarantine", "edit", "a3", "--payload-file", dir.join("payload").to_str().unwrap()])
        .await
        .success();
    site.ok("quarantine skip a2 --reason obsolete").await;
    assert_mentions(&site.ok("quarantine retry a3").await, &["behind a1"]);

    reject(&site.sink, &[]);
    site.try_to_deliver(&[]).await.failure();
    assert_eq!(ids(&site.sink), ["b1"], "nothing overtakes a1");
    site.ok("quarantine retry a1").await;
    assert_eq!(site.deliver(&[]).await, ["a1", "a3"]);
    assert_eq!(last_accepted(&site.sink, "a3").body, bytes[..]);
}

async fn skipping_needs_a_reason_and_frees_the_aggregate(store: Store) {
    let site = Site::poisoned(store).await;
    assert_mentions(&site.refused("quarantine skip a1").await, &["--reason"]);
    site.run(&["quarantine", "skip", "a1", "--reason", " "]).await.failure();

    site.ok("quarantine skip a1 --reason obsolete").await;
    assert_eq!(site.deliver(&[]).await, ["a2", "a3"]);
    assert_eq!(site.state_of("a1").await, "skipped");
    assert_has(&site.status().await, json!({ "pending": 0, "delivered": 3 }));
}

async fn an_event_that_keeps_failing_is_still_owed_and_still_retried(store: Store) {
    let site = Site::new(store).await;
    site.sink.answer(|request| Answer::status(if request.id() == "a1" { 500 } else { 200 }));
    site.commit(&series("a", 2)).await;
    let _relay = site.start_relay(&["--retention", "0s"]);
    site.wait_for_count("retrying", 1).await;

    // Retrying by hand spares the test the back-off.
    eventually("it shows as quarantined", async || {
        let is_quarantined = site.status().await["quarantined"] == 1;
        if !is_quarantined {
            site.ok("quarantine retry a1").await;
        }
        is_quarantined
    })
    .await;
    eventually("its next try is planned", async || site.quarantine().await[0]["next_try"].is_string()).await;
    assert_has(&site.status().await, json!({ "pending": 2, "delivered": 0 }));
    assert_eq!(site.kept().await, ["a1", "a2"]);

    reject(&site.sink, &[]);
    site.ok("quarantine retry a1").await;
    site.ledger.wait_for_all(async || site.sink.deliveries()).await;
}

async fn pages_and_retry_all_reach_every_held_event(store: Store) {
    let site = Site::new(store).await;
    let unsendable = |number| Event::new(format!("e{number}")).of(format!("{number}")).headers("not JSON");
    site.commit(&(0..120).map(unsendable).collect::<Vec<_>>()).await;
    site.try_to_deliver(&[]).await.failure();

    let first = site.run(&["quarantine", "list", "--json"]).await;
    assert_mentions(&first.stderr, &["--after 100"]);
    let rest = site.report("quarantine list --after 100").await;
    assert_eq!([column(&first.json(), "event_id"), column(&rest, "event_id")].concat(), site.kept().await);

    site.execute("UPDATE sendoff_events SET headers = NULL").await;
    site.ok("quarantine retry --all --yes").await;
    assert_eq!(site.deliver(&[]).await.len(), 120);
}

async fn mistakes_are_refused_and_change_nothing(store: Store) {
    let site = Site::poisoned(store).await;
    let before = site.report("audit").await;
    for (line, explanation) in [
        ("quarantine show nothing", "no event nothing"),
        ("quarantine retry x';--", "no event x';--"),
        ("quarantine skip b1 --reason slip", "not held"),
        ("quarantine edit b1 --payload {}", "not held"),
        ("quarantine edit a1 --headers [1]", "headers"),
        ("quarantine edit a1 --payload-file missing.json", "missing.json"),
        ("quarantine list --pipeline defualt", "did you mean `default`"),
    ] {
        assert_mentions(&site.refused(line).await, &[explanation]);
    }
    assert_eq!(site.report("audit").await, before);
}
