//! Looking at what has arrived while some events are rightly still owed.

use std::collections::BTreeSet;

use testkit::{Delivery, Event, Webhook, eventually_eq};

use crate::support::App;

pub fn ids(events: &[Event]) -> Vec<&str> {
    events.iter().map(|event| event.id.as_str()).collect()
}

/// How often the webhook has been sent this event.
pub fn tries(webhook: &Webhook, id: &str) -> usize {
    webhook.requests().iter().filter(|request| request.id() == id).count()
}

/// Waits until these events have arrived, and no others.
pub async fn wait_for_exactly(expected: &[&str], mut deliveries: impl AsyncFnMut() -> Vec<Delivery>) {
    let expected = BTreeSet::from_iter(expected.iter().map(ToString::to_string));
    eventually_eq("the expected events have arrived", Vec::new(), async || {
        let arrived = BTreeSet::from_iter(deliveries().await.into_iter().map(|delivery| delivery.id));
        assert!(arrived.is_subset(&expected), "{:?} should not have arrived", &arrived - &expected);
        Vec::from_iter(&expected - &arrived)
    })
    .await;
}

/// Waits until these events are quarantined, and no others. Gives the reason for each.
pub async fn wait_for_quarantine(app: &App, expected: &[&str]) -> Vec<String> {
    app.wait_for_count("quarantined", expected.len() as u64).await;
    let entries = app.quarantine().await;
    let reason = |id: &&str| {
        let entry = entries.iter().find(|entry| entry["event_id"] == *id);
        entry.and_then(|entry| entry["error"].as_str()).unwrap_or_else(|| panic!("no {id} in {entries:?}"))
    };
    expected.iter().map(reason).map(String::from).collect()
}

/// With no attempt spent, no length of outage can use up an event's budget.
pub async fn assert_nothing_is_blamed(app: &App) {
    assert_eq!(app.status().await["quarantined"], 0);
    let entries = app.quarantine().await;
    assert!(entries.iter().all(|entry| entry["attempts"] == 0), "{entries:?}");
}
