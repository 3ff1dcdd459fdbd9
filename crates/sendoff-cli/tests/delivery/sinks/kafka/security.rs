//! Kafka as managed services run it: TLS, SASL, and the client's other settings.

use std::process::Command;
use std::sync::LazyLock;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::json;
use testkit::moto::{self, Moto};
use testkit::process::run;
use testkit::scratch::Scratch;
use testkit::{Answer, Certificates, Event, Kafka, Webhook, eventually};

use super::Topic;
use crate::sinks::brokers::{assert_admitted, assert_locked_out, fresh_name, to};
use crate::sinks::official::{Stored, check_formats};
use crate::sinks::{Destination, commit};
use crate::support::{App, Store, assert_mentions, series};

static FILES: LazyLock<Certificates> = LazyLock::new(Certificates::loopback);

/// It creates no topic by itself, so each admitted relay also shows that `--create-missing` logs in.
static SECURED: LazyLock<Kafka> = LazyLock::new(|| Kafka::start_secured(&FILES, "relay", "s3cret"));

fn with_sasl(login: &str, options: &str) -> String {
    format!("kafkas://{login}{}?{}&{options}", SECURED.listener("SASL"), FILES.trusting())
}

/// A token without a signature, which is what the broker's built-in validator takes.
fn token(seconds: i64) -> String {
    let now = jiff::Timestamp::now().as_second();
    let parts = [json!({ "alg": "none" }), json!({ "sub": "relay", "iat": now - 100, "exp": now + seconds })];
    parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".") + "."
}

#[tokio::test]
async fn tls_is_verified_both_ways() {
    let url = |options: &str| format!("kafkas://{}?{options}", SECURED.listener("MUTUAL"));
    let [mutual, untrusting, anonymous] = [&FILES.mutual(), "", &FILES.trusting()].map(url);
    let misnamed = mutual.replace("127.0.0.1", "localhost") + "&broker.address.family=v4";
    tokio::join!(
        assert_admitted(&mutual),
        assert_locked_out(&untrusting, "ca_file"),
        assert_locked_out(&anonymous, "cannot reach Kafka"),
        assert_locked_out(&misnamed, "certificate verify failed"),
    );
}

#[tokio::test]
async fn a_password_logs_in_by_plain_or_scram() {
    for options in ["", "sasl=scram-sha-256", "sasl=SCRAM-SHA-512"] {
        assert_admitted(&with_sasl("relay:s3cret@", options)).await;
    }
    assert_locked_out(&with_sasl("relay:s3cret2@", "sasl=scram-sha-512"), "authentication").await;
}

#[tokio::test]
async fn a_refused_token_is_read_again_from_its_file() {
    let (app, dir, topic) = (App::new(Store::Sqlite).await, Scratch::new("token"), fresh_name());
    let url = with_sasl("", &format!("sasl=oauthbearer&token_file={}", dir.join("token").display()));
    std::fs::write(dir.join("token"), token(-50)).unwrap();
    app.commit(&to(&topic, series("a", 2))).await;
    SECURED.create_topic(&topic, 1, &[]).await;
    let _relay = app.relay(&url, &[]);
    assert_mentions(&app.wait_for_trouble().await, &["authentication"]);
    std::fs::write(dir.join("token"), token(600) + "\n").unwrap();
    app.ledger.wait_for_all(async || SECURED.deliveries(&topic).await).await;
}

#[tokio::test]
async fn tokens_from_an_endpoint_are_renewed_as_they_expire() {
    let (app, issuer, topic) = (App::new(Store::Sqlite).await, Webhook::start(), fresh_name());
    issuer.answer(|_| Answer::ok().body(&json!({ "access_token": token(4), "expires_in": 4 }).to_string()));
    let url = with_sasl("id:s3cret@", &format!("sasl=oauthbearer&scope=write&token_url={}", issuer.url()));
    SECURED.create_topic(&topic, 1, &[]).await;
    let _relay = app.relay(&url, &[]);
    for (aggregate, tokens) in [("a", 1), ("b", 4)] {
        eventually("so many tokens are issued", async || issuer.requests().len() >= tokens).await;
        app.commit(&to(&topic, series(aggregate, 2))).await;
        app.ledger.wait_for_all(async || SECURED.deliveries(&topic).await).await;
    }
    let request = &issuer.requests()[0];
    assert_eq!(request.header("authorization"), Some("Basic aWQ6czNjcmV0"));
    assert_eq!(request.body, "grant_type=client_credentials&scope=write");
}

