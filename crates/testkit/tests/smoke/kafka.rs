use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{FutureProducer, FutureRecord};
use testkit::kafka::Record;
use testkit::wait::DEADLINE;
use testkit::{Delivery, Kafka};

#[tokio::test]
async fn a_record_sent_through_the_proxy_survives_a_restart() {
    let mut kafka = Kafka::start(&[("auto.create.topics.enable", "false")]);
    kafka.create_topic("orders", 3, &[("max.message.bytes", "1000")]).await;
    assert_eq!(kafka.records("orders").await, []);

    let proxy = kafka.proxy().address().to_string();
    let producer: FutureProducer = kafka.client_config().set("bootstrap.servers", proxy).create().unwrap();
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
    let send = async |payload: &[u8]| {
        let headers = OwnedHeaders::new().insert(Header { key: "ce_id", value: Some("e1") });
        let record = FutureRecord::to("orders").partition(2).key("k").payload(payload).headers(headers);
        producer.send(record.timestamp(now), DEADLINE).await.map_err(|(error, _)| error.to_string())
    };
    send(b"\0\xff").await.unwrap();
    assert!(send(&[0; 2000]).await.unwrap_err().contains("too large"));
    drop(producer);

    kafka.restart();
    let expected = [Record {
        key: Some(b"k".into()),
        partition: 2,
        offset: 0,
        headers: vec![("ce_id".into(), b"e1".into())],
        payload: Some(b"\0\xff".into()),
        timestamp_millis: Some(now),
        null_headers: Vec::new(),
    }];
    assert_eq!(kafka.consumer("orders").await.take(1).await, expected);
    assert_eq!(kafka.deliveries("orders").await, [Delivery::new("e1", b"\0\xff")]);
}
