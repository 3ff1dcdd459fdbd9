//! Three brokers, one of which dies.

use std::time::Duration;

use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use testkit::ledger::Fate;
use testkit::wait::DEADLINE;
use testkit::{Kafka, Workload, eventually};

use crate::support::{App, Store};

#[tokio::test]
async fn the_loss_of_a_leader_under_load_breaks_no_promise() {
    let (app, mut brokers) = (App::new(Store::Postgres(18)).await, Kafka::cluster());
    let admin: AdminClient<_> = brokers[0].client_config().create().unwrap();
    let topic = NewTopic::new("order", 3, TopicReplication::Fixed(3)).set("min.insync.replicas", "2");
    let metadata = || admin.inner().fetch_metadata(None, DEADLINE).unwrap();
    eventually("all brokers have joined", async || metadata().brokers().len() == 3).await;
    admin.create_topics([&topic], &AdminOptions::new()).await.unwrap().remove(0).unwrap();

    let addresses = brokers.each_ref().map(|broker| broker.address().to_string());
    let _relay = app.relay(&format!("kafka://{}", addresses.join(",")), &[]);
    let workload = Workload {
        transactions: 100_000,
        aggregates: 6,
        topic: Some("order".into()),
        pause: Duration::from_millis(10),
        ..Workload::default()
    };
    let writers = workload.start(&app, &app.ledger).await;
    let delivered = async || app.status().await["delivered"].as_u64().unwrap_or_default();
    eventually("events are flowing", async || delivered().await > 200).await;

    let leader =
        || metadata().topics().iter().find(|topic| topic.name() == "order").unwrap().partitions()[0].leader();
    let lost = leader();
    brokers[lost as usize - 1].crash();
    let written = app.ledger.count(Fate::Committed) as u64;
    eventually("events flow again", async || delivered().await > written + 200).await;
    writers.stop().await;

    app.wait_for_count("pending", 0).await;
    assert_ne!(leader(), lost);
    app.ledger.wait_for_all(async || brokers[lost as usize % 3].deliveries("order").await).await;
    assert_eq!(app.status().await["quarantined"], 0);
}