/// No broker but Amazon's takes this token. So it is caught on its way to ours, and made again by botocore.
#[tokio::test]
async fn the_token_for_msk_is_what_botocore_would_sign() {
    const SIGN_AGAIN: &str = r#"
import sys
from urllib.parse import parse_qsl, urlsplit
from botocore.auth import SigV4QueryAuth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
given = dict(parse_qsl(urlsplit(sys.argv[1]).query))
request = AWSRequest("GET", "https://kafka.us-east-1.amazonaws.com/", params={"Action": "kafka-cluster:Connect"})
request.context["timestamp"] = given["X-Amz-Date"]
auth = SigV4QueryAuth(Credentials("testing", "testing"), "kafka-cluster", "us-east-1", int(given["X-Amz-Expires"]))
auth._modify_request_before_signing(request)
print(auth.signature(auth.string_to_sign(request, auth.canonical_request(request)), request), end="")
"#;
    let (app, tap) = (App::new(Store::Sqlite).await, testkit::Proxy::start(SECURED.listener("OPEN")));
    tap.record();
    let url = format!("kafka://{}?sasl=aws-msk-iam&security.protocol=sasl_plaintext", tap.address());
    let _relay = app.start_with_env(&["run", "--sink", &url], &Moto::shared().env());
    let offered = || {
        let sent = String::from_utf8_lossy(&tap.recorded()).into_owned();
        Some(sent.split_once("auth=Bearer ")?.1.split_once('\u{1}')?.0.to_owned())
    };
    eventually("the relay offers a token", async || offered().is_some()).await;
    let signed = String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(offered().unwrap()).unwrap()).unwrap();
    let signature = run(Command::new(moto::python()).args(["-c", SIGN_AGAIN, &signed])).unwrap();
    assert_mentions(
        &signed,
        &["https://kafka.us-east-1.amazonaws.com/?", &format!("X-Amz-Signature={signature}")],
    );
}

#[tokio::test]
async fn every_compression_makes_a_topic_smaller() {
    let app = App::new(Store::Sqlite).await;
    // The broker measures a batch as it arrives, so this body fits only if it is compressed.
    let topic = Topic::with(1, &[("max.message.bytes", "20000")]).await;
    commit(&app, &topic, [Event::new("long").payload("x".repeat(100_000))]).await;
    for codec in ["gzip", "snappy", "lz4", "zstd"] {
        let url = format!("{}?compression={codec}&client.id=passed-on", topic.url());
        app.once(&url, &["--pipeline", codec]).await.success();
    }
    assert_mentions(&app.once(&topic.url(), &[]).await.failure(), &["max.message.bytes"]);
    assert_eq!(app.ledger.wait_for_all(async || topic.deliveries().await).await.duplicates, 3);
}

#[tokio::test]
async fn an_empty_payload_is_a_tombstone_only_on_request() {
    let (app, topic) = (App::new(Store::Sqlite).await, Topic::with(1, &[]).await);
    commit(&app, &topic, [Event::new("gone").of("a").payload(""), Event::new("keyless").payload("")]).await;
    app.once(&topic.url(), &[]).await.success();
    app.once(&topic.url(), &["--pipeline", "asked", "--sink-option", "tombstones=true"]).await.success();
    let records = Kafka::shared().records(&topic.name).await;
    let nulls = Vec::from_iter(records.iter().filter(|record| record.payload.is_none()));
    assert_eq!((records.len(), nulls.len()), (4, 1));
    assert!(nulls[0].offset >= 2 && nulls[0].header("ce_id") == Some("gone"));
}

#[tokio::test]
async fn every_format_is_understood() {
    let topic = Topic::with(1, &[]).await;
    let stored = |record: testkit::kafka::Record| Stored {
        headers: record
            .headers
            .into_iter()
            .map(|(name, value)| (name, String::from_utf8(value).unwrap()))
            .collect(),
        body: record.payload.unwrap(),
    };
    let all = async || Kafka::shared().records(&topic.name).await.into_iter().map(stored).collect();
    check_formats(&topic, Some("kafka"), all).await;
}
