//! What `import debezium` takes and refuses.

use serde_json::json;
use testkit::Relay;
use testkit::relay::Output;

use crate::support::{App, SENDOFF, Store, assert_mentions, series};

pub async fn import(connector: &str, sink: &str) -> Output {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, connector).unwrap();
    Relay::run(SENDOFF, &["import", "debezium", file.path().to_str().unwrap(), "--sink", sink]).await
}

fn connector(changes: &[(&str, &str)]) -> String {
    let mut config = json!({
        "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
        "plugin.name": "pgoutput",
        "tasks.max": 1,
        "database.hostname": "127.0.0.1",
        "database.user": "app",
        "database.password": "${file:/secrets:password}",
        "database.dbname": "shop",
        "table.include.list": "public\\.outbox",
        "transforms": "outbox",
        "transforms.outbox.type": "io.debezium.transforms.outbox.EventRouter",
    });
    changes.iter().for_each(|(name, value)| config[name] = json!(value));
    json!({ "name": "shop outbox", "config": config }).to_string()
}

#[tokio::test]
async fn json_is_imported_with_notes_on_what_was_assumed_or_left() {
    let config = import(&connector(&[]), "stdout:").await.success();
    let url = "postgres://app:${DATABASE_PASSWORD}@127.0.0.1:5432/shop";
    assert_mentions(
        &config,
        &[url, "[pipelines.shop-outbox]", "\"public.outbox\"", "tasks.max", "CHECK: value.converter"],
    );
}

#[tokio::test]
async fn every_option_that_cannot_be_reproduced_is_refused_by_name() {
    let options = [
        ("value.converter", "io.confluent.connect.avro.AvroConverter"),
        ("header.converter", "org.apache.kafka.connect.json.JsonConverter"),
        ("transforms.outbox.table.op.invalid.behavior", "fatal"),
        ("transforms.outbox.route.topic.regex", "(?=a).*"),
        ("transforms.outbox.table.fields.additional.placement", "type:footer"),
        ("transforms.outbox.predicate", "isOutbox"),
        ("table.include.list", "public.outbox_.*"),
        ("snapshot.mode", "always"),
        ("time.precision.mode", "connect"),
        ("producer.override.partitioner.class", "Custom"),
    ];
    let refusal = import(&connector(&[&options[..], &[("transforms", "outbox,mask")]].concat()), "stdout:")
        .await
        .failure();
    assert_mentions(&refusal, &options.map(|option| option.0.trim_start_matches("transforms.outbox.")));
    assert_mentions(&refusal, &["transforms.mask"]);
}

#[tokio::test]
async fn the_format_works_on_sendoffs_own_table_and_any_sink() {
    let (app, webhook) = (App::new(Store::Sqlite).await, testkit::Webhook::start());
    app.commit(&series("a", 1)).await;
    assert_mentions(&app.once("stdout:", &["--format", "debezium"]).await.success(), &["outbox.event.order"]);
    app.once(&webhook.url(), &["--format", "debezium", "--pipeline", "hook"]).await.success();
    let request = &webhook.accepted()[0];
    assert_eq!((request.header("id"), &request.body[..]), (Some("a1"), &br#"{"id":"a1"}"#[..]));
}
