//! The application and the relay share a file from separate processes.

use std::fs;

use testkit::{Event, Webhook, Workload};

use crate::arrivals::wait_for_exactly;
use crate::sinks::Destination;
use crate::sinks::file::File;
use crate::support::{App, SHORT_LEASE, Store, series};

#[tokio::test]
async fn neither_side_meets_a_busy_error_and_the_log_stays_bounded() {
    let (app, file) = (App::new(Store::Sqlite).await, File::open().await);
    let relay = file.relay(&app, &SHORT_LEASE);
    Workload { transactions: 40, ..Workload::default() }.run(&app, &app.ledger).await;
    app.ledger.wait_for_all(async || file.deliveries().await).await;

    // An open connection keeps SQLite from removing the log, so its size is the peak.
    let session = app.session().await;
    for number in 0..120 {
        session.insert(&[Event::new(format!("large{number}")).payload("1".repeat(200_000))]).await;
    }
    app.wait_for_count("pending", 0).await;
    let log = fs::metadata(app.url().replace("sqlite:", "") + "-wal").unwrap().len();
    assert!(log < 16 << 20, "the write-ahead log has {log} bytes after 24 MB were written");
    assert!(!relay.stderr().contains("WARN"), "{}", relay.stderr());
}

#[tokio::test]
async fn polling_needs_no_write_lock() {
    let (app, webhook) = (App::new(Store::Sqlite).await, Webhook::start());
    // No renewal of the lease comes due.
    let mut relay = app.relay(&webhook.url(), &["--lease", "1h"]);
    relay.wait_for_log("delivering").await;
    let session = app.session().await;
    session.begin().await;
    session.insert(&series("a", 1)).await;
    session.execute("COMMIT; BEGIN IMMEDIATE").await;
    wait_for_exactly(&["a1"], async || webhook.deliveries()).await;
}

#[tokio::test]
async fn an_id_that_was_bound_as_a_blob_is_delivered_once() {
    let (app, webhook) = (App::new(Store::Sqlite).await, testkit::Webhook::start());
    app.execute("INSERT INTO sendoff_events (event_id, event_type, payload) VALUES (x'6531', 't', '{}')")
        .await;
    app.once(&webhook.url(), &[]).await.success();
    assert_eq!(Vec::from_iter(webhook.requests().iter().map(|request| request.id().to_owned())), ["e1"]);
}
