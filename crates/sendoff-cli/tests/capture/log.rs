//! Log capture on a healthy server: being woken by the log, and taking events from it.

use std::sync::OnceLock;

use testkit::ledger::Fate;
use testkit::postgres::VERSIONS;
use testkit::{Answer, Event, Outbox, PgBouncer, Postgres, Webhook, Workload, eventually, eventually_eq};

use crate::support::{App, Store, assert_mentions, series};
use crate::{TABLE, ids, insert, rejecting};

pub const OPTIONS: [&str; 4] = ["--table", "outbox", "--capture", "log"];

pub const INSERT_ONLY: &str = "CREATE TABLE outbox (
    id text PRIMARY KEY, aggregate_type text, aggregate_id text, event_type text NOT NULL, payload text)";

pub fn start_server(version: u32, settings: &[(&str, &str)]) -> Postgres {
    let logical = [("wal_level", "logical"), ("max_replication_slots", "60"), ("max_wal_senders", "60")];
    Postgres::start(version, &[&logical, settings].concat())
}

/// Making a slot waits for every open transaction of the server, so tests that keep one start their own.
pub fn server(version: u32) -> &'static Postgres {
    static SERVERS: [OnceLock<Postgres>; 3] = [const { OnceLock::new() }; 3];
    SERVERS[VERSIONS.iter().position(|known| *known == version).unwrap()]
        .get_or_init(|| start_server(version, &[]))
}

pub async fn app_with(server: &Postgres, table: &str) -> App {
    let app = App::of(Outbox::Postgres(server.database().await));
    app.execute(table).await;
    app
}

/// An insert-only table whose pipeline has its slot.
pub async fn following(server: &Postgres, webhook: &Webhook) -> App {
    let app = app_with(server, INSERT_ONLY).await;
    app.once(&webhook.url(), &OPTIONS).await.success();
    app
}

pub const SLOTS: &str = "SELECT count(*) FROM pg_replication_slots WHERE database = current_database()";

cases!(old_rows_come_first_and_deleted_ones_come_too: postgres_14 = 14, postgres_15 = 15, postgres_18 = 18);

async fn old_rows_come_first_and_deleted_ones_come_too(version: u32) {
    let (app, webhook) = (app_with(server(version), INSERT_ONLY).await, Webhook::start());
    let events = series("a", 300);
    app.write(&events[..200]).await;
    webhook.answer(|_| Answer::status(503));
    let mut relay = app.relay(&webhook.url(), &OPTIONS);
    relay.wait_for_log("after 200 rows that predate it").await;
    app.ledger.record(&events[200..], Fate::Committed);
    app.execute(&format!("BEGIN; {} DELETE FROM outbox; COMMIT", insert(&events[200..]))).await;
    app.execute(&format!("BEGIN; {} ROLLBACK", insert(&series("undone", 1)))).await;
    webhook.answer(|_| Answer::ok());
    assert_eq!(app.wait_for_all(&webhook).await.duplicates, 0);
    app.wait_for_count("pending", 0).await;
    assert!(app.status().await["retained_wal_bytes"].is_u64());
    assert_eq!(app.number("SELECT count(*) FROM sendoff_backfill").await, 0);

    app.run(&["pipeline", "remove", "--yes"]).await.success();
    assert_eq!((app.number(SLOTS).await, app.number("SELECT count(*) FROM pg_publication").await), (0, 0));
}

#[tokio::test]
async fn a_single_run_sends_what_was_logged_while_no_relay_ran() {
    let webhook = Webhook::start();
    let app = following(server(18), &webhook).await;
    app.write(&series("a", 3)).await;
    let status = app.status().await;
    assert!(status["pending"] == 3 && status["oldest_pending_seconds"].as_f64() > Some(0.0), "{status}");
    for _ in 0..2 {
        app.once(&webhook.url(), &OPTIONS).await.success();
        assert_eq!(ids(&webhook), ["a1", "a2", "a3"]);
    }
    assert_eq!(app.status().await["pending"], 0);
    assert_eq!(app.json(&["replay", "--id", "a2", "--yes"]).await["events"], 1);
    app.once(&webhook.url(), &OPTIONS).await.success();
    assert_eq!(ids(&webhook)[3..], ["a2"]);
}

