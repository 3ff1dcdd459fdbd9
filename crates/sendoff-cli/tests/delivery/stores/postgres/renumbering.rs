//! Whatever could issue a number twice, or hide a row.

use std::time::Duration;

use testkit::{Answer, Event, Postgres, Proxy, Webhook};

use crate::arrivals::tries;
use crate::support::{App, SHORT_LEASE, Store, assert_mentions, series};

#[tokio::test]
async fn half_a_backlog_survives_a_dump_and_restore_into_a_new_cluster() {
    let (old, webhook) = (App::new(Store::Postgres(14)).await, Webhook::start());
    webhook.answer(|request| Answer::status(if request.id() == "a21" { 503 } else { 200 }));
    old.commit(&series("a", 40)).await;
    let mut relay = old.relay(&webhook.url(), &[]);
    old.wait_for_count("delivered", 20).await;
    relay.terminate().await.success();

    let server = Postgres::start(18, &[]);
    let new = old.at(server.restore(old.database()));
    new.commit(&series("b", 10)).await;
    webhook.answer(|_| Answer::ok());
    new.once(&webhook.url(), &[]).await.success();
    assert_eq!(new.wait_for_all(&webhook).await.duplicates, 0);
}

#[tokio::test]
async fn a_standby_is_refused_until_it_is_promoted_and_reissued_numbers_are_read() {
    let mut primary = Postgres::start(18, &[]);
    let (app, webhook, proxy) = (App::on(&primary).await, Webhook::start(), Proxy::start(primary.address()));
    app.commit(&series("replicated", 5)).await;
    let _relay = app.at(app.database().via(proxy.address())).relay(&webhook.url(), &SHORT_LEASE);
    app.wait_for_count("delivered", 5).await;
    let mut standby = primary.standby();
    let promoted = app.at(app.database().on(&standby));
    assert_mentions(&promoted.once(&webhook.url(), &[]).await.failure(), &["standby", "primary"]);

    // The standby never learns of these, and issues their numbers again.
    standby.stop();
    app.commit(&series("unreplicated", 60)).await;
    app.wait_for_count("delivered", 65).await;
    primary.crash();
    standby.restart();
    standby.promote();
    promoted.commit(&series("new", 80)).await;
    proxy.retarget(standby.address());
    app.wait_for_all(&webhook).await;
}

#[tokio::test]
async fn numbers_reissued_after_a_crash_without_synchronous_commit_are_read() {
    let lazy = [("synchronous_commit", "off"), ("wal_writer_delay", "10s"), ("bgwriter_lru_maxpages", "0")];
    let mut server = Postgres::start(15, &lazy);
    let (app, webhook) = (App::on(&server).await, Webhook::start());
    app.execute("CHECKPOINT").await;
    let _relay = app.relay(&webhook.url(), &SHORT_LEASE);
    // The first crash can forget the pipeline itself. Whether one forgets anything is a matter of timing.
    for round in 1.. {
        app.commit(&series(&format!("before{round}-"), 5)).await;
        app.wait_for_all(&webhook).await;
        let count = "SELECT count(*) FROM sendoff_events";
        let stored = app.number(count).await;
        server.crash();
        server.restart();
        let forgot = app.number(count).await < stored;
        app.commit(&series(&format!("after{round}-"), 10)).await;
        app.wait_for_all(&webhook).await;
        app.execute("CHECKPOINT").await;
        if forgot && round > 1 {
            break;
        }
        assert!(round < 10, "no crash forgot a commit, so they proved nothing");
    }
}

/// Ten events are delivered. Then those from `first` to the ninth go, and three new ones take their numbers.
async fn set_the_sequence_back(app: &App, webhook: &Webhook, first: u32) {
    app.commit(&series("a", 10)).await;
    app.once(&webhook.url(), &[]).await.success();
    app.execute(&format!(
        "DELETE FROM sendoff_events WHERE seq BETWEEN {first} AND 9;
         ALTER TABLE sendoff_events ALTER seq RESTART WITH {first}"
    ))
    .await;
    app.commit(&series("b", 3)).await;
}

#[tokio::test]
async fn a_sequence_set_back_stops_the_pipeline_until_the_named_repair() {
    let (app, webhook) = (App::new(Store::Postgres(18)).await, Webhook::start());
    set_the_sequence_back(&app, &webhook, 2).await;
    assert_mentions(&app.once(&webhook.url(), &[]).await.failure(), &["sendoff pipeline reset"]);

    // The sequence catches up, as it would by itself. What took the reissued numbers is still owed.
    app.execute("ALTER TABLE sendoff_events ALTER seq RESTART WITH 11").await;
    app.commit(&series("c", 3)).await;
    if !app.once(&webhook.url(), &[]).await.status.success() {
        app.run(&["pipeline", "reset", "default", "--to", "earliest", "--yes"]).await.success();
        app.once(&webhook.url(), &[]).await.success();
    }
    app.ledger.judge(&webhook.deliveries()).assert_clean();
}

#[tokio::test]
async fn a_sequence_set_back_does_not_repeat_the_table_without_end() {
    let (app, webhook) = (App::new(Store::Postgres(18)).await, Webhook::start());
    set_the_sequence_back(&app, &webhook, 1).await;
    let mut relay = app.relay(&webhook.url(), &SHORT_LEASE);
    relay.wait_for_log("pipeline default").await;
    tokio::time::sleep(Duration::from_secs(3)).await;
    assert!(tries(&webhook, "b1") <= 1, "{}", app.ledger.judge(&webhook.deliveries()));
}

#[tokio::test]
async fn whatever_could_hide_a_row_is_an_error_until_it_is_undone() {
    let (app, webhook) = (App::new(Store::Postgres(18)).await, Webhook::start());
    let relay_login = super::connections::relay_role(&app, "hidden").await;
    let mut relay = relay_login.relay(&webhook.url(), &[]);
    for (cause, harm, cure) in [
        ("row-level security", "ENABLE ROW LEVEL SECURITY", "DISABLE ROW LEVEL SECURITY"),
        ("CACHE 1", "ALTER seq SET CACHE 20", "ALTER seq SET CACHE 1"),
    ] {
        app.execute(&format!("ALTER TABLE sendoff_events {harm}")).await;
        app.commit(&[Event::new(cause.replace(' ', "-"))]).await;
        relay.wait_for_log(cause).await;
        assert_eq!(app.ledger.judge(&webhook.deliveries()).lost.len(), 1);
        app.execute(&format!("ALTER TABLE sendoff_events {cure}")).await;
        app.wait_for_all(&webhook).await;
    }
}
