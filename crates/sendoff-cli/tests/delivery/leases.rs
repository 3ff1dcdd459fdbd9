//! Several relays for one pipeline, and relays that are told to stop.

use std::time::Duration;

use testkit::{Answer, Event, Relay, Webhook, Workload, eventually};

use crate::arrivals::{assert_nothing_is_blamed, tries};
use crate::support::{App, SHORT_LEASE, Store, series};

on_each_store!(
    a_standby_sends_nothing_until_the_holder_dies,
    sigterm_hands_over_without_a_repeat_or_waiting_for_the_lease,
);

async fn holder_and_standby(app: &App, webhook: &Webhook, options: &[&str]) -> (Relay, Relay) {
    let mut holder = app.relay(&webhook.url(), options);
    holder.wait_for_log("delivering").await;
    let mut standby = app.relay(&webhook.url(), options);
    standby.wait_for_log("standing by").await;
    (holder, standby)
}

async fn a_standby_sends_nothing_until_the_holder_dies(store: Store) {
    let (app, webhook) = (App::new(store).await, Webhook::start());
    let (mut holder, standby) = holder_and_standby(&app, &webhook, &["--lease", "4s"]).await;
    app.commit(&series("a", 30)).await;
    app.wait_for_count("pending", 0).await;
    assert!(!standby.stderr().contains("delivering"), "{}", standby.stderr());

    holder.kill();
    app.commit(&series("b", 30)).await;
    assert_eq!(app.wait_for_all(&webhook).await.duplicates, 0);
}

async fn sigterm_hands_over_without_a_repeat_or_waiting_for_the_lease(store: Store) {
    let (app, webhook) = (App::new(store).await, Webhook::start());
    webhook.answer(|_| Answer::ok().after(Duration::from_millis(20)));
    let (mut holder, _standby) = holder_and_standby(&app, &webhook, &["--lease", "1h"]).await;
    let writers = Workload { transactions: 20, ..Workload::default() }.start(&app, &app.ledger).await;
    eventually("delivery is under way", async || webhook.accepted().len() > 20).await;
    holder.terminate().await.success();
    writers.finish().await;
    app.commit(&series("late", 1)).await;
    let verdict = app.wait_for_all(&webhook).await;
    assert_eq!(webhook.requests().len(), verdict.delivered);
}

#[tokio::test]
async fn sigterm_ends_a_relay_whose_sink_hangs_and_the_event_stays_owed() {
    let (app, webhook) = (App::new(Store::Sqlite).await, Webhook::start());
    webhook.answer(|_| Answer::never());
    app.commit(&series("a", 2)).await;
    let mut relay = app.relay(&webhook.url(), &["--lease", "1h"]);
    eventually("the sink has the event", async || tries(&webhook, "a1") == 1).await;
    relay.terminate().await.success();
    assert_nothing_is_blamed(&app).await;

    webhook.answer(|_| Answer::ok());
    app.once(&webhook.url(), &[]).await.success();
    app.ledger.judge(&webhook.deliveries()).assert_clean();
}

/// Not on SQLite, where a process frozen in the middle of a write stops all others.
#[tokio::test]
async fn a_holder_that_wakes_after_its_lease_changes_nothing() {
    let (app, webhook) = (App::new(Store::Postgres(18)).await, Webhook::start());
    let mut verdict_for_the_frozen = Some(Answer::status(400).after(Duration::from_secs(2)));
    webhook.answer(move |_| verdict_for_the_frozen.take().unwrap_or_else(Answer::ok));
    let (mut frozen, mut successor) = holder_and_standby(&app, &webhook, &SHORT_LEASE).await;
    app.commit(&series("a", 10)).await;
    eventually("the sink has the event", async || tries(&webhook, "a1") > 0).await;
    frozen.freeze();
    app.commit(&series("b", 10)).await;
    app.wait_for_count("pending", 0).await;

    frozen.thaw();
    successor.terminate().await.success();
    app.commit(&[Event::new("a11").of("a")]).await;
    app.wait_for_count("pending", 0).await;
    assert_nothing_is_blamed(&app).await;
    assert_eq!(app.wait_for_all(&webhook).await.duplicates, 0);
    assert_eq!(app.status().await["delivered"], 21);
}
