//! `status`, `tail` and `demo`.

use serde_json::json;
use testkit::{Answer, Delivery, Event, Relay, Webhook, eventually};

use crate::arrivals::wait_for_exactly;
use crate::support::{App, SENDOFF, Store, assert_mentions, series};

on_each_store!(status_counts_what_is_owed_while_no_relay_runs, tail_follows_without_consuming);

async fn status_counts_what_is_owed_while_no_relay_runs(store: Store) {
    let (app, webhook) = (App::new(store).await, Webhook::start());
    assert_eq!(app.json(&["status"]).await["pipelines"], json!([]));
    app.once(&webhook.url(), &[]).await.success();
    let status = app.status().await;
    assert_eq!(json!([status["pending"], status["oldest_pending_seconds"]]), json!([0, 0.0]));

    webhook.answer(|request| Answer::status(if request.id() == "a2" { 413 } else { 200 }));
    app.commit(&series("a", 3)).await;
    app.once(&webhook.url(), &[]).await.failure();
    app.commit(&series("b", 4)).await;
    let status = app.status().await;
    assert_eq!(json!([status["pending"], status["quarantined"], status["delivered"]]), json!([6, 1, 1]));
    let age = status["oldest_pending_seconds"].as_f64().unwrap();
    assert!(age > 0.0 && age < 600.0, "{status}");
    assert_mentions(
        &app.run(&["status"]).await.success(),
        &["default", "no relay", "sendoff quarantine list"],
    );
}

async fn tail_follows_without_consuming(store: Store) {
    let (app, webhook) = (App::new(store).await, Webhook::start());
    app.commit(&series("a", 4)).await;
    let mut tail = app.start(&["tail", "-n", "2"]);
    wait_for_exactly(&["a3", "a4"], async || Delivery::from_lines(&tail.stdout())).await;
    app.commit(&series("b", 1)).await;
    wait_for_exactly(&["a3", "a4", "b1"], async || Delivery::from_lines(&tail.stdout())).await;
    tail.terminate().await.success();

    assert_eq!(app.json(&["status"]).await["pipelines"], json!([]));
    app.once(&webhook.url(), &[]).await.success();
    app.ledger.judge(&webhook.deliveries()).assert_clean();
}

#[tokio::test]
async fn tail_shows_a_late_commit() {
    let app = App::new(Store::Postgres(18)).await;
    let late = app.session().await;
    late.begin().await;
    late.insert(&[Event::new("late")]).await;
    app.insert(&[Event::new("prompt")]).await;
    let tail = app.start(&["tail"]);
    wait_for_exactly(&["prompt"], async || Delivery::from_lines(&tail.stdout())).await;
    late.execute("COMMIT").await;
    wait_for_exactly(&["prompt", "late"], async || Delivery::from_lines(&tail.stdout())).await;
}

#[tokio::test]
async fn the_demo_ends_with_a_checked_tally() {
    let output = Relay::run(SENDOFF, &["demo", "--events", "200"]).await.success();
    let tally = output.lines().last().unwrap();
    assert_mentions(tally, &["200 committed", "200 delivered", " 0 lost", " 0 invented", " 0 out of order"]);
    assert!(!tally.contains(" 0 rolled back"), "{tally}");
}

#[tokio::test]
async fn the_endless_demo_gives_its_tally_when_it_is_stopped() {
    let mut demo = Relay::start(SENDOFF, &["demo"]);
    eventually("the shop is trading", async || demo.stdout().lines().count() > 2).await;
    assert_mentions(&demo.terminate().await.success(), &["sendoff status --database", " 0 lost"]);
}
