//! Poolers, clocks, and connections that fail.

use std::env::consts::ARCH;

use jiff::Timestamp;
use testkit::ledger::Fate;
use testkit::{Answer, Event, PgBouncer, Postgres, Proxy, Relay, Webhook, Workload, eventually, install};

use super::open_transaction;
use crate::arrivals::tries;
use crate::support::{App, SENDOFF, SHORT_LEASE, Store, assert_mentions, series};

/// The application under a new role of the shared server that has the relay's grants.
pub async fn relay_role(app: &App, name: &str) -> App {
    Postgres::shared().create_role(name, "password").await;
    app.run(&["init", "--relay-role", name]).await.success();
    app.at(app.database().as_role(name, "password"))
}

#[tokio::test]
async fn everything_works_through_a_pooler_in_transaction_mode() {
    let (direct, webhook) = (App::without_tables(Store::Postgres(18)).await, Webhook::start());
    let pooler = PgBouncer::start(Postgres::shared());
    let app = direct.at(direct.database().via(pooler.address())).initialised().await;
    let mut holder = app.relay(&webhook.url(), &SHORT_LEASE);
    holder.wait_for_log("delivering").await;
    let _standby = app.relay(&webhook.url(), &SHORT_LEASE);
    let writers = Workload { transactions: 30, ..Workload::default() }.start(&app, &app.ledger).await;
    eventually("delivery is under way", async || webhook.accepted().len() > 20).await;
    holder.kill();
    writers.finish().await;
    app.commit(&series("late", 3)).await;
    app.wait_for_all(&webhook).await;
    app.wait_for_count("pending", 0).await;
}

#[tokio::test]
async fn killed_connections_and_a_revoked_grant_heal_unaided() {
    let (app, webhook) = (App::new(Store::Postgres(18)).await, Webhook::start());
    let _relay = relay_role(&app, "harried").await.relay(&webhook.url(), &[]);
    for aggregate in ["a", "b", "c"] {
        app.commit(&series(aggregate, 5)).await;
        app.wait_for_all(&webhook).await;
        let kill = "SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity WHERE usename = 'harried'";
        assert!(app.number(kill).await > 0);
    }
    app.execute("REVOKE SELECT ON sendoff_events FROM harried").await;
    app.commit(&series("d", 5)).await;
    assert_mentions(&app.wait_for_trouble().await, &["permission denied", "grants"]);
    app.execute("GRANT SELECT ON sendoff_events TO harried").await;
    app.wait_for_all(&webhook).await;
    eventually("the stall is over", async || app.status().await["trouble"].is_null()).await;
}

/// Meanwhile a writer stays open for longer than any timeout of the relay's.
#[tokio::test]
async fn swallowed_traffic_shows_as_a_stall_and_heals_unaided() {
    let (app, webhook) = (App::new(Store::Postgres(18)).await, Webhook::start());
    let proxy = Proxy::start(app.database().address());
    let mut relay = app.at(app.database().via(proxy.address())).relay(&webhook.url(), &SHORT_LEASE);
    let slow = open_transaction(&app, "slow").await;
    app.commit(&series("a", 3)).await;
    app.wait_for_count("delivered", 3).await;

    proxy.swallow();
    eventually("status shows no relay", async || app.status().await["shards"][0]["owner"].is_null()).await;
    app.commit(&series("b", 3)).await;
    assert_eq!(app.status().await["pending"], 3);
    proxy.restore();
    relay.wait_for_log("no answer").await;
    app.wait_for_all(&webhook).await;

    app.ledger.record(&[Event::new("slow")], Fate::Committed);
    slow.execute("COMMIT").await;
    app.wait_for_all(&webhook).await;
}

