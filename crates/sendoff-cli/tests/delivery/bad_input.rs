//! A mistake gets an error with its remedy, and no secret shows even at the most verbose log level.

use std::fs;

use testkit::port::Port;
use testkit::scratch::Scratch;
use testkit::{Answer, Event, Kafka, Postgres, Relay, Webhook, eventually};

use crate::arrivals::wait_for_quarantine;
use crate::support::{App, SENDOFF, Store, assert_mentions};

const SECRET: &str = "hush7marker";
const VERBOSE: &[(&str, &str)] = &[("SENDOFF_LOG", "trace")];

#[track_caller]
fn assert_discreet(text: &str) {
    assert!(!text.contains(SECRET), "a secret shows in:\n{text}");
}

/// No word of `command` has a space in it.
async fn assert_refused(command: &str, remedy: &[&str]) {
    let output = Relay::start_with_env(SENDOFF, &Vec::from_iter(command.split(' ')), VERBOSE).wait().await;
    assert_eq!(output.stdout, "", "{command}");
    let error = output.failure();
    assert_mentions(&error, remedy);
    assert_discreet(&error);
}

async fn assert_every_command_refuses(url: &str, remedy: &[&str]) {
    for command in ["status", "tail", "run --once --sink stdout:"] {
        assert_refused(&format!("{command} --database {url}"), remedy).await;
    }
}

on_each_store!(a_database_without_tables_names_init, a_newer_schema_is_left_alone);

async fn a_database_without_tables_names_init(store: Store) {
    let app = App::without_tables(store).await;
    assert_every_command_refuses(&app.url(), &["sendoff init"]).await;
    assert_refused(&format!("run --sink stdout: --database {}", app.url()), &["sendoff init"]).await;
}

async fn a_newer_schema_is_left_alone(store: Store) {
    let app = App::new(store).await;
    app.execute("UPDATE sendoff_meta SET version = 999").await;
    assert_every_command_refuses(&app.url(), &["999", "upgrade sendoff"]).await;
    assert_refused(&format!("init --database {}", app.url()), &["999", "upgrade sendoff"]).await;
    assert_eq!(app.number("SELECT count(*) FROM sendoff_pipelines").await, 0);
}

#[tokio::test]
async fn a_database_that_cannot_be_reached_or_entered_is_named() {
    let (dead, server) = (Port::reserve(), Postgres::shared());
    let address = dead.address().to_string();
    let unreachable = format!("postgres://app:{SECRET}@{address}/shop");
    assert_every_command_refuses(&unreachable, &[&address, "refused", "host and port"]).await;

    server.create_role("forgetful", "another").await;
    let wrong_password = server.database().await.as_role("forgetful", SECRET).url();
    assert_every_command_refuses(&wrong_password, &["authentication failed", "check"]).await;
    let misnamed = format!("postgres://postgres:{SECRET}@{}/shpo", server.address());
    assert_every_command_refuses(&misnamed, &["shpo", "does not exist", "correct the URL"]).await;
}

#[tokio::test]
async fn a_wrong_sqlite_path_is_named_and_left_as_it_was() {
    let dir = Scratch::new("paths");
    let (missing, notes) = (dir.join("missing.db"), dir.join("notes.txt"));
    assert_every_command_refuses(&format!("sqlite:{}", missing.display()), &["missing.db", "sendoff init"])
        .await;
    assert!(!missing.exists());

    let text = "not a database\n".repeat(100);
    fs::write(&notes, &text).unwrap();
    assert_refused(&format!("init --database sqlite:{}", notes.display()), &["notes.txt", "check the path"])
        .await;
    assert_eq!(fs::read_to_string(notes).unwrap(), text);
}

