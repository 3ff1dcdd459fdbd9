//! What a webhook's receiver relies on: signatures, logins, TLS and timeouts.

use std::time::Duration;

use sendoff::Secrets;
use testkit::webhook::Request;
use testkit::{Answer, Certificates, Event, Webhook, eventually};

use super::Destination;
use super::brokers::{assert_admitted, assert_locked_out, wait_for_failure};
use super::official::{Stored, ask, check_formats};
use super::webhook::Endpoint;
use crate::support::{App, Store, assert_mentions, series};

const OLD: &str = "whsec_dGhlIG9sZCBzZWNyZXQgb2YgdGhlc2UgdGVzdHM=";
const NEW: &str = "whsec_+/+/dGhlIG5ldyBzZWNyZXQgb2YgdGhlc2UgdGVzdHM=";
const OTHER: &str = "whsec_c29tZW9uZSBlbHNlJ3Mgc2VjcmV0IGVudGlyZWx5";

fn stored(request: &Request) -> Stored {
    let headers =
        request.headers.keys().map(|name| (name.to_string(), request.header(name.as_str()).unwrap().into()));
    Stored { headers: headers.collect(), body: request.body.to_vec() }
}

#[tokio::test]
async fn every_format_is_understood() {
    let endpoint = Endpoint::open().await;
    check_formats(&endpoint, Some("http"), async || endpoint.webhook.accepted().iter().map(stored).collect())
        .await;
}

#[tokio::test]
async fn each_try_is_signed_afresh_with_every_secret() {
    let (app, webhook) = (App::new(Store::Sqlite).await, Webhook::start());
    let mut refusal = Some(Answer::status(503).header("retry-after", "1"));
    webhook.answer(move |_| refusal.take().unwrap_or_else(Answer::ok));
    app.commit(&[Event::new("a.1").headers(r#"{"webhook-id":"forged","Idempotency-Key":"forged"}"#)]).await;
    let url = format!("{}#secret={NEW},{OLD}", webhook.url());
    app.once(&url, &[]).await.success();
    app.run(&["replay", "--id", "a.1", "--yes"]).await.success();
    app.once(&url, &[]).await.success();

    let tries = Vec::from_iter(webhook.requests().iter().map(stored));
    for (secret, is_valid) in [(OLD, true), (NEW, true), (OTHER, false)] {
        assert_eq!(ask("verify", secret, &tries), [is_valid; 3]);
        let secrets: Secrets = secret.parse().unwrap();
        assert_eq!(secrets.verify(tries[0].headers.iter().cloned(), &tries[0].body).is_ok(), is_valid);
    }
    let all = |name| [0, 1, 2].map(|index| tries[index].header(name).unwrap());
    assert_eq!(all("webhook-id"), ["a%2E1"; 3]);
    assert_eq!(all("idempotency-key"), ["a.1"; 3]);
    let times = all("webhook-timestamp");
    assert!(times[0] < times[1]);
}

#[tokio::test]
async fn logins_are_sent_and_options_are_not() {
    let webhook = Webhook::start();
    let address = webhook.address();
    assert_admitted(&format!("http://me:s3cret@{address}/in?timeout=theirs#header.X-Key=a%20b")).await;
    assert_admitted(&format!("http://{address}/#token=s3cret")).await;
    let requests = webhook.requests();
    assert_eq!(
        (requests[0].uri.to_string(), requests[0].header("x-key")),
        ("/in?timeout=theirs".into(), Some("a b"))
    );
    assert_eq!(
        [0, 2].map(|n| requests[n].header("authorization").unwrap()),
        ["Basic bWU6czNjcmV0", "Bearer s3cret"]
    );
}

#[tokio::test]
async fn tls_is_verified() {
    let (files, misnamed) = (Certificates::loopback(), Certificates::issue(&["elsewhere.test"]));
    let [webhook, impostor] = [&files, &misnamed].map(Webhook::start_tls);
    assert_admitted(&format!("https://{}/#{}", webhook.address(), files.trusting())).await;
    assert_locked_out(&format!("https://{}/#token=s3cret", webhook.address()), "ca_file").await;
    assert_locked_out(&format!("https://{}/#{}", impostor.address(), misnamed.trusting()), "not valid for")
        .await;
    assert_eq!((webhook.requests().len(), impostor.requests().len()), (2, 0));
}

#[tokio::test]
async fn a_hung_aggregate_delays_no_other_and_connections_are_kept() {
    let (app, webhook) = (App::new(Store::Sqlite).await, Webhook::start());
    webhook.answer(|request| match request.id() {
        "hung1" => Answer::never(),
        _ => Answer::ok().after(Duration::from_millis(50)),
    });
    let others = (0..10).flat_map(|number| series(&format!("o{number}-"), 10));
    app.commit(&Vec::from_iter(series("hung", 2).into_iter().chain(others))).await;
    let _relay = app.relay(&format!("{}#timeout=10min", webhook.url()), &[]);
    eventually("all others have arrived", async || webhook.accepted().len() == 100).await;
    let requests = webhook.requests();
    assert_eq!(requests.len(), 101);
    assert!(
        std::collections::HashSet::<_>::from_iter(requests.iter().map(|request| request.peer)).len() <= 22
    );
}

#[tokio::test]
async fn a_request_ends_at_its_timeout() {
    let (app, webhook) = (App::new(Store::Sqlite).await, Webhook::start());
    webhook.answer(|_| Answer::never());
    app.commit(&series("a", 1)).await;
    let _relay = app.relay(&format!("{}#timeout=900ms", webhook.url()), &[]);
    assert_mentions(&wait_for_failure(&app, "a1").await, &["no answer within 900ms"]);
}
