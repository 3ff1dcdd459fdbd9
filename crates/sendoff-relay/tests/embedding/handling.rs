//! What becomes of an event, by what its handlers do.

use std::future::{pending, ready};
use std::time::Duration;

use anyhow::anyhow;
use sendoff::TypedEvent;
use sendoff_relay::{HandlerError, Handlers};
use serde::Deserialize;
use testkit::{Store, eventually_eq};

use crate::app::App;

on_each_store!(
    aggregates_keep_their_order_through_failures,
    a_rejected_event_holds_only_its_aggregate_until_it_is_retried,
    each_version_goes_to_its_handler_and_others_are_quarantined,
);

async fn aggregates_keep_their_order_through_failures(app: App) {
    let ids: Vec<_> = (10..30).flat_map(|n| ["a", "b", "c"].map(|of| format!("{of}{n}"))).collect();
    app.commit(&Vec::from_iter(ids.iter().map(String::as_str))).await;
    let flaky = app.handlers(async |event, attempt| {
        tokio::task::yield_now().await;
        if event.event_id.ends_with('5') && attempt < 3 { Err("not yet".into()) } else { Ok(()) }
    });
    let _running = app.start(flaky).await;
    for of in ["a", "b", "c"] {
        app.wait_for(&format!("{of}29")).await;
        let tries = |n| vec![format!("{of}{n}"); if n % 10 == 5 { 3 } else { 1 }];
        assert_eq!(app.calls(of), Vec::from_iter((10..30).flat_map(tries)));
    }
}

async fn a_rejected_event_holds_only_its_aggregate_until_it_is_retried(app: App) {
    let picky = app.handlers(async |event, attempt| match (event.event_id.as_str(), attempt) {
        ("a1", 1) => Err(HandlerError::reject("no such customer")),
        _ => Ok(()),
    });
    let _running = app.start(picky).await;
    app.commit(&["a1", "a2"]).await;
    assert_eq!(app.wait_until_held("a1").await, "quarantined: no such customer");
    app.commit(&["b1"]).await;
    app.wait_for("b1").await;
    assert_eq!(app.calls("a"), ["a1"]);

    app.admin().await.retry(None, "a1").await.unwrap();
    app.wait_for("a2").await;
    assert_eq!(app.calls("a"), ["a1", "a1", "a2"]);
}

/// `a1` fails in the given way until the test mends it. Gives its state and error meanwhile.
async fn fails_until_mended<F>(fail: fn() -> F) -> String
where
    F: Future<Output = Result<(), HandlerError>> + Send + 'static,
{
    let app = App::new(Store::Sqlite).await;
    let handlers = app.handlers({
        let app = app.clone();
        move |event, _| {
            let failure = (event.event_id == "a1" && app.calls("mended").is_empty()).then(fail);
            async { if let Some(failure) = failure { failure.await } else { Ok(()) } }
        }
    });
    let running = app.start(handlers.timeout(Duration::from_millis(100))).await;
    app.commit(&["a1", "a2"]).await;
    let held = app.wait_until_held("a1").await;
    app.commit(&["b1"]).await;
    app.wait_for("b1").await;
    assert_eq!(app.calls("a2"), [""; 0]);

    app.note("mended");
    app.wait_for("a2").await;
    running.shutdown().await.unwrap();
    held
}

#[tokio::test]
async fn an_error_is_retried_and_shows_its_causes_without_their_details() {
    let fail = || ready(Err(anyhow!("key is taken\nDETAIL: secret").context("cannot ship").into()));
    assert_eq!(fails_until_mended(fail).await, "retrying: cannot ship: key is taken");
}

#[tokio::test]
async fn a_panic_is_a_failure_and_not_a_crash() {
    let in_the_future = fails_until_mended(|| async { panic!("secret") });
    let before_it = fails_until_mended::<std::future::Ready<_>>(|| panic!("secret"));
    for held in <[_; 2]>::from(tokio::join!(in_the_future, before_it)) {
        assert_eq!(held, "retrying: the sink or handler panicked");
    }
}

#[tokio::test]
async fn a_handler_that_takes_too_long_is_cancelled_and_retried() {
    assert_eq!(fails_until_mended(pending).await, "retrying: the handler did not finish within 100ms");
}

#[tokio::test]
async fn an_outage_spends_no_attempts() {
    let app = App::new(Store::Sqlite).await;
    let down = app.handlers(async |_, _| Err(HandlerError::unavailable("the mail server is down")));
    let running = app.start(down).await;
    app.commit(&["a1"]).await;
    eventually_eq("it is tried again", true, async || app.calls("a1").len() >= 3).await;
    running.shutdown().await.unwrap();
    assert!(app.held().await.is_empty());

    let tries = app.calls("a1").len();
    let _running = app.start(app.accepting()).await;
    eventually_eq("it is delivered", tries + 1, async || app.calls("a1").len()).await;
}

#[tokio::test]
async fn every_handler_that_fits_runs_in_order_and_again_after_a_failure() {
    let app = App::new(Store::Sqlite).await;
    let noting = |name: &'static str| {
        let app = app.clone();
        move |_| ready(if (name, app.note(name)) == ("second", 1) { Err("once".into()) } else { Ok(()) })
    };
    let handlers = Handlers::new()
        .on_any("order.*", noting("first"))
        .on_any("user.*", noting("unfit"))
        .on_any("order.change?", noting("second"));
    app.insert(&[testkit::Event::new("ignored").event_type("stock.low")]).await;
    app.commit(&["a1"]).await;
    handlers.drain(&app.url()).await.unwrap();
    assert_eq!(app.calls(""), ["first", "second", "first", "second"]);
}

#[derive(Deserialize)]
struct Paid<const VERSION: i64> {
    cents: u32,
}

impl<const V: i64> TypedEvent for Paid<V> {
    const TYPE: &str = "order.paid";
    const VERSION: i64 = V;

    fn aggregate(&self) -> Option<(&str, String)> {
        None
    }
}

async fn each_version_goes_to_its_handler_and_others_are_quarantined(app: App) {
    fn add<const V: i64>(handlers: Handlers, app: App) -> Handlers {
        handlers.on(move |paid: Paid<V>, event| {
            app.note(&format!("v{V} {} {}", event.event_id, paid.cents));
            ready(Ok(()))
        })
    }
    app.execute(
        r#"INSERT INTO sendoff_events (event_id, event_type, event_version, payload) VALUES
        ('old', 'order.paid', NULL, '{"cents":1}'), ('new', 'order.paid', 2, '{"cents":2,"extra":true}'),
        ('newer', 'order.paid', 3, '{"cents":3}'), ('garbled', 'order.paid', 2, '{"cents":"secret"}')"#,
    )
    .await;
    let _running = app.start(add::<2>(add::<1>(Handlers::new(), app.clone()), app.clone())).await;

    assert_eq!(app.wait_until_held("newer").await, "quarantined: no handler takes version 3 of order.paid");
    let garbled = app.wait_until_held("garbled").await;
    assert!(
        garbled.starts_with("quarantined: the payload of garbled") && !garbled.contains("secret"),
        "{garbled}"
    );
    app.wait_for("v1").await;
    app.wait_for("v2").await;
    assert_eq!([app.calls("v1"), app.calls("v2")], [["v1 old 1"], ["v2 new 2"]]);
}