#[tokio::test]
async fn a_misspelt_url_or_option_gets_its_correction() {
    let (app, dead) = (App::new(Store::Sqlite).await, Port::reserve());
    let (at, run) = (dead.address(), format!("run --once --database {}", app.url()));
    let url = format!("postgres://app:{SECRET}@{at}/shop");
    for (command, remedy) in [
        ("status".into(), "--database"),
        (format!("status --database postgress://app:{SECRET}@{at}/shop"), "`postgres`"),
        (format!("status --database postgres:/app:{SECRET}@{at}/shop"), "postgres://user:password@host"),
        (format!("status --database postgres://app:{SECRET}/x@{at}/shop"), "percent-encode"),
        (format!("status --database {url}?sslmod=require"), "`sslmode`"),
        (format!("status --database {url}?sslmode=verify_full"), "`verify-full`"),
        (format!("status --databse {url}"), "--database"),
        (format!("status --databse={url}"), "--database"),
        (format!("status {url}"), "--help"),
        (format!("statsu --database {url}"), "status"),
        (run.clone(), "--sink"),
        (format!("{run} --sink kafak://app:{SECRET}@{at}"), "`kafka`"),
        (format!("{run} --sink {at}"), "kafka"),
        (format!("{run} --sink http://app:{SECRET}@{at}:1/"), "port"),
        (format!("{run} --sink file:"), "file:events.jsonl"),
        (format!("{run} --sink stdout: --format envelop"), "`envelope`"),
        (format!("{run} --sink stdout: --lease soon"), "--lease"),
        (format!("{run} --sink stdout: --lease 0s"), "lease"),
        (format!("{run} --sink stdout: --batch-size 0"), "batch"),
    ] {
        assert_refused(&command, &[remedy]).await;
    }
    assert!(app.status().await.is_null(), "a refused command created a pipeline");
}

#[tokio::test]
async fn a_connection_string_in_libpqs_other_form_does_not_show_its_password() {
    let dead = Port::reserve();
    assert_refused(&format!("status --database host=127.0.0.1 password={SECRET} port={dead}"), &["--help"])
        .await;
}

#[tokio::test]
async fn no_secret_reaches_logs_status_or_stored_errors() {
    let (app, webhook, kafka) = (App::new(Store::Postgres(18)).await, Webhook::start(), Kafka::shared());
    Postgres::shared().create_role("discreet", SECRET).await;
    app.run(&["init", "--relay-role", "discreet"]).await.success();
    kafka.create_topic("secrets", 1, &[("max.message.bytes", "2000")]).await;
    webhook.answer(|request| {
        Answer::status(request.id().parse().unwrap()).body(SECRET).header("location", SECRET)
    });
    let event =
        |id| Event::new(id).topic("secrets").payload(SECRET).headers(format!(r#"{{"token":"{SECRET}"}}"#));
    app.commit(&[
        event("200"),
        event("302"),
        event("400").payload(SECRET.repeat(1000)),
        event("500"),
        event("201").headers(SECRET),
        event("202").headers(format!(r#"{{"{SECRET} ":"{SECRET}\n"}}"#)),
    ])
    .await;

    let (login, dead) = (app.at(app.database().as_role("discreet", SECRET)), Port::reserve());
    let secret_url = |address| format!("http://user:{SECRET}@{address}/{SECRET}?token={SECRET}");
    let sinks = [
        ("default", secret_url(webhook.address())),
        ("dead", secret_url(dead.address())),
        ("kafka", kafka.url()),
    ];
    let relays = sinks
        .map(|(name, sink)| login.start_with_env(&["run", "--pipeline", name, "--sink", &sink], VERBOSE));
    app.wait_for_count("retrying", 2).await;
    wait_for_quarantine(&app, &["400", "201", "202"]).await;
    eventually("Kafka has refused an event", async || app.pipeline("kafka").await["quarantined"] == 2).await;
    eventually("the dead sink is noticed", async || app.pipeline("dead").await["trouble"].is_string()).await;

    for mut relay in relays {
        assert_discreet(&relay.terminate().await.stderr);
    }
    for command in [&["status"][..], &["status", "--json"], &["quarantine", "list", "--json"]] {
        let output = login.start_with_env(command, VERBOSE).wait().await;
        assert_discreet(&output.stderr);
        assert_discreet(&output.success());
    }
    for table in app.column("SELECT relname FROM pg_stat_user_tables WHERE relname <> 'sendoff_events'").await
    {
        assert_discreet(&app.column(&format!("SELECT t::text FROM {table} AS t")).await.join("\n"));
    }
}
