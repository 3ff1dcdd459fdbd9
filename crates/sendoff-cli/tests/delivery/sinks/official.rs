//! Messages as their consumers see them: through our decoder, and through the official libraries.

use base64::prelude::{BASE64_STANDARD, Engine};
use sendoff::Received;
use serde_json::{Value, json};
use testkit::process::run;
use testkit::scratch::Scratch;
use testkit::{Delivery, Event, install};

use super::{Destination, commit};
use crate::support::{App, Store};

/// A message at its destination.
#[derive(Clone, Debug)]
pub struct Stored {
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Stored {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|header| header.0 == name).map(|header| header.1.as_str())
    }

    pub fn decode(&self) -> Received {
        Received::from_message(self.headers.iter().cloned(), &self.body).unwrap()
    }

    pub fn delivery(&self) -> Delivery {
        let event = self.decode();
        Delivery::new(&event.event_id, event.payload)
    }
}

/// What `official.py` makes of each message.
pub fn ask(action: &str, argument: &str, messages: &[Stored]) -> Vec<Value> {
    let python = install::python(&["cloudevents==2.2.0", "standardwebhooks==1.4.2"]).unwrap();
    let messages =
        Vec::from_iter(messages.iter().map(|one| (&one.headers, BASE64_STANDARD.encode(&one.body))));
    let dir = Scratch::new("official");
    let job = json!({ "action": action, "argument": argument, "messages": messages });
    std::fs::write(dir.join("job"), job.to_string()).unwrap();
    let printed =
        run(python.command("python").args(["-c", include_str!("official.py")]).arg(dir.join("job")));
    serde_json::from_str(&printed.unwrap()).unwrap()
}

/// Sends awkward events in each format. `binding` is the official SDK's, if it has one for the protocol.
pub async fn check_formats(
    sink: &impl Destination,
    binding: Option<&str>,
    stored: impl AsyncFn() -> Vec<Stored>,
) {
    const AGGREGATE: &str = "é 100%25";
    let app = App::new(Store::Sqlite).await;
    let events = [
        Event::new("json %41.é")
            .payload(r#"{"price": 1.10}"#)
            .headers(r#"{"tenant":"a%20b","ce-id":"forged"}"#),
        Event::new("bytes").payload_bytes([0, 255]),
        Event::new("spaced").payload(" null "),
    ];
    commit(&app, sink, events.clone().map(|event| event.of(AGGREGATE))).await;
    for (done, format) in ["raw", "cloudevents", "envelope"].into_iter().enumerate() {
        sink.relay(&app, &["--once", "--pipeline", format, "--format", format]).wait().await.success();
        let messages = stored().await.split_off(done * events.len());
        assert_eq!(messages.len(), events.len());
        let decoded = Vec::from_iter(messages.iter().map(Stored::decode));
        for (got, sent) in decoded.iter().zip(&events) {
            assert_eq!((&got.event_id, &*got.payload), (&sent.id, sent.body()), "{format}");
            assert_eq!((got.aggregate_id.as_deref(), &*got.event_type), (Some(AGGREGATE), "order.changed"));
        }
        // Inside an envelope no header can pass for an attribute, so all are kept.
        let mut own = decoded[0].headers.clone();
        assert_eq!(own.remove("ce-id").is_some(), format == "envelope");
        assert_eq!(json!(own), json!({ "tenant": "a%20b" }), "{format}");
        assert_eq!(decoded[1].content_type, "application/octet-stream", "{format}");

        let Some(binding) = binding.filter(|_| format != "envelope") else { continue };
        let parsed = ask("parse", binding, &messages[..2]);
        for ((event, ours), data) in
            parsed.iter().zip(&decoded).zip([json!({ "price": 1.1 }), json!([0, 255])])
        {
            let attributes = ["id", "source", "type", "subject", "aggregatetype", "datacontenttype", "data"];
            let expected = json!([
                ours.event_id,
                ours.source,
                "order.changed",
                AGGREGATE,
                "order",
                ours.content_type,
                data
            ]);
            assert_eq!(json!(attributes.map(|name| &event[name])), expected, "{format}");
            assert_eq!(event["time"].as_str().unwrap().parse().ok(), ours.occurred_at, "{format}");
        }
    }
}