#[tokio::test]
async fn held_events_outlive_their_rows_and_erased_ones_are_passed_over() {
    let webhook = rejecting(&["a1"]);
    let app = following(server(18), &webhook).await;
    app.write(&[series("b", 1), series("a", 2), series("private", 1)].concat()).await;
    app.execute("DELETE FROM outbox").await;
    app.run(&["erase", "--aggregate", "private", "--reason", "test", "--yes"]).await.success();
    app.write(&[Event::new("later").of("private")]).await;
    assert_mentions(&app.once(&webhook.url(), &OPTIONS).await.failure(), &["2 events still owed"]);
    assert_eq!(app.json(&["quarantine", "show", "a1"]).await.to_string().matches("order.changed").count(), 1);
    webhook.answer(|_| Answer::ok());
    app.run(&["quarantine", "retry", "a1"]).await.success();
    app.once(&webhook.url(), &OPTIONS).await.success();
    let mut arrived = ids(&webhook);
    arrived[..2].sort();
    assert_eq!(arrived, ["b1", "later", "a1", "a2"]);
    assert_eq!(
        app.number("SELECT (SELECT count(*) FROM sendoff_copies) + count(*) FROM sendoff_erasures").await,
        0
    );
}

#[tokio::test]
async fn messages_are_events_unless_they_are_someone_elses() {
    let (app, webhook) = (app_with(server(14), "").await, Webhook::start());
    let options = ["--capture", "log", "--messages", "outbox"];
    app.once(&webhook.url(), &options).await.success();
    let emit = |is_transactional: bool, prefix: &str, id: &str| {
        let content = format!(
            r#"{{"event_id":"{id}","event_type":"paid","aggregate_id":"a","payload":{{"n": 1.10}}}}"#
        );
        format!("SELECT pg_logical_emit_message({is_transactional}, '{prefix}', '{content}');")
    };
    app.execute(&format!(
        "BEGIN; {} {} ROLLBACK",
        emit(true, "outbox", "undone"),
        emit(false, "outbox", "loose")
    ))
    .await;
    app.execute(&(emit(true, "other", "foreign") + &emit(true, "outbox", "ours"))).await;
    app.execute("SELECT pg_logical_emit_message(true, 'outbox', '\\x00ff'::bytea)").await;
    assert_mentions(&app.once(&webhook.url(), &options).await.failure(), &["1 quarantined"]);
    assert_eq!(
        (ids(&webhook), &webhook.accepted()[0].body[..]),
        (vec!["ours".into()], &b"{\"n\": 1.10}"[..])
    );
}

#[tokio::test]
async fn partitions_new_columns_truncation_and_updates_change_nothing() {
    let table = "CREATE TABLE outbox (id text, aggregate_type text, aggregate_id text, event_type text, payload text)
                     PARTITION BY HASH (id);
                 CREATE TABLE even PARTITION OF outbox FOR VALUES WITH (MODULUS 2, REMAINDER 0);
                 CREATE TABLE odd (payload text, id text, aggregate_type text, aggregate_id text, event_type text);
                 ALTER TABLE outbox ATTACH PARTITION odd FOR VALUES WITH (MODULUS 2, REMAINDER 1)";
    let (app, webhook) = (app_with(server(18), table).await, Webhook::start());
    let mut relay = app.relay(&webhook.url(), &OPTIONS);
    relay.wait_for_log("following the log").await;
    let mut noise = fastrand::Rng::with_seed(1);
    let large =
        Event::new("large").of("a").payload(String::from_iter((0..200_000).map(|_| noise.alphanumeric())));
    let events = series("a", 12);
    app.write(&[&events[..4], &[large]].concat()).await;
    app.execute("UPDATE outbox SET event_type = 'changed'; TRUNCATE outbox").await;
    app.write(&events[4..8]).await;
    app.execute("ALTER TABLE outbox ADD COLUMN extra integer DEFAULT 7").await;
    app.write(&events[8..]).await;
    assert_eq!(app.wait_for_all(&webhook).await.duplicates, 0);
}

