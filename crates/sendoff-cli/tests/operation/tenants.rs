use std::collections::HashSet;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use testkit::{Postgres, Proxy, Webhook, eventually, eventually_eq};
use tokio::net::{TcpListener, TcpStream};

use crate::site::*;
use crate::support::*;

const TENANTS: usize = 200;

/// An address that leads to `target`, and how many connections it has had.
async fn count_connections(target: SocketAddr) -> (SocketAddr, Arc<AtomicUsize>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let counted = (listener.local_addr().unwrap(), Arc::new(AtomicUsize::new(0)));
    let count = counted.1.clone();
    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            count.fetch_add(1, Ordering::Relaxed);
            tokio::spawn(async move {
                tokio::io::copy_bidirectional(&mut client, &mut TcpStream::connect(target).await?).await
            });
        }
    });
    counted
}

fn insert(tenant: usize, id: &str) -> String {
    format!(
        "INSERT INTO t{tenant}.sendoff_events (event_id, event_type, payload) VALUES ('{id}', 'a', '{{}}');"
    )
}

#[tokio::test]
async fn two_hundred_schemas_share_connections_and_a_database_that_is_down_holds_back_only_itself() {
    let (tenants, lone) = (App::without_tables(Store::Postgres(18)).await, App::on(Postgres::shared()).await);
    let (sink, outage) = (Webhook::start(), Proxy::start(lone.database().address()));
    let (sink_address, sink_connections) = count_connections(sink.address()).await;
    let config = Config::new(&format!(
        "databases.tenants = {{ url = '{}', schemas = {:?} }}
        databases.lone.url = '{}'
        pipelines.all = {{ sink = 'http://{sink_address}/', topic_template = '{{database}}' }}",
        tenants.url(),
        Vec::from_iter((0..TENANTS).map(|tenant| format!("t{tenant}"))),
        lone.database().via(outage.address()).url(),
    ));
    config.run("init").await.success();
    lone.commit(&series("lone", 1)).await;
    outage.refuse();
    let mut relay = config.start("run");

    for tenant in [0, 77, 150, 199] {
        let id = format!("first-{tenant}");
        tenants.execute(&insert(tenant, &id)).await;
        wait_for_arrival(&sink, &id).await;
    }
    assert!(sink_connections.load(Ordering::Relaxed) < 4, "each tenant had a connection of its own");

    let transactions = "SELECT xact_commit FROM pg_stat_database WHERE datname = current_database()";
    eventually("an idle tenant costs under four transactions a second", async || {
        let (began, before) = (Instant::now(), tenants.number(transactions).await);
        tokio::time::sleep(Duration::from_secs(3)).await;
        let count = tenants.number(transactions).await - before;
        count as f64 / began.elapsed().as_secs_f64() < 4.0 * TENANTS as f64
    })
    .await;

    tenants.execute(&(0..TENANTS).map(|tenant| insert(tenant, "same")).collect::<String>()).await;
    let distinct = |header: &str| {
        let requests = sink.accepted().into_iter().filter(|request| request.id() == "same");
        let values = requests.map(|request| request.header(header).unwrap().to_owned());
        values.collect::<HashSet<_>>().len()
    };
    eventually_eq("every tenant's event arrives", TENANTS, async || distinct("sendoff-topic")).await;
    assert_eq!(distinct("ce-source"), TENANTS);
    let connections = "SELECT count(*) FROM pg_stat_activity
                       WHERE datname = current_database() AND application_name = 'sendoff'";
    assert!((1..=20).contains(&tenants.number(connections).await));

    let status = config.run("status --json").await;
    let report: serde_json::Value = serde_json::from_str(&status.stdout).unwrap();
    assert_eq!(column(&report["pipelines"], "database").len(), TENANTS);
    assert_mentions(&status.failure(), &["lone"]);

    outage.restore();
    wait_for_arrival(&sink, "lone1").await;
    relay.terminate().await.success();
}
