use jiff::Timestamp;
use serde_json::json;
use testkit::{Event, Webhook};

use crate::site::*;
use crate::support::*;

on_each_store!(
    events_are_found_by_each_selector,
    an_event_shows_its_state_in_each_pipeline,
    a_listing_is_bounded_and_pages_reach_the_rest,
    text_from_events_cannot_drive_the_terminal,
);

/// Selections of the events of [`assorted`], and the ids that fit each.
pub const SELECTIONS: &[(&str, &[&str])] = &[
    ("--id a2 --id c1", &["a2", "c1"]),
    ("--aggregate a", &["a1", "a2"]),
    ("--aggregate-type customer", &["c1"]),
    ("--type order.paid", &["a2", "b1"]),
    ("--topic billing", &["b1"]),
    ("--topic order", &["a1", "a2"]),
    ("--correlation-id req_1", &["a1"]),
    ("--header region=Zürich", &["b1"]),
    ("--since 2020-01-02T00:00:00Z", &["a2", "b1", "c1"]),
    ("--until 2020-01-02T00:00:00Z", &["a1"]),
    ("--since 2020-01-02T00:00:00Z --until 1h", &["a2"]),
    ("--aggregate a --type order.paid", &["a2"]),
    ("--aggregate a'--", &[]),
];

pub async fn assorted(store: Store) -> Site {
    let site = Site::new(store).await;
    let lookalike = r#"{"correlation_id":"req-1","region":"Z\u00fcrich"}"#;
    site.commit(&[
        Event::new("a1").of("a").headers(r#"{"correlation_id": "req_1"}"#),
        Event::new("a2").of("a").event_type("order.paid"),
        Event::new("b1").of("b").event_type("order.paid").topic("billing").headers(lookalike),
        Event { aggregate_type: Some("customer".into()), ..Event::new("c1").of("c") },
    ])
    .await;
    site.backdate("a1", "2020-01-01T23:59:59.999Z").await;
    site.backdate("a2", "2020-01-02T00:00:00.000Z").await;
    site
}

async fn events_are_found_by_each_selector(store: Store) {
    let site = assorted(store).await;
    for (selection, expected) in SELECTIONS {
        let found = site.report(&format!("events list {selection}")).await;
        assert_eq!(sorted(column(&found, "event_id")), *expected, "{selection}");
    }
}

async fn an_event_shows_its_state_in_each_pipeline(store: Store) {
    let began = Timestamp::now();
    let site = Site::poisoned(store).await;
    let ended = Timestamp::now();
    site.once(&Webhook::start().url(), &["--pipeline", "healthy"]).await.success();
    site.commit(&series("c", 1)).await;

    for (id, states) in [
        ("a1", ["quarantined", "delivered"]),
        ("a3", ["waiting", "delivered"]),
        ("b1", ["delivered", "delivered"]),
        ("c1", ["pending", "pending"]),
    ] {
        let event = site.json(&["events", "show", id]).await;
        assert_eq!(column(&event["pipelines"], "name"), ["default", "healthy"]);
        assert_eq!(column(&event["pipelines"], "state"), states, "{id}");
    }
    assert_mentions(&site.ok("events show a3").await, &["waiting behind a1", r#"{"id":"a3"}"#]);
    assert_mentions(&site.ok("events list").await, &["waiting behind a1", "422", "pending"]);

    let delivered = site.report("events show b1").await;
    assert_has(&delivered, json!({ "event_type": "order.changed", "aggregate_id": "b", "topic": "order" }));
    let time: Timestamp = column(&delivered["pipelines"], "settled_at")[0].parse().unwrap();
    assert!((began..=ended).contains(&time), "{time} is not between {began} and {ended}");
    assert_mentions(&site.refused("events show z9").await, &["z9", "clean-up"]);
}

async fn a_listing_is_bounded_and_pages_reach_the_rest(store: Store) {
    let site = Site::new(store).await;
    site.commit(&series("a", 70)).await;
    let newest = site.run(&["events", "list", "--json"]).await;
    assert_mentions(&newest.stderr, &["--before 21"]);
    let oldest = site.report("events list --before 21").await;
    let mut listed = [column(&newest.json(), "event_id"), column(&oldest, "event_id")].concat();
    listed.reverse();
    assert_eq!(listed, site.kept().await);
}

async fn text_from_events_cannot_drive_the_terminal(store: Store) {
    let site = Site::new(store).await;
    site.commit(&[Event::new("e").of("\x1b[2J").payload("\x1b]0;title\x07")]).await;
    for command in ["events list", "events show e"] {
        assert_hides(&site.ok(command).await, "\x1b");
    }
}
