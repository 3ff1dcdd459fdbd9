//! How `run` starts, how `--once` ends, and how a held aggregate weighs on the rest.

use std::time::Duration;

use testkit::port::Port;
use testkit::{Answer, Event, Proxy, Webhook};

use crate::arrivals::{wait_for_exactly, wait_for_quarantine};
use crate::support::{App, Store, assert_mentions, series};

#[tokio::test]
async fn a_relay_that_starts_before_its_database_waits_and_says_so() {
    let (app, webhook) = (App::new(Store::Postgres(18)).await, Webhook::start());
    let proxy = Proxy::start(app.database().address());
    proxy.refuse();
    let early = app.at(app.database().via(proxy.address()));
    let [mut patient, mut stopped] = [(); 2].map(|()| early.relay(&webhook.url(), &[]));
    patient.wait_for_log("waiting for the database").await;
    stopped.wait_for_log("waiting for the database").await;
    stopped.terminate().await.success();

    app.commit(&series("a", 3)).await;
    proxy.restore();
    app.wait_for_all(&webhook).await;
}

#[tokio::test]
async fn a_relay_that_starts_before_its_broker_says_so_before_there_is_an_event() {
    let (app, broker) = (App::new(Store::Sqlite).await, Port::reserve());
    app.relay(&format!("kafka://{}", broker.address()), &[]).wait_for_log("waiting for the sink").await;
}

#[tokio::test]
async fn once_succeeds_when_nothing_committed_is_left() {
    let (app, webhook) = (App::new(Store::Postgres(18)).await, Webhook::start());
    assert_eq!(app.once(&webhook.url(), &[]).await.success(), "");

    let uncommitted = app.session().await;
    uncommitted.begin().await;
    uncommitted.insert(&[Event::new("open")]).await;
    let mut hiccup = Some(Answer::status(500));
    webhook.answer(move |_| hiccup.take().unwrap_or_else(Answer::ok));
    app.commit(&series("a", 3)).await;
    app.once(&webhook.url(), &[]).await.success();
    app.ledger.judge(&webhook.deliveries()).assert_clean();
}

#[tokio::test]
async fn once_fails_with_the_reason_when_anything_is_left_owing() {
    let (webhook, dead) = (Webhook::start(), Port::reserve());
    webhook.answer(|request| Answer::status(request.id().parse().unwrap()));
    let left_owing = async |sink: String, id: &str, reason: &str| {
        let app = App::new(Store::Sqlite).await;
        app.commit(&[Event::new(id)]).await;
        let log = app.once(&sink, &[]).await.failure();
        assert_mentions(log.split_once("error: ").expect(&log).1, &[reason]);
        assert_eq!(app.status().await["pending"], 1);
    };
    tokio::join!(
        left_owing(webhook.url(), "400", "quarantine"),
        left_owing(webhook.url(), "500", "quarantine"),
        left_owing(webhook.url(), "401", "401"),
        left_owing(format!("http://{}/", dead.address()), "e", "refused"),
        left_owing(format!("kafka://{}", dead.address()), "e", "Kafka"),
    );
}

#[tokio::test]
async fn a_trial_cannot_swallow_what_the_default_pipeline_is_owed() {
    let (app, webhook) = (App::new(Store::Sqlite).await, Webhook::start());
    app.commit(&series("a", 2)).await;
    app.once(&webhook.url(), &[]).await.success();
    app.commit(&series("b", 2)).await;
    assert_mentions(&app.once("stdout:", &[]).await.failure(), &["--pipeline", "sendoff tail", "set-sink"]);
    assert_eq!(app.once("stdout:", &["--pipeline", "trial"]).await.success().lines().count(), 4);

    let with_new_credentials = format!("http://user:password@{}/", webhook.address());
    app.once(&with_new_credentials, &[]).await.success();
    assert_eq!(app.wait_for_all(&webhook).await.duplicates, 0);
}

on_each_store!(a_held_aggregate_larger_than_memory_waits_quietly);

async fn a_held_aggregate_larger_than_memory_waits_quietly(store: Store) {
    let (app, webhook) = (App::new(store).await, Webhook::start());
    webhook.answer(|request| Answer::status(if request.id() == "a1" { 400 } else { 200 }));
    app.commit(&[series("a", 300), series("b", 2)].concat()).await;
    // Memory holds a few batches.
    let relay = app.relay(&webhook.url(), &["--batch-size", "10"]);
    wait_for_exactly(&["b1", "b2"], async || webhook.deliveries()).await;
    wait_for_quarantine(&app, &["a1"]).await;
    app.wait_for_count("waiting", 299).await;

    let (window, before) = (Duration::from_secs(1), relay.cpu_time());
    tokio::time::sleep(window).await;
    assert!(relay.cpu_time() - before < window / 4, "the relay is spinning");
    assert!(relay.stderr().lines().count() < 10, "{}", relay.stderr());
    assert_eq!(webhook.requests().len(), 3);

    webhook.answer(|_| Answer::ok());
    app.run(&["quarantine", "retry", "a1"]).await.success();
    app.wait_for_all(&webhook).await;
}
