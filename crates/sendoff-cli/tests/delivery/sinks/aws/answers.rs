//! Against a scripted endpoint: partial failures, refusals and the signature itself.

use std::process::Command;

use serde_json::{Value, json};
use testkit::moto::{self, Moto};
use testkit::process::run;
use testkit::scratch::Scratch;
use testkit::webhook::Request;
use testkit::{Answer, Relay, Webhook};

use crate::arrivals::assert_nothing_is_blamed;
use crate::support::{App, Store, assert_mentions, series};

const SQS: &str = "sqs";
const SNS: &str = "sns";

/// Signs a request again with AWS's own library, at the time and over the headers that it names.
const SIGN_AGAIN: &str = r#"
import json, sys
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
url, headers, body, secret = sys.argv[1], json.loads(sys.argv[2]), sys.argv[3].encode(), sys.argv[4]
signed = headers["authorization"].split("SignedHeaders=")[1].split(",")[0].split(";")
request = AWSRequest("POST", url, {name: headers[name] for name in signed}, body)
request.context["timestamp"] = headers["x-amz-date"]
auth = SigV4Auth(Credentials("", secret), "sqs", "eu-west-1")
assert headers["x-amz-content-sha256"] == auth.payload(request)
print(auth.signature(auth.string_to_sign(request, auth.canonical_request(request)), request), end="")
"#;

fn relay(app: &App, service: &str, endpoint: &Webhook) -> Relay {
    let url = format!("{service}://jobs.fifo?account=1&endpoint={}", endpoint.url());
    app.start_with_env(&["run", "--sink", &url], &Moto::shared().env())
}

/// The events in a batch, by their payloads, which name them.
fn events_in(request: &Request) -> Vec<&'static str> {
    let body = String::from_utf8_lossy(&request.body).replace("%22", "\\\"");
    let mut found = Vec::from_iter(
        ["a1", "a2", "b1", "b2", "c1"]
            .into_iter()
            .filter_map(|id| Some((body.find(&format!("\\\"{id}\\\""))?, id))),
    );
    found.sort();
    found.into_iter().map(|(_, id)| id).collect()
}

/// An answer in either protocol, with the ids of entries. To `GetQueueUrl` it gives a URL.
fn outcome(service: &str, successful: &[usize], failed: &[usize]) -> Answer {
    let member = |id: &usize| format!("<member><Id>{id}</Id><Code>InternalError</Code></member>");
    let xml = |ids: &[usize]| ids.iter().map(member).collect::<String>();
    let list = |ids: &[usize]| {
        Value::from_iter(ids.iter().map(|id| json!({ "Id": id.to_string(), "Code": "InternalError" })))
    };
    Answer::ok().body(&match service {
        SQS => json!({ "QueueUrl": "jobs.fifo", "Successful": list(successful), "Failed": list(failed) })
            .to_string(),
        _ => format!(
            "<R><PublishBatchResult><Successful>{}</Successful><Failed>{}</Failed></PublishBatchResult></R>",
            xml(successful),
            xml(failed)
        ),
    })
}

async fn a_failed_or_missing_entry_is_retried_before_its_successors(service: &'static str) {
    let (app, endpoint) = (App::new(Store::Sqlite).await, Webhook::start());
    endpoint.answer(move |request| match events_in(request)[..] {
        ["a1", "b1", "c1"] => outcome(service, &[2], &[0]),
        _ => outcome(service, &[0, 1, 2], &[]),
    });
    app.commit(&[series("a", 2), series("b", 2), series("c", 1)].concat()).await;
    let _relay = relay(&app, service, &endpoint);
    app.wait_for_count("delivered", 5).await;
    let sent = Vec::from_iter(endpoint.requests().iter().flat_map(events_in));
    let of = |aggregate| Vec::from_iter(sent.iter().copied().filter(|id| id.starts_with(aggregate)));
    assert_eq!([of("a"), of("b"), of("c")], [&["a1", "a1", "a2"][..], &["b1", "b1", "b2"], &["c1"]]);
}

