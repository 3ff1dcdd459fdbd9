//! A webhook takes 50 ms for each of the events of 200 aggregates. Then again, while one more aggregate
//! has as many events as all of those and takes 5 s for each. Only the 200 are counted and timed.

use std::time::Duration;

use anyhow::{Result, ensure};
use testkit::{Answer, Relay, Webhook, eventually};

use crate::bench::Bench;
use crate::bench::events::{Events, Sql};
use crate::bench::outbox::{self, Outbox};
use crate::bench::report::{EVENTS_PER_SECOND, Row, Target};
use crate::bench::tally::Tally;

const SLOW: &str = "slow";

pub async fn run(bench: &Bench) -> Result<Vec<Row>> {
    let events = Events { aggregates: 200, ..Events::new(600 * bench.period(20).as_secs()) };
    let (alone, beside) = (rate(bench, events, false).await?, rate(bench, events, true).await?);
    Ok(vec![
        Row::new("Drain to a 50 ms webhook, beside one slow aggregate", EVENTS_PER_SECOND, beside)
            .against("without it", alone)
            .target(Target::AtLeast(0.9)),
    ])
}

async fn rate(bench: &Bench, events: Events, with_slow: bool) -> Result<f64> {
    let (outbox, webhook) = (Outbox::create(bench).await?, Webhook::start());
    let slow = Sql { id: "'slow' || n".into(), key: format!("'{SLOW}'"), payload: "'{}'".into() };
    let mut inserts = outbox.table.insert_one(events, "n");
    if with_slow {
        inserts = format!("{}; {inserts}", outbox::insert(slow));
    }
    let script = format!("DO $$ BEGIN FOR n IN 0..{} LOOP {inserts}; END LOOP; END $$", events.count - 1);
    outbox.table.database.connect().await.batch_execute(&script).await?;

    let (counter, counted) = std::sync::mpsc::channel();
    webhook.answer(move |request| match request.id().starts_with(SLOW) {
        true => Answer::ok().after(Duration::from_secs(5)),
        false => {
            let _ = counter.send(());
            Answer::ok().after(Duration::from_millis(50))
        }
    });
    let args = ["run", "--database", &outbox.table.database.url(), "--sink", &webhook.url()];
    let (_relay, mut count) = (Relay::start(&bench.binary, &args), 0);
    eventually("the 200 aggregates are delivered", async || {
        count += counted.try_iter().count() as u64;
        count >= events.count
    })
    .await;

    let (mut requests, mut tally) = (webhook.requests(), Tally::new(events));
    requests.retain(|request| !request.id().starts_with(SLOW));
    for request in &requests {
        let key = request.header("ce-subject").unwrap_or_default();
        tally.add(request.id().as_bytes(), key.as_bytes(), &request.body)?;
    }
    ensure!(tally.missing == 0, "the webhook lacks {} events", tally.missing);
    Ok(events.count as f64 / (requests[requests.len() - 1].arrived - requests[0].arrived).as_secs_f64())
}
