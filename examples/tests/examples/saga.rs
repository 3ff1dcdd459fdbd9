//! The saga's books balance, though its services are killed and every event comes at least twice.

use std::process::Command;

use testkit::process::Signal;
use testkit::{eventually, eventually_eq};

use crate::service::Service;

/// Each one's name, its SQL, and the table that it changes.
const SERVICES: [(&str, &str, &str); 3] = [
    ("order", include_str!("../../rust/saga/order.sql"), "orders"),
    ("inventory", include_str!("../../rust/saga/inventory.sql"), "stock"),
    ("payment", include_str!("../../rust/saga/payment.sql"), "wallets"),
];

/// Half of the orders are for a customer who can pay for 10, and a third for an item of which there are 3.
const ORDERS: usize = 60;

/// Stops a step just after its change, for as long as the test holds the lock.
const BRAKE: &str = "
    CREATE FUNCTION brake() RETURNS trigger LANGUAGE plpgsql
        AS $$ BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN NULL; END $$;
    CREATE TRIGGER brake AFTER UPDATE ON @ EXECUTE FUNCTION brake()";
const BRAKED: &str =
    "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'";

fn others(index: usize) -> [usize; 2] {
    [(index + 1) % 3, (index + 2) % 3]
}

fn start(services: &mut [Service], index: usize) {
    let subscribers =
        others(index).map(|other| format!("{}={}", SERVICES[other].0, services[other].webhook()));
    let mut command = Command::new(env!("CARGO_BIN_EXE_saga"));
    command.env("SERVICE", SERVICES[index].0).env("SUBSCRIBERS", subscribers.join(","));
    services[index].start(command);
}

async fn place(order: &Service, numbers: std::ops::Range<usize>) {
    for number in numbers {
        let (customer, item) = (["rich", "poor"][number % 2], ["rare", "common", "common"][number % 3]);
        let json = format!(
            r#"{{"id":"{customer} {item} {number}","customer":"{customer}","item":"{item}","cents":100}}"#
        );
        for _ in 0..2 {
            assert_eq!(order.ask("POST /orders", &json).await.0, 204);
        }
    }
}

#[tokio::test]
async fn every_order_ends_once_under_kills_and_duplicates() {
    let mut services = Vec::new();
    for (_, sql, _) in SERVICES {
        services.push(Service::new(sql).await);
    }
    services[1].tables.execute("INSERT INTO stock VALUES ('rare', 3), ('common', 1000)").await;
    services[2].tables.execute("INSERT INTO wallets VALUES ('rich', 100000), ('poor', 1000)").await;
    (0..3).for_each(|index| start(&mut services, index));
    let mut echoes = Vec::new();
    for (index, service) in services.iter().enumerate() {
        for other in others(index) {
            echoes.push(
                service.relay(&format!("echo-{other}"), &services[other].webhook()).start().await.unwrap(),
            );
        }
    }

    // Each service is killed twice: in the middle of a step, and then wherever it happens to be.
    for victim in 0..3 {
        let (first, tables) = (victim * 20, services[victim].tables.clone());
        let brake = tables.session().await;
        brake.execute(&BRAKE.replace('@', SERVICES[victim].2)).await;
        brake.execute("SELECT pg_advisory_lock(1)").await;
        // Few enough that the steps that wait leave a connection for placing them.
        place(&services[0], first..first + 4).await;
        eventually("a step is half done", async || tables.number(BRAKED).await > 0).await;
        services[victim].end(Signal::KILL);
        drop(brake);
        start(&mut services, victim);

        place(&services[0], first + 4..first + 20).await;
        services[victim].end(Signal::KILL);
        start(&mut services, victim);
    }

    let [order, inventory, payment] = [0, 1, 2].map(|index| &services[index].tables);
    let orders =
        async |filter: &str| order.number(&format!("SELECT count(*) FROM orders WHERE {filter}")).await;
    eventually_eq("every order has ended", ORDERS as i64, async || orders("status <> 'pending'").await).await;
    for echo in echoes {
        echo.shutdown().await.unwrap();
    }
    for (index, service) in services.iter().enumerate() {
        for other in others(index) {
            service.deliver(&format!("echo-{other}"), &services[other].webhook()).await;
        }
    }

    let sold = async |word: &str| orders(&format!("status = 'confirmed' AND id LIKE '%{word}%'")).await;
    let stock = inventory.column("SELECT count::text FROM stock ORDER BY item").await;
    assert_eq!(stock, [1000 - sold("common").await, 3 - sold("rare").await].map(|left| left.to_string()));
    let wallets = payment.column("SELECT cents::text FROM wallets ORDER BY customer").await;
    assert_eq!(wallets, [0, 100_000 - 100 * sold("rich").await].map(|left| left.to_string()));
    assert_eq!(sold("poor").await, 10);

    // Each ending happened, and each order went through the steps that lead to its ending, once.
    assert_eq!(order.number("SELECT count(*) FROM sendoff_events").await, ORDERS as i64);
    for (endings, service, step) in [
        ("'rejected'", inventory, "stock.refused"),
        ("'confirmed', 'cancelled'", inventory, "stock.reserved"),
        ("'confirmed'", payment, "payment.taken"),
        ("'cancelled'", payment, "payment.declined"),
        ("'cancelled'", inventory, "stock.released"),
    ] {
        let ended =
            order.column(&format!("SELECT id FROM orders WHERE status IN ({endings}) ORDER BY 1")).await;
        let took_step =
            format!("SELECT aggregate_id FROM sendoff_events WHERE event_type = '{step}' ORDER BY 1");
        assert!(!ended.is_empty(), "no order was {endings}");
        assert_eq!(service.column(&took_step).await, ended, "{step}");
    }
}