/// With an hour between polls, only the log can have said that there was something to read.
#[tokio::test]
async fn the_log_wakes_the_reader_of_either_kind_of_table() {
    let server = start_server(18, &[]);
    let (app, webhook) = (app_with(&server, TABLE).await.initialised().await, Webhook::start());
    let slow = ["--capture", "log", "--poll-interval", "1h"];
    let own = app.relay(&webhook.url(), &slow);
    let other =
        app.relay(&webhook.url(), &[&slow[..], &["--table", "outbox", "--pipeline", "other"]].concat());
    let listening =
        "SELECT count(*) FROM pg_replication_slots WHERE temporary AND confirmed_flush_lsn IS NOT NULL";
    eventually_eq("both listen", 2, async || app.number(listening).await).await;
    for round in 0..20 {
        app.commit(&[Event::new(format!("own{round}"))]).await;
        app.write(&[Event::new(format!("other{round}"))]).await;
        app.wait_for_all(&webhook).await;
    }
    // Losing the slot loses nothing.
    app.execute("SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots").await;
    app.commit(&series("unheard", 1)).await;
    app.wait_for_all(&webhook).await;
    drop((own, other));
    eventually_eq("the slots go with the relays", 0, async || app.number(SLOTS).await).await;
    for name in ["default", "other"] {
        app.run(&["pipeline", "remove", name, "--yes"]).await.success();
    }
    assert_eq!(app.number("SELECT count(*) FROM pg_publication").await, 0);
}

#[tokio::test]
async fn a_woken_reader_keeps_the_promises_under_concurrent_writers() {
    let server = start_server(15, &[]);
    let (app, webhook) = (App::on(&server).await, Webhook::start());
    let _relay = app.relay(&webhook.url(), &["--capture", "log"]);
    eventually_eq("it listens", 1, async || app.number(SLOTS).await).await;
    Workload::default().run(&app.outbox, &app.ledger).await;
    app.wait_for_all(&webhook).await;
}

#[tokio::test]
async fn it_logs_in_with_tls_and_scram_and_names_each_missing_right() {
    let mut server = start_server(18, &[]);
    let authority = server.enable_tls(&["127.0.0.1"]);
    server.create_role("relay", "secret").await;
    let (app, webhook) = (app_with(&server, INSERT_ONLY).await, Webhook::start());
    app.run(&["init", "--relay-role", "relay"]).await.success();
    app.execute("GRANT SELECT ON outbox TO relay").await;
    app.write(&series("a", 1)).await;
    let tls = format!("?sslmode=verify-full&sslrootcert={}&channel_binding=require", authority.display());
    let url = app.database().as_role("relay", "secret").url() + &tls;
    let arguments =
        [&["run", "--once", "--database", &url, "--sink", &webhook.url()][..], &OPTIONS].concat().join(" ");
    let run = async || {
        testkit::Relay::run(crate::support::SENDOFF, &arguments.split(' ').collect::<Vec<_>>()).await
    };
    for start in ["ALTER ROLE", "CREATE PUBLICATION"] {
        let refusal = run().await.failure();
        let fix = &refusal[refusal.find(start).expect(&refusal)..];
        app.execute(fix.split(';').next().unwrap()).await;
    }
    run().await.success();
    app.write(&series("b", 1)).await;
    run().await.success();
    assert_eq!(ids(&webhook), ["a1", "b1"]);
    // The publication is the user's.
    app.run(&["pipeline", "remove", "--yes"]).await.success();
    assert_eq!((app.number(SLOTS).await, app.number("SELECT count(*) FROM pg_publication").await), (0, 1));
}

#[tokio::test]
async fn a_pooler_needs_a_direct_url_beside_it() {
    let (app, webhook, pooler) =
        (app_with(server(18), INSERT_ONLY).await, Webhook::start(), PgBouncer::start(server(18)));
    let pooled = app.at(app.database().via(pooler.address()));
    assert_mentions(&pooled.once(&webhook.url(), &OPTIONS).await.failure(), &["--direct-url"]);
    let elsewhere = server(18).database().await.url();
    let refusal =
        pooled.once(&webhook.url(), &[&OPTIONS[..], &["--direct-url", &elsewhere]].concat()).await.failure();
    assert_mentions(&refusal, &["another server or database"]);
    let mut relay = pooled.relay(&webhook.url(), &[&OPTIONS[..], &["--direct-url", &app.url()]].concat());
    relay.wait_for_log("following the log").await;
    app.write(&series("a", 2)).await;
    eventually("both arrive", async || ids(&webhook) == ["a1", "a2"]).await;
}

#[tokio::test]
async fn a_database_without_a_usable_log_says_what_to_do() {
    for (store, remedy) in
        [(Store::Postgres(18), "ALTER SYSTEM SET wal_level = logical;"), (Store::Sqlite, "--capture poll")]
    {
        assert_mentions(
            &App::new(store).await.once("stdout:", &["--capture", "log"]).await.failure(),
            &[remedy],
        );
    }
}
