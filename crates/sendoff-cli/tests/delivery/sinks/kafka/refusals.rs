//! The real broker refuses records while later ones of their key are in flight.

use testkit::Event;

use super::Topic;
use crate::arrivals::{ids, wait_for_exactly, wait_for_quarantine};
use crate::sinks::{Destination, commit};
use crate::support::{App, Store, assert_mentions, series};

const SMALL_LIMIT: &[(&str, &str)] = &[("max.message.bytes", "20000")];

fn sized(event: Event, bytes: usize) -> Event {
    event.payload("1".repeat(bytes))
}

/// One aggregate has an offender in its middle, and another shares its partition.
async fn only_the_offender_is_quarantined(topic: Topic, offender_bytes: usize) {
    let app = App::new(Store::Postgres(18)).await;
    let (mut held, free) = (series("a", 400), series("b", 400));
    held[199] = sized(held[199].clone(), offender_bytes);
    commit(&app, &topic, held.iter().zip(&free).flat_map(|(a, b)| [a.clone(), b.clone()])).await;

    let _relay = topic.relay(&app, &[]);
    assert_mentions(&wait_for_quarantine(&app, &["a200"]).await[0], &["max.message.bytes"]);
    app.wait_for_count("pending", 201).await;
    wait_for_exactly(&[ids(&held[..199]), ids(&free)].concat(), async || topic.deliveries().await).await;

    app.run(&["quarantine", "skip", "a200", "--reason", "too large"]).await.success();
    app.wait_for_count("pending", 0).await;
    let verdict = app.ledger.judge(&topic.deliveries().await);
    assert!(verdict.is_clean_so_far() && verdict.lost == ["a200"], "{verdict}");
}

#[tokio::test]
async fn no_successor_overtakes_a_record_that_is_too_large_once_headers_count() {
    only_the_offender_is_quarantined(Topic::with(1, SMALL_LIMIT).await, 19_900).await;
}

#[tokio::test]
async fn no_successor_overtakes_a_record_over_the_default_limit() {
    only_the_offender_is_quarantined(Topic::with(1, &[]).await, 1_100_000).await;
}

#[tokio::test]
async fn a_batch_that_is_too_large_only_in_total_arrives_whole_and_in_order() {
    let (app, topic) = (App::new(Store::Postgres(18)).await, Topic::with(1, SMALL_LIMIT).await);
    // Small events among the large would fit where those before them did not.
    let event =
        |n: usize| sized(Event::new(format!("e{n}")).of(format!("o{}", n % 3)), [9000, 10, 3000, 10][n % 4]);
    commit(&app, &topic, (0..600).map(event)).await;

    let _relay = topic.relay(&app, &[]);
    app.ledger.wait_for_all(async || topic.deliveries().await).await;
    app.wait_for_count("pending", 0).await;
}

#[tokio::test]
async fn a_record_that_can_never_be_stored_is_quarantined_with_the_rule() {
    let (app, topic) =
        (App::new(Store::Sqlite).await, Topic::with(1, &[("cleanup.policy", "compact")]).await);
    let good = series("a", 50);
    app.commit(&[Event::new("long").topic("t".repeat(256)), Event::new("spaced").topic("no spaces")]).await;
    commit(&app, &topic, [&good[..25], &[Event::new("keyless")], &good[25..]].concat()).await;

    let _relay = topic.relay(&app, &[]);
    let reasons = wait_for_quarantine(&app, &["long", "spaced", "keyless"]).await;
    for (reason, rule) in reasons.iter().zip(["249", "letters", "aggregate_id"]) {
        assert_mentions(reason, &[rule]);
    }
    wait_for_exactly(&ids(&good), async || topic.deliveries().await).await;
    assert!(app.ledger.judge(&topic.deliveries().await).is_clean_so_far());
}
