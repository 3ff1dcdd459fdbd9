use testkit::relay::Output;

use crate::site::*;
use crate::support::*;

on_each_store!(times_are_read_as_typed_and_echoed_with_their_zone, a_duration_counts_back_from_now);

/// Central European Time, spelled out so that no time zone database is needed.
const ZONE: (&str, &str) = ("TZ", "CET-1CEST,M3.5.0,M10.5.0/3");

async fn list_since(site: &Site, time: &str) -> Output {
    site.start_with_env(&["events", "list", "--json", "--since", time], &[ZONE]).wait().await
}

async fn times_are_read_as_typed_and_echoed_with_their_zone(store: Store) {
    let site = Site::new(store).await;
    site.commit(&series("a", 2)).await;
    site.backdate("a1", "2020-01-02T01:59:59.000Z").await;
    site.backdate("a2", "2020-01-02T02:00:00.000Z").await;
    for time in [
        "2020-01-02 03:00",
        "2020-01-02T03:00:00",
        "2020-01-02T02:00:00Z",
        "2020-01-01T21:00:00-05:00",
        "2020-01-02 02:00 UTC",
        "2020-01-02 03:00:00 +01:00",
    ] {
        let output = list_since(&site, time).await;
        assert_mentions(&output.stderr, &["2020-01-02 03:00:00 +01:00"]);
        assert_eq!(column(&output.json(), "event_id"), ["a2"], "{time}");
    }
    let shown = site.start_with_env(&["events", "show", "a2"], &[ZONE]).wait().await.success();
    assert_mentions(&shown, &["2020-01-02 03:00:00 +01:00"]);
}

async fn a_duration_counts_back_from_now(store: Store) {
    let site = Site::new(store).await;
    site.commit(&series("a", 3)).await;
    for (id, minutes) in [("a1", 150), ("a2", 105)] {
        let time = jiff::Timestamp::now() - jiff::SignedDuration::from_mins(minutes);
        site.backdate(id, &format!("{time:.3}")).await;
    }
    for (time, count) in
        [("90 min", 1), ("1h30m", 1), ("2h", 2), ("2 hours ago", 2), ("-2h", 2), ("1 day", 3)]
    {
        assert_eq!(column(&list_since(&site, time).await.json(), "event_id").len(), count, "{time}");
    }
}

#[tokio::test]
async fn an_unclear_time_is_refused_with_the_way_to_write_it() {
    let site = Site::new(Store::Sqlite).await;
    for (time, advice) in [
        ("01/02/2027", "2027-01-02"),
        ("2026-10-25 02:30", "offset"),
        ("90", "90min"),
        ("1M", "months"),
        ("last night", "such as"),
    ] {
        assert_mentions(&list_since(&site, time).await.failure(), &["--since", advice]);
    }
    assert_mentions(&site.refused("events list --since 1h --until 2h").await, &["earlier"]);
}
