use serde_json::json;
use testkit::{Answer, Event, Webhook, eventually};

use crate::archive::{archive_everything, files_in};
use crate::site::*;
use crate::support::*;

on_each_store!(
    a_single_run_sends_nothing_that_was_erased_meanwhile,
    headers_that_are_only_partly_valid_still_count,
    erasing_reaches_the_table_holds_and_edits_and_leaves_a_stub,
    erasing_by_header_spares_all_others,
    erasing_needs_a_subject_and_a_reason,
    events_in_the_memory_of_a_relay_are_not_sent_after_an_outage,
    archive_files_are_listed_and_never_replayed,
    an_archive_file_that_cannot_be_found_is_reported,
);

const PERSONAL: &str = "person@example.com";
const ERASE: &str = "erase --aggregate a --reason request-7 --yes";

fn personal(id: &str, aggregate: &str) -> Event {
    let data = json!({ "x-email": PERSONAL }).to_string();
    Event::new(id).of(aggregate).headers(&data).payload(data)
}

async fn erasing_reaches_the_table_holds_and_edits_and_leaves_a_stub(store: Store) {
    let site = Site::new(store).await;
    site.sink.answer(|request| Answer::status(if request.id() == "held" { 422 } else { 200 }).body(PERSONAL));
    let binary = personal("behind", "a").payload_bytes(PERSONAL);
    site.commit(&[personal("sent", "a"), personal("held", "a"), binary, Event::new("b1").of("b")]).await;
    site.try_to_deliver(&[]).await.failure();
    site.ok(&format!("quarantine edit held --payload {PERSONAL}")).await;
    site.commit(&[personal("unread", "a")]).await;
    assert_mentions(&site.dump(&["sendoff_events"]).await, &[PERSONAL]);

    let erasure = site.report(ERASE).await;
    assert_eq!(erasure["events"], 4);
    let sinks: Vec<_> = erasure["sinks"].as_object().unwrap().iter().collect();
    assert!(matches!(sinks[..], [(sink, sent)] if sink.contains(&site.sink.url()) && sent == 1), "{sinks:?}");
    assert_hides(&site.dump(&[]).await, PERSONAL);

    assert_has(&site.report("events show held").await, json!({ "erased": true, "payload": null }));
    assert_has(&site.report("audit").await[0], json!({ "action": "erase", "reason": "request-7" }));
    assert_has(&site.status().await, json!({ "pending": 0, "quarantined": 0 }));
    site.commit(&[Event::new("later").of("a")]).await;
    assert_eq!(site.deliver(&[]).await, ["later"]);
    assert_eq!(sorted(site.replay(&["--since", "1h"]).await), ["b1", "later"]);
}

async fn erasing_by_header_spares_all_others(store: Store) {
    let site = Site::new(store).await;
    reject(&site.sink, &["held"]);
    let other =
        Event::new("other").of("a").headers(format!(r#"{{"x-email":"{}"}}"#, PERSONAL.to_uppercase()));
    site.commit(&[personal("held", "a"), other, personal("sent", "b")]).await;
    site.try_to_deliver(&[]).await.failure();

    let erased = site.ok(&format!("erase --header x-email={PERSONAL} --reason request --yes")).await;
    assert_mentions(&erased, &["2 events", &site.sink.url()]);
    assert_hides(&site.dump(&[]).await, PERSONAL);
    assert_eq!(site.deliver(&[]).await, ["other"]);
}

async fn erasing_needs_a_subject_and_a_reason(store: Store) {
    let site = Site::delivered(store).await;
    assert_mentions(&site.refused("erase --reason request --yes").await, &["--aggregate"]);
    assert_mentions(&site.refused("erase --aggregate a --yes").await, &["--reason"]);
    assert_eq!(site.state_of("a1").await, "delivered");
}

async fn events_in_the_memory_of_a_relay_are_not_sent_after_an_outage(store: Store) {
    let site = Site::new(store).await;
    site.sink.answer(|_| Answer::status(503));
    site.commit(&[personal("a1", "a"), personal("a2", "a")]).await;
    let _relay = site.start_relay(&[]);
    eventually("the relay has read them", async || !site.sink.requests().is_empty()).await;

    site.ok(ERASE).await;
    reject(&site.sink, &[]);
    site.commit(&[Event::new("later").of("a")]).await;
    wait_for_arrival(&site.sink, "later").await;
    assert_eq!(ids(&site.sink), ["later"]);
    assert_hides(&site.dump(&[]).await, PERSONAL);
}

async fn archive_files_are_listed_and_never_replayed(store: Store) {
    let site = Site::new(store).await;
    site.commit(&[personal("a1", "a"), Event::new("b1").of("b")]).await;
    let folder = archive_everything(&site).await;
    assert_eq!(site.report("erase --aggregate z --reason request --yes").await["archive_files"], json!([]));

    let file = files_in(&folder).remove(0);
    assert_mentions(&site.ok(ERASE).await, &[file.to_str().unwrap(), &site.sink.url()]);
    assert_eq!(sorted(site.replay(&words("--since 1h --from-archive")).await), ["b1", "spare"]);
    assert_hides(&site.dump(&[]).await, PERSONAL);

    let new = Webhook::start();
    site.once(&new.url(), &["--pipeline", "new"]).await.success();
    assert!(!ids(&new).contains(&"a1".into()));
}

/// As when the command runs on another host than the relay.
async fn an_archive_file_that_cannot_be_found_is_reported(store: Store) {
    let site = Site::delivered(store).await;
    let file = files_in(&archive_everything(&site).await).remove(0);
    let output = site.run(&words(ERASE)).await;
    assert_mentions(&(output.stdout + &output.stderr), &[file.file_name().unwrap().to_str().unwrap()]);
}

async fn a_single_run_sends_nothing_that_was_erased_meanwhile(store: Store) {
    let site = Site::new(store).await;
    site.commit(&series("a", 200)).await;
    let mut relay = site.start_relay(&["--once", "--rate-limit", "2"]);
    wait_for_arrival(&site.sink, "a1").await;
    assert_mentions(&site.ok(ERASE).await, &["may have gone to", &site.sink.url()]);
    let sent = ids(&site.sink);
    relay.wait().await.success();
    assert_eq!(ids(&site.sink), sent);
}

async fn headers_that_are_only_partly_valid_still_count(store: Store) {
    let site = Site::new(store).await;
    site.commit(&[Event::new("odd").headers(r#"{"user":7,"n":[]}"#).payload(PERSONAL)]).await;
    assert_eq!(site.report("erase --header user=7 --reason request --yes").await["events"], 1);
    assert_hides(&site.dump(&[]).await, PERSONAL);
}
