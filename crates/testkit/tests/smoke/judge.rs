use testkit::ledger::{Fate, Verdict};
use testkit::{Delivery, Event, Ledger};

/// An id's letter names its aggregate, and `u` has none. The body is the id unless `=` gives another.
fn judge(received: &str) -> Verdict {
    let ledger = Ledger::default();
    let event = |id: &str| match &id[..1] {
        "u" => Event::new(id).payload(id),
        aggregate => Event::new(id).of(aggregate).payload(id),
    };
    ledger.record(&["a1", "a2", "b1", "u1", "u2"].map(event), Fate::Committed);
    ledger.record(&[event("a3")], Fate::RolledBack);
    ledger.record(&["b2", "c1"].map(event), Fate::InDoubt);
    ledger.record(&[event("a4")], Fate::Committed);
    let delivery = |word: &str| {
        let (id, body) = word.split_once('=').unwrap_or((word, word));
        Delivery::new(id, body)
    };
    ledger.judge(&received.split(' ').map(delivery).collect::<Vec<_>>())
}

#[track_caller]
fn assert_broken(received: &str, report: &str) {
    let verdict = judge(received);
    assert!(!verdict.is_clean());
    assert_eq!(verdict.to_string(), report);
}

#[test]
fn repeats_and_any_order_across_aggregates_are_clean() {
    let verdict = judge("u2 b1 a1 a2 a1 u1 a4 a2");
    assert_eq!(verdict, Verdict { delivered: 6, duplicates: 2, ..Verdict::default() });
    verdict.assert_clean();
}

#[test]
fn a_loss_is_caught() {
    assert_broken("a1 b1 u1 u2 a4", "5 delivered, 0 duplicates; 1 lost: a2");
}

#[test]
fn rolled_back_and_unknown_events_are_caught() {
    assert_broken("a1 a2 b1 u1 u2 a3 a4 z9", "6 delivered, 0 duplicates; 2 invented: a3 z9");
}

#[test]
fn changed_bytes_are_caught_even_in_a_repeat() {
    assert_broken("a1=x a2 b1 u1 u2 a4 b1=", "6 delivered, 1 duplicates; 2 changed: a1 b1");
}

#[test]
fn overtaking_is_caught_even_if_repeats_follow_in_order() {
    assert_broken("a4 a1 a2 a4 b1 u1 u2", "6 delivered, 1 duplicates; 2 out of order: a1 a2");
}

#[test]
fn a_transaction_in_doubt_arrives_whole_and_in_order_or_not_at_all() {
    judge("a1 a2 b1 u1 u2 b2 c1 a4").assert_clean();
    assert_broken("a1 a2 b1 u1 u2 b2 a4", "7 delivered, 0 duplicates; 1 lost: c1");
    assert_broken("a1 a2 b2 b1 u1 u2 c1 a4", "8 delivered, 0 duplicates; 1 out of order: b1");
}

#[test]
fn envelopes_give_their_payload_unparsed() {
    let lines = "{\"event_id\":\"e1\",\"data\":{\"n\": 1.10}}\n{\"event_id\":\"e2\",";
    assert_eq!(Delivery::from_lines(lines), [Delivery::new("e1", r#"{"n": 1.10}"#)]);
}