cases!(a_failed_or_missing_entry_is_retried_before_its_successors: sqs = SQS, sns = SNS);

async fn a_refusal_blames_no_event_and_quotes_only_its_code((service, code, body): (&str, &str, &str)) {
    let (app, endpoint, body) = (App::new(Store::Sqlite).await, Webhook::start(), body.replace("CODE", code));
    endpoint.answer(move |_| Answer::status(400).body(&body));
    app.commit(&series("a", 2)).await;
    let relay = relay(&app, service, &endpoint);
    assert_mentions(&app.wait_for_trouble().await, &[code]);
    assert_nothing_is_blamed(&app).await;
    assert!(!relay.stderr().contains("s3cret"));
}

cases!(a_refusal_blames_no_event_and_quotes_only_its_code:
    sqs = (SQS, "RequestThrottled", r#"{"__type":"com.amazonaws.sqs#CODE","message":"s3cret"}"#),
    sns = (SNS, "InvalidClientTokenId", "<R><Error><Code>CODE</Code><Message>s3cret</Message></Error></R>")
);

#[tokio::test]
async fn the_chain_finds_credentials_and_botocore_agrees_with_the_signature() {
    let (app, endpoint, dir) = (App::new(Store::Sqlite).await, Webhook::start(), Scratch::new("aws"));
    let granted = r#"{"Version":1,"AccessKeyId":"granted","SecretAccessKey":"granted-secret","Token":"t",
        "Expiration":"2999-01-01T00:00:00Z"}"#;
    endpoint.answer(move |request| match request.uri.path() {
        "/role" => Answer::ok().body(granted),
        _ => outcome("sqs", &[0], &[]),
    });
    let (config, printed) =
        (dir.join("config").display().to_string(), dir.join("granted").display().to_string());
    std::fs::write(&printed, granted).unwrap();
    let profiles = format!(
        "[profile keys]\naws_access_key_id=filed\naws_secret_access_key=filed-secret\n\
        [profile program]\ncredential_process=cat {printed}\n"
    );
    std::fs::write(&config, profiles).unwrap();
    app.commit(&series("a", 1)).await;

    let (url, role) = (endpoint.url(), endpoint.url() + "role");
    let always = [
        ("AWS_ENDPOINT_URL_SQS", &*url),
        ("AWS_EC2_METADATA_DISABLED", "true"),
        ("AWS_REGION", "eu-west-1"),
        ("AWS_CONFIG_FILE", &config),
        ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null"),
    ];
    let ways: [(&str, &[_]); 4] = [
        ("given", &[("AWS_ACCESS_KEY_ID", "given"), ("AWS_SECRET_ACCESS_KEY", "given-secret")]),
        ("filed", &[("AWS_PROFILE", "keys")]),
        ("granted", &[("AWS_PROFILE", "program")]),
        ("granted", &[("AWS_CONTAINER_CREDENTIALS_FULL_URI", &role)]),
    ];
    for (number, (key, variables)) in ways.into_iter().enumerate() {
        let args = ["run", "--once", "--sink", "sqs://", "--pipeline", &number.to_string()];
        app.start_with_env(&args, &[&always, variables].concat()).wait().await.success();
        let request = endpoint.requests().pop().unwrap();
        let headers = Value::from_iter(
            request.headers.iter().map(|(name, value)| (name.as_str(), value.to_str().unwrap())),
        );
        let arguments =
            [&url, &headers.to_string(), str::from_utf8(&request.body).unwrap(), &format!("{key}-secret")];
        let signature = run(Command::new(moto::python()).args(["-c", SIGN_AGAIN]).args(arguments)).unwrap();
        let expected = [&*format!("Credential={key}/"), &format!("Signature={signature}")];
        assert_mentions(request.header("authorization").unwrap(), &expected);
    }
    let _relay = app.start_with_env(&["run", "--sink", "sqs://"], &always);
    assert_mentions(&app.wait_for_trouble().await, &["no usable AWS credentials"]);
}
