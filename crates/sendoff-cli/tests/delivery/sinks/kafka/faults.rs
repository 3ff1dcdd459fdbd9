//! A broker that is down, silent or erratic.

use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::mocking::MockCluster;
use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};
use testkit::wait::DEADLINE;
use testkit::{Event, Kafka, Workload, eventually};

use super::Topic;
use crate::arrivals::{assert_nothing_is_blamed, wait_for_quarantine};
use crate::sinks::{Destination, commit};
use crate::support::{App, Store, assert_mentions, series};

#[tokio::test]
async fn a_missing_topic_and_a_restart_of_the_broker_are_waited_out() {
    let mut kafka = Kafka::start(&[("auto.create.topics.enable", "false")]);
    kafka.create_topic("order", 3, &[]).await;
    let app = App::new(Store::Postgres(18)).await;
    app.commit(&Vec::from_iter(series("early", 5).into_iter().map(|event| event.topic("missing")))).await;
    app.commit(&series("b", 5)).await;
    let _relay = app.relay(&kafka.url(), &[]);
    app.wait_for_count("delivered", 5).await;
    eventually("the event is held", async || !app.quarantine().await.is_empty()).await;
    assert_mentions(&app.quarantine().await[0]["error"].to_string(), &["missing", "create"]);
    kafka.create_topic("missing", 1, &[]).await;
    app.wait_for_count("pending", 0).await;

    let workload = Workload { transactions: 300, pause: Duration::from_millis(30), ..Workload::default() };
    let writers = workload.start(&app, &app.ledger).await;
    eventually("events flow", async || kafka.records("order").await.len() > 20).await;
    kafka.restart();
    writers.stop().await;
    app.commit(&series("late", 5)).await;
    app.wait_for_count("pending", 0).await;
    app.ledger
        .judge(&[kafka.deliveries("missing").await, kafka.deliveries("order").await].concat())
        .assert_clean();
}

#[tokio::test]
async fn swallowed_acknowledgements_end_in_a_new_client_and_order_holds() {
    let (app, mut topic) = (App::new(Store::Postgres(18)).await, Topic::open().await);
    let proxy = topic.proxy().await;
    let events = series("a", 600);
    let _relay = topic.relay(&app, &[]);
    commit(&app, &topic, events[..200].to_vec()).await;
    app.wait_for_count("delivered", 200).await;

    proxy.swallow_replies();
    commit(&app, &topic, events[200..400].to_vec()).await;
    app.wait_for_trouble().await;
    assert_nothing_is_blamed(&app).await;
    assert_eq!(app.status().await["pending"], 200);

    // The connections that lost bytes stay silent, so only a new one can get through.
    proxy.restore();
    commit(&app, &topic, events[400..].to_vec()).await;
    let verdict = app.ledger.wait_for_all(async || topic.deliveries().await).await;
    assert!(verdict.duplicates > 0, "what was stored unacknowledged must have been sent again");
}

/// One event at a time: unlike a broker, the mock would store a record whose predecessor it refused.
#[tokio::test]
async fn errors_that_may_pass_are_retried_and_only_a_bad_record_is_quarantined() {
    use RDKafkaRespErr::*;
    let cluster = MockCluster::new(1).unwrap();
    cluster.create_topic("order", 1, 1).unwrap();
    let app = App::new(Store::Sqlite).await;
    let _relay = app.relay(&format!("kafka://{}", cluster.bootstrap_servers()), &[]);
    let client: BaseConsumer =
        ClientConfig::new().set("bootstrap.servers", cluster.bootstrap_servers()).create().unwrap();
    let stored = || client.fetch_watermarks("order", 0, DEADLINE).unwrap().1;

    let passing = [
        RD_KAFKA_RESP_ERR_REQUEST_TIMED_OUT,
        RD_KAFKA_RESP_ERR_UNKNOWN,
        RD_KAFKA_RESP_ERR_NOT_ENOUGH_REPLICAS,
        RD_KAFKA_RESP_ERR_NOT_LEADER_FOR_PARTITION,
        RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED,
        RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED,
    ];
    for (error, count) in passing.into_iter().zip(1..) {
        cluster.request_errors(RDKafkaApiKey::Produce, &[error; 2]);
        app.commit(&[Event::new(format!("{error:?}")).of("a")]).await;
        app.wait_for_count("delivered", count).await;
        assert_eq!(stored(), count as i64, "{error:?}");
    }

    cluster.request_errors(RDKafkaApiKey::Produce, &[RD_KAFKA_RESP_ERR_INVALID_RECORD; 10]);
    app.commit(&[Event::new("bad").of("a")]).await;
    assert_mentions(&wait_for_quarantine(&app, &["bad"]).await[0], &["refused the record"]);
}
