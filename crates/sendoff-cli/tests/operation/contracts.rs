//! Contracts: the relay holds what breaks one, and `contracts check` fails on an incompatible change.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use testkit::relay::Output;
use testkit::scratch::Scratch;
use testkit::{Event, Relay};

use crate::site::{Config, NONE, Site, assert_has, assert_hides, ids, sorted, words};
use crate::support::{SENDOFF, Store, assert_mentions};

on_each_store!(a_violation_is_quarantined_and_checked_again_on_retry_and_edit);

const FILE: &str = "order.changed.v1.json";

fn schema(cents: &str) -> Value {
    json!({ "type": "object", "properties": { "cents": { "type": cents } }, "required": ["cents"] })
}

fn folder(files: &[(&str, Value)]) -> Scratch {
    let dir = Scratch::new("contracts");
    files.iter().for_each(|(name, schema)| fs::write(dir.join(name), schema.to_string()).unwrap());
    dir
}

/// `a1` breaks the contract, `a2` and `b1` keep it, and `c1` has none.
async fn with_a_violation(store: Store) -> Site {
    let site = Site::new(store).await;
    let event = |id: &str, payload| Event::new(id).of(&id[..1]).payload(payload);
    site.insert(&[
        event("a1", r#"{"cents":"secret"}"#),
        event("a2", r#"{"cents":2}"#),
        event("b1", r#"{"cents":3,"extra":true}"#),
        event("c1", "[]").event_type("order.noted"),
    ])
    .await;
    site
}

async fn a_violation_is_quarantined_and_checked_again_on_retry_and_edit(store: Store) {
    let (site, contracts) = (with_a_violation(store).await, folder(&[(FILE, schema("integer"))]));
    let checked = ["--contracts", contracts.to_str().unwrap()];
    let stays_held = async |problem: &str| {
        let log = site.try_to_deliver(&checked).await.failure();
        assert_hides(&log, "secret");
        let [held] = &site.quarantine().await[..] else { panic!("one event is quarantined") };
        assert_has(held, json!({ "event_id": "a1", "state": "quarantined", "waiting": 1 }));
        assert_mentions(held["error"].as_str().unwrap(), &["order.changed version 1 breaks", problem]);
        assert_eq!(sorted(ids(&site.sink)), ["b1", "c1"]);
    };
    stays_held(r#"$.cents is not of type "integer""#).await;
    site.ok("quarantine retry a1").await;
    stays_held(r#"$.cents is not of type "integer""#).await;
    site.ok("quarantine edit a1 --retry --payload {}").await;
    stays_held("required").await;

    site.ok(r#"quarantine edit a1 --retry --payload {"cents":1}"#).await;
    assert_eq!(site.deliver(&checked).await, ["a1", "a2"]);
}

#[tokio::test]
async fn a_retry_goes_through_once_the_contract_allows_it() {
    let (site, contracts) = (with_a_violation(Store::Sqlite).await, folder(&[(FILE, schema("integer"))]));
    let checked = ["--contracts", contracts.to_str().unwrap()];
    site.try_to_deliver(&checked).await.failure();

    fs::write(contracts.join(FILE), r#"{"required":["cents"]}"#).unwrap();
    site.ok("quarantine retry a1").await;
    assert_eq!(site.deliver(&checked).await, ["a1", "a2"]);
}

#[tokio::test]
async fn a_config_names_them_for_one_pipeline_and_from_its_own_folder() {
    let site = with_a_violation(Store::Sqlite).await;
    let (strict, lax) = (site.sink.url(), testkit::Webhook::start());
    let pipelines = format!(
        "[pipelines.strict]\nsink = '{strict}'\ncontracts = 'schemas'\n[pipelines.lax]\nsink = '{}'",
        lax.url()
    );
    let config = Config::of(&site, &pipelines);
    assert_mentions(&config.run("run --once").await.failure(), &["sendoff.toml", "schemas"]);
    assert_eq!(ids(&lax), NONE);

    fs::create_dir(config.dir.join("schemas")).unwrap();
    fs::write(config.dir.join("schemas").join(FILE), schema("integer").to_string()).unwrap();
    assert_mentions(&config.run("run --once").await.failure(), &["pipeline strict", "$.cents"]);
    assert_eq!(sorted(ids(&site.sink)), ["b1", "c1"]);
    assert_eq!(sorted(ids(&lax)), ["a1", "a2", "b1", "c1"]);
}

#[tokio::test]
async fn a_bad_contract_stops_the_relay_before_it_delivers() {
    let site = with_a_violation(Store::Sqlite).await;
    for (name, schema, problem) in
        [("order.json", schema("integer"), "TYPE.vN.json"), (FILE, schema("whole"), "JSON Schema")]
    {
        let contracts = folder(&[(name, schema)]);
        let refusal = site.try_to_deliver(&["--contracts", contracts.to_str().unwrap()]).await.failure();
        assert_mentions(&refusal, &[name, problem]);
    }
    assert_eq!(ids(&site.sink), NONE);
}

async fn check(old: &Path, new: &Path, options: &str) -> Output {
    let folders = [old, new].map(|dir| dir.to_str().unwrap());
    Relay::run(SENDOFF, &[&["contracts", "check"], &folders[..], &words(options)].concat()).await
}

#[tokio::test]
async fn check_fails_on_an_incompatible_change_unless_it_has_a_new_version() {
    let published = json!({ "properties": { "cents": { "type": "integer" } } });
    let old = folder(&[(FILE, published.clone())]);
    let removed = json!({ "properties": {} });
    let retyped = json!({ "properties": { "cents": { "type": "string" } } });
    let required = json!({ "properties": { "cents": { "type": "integer" } }, "required": ["cents"] });
    for changed in [removed, retyped, required] {
        let in_place = folder(&[(FILE, changed.clone())]);
        let refused = check(&old, &in_place, "").await;
        assert_mentions(&refused.stdout, &["order.changed", "$.cents"]);
        assert_mentions(&refused.failure(), &["1 incompatible change", "add new ones"]);

        let refused = check(&old, &in_place, "--json").await;
        let changes: Value = serde_json::from_str(&refused.stdout).unwrap();
        assert_has(
            &changes[0],
            json!({ "event_type": "order.changed", "event_version": 1, "path": "$.cents" }),
        );
        refused.failure();

        let versioned = folder(&[(FILE, published.clone()), ("order.changed.v2.json", changed)]);
        assert_eq!(check(&old, &versioned, "--json").await.json(), json!([]));
    }

    let extended = json!({ "properties": { "cents": { "type": "integer" }, "note": { "type": "string" } } });
    let passed = check(&old, &folder(&[(FILE, extended)]), "").await.success();
    assert_mentions(&passed, &["No incompatible change to 1 contract"]);
    assert_mentions(&check(&old, &folder(&[]), "").await.failure(), &["1 incompatible change"]);
    assert_mentions(&check(&old.join("typo"), &old, "").await.failure(), &["typo"]);
}
