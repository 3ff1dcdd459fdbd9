//! Starting and stopping.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use sendoff_relay::{ErrorKind, Handlers, Relay, Start};
use testkit::{Outbox, Proxy, Store, eventually};
use tokio::sync::Notify;

use crate::app::App;

on_each_store!(
    shutdown_waits_for_a_call_and_hands_over_without_a_repeat,
    a_pipeline_that_starts_now_gets_what_commits_after_start,
);

/// The lease is far longer than the test, so the second relay runs only if the first has handed over.
async fn shutdown_waits_for_a_call_and_hands_over_without_a_repeat(app: App) {
    let finish = Arc::new(Notify::new());
    let mut first = app.relay(app.handlers({
        let finish = finish.clone();
        move |_, _| {
            let finish = finish.clone();
            async move {
                finish.notified().await;
                Ok(())
            }
        }
    }));
    first.lease = Duration::from_hours(1);
    let first = first.start().await.unwrap();
    app.commit(&["a1"]).await;
    app.wait_for("a1").await;

    let mut shutdown = std::pin::pin!(first.shutdown());
    assert!(tokio::time::timeout(Duration::from_millis(200), &mut shutdown).await.is_err());
    finish.notify_one();
    shutdown.await.unwrap();

    app.commit(&["a2"]).await;
    let _second = app.start(app.accepting()).await;
    app.wait_for("a2").await;
    assert_eq!(app.calls(""), ["a1", "a2"]);
}

async fn a_pipeline_that_starts_now_gets_what_commits_after_start(app: App) {
    app.commit(&["a1"]).await;
    let mut relay = app.relay(app.accepting());
    relay.outboxes[0].pipelines[0].start = Start::Now;
    let _running = relay.start().await.unwrap();
    app.commit(&["a2"]).await;
    app.wait_for("a2").await;
    assert_eq!(app.calls(""), ["a2"]);
}

#[tokio::test]
async fn a_call_that_outlasts_shutdown_comes_again() {
    let app = App::new(Store::Sqlite).await;
    app.commit(&["a1", "a2"]).await;
    let stuck = app.start(app.handlers(|_, _| pending())).await;
    app.wait_for("a1").await;
    stuck.shutdown().await.unwrap();

    let _next = app.start(app.accepting()).await;
    app.wait_for("a2").await;
    assert_eq!(app.calls(""), ["a1", "a1", "a2"]);
}

#[tokio::test]
async fn dropping_stops_the_relay() {
    let app = App::new(Store::Sqlite).await;
    let alive = Arc::new(());
    let held = alive.clone();
    let running = app
        .start(app.handlers(move |_, _| {
            let _ = &held;
            async { Ok(()) }
        }))
        .await;
    app.commit(&["a1"]).await;
    app.wait_for("a1").await;
    assert_eq!(Arc::strong_count(&alive), 2);
    drop(running);
    eventually("the handlers are dropped", async || Arc::strong_count(&alive) == 1).await;
}

#[tokio::test]
async fn a_wrong_set_up_is_an_error_at_the_start() {
    let refusal = async |url: &str, pipeline| {
        let error = Relay::single(url, pipeline, Handlers::new()).unwrap().start().await.err().unwrap();
        assert_eq!(error.kind, ErrorKind::Invalid);
        error.to_string()
    };
    for store in [Store::Sqlite, Store::Postgres] {
        let empty = Outbox::new(store).await;
        assert!(refusal(&empty.url(), "bus").await.contains("sendoff init"));
        assert!(refusal(&empty.url(), "two words").await.contains("a pipeline's name"));
    }
}

#[tokio::test]
async fn a_database_that_is_down_at_the_start_is_waited_for() {
    let app = App::new(Store::Postgres).await;
    let Outbox::Postgres(database) = &*app else { unreachable!() };
    let proxy = Proxy::start(database.address());
    proxy.refuse();
    let relay = Relay::single(&database.via(proxy.address()).url(), "bus", app.accepting()).unwrap();
    let running = relay.start().await.unwrap();
    app.commit(&["a1"]).await;
    proxy.restore();
    app.wait_for("a1").await;
    running.shutdown().await.unwrap();
}
