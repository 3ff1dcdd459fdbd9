//! A broker that is down, silent or erratic.

use std::time::Duration;

use rdkafka::consumer::{Consumer, StreamConsumer};
use rdkafka::message::Headers;
use rdkafka::mocking::MockCluster;
use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use testkit::{Delivery, Event, Kafka, Workload, eventually};
use tokio::time::timeout;

use super::Topic;
use crate::arrivals::assert_nothing_is_blamed;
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

#[tokio::test]
async fn errors_injected_among_requests_in_flight_keep_the_order() {
    use RDKafkaRespErr::*;
    let cluster = MockCluster::new(1).unwrap();
    cluster.create_topic("order", 1, 1).unwrap();
    cluster.broker_round_trip_time(1, Duration::from_millis(10)).unwrap();
    let errors = [
        RD_KAFKA_RESP_ERR_REQUEST_TIMED_OUT,
        RD_KAFKA_RESP_ERR_UNKNOWN,
        RD_KAFKA_RESP_ERR_NOT_ENOUGH_REPLICAS,
        RD_KAFKA_RESP_ERR_INVALID_RECORD,
        RD_KAFKA_RESP_ERR_NOT_LEADER_FOR_PARTITION,
        RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED,
    ];
    let app = App::new(Store::Sqlite).await;
    let _relay = app.relay(&format!("kafka://{}", cluster.bootstrap_servers()), &[]);
    let consumer: StreamConsumer = ClientConfig::new()
        .set("bootstrap.servers", cluster.bootstrap_servers())
        .set("group.id", "test")
        .set("fetch.wait.max.ms", "20")
        .create()
        .unwrap();
    let mut partitions = TopicPartitionList::new();
    partitions.add_partition_offset("order", 0, Offset::Beginning).unwrap();
    consumer.assign(&partitions).unwrap();

    let mut deliveries = Vec::new();
    for (round, error) in errors.into_iter().enumerate() {
        // The first record goes through, and the error meets a batch with others behind it.
        cluster.request_errors(RDKafkaApiKey::Produce, &[RD_KAFKA_RESP_ERR_NO_ERROR, error]);
        let event = |number| Event::new(format!("r{round}-{number}")).of("a").payload("1".repeat(6000));
        app.commit(&Vec::from_iter((0..120).map(event))).await;
        let read = async || {
            while let Ok(Ok(record)) = timeout(Duration::from_millis(20), consumer.recv()).await {
                let id = record.headers().unwrap().iter().find(|header| header.key == "ce_id").unwrap();
                deliveries.push(Delivery::new(
                    str::from_utf8(id.value.unwrap()).unwrap(),
                    record.payload().unwrap(),
                ));
            }
            deliveries.clone()
        };
        app.ledger.wait_for_all(read).await;
    }
}