#[tokio::test]
async fn time_zones_and_wrong_clocks_change_nothing() {
    let folder =
        install::debian(&["libfaketime"], &format!("usr/lib/{ARCH}-linux-gnu/faketime")).unwrap().bin;
    let library = folder.join("libfaketimeMT.so.1");
    let (app, webhook) = (App::new(Store::Postgres(18)).await, Webhook::start());
    // Through `env`, so that only sendoff loads the library: it leaves files behind in a shell that execs.
    let start = |clock, zone, args: &[&str]| {
        let preload = format!("LD_PRELOAD={}", library.display());
        let env = [("FAKETIME", clock), ("DONT_FAKE_MONOTONIC", "1"), ("TZ", zone)];
        Relay::start_with_env("env", &[&[&preload, SENDOFF, "--database", &app.url()], args].concat(), &env)
    };
    app.execute(&format!("ALTER DATABASE {} SET timezone = 'Pacific/Chatham'", app.database().name())).await;
    let writer = app.session().await;
    writer.execute("SET timezone = 'America/St_Johns'").await;
    app.ledger.record(&series("a", 2), Fate::Committed);
    writer.insert(&series("a", 2)).await;

    webhook.answer(|_| Answer::status(500));
    let run = ["run", "--sink", &webhook.url()];
    let mut behind = start("-1h", "EST5", &run);
    eventually("the event is retried", async || tries(&webhook, "a1") >= 2).await;
    let mut ahead = start("+1h", "JST-9", &run);
    ahead.wait_for_log("standing by").await;
    let minutes_ago = |time: &str| Timestamp::now().duration_since(time.parse().unwrap()).as_mins();
    assert!(minutes_ago(ahead.stderr().split(' ').next().unwrap()) < -50, "the clock was not set ahead");
    assert!(minutes_ago(webhook.requests()[0].header("ce-time").unwrap()).abs() < 10);
    for clock in ["-1h", "+1h"] {
        let status = start(clock, "JST-9", &["status", "--json"]).wait().await.json();
        let age = status["pipelines"][0]["oldest_pending_seconds"].as_f64().unwrap();
        assert!(age > 0.0 && age < 600.0, "{status}");
    }

    behind.terminate().await.success();
    webhook.answer(|_| Answer::ok());
    app.wait_for_all(&webhook).await;
    ahead.terminate().await.success();
}

#[tokio::test]
async fn a_statement_that_is_given_up_on_does_not_stay_on_the_server() {
    let (app, webhook) = (App::new(Store::Postgres(18)).await, Webhook::start());
    let _relay = app.relay(&webhook.url(), &[]);
    app.commit(&series("a", 1)).await;
    app.wait_for_count("delivered", 1).await;
    let migration = app.session().await;
    migration.execute("BEGIN; LOCK TABLE sendoff_events").await;
    let blocked = "SELECT pid::text FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";
    testkit::eventually("the relay waits for the lock", async || !app.column(blocked).await.is_empty()).await;
    let first = app.column(blocked).await.remove(0);
    testkit::eventually("that wait is cancelled", async || !app.column(blocked).await.contains(&first)).await;
    migration.execute("COMMIT").await;
    app.commit(&series("b", 1)).await;
    app.wait_for_all(&webhook).await;
}

#[tokio::test]
async fn a_frozen_first_host_does_not_hide_the_second() {
    let app = App::new(Store::Postgres(18)).await;
    let frozen = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = app.url().replacen('@', &format!("@{},", frozen.local_addr().unwrap()), 1);
    let env = [("PGCONNECT_TIMEOUT", "2")];
    testkit::Relay::start_with_env(SENDOFF, &["status", "--database", &url], &env).wait().await.success();
}

#[tokio::test]
async fn large_events_after_small_ones_arrive_once() {
    let (app, webhook) = (App::new(Store::Postgres(18)).await, Webhook::start());
    app.commit(&series("small", 100)).await;
    let large = series("large", 12).into_iter().map(|event| event.payload("x".repeat(3 << 20)));
    app.commit(&Vec::from_iter(large)).await;
    app.once(&webhook.url(), &[]).await.success();
    app.wait_for_all(&webhook).await;
    assert_eq!(webhook.requests().len(), 112);
}

#[tokio::test]
async fn a_database_without_an_encoding_refuses_text_that_could_not_be_read() {
    let home = App::without_tables(Store::Postgres(18)).await;
    home.execute("CREATE DATABASE unencoded TEMPLATE template0 ENCODING 'SQL_ASCII' LOCALE 'C'").await;
    let url = format!("{}/unencoded", home.url().rsplit_once('/').unwrap().0);
    testkit::Relay::run(SENDOFF, &["init", "--database", &url]).await.success();
    let (client, connection) = tokio_postgres::connect(&url, tokio_postgres::NoTls).await.unwrap();
    tokio::spawn(connection);
    let insert = async |text: &str| {
        client
            .batch_execute(&format!("INSERT INTO sendoff_events (event_type, payload) VALUES ('t', {text})"))
            .await
    };
    insert("'café'").await.unwrap();
    let refusal = insert(r"E'caf\xe9'").await.unwrap_err();
    assert_mentions(refusal.as_db_error().unwrap().message(), &["UTF8"]);
}
