//! Each limit is an upper bound, which a slow machine keeps all the more.

use std::time::{Duration, Instant};

use testkit::{Answer, Event, eventually};

use crate::site::*;
use crate::support::*;

on_each_store!(the_rate_limit_holds_over_all_shards, concurrency_bounds_the_calls_under_way);

fn unrelated(count: usize) -> Vec<Event> {
    (0..count).map(|number| Event::new(format!("e{number}")).of(number.to_string())).collect()
}

async fn the_rate_limit_holds_over_all_shards(store: Store) {
    let site = Site::new(store).await;
    site.commit(&unrelated(120)).await;
    let began = Instant::now();
    assert_eq!(site.deliver(&words("--rate-limit 100 --shards 4")).await.len(), 120);
    // The first tenth of a second's allowance, and one call of each shard, may go at once.
    assert!(began.elapsed() >= Duration::from_secs(1), "it took only {:?}", began.elapsed());
}

async fn concurrency_bounds_the_calls_under_way(store: Store) {
    const DELAY: Duration = Duration::from_millis(200);
    let site = Site::new(store).await;
    site.sink.answer(|_| Answer::ok().after(DELAY));
    site.commit(&unrelated(12)).await;
    assert_eq!(site.deliver(&words("--concurrency 3")).await.len(), 12);
    for calls in site.sink.requests().windows(4) {
        assert!(calls[3].arrived - calls[0].arrived >= DELAY, "four calls were under way at once");
    }
}

#[tokio::test]
async fn the_batch_size_bounds_what_is_read_during_an_outage() {
    let site = Site::new(Store::Sqlite).await;
    site.sink.answer(|_| Answer::status(503));
    site.commit(&unrelated(100)).await;
    let _relay = site.start_relay(&words("--batch-size 2"));
    site.wait_for_trouble().await;

    // What the relay has not read by now goes out as it is after this.
    site.execute("UPDATE sendoff_events SET payload = 'fresh'").await;
    reject(&site.sink, &[]);
    site.wait_for_count("pending", 0).await;
    let read_early = site.sink.accepted().iter().filter(|request| request.body != "fresh").count();
    assert!((1..=10).contains(&read_early), "{read_early} events were in memory");
}

#[tokio::test]
async fn the_poll_interval_bounds_the_reads_of_a_quiet_table() {
    let server = testkit::Postgres::start(18, &[("log_statement", "all")]);
    let app = App::on(&server).await;
    let reads = || server.log().matches("FROM unnest(").count();
    let began = Instant::now();
    let _relay = app.relay("stdout:", &words("--poll-interval 1s"));
    eventually("the relay reads", async || reads() > 0).await;

    // Reads slow down to the interval over the first seconds. By default there would be about 90 by now.
    tokio::time::sleep(Duration::from_secs(4)).await;
    let reads = reads() as u64;
    assert!(reads <= 40 + began.elapsed().as_secs(), "{reads} reads in {:?}", began.elapsed());
}

#[tokio::test]
async fn a_limit_that_makes_no_sense_is_refused_with_its_range() {
    let site = Site::new(Store::Sqlite).await;
    for (option, explanation) in [
        ("--batch-size 0", "between 1 and"),
        ("--concurrency 0", "between 1 and"),
        ("--rate-limit 0", "leave it out"),
        ("--rate-limit NaN", "rate limit"),
        ("--poll-interval 50", "unit"),
        ("--shards 65", "1 to 64"),
        ("--retention 0", "forever"),
    ] {
        assert_mentions(&site.try_to_deliver(&words(option)).await.failure(), &[explanation]);
    }
    assert_eq!(site.status().await, serde_json::Value::Null, "no pipeline was created");
}
