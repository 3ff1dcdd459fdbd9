use serde_json::json;
use testkit::{Event, Relay, Webhook};

use crate::site::*;
use crate::support::*;

on_each_store!(
    a_filter_holds_through_edits_and_runs_without_the_config,
    filters_choose_events_and_status_reports_those_that_none_takes,
    a_template_makes_the_topic_or_holds_the_event,
    widening_a_filter_does_not_call_old_events_delivered,
);

async fn filters_choose_events_and_status_reports_those_that_none_takes(store: Store) {
    let site = Site::new(store).await;
    site.commit(&[
        Event::new("paid").of("a").event_type("order.paid").headers(r#"{"region":"eu-west"}"#),
        Event::new("sent").of("a").event_type("order.sent").headers(r#"{"region":"us-east"}"#),
        Event::new("billed")
            .of("a")
            .event_type("bill.due")
            .topic("billing")
            .headers(r#"{"region":"eu-north"}"#),
        Event::new("stray").event_type("user.joined"),
    ])
    .await;
    let cases: [(&str, &[&str]); 4] = [
        ("topics = ['billing', 'shipping']", &["billed"]),
        ("types = ['order.*']", &["paid", "sent"]),
        ("headers = { region = 'eu-*' }", &["paid", "billed"]),
        ("types = ['order.*']\nheaders.region = 'eu-*'", &["paid"]),
    ];
    let sinks = cases.map(|_| Webhook::start());
    let table =
        |index: usize| format!("[pipelines.p{index}]\nsink = '{}'\n{}\n", sinks[index].url(), cases[index].0);
    let config = Config::of(&site, &(0..cases.len()).map(table).collect::<String>());
    config.run("run --once").await.success();

    for (sink, (filter, expected)) in sinks.iter().zip(cases) {
        assert_eq!(ids(sink), expected, "{filter}");
    }
    let status = config.run("status --json").await.json();
    assert_has(&status["databases"][0], json!({ "unmatched": 1, "unmatched_types": ["user.joined"] }));
    assert_mentions(&site.ok("status").await, &["no pipeline takes 1 event", "user.joined"]);
    assert_eq!(site.state_of("stray").await, "not_matched");
    assert_eq!(site.report("replay --pipeline p0 --since 1h --yes").await["events"], 1);
}

async fn a_template_makes_the_topic_or_holds_the_event(store: Store) {
    let site = Site::new(store).await;
    site.commit(&[Event::new("a1").of("a").headers(r#"{"region":"eu"}"#), Event::new("b1").of("b")]).await;
    let template = "topic_template = '{database}.{header.region}.{topic}.v{event_version}'";
    let config = Config::of(&site, &format!("[pipelines.routed]\nsink = '{}'\n{template}", site.sink.url()));
    assert_mentions(&config.run("run --once").await.failure(), &["header.region"]);

    config.run("quarantine edit b1 --topic by-hand --retry").await.success();
    config.run("run --once").await.success();
    assert_eq!(last_accepted(&site.sink, "a1").header("sendoff-topic"), Some("shop.eu.order.v1"));
    assert_eq!(last_accepted(&site.sink, "b1").header("sendoff-topic"), Some("by-hand"));
}

async fn widening_a_filter_does_not_call_old_events_delivered(store: Store) {
    let site = Site::new(store).await;
    site.commit(&[Event::new("joined").event_type("user.joined"), Event::new("changed")]).await;
    for types in ["'order.*'", "'order.*', 'user.*'"] {
        let pipeline = format!("[pipelines.all]\nsink = '{}'\ntypes = [{types}]", site.sink.url());
        Config::of(&site, &pipeline).run("run --once").await.success();
    }
    let was_sent = ids(&site.sink).contains(&"joined".into());
    assert_eq!(site.state_of("joined").await == "delivered", was_sent);
}

#[tokio::test]
async fn one_process_serves_several_databases_and_commands_choose_among_them() {
    let (shop, billing) = (Site::new(Store::Postgres(18)).await, Site::new(Store::Sqlite).await);
    shop.commit(&series("s", 1)).await;
    billing.commit(&series("b", 1)).await;
    let config = Config::new(&format!(
        "retention = '30 days'
        databases.shop = {{ url = '{}', source = '/{{database}}' }}
        databases.billing = {{ url = '{}', retention = 'forever' }}
        pipelines.both.sink = '{}'
        pipelines.books = {{ sink = '{}', databases = ['billing'] }}",
        shop.url(),
        billing.url(),
        shop.sink.url(),
        billing.sink.url(),
    ));
    config.run("run --once").await.success();
    assert_eq!(sorted(ids(&shop.sink)), ["b1", "s1"]);
    assert_eq!(ids(&billing.sink), ["b1"]);
    assert_eq!(last_accepted(&shop.sink, "s1").header("ce-source"), Some("/shop"));

    let status = config.run("status --json").await.json();
    assert_eq!(column(&status["pipelines"], "database"), ["billing", "billing", "shop"]);
    assert_eq!([0, 1].map(|index| &status["databases"][index]["cleanup"]["retention"]), ["forever", "30d"]);
    assert_mentions(&config.run("events show s1").await.failure(), &["--database", "billing", "shop"]);
    assert_mentions(&config.run("events show s1 --database shp").await.failure(), &["did you mean `shop`"]);
    config.run("events show s1 --database shop").await.success();

    config.run("pipeline pause both").await.success();
    assert_eq!(
        [&shop.pipeline("both").await["paused"], &billing.pipeline("both").await["paused"]],
        [true; 2]
    );
}

#[tokio::test]
async fn secrets_come_from_the_environment_and_from_files_beside_the_config() {
    let site = Site::new(Store::Sqlite).await;
    site.commit(&series("a", 1)).await;
    let sink = format!("{}${{file:token}}/${{UNSET:-fallback}}", site.sink.url());
    let mut config =
        Config::new(&format!("databases.shop.url = '${{SHOP_URL}}'\npipelines.hook.sink = '{sink}'"));
    assert_mentions(&config.run("run --once").await.failure(), &["line 1", "SHOP_URL"]);
    config.env.push(("SHOP_URL", site.url()));
    assert_mentions(&config.run("run --once").await.failure(), &["line 2", "token"]);
    config.run("status").await.success();

    std::fs::write(config.dir.join("token"), "abc\r\n").unwrap();
    config.run("run --once").await.success();
    assert_eq!(last_accepted(&site.sink, "a1").uri.path(), "/abc/fallback");
}

#[tokio::test]
async fn a_config_from_windows_is_found_by_its_variable_and_its_paths_count_from_its_folder() {
    let config = Config::new(
        "\u{feff}[databases.shop]\r\nurl = \"sqlite:shop.db\"\r\n[pipelines.log]\r\nsink = \"file:out.jsonl\"\r\n",
    );
    for command in ["init", "run --once"] {
        let path = config.path();
        let env = [("SENDOFF_CONFIG", path.to_str().unwrap())];
        Relay::start_with_env(SENDOFF, &words(command), &env).wait().await.success();
    }
    assert!(config.dir.join("shop.db").exists());
}

#[tokio::test]
async fn an_error_points_at_its_line_and_suggests_the_spelling_but_echoes_no_secret() {
    let start = "[databases.shop]\nurl = 'sqlite:shop.db'\n[pipelines.good]\nsink = 'stdout:'\n\n";
    let config = Config::new("");
    for (mistake, line, advice) in [
        ("batchsize = 10", 6, "did you mean `batch_size`"),
        ("[pipeline.other]", 6, "did you mean `pipelines`"),
        ("format = 'envelop'", 6, "did you mean `envelope`"),
        ("start = 'earlyest'", 6, "did you mean `earliest`"),
        ("databases = ['shpo']", 6, "did you mean `shop`"),
        ("topic_template = '{agregate_type}'", 6, "did you mean `aggregate_type`"),
        ("types = [\n'a',\n'${UNSET}']", 8, "UNSET"),
        ("types = []", 6, "leave the line out"),
        ("topics = 'hunter2'", 6, "list"),
        ("shards = 100", 6, "1 to 64"),
        ("poll_interval = 50", 6, "unit"),
        ("[pipelines.other]\ntypes = ['a']", 6, "sink"),
        ("[pipelines.other]\nsink = 'htps://user:hunter2@127.0.0.1/hunter2'", 7, "did you mean `http"),
        ("[pipelines.other]\nsink = 'http://user:hunter2@127.0.0.1:port/'", 7, "malformed"),
        ("[databases.other]\nurl = 'postgress://user:hunter2@127.0.0.1/shop'", 7, "did you mean `postgres`"),
        ("[databases.other]\nurl = 'postgres://user:hunter2/hunter2@127.0.0.1/shop'", 7, "percent-encode"),
        ("[databases.other]\nurl = 'postgres://user:hunter2@127.0.0.1/shop", 7, "string"),
        ("[databases.other]\nurl = postgres://user:hunter2@127.0.0.1/shop", 7, ""),
        ("[databases]\nother = 'postgres://user:hunter2@127.0.0.1/shop'", 7, "[databases.NAME]"),
        ("[databases.other]\nurl = 'sqlite:b.db'\narchive = 's4://bucket'", 8, "s3"),
    ] {
        config.write(&format!("{start}{mistake}\n"));
        let error = config.run("run --once").await.failure();
        assert_mentions(&error, &[&format!("sendoff.toml, line {line}:"), advice]);
        assert_hides(&error, "hunter2");
    }
}

async fn a_filter_holds_through_edits_and_runs_without_the_config(store: Store) {
    let site = Site::new(store).await;
    site.commit(&[Event::new("unreadable").headers("tenant: b")]).await;
    let config =
        Config::of(&site, &format!("[pipelines.a]\nsink = '{}'\nheaders.tenant = 'a'", site.sink.url()));
    config.run("run --once").await.failure();
    site.ok(r#"quarantine edit unreadable --headers {"tenant":"b"} --retry"#).await;
    let of = |tenant| Event::new(tenant).headers(json!({ "tenant": tenant }).to_string());
    site.commit(&[of("a"), of("b")]).await;
    assert_mentions(&site.try_to_deliver(&["--pipeline", "a"]).await.failure(), &["does not fit"]);
    assert_eq!(ids(&site.sink), ["a"]);
}
