//! A row for `sendoff_events`.

/// The columns that tests commonly set. Write the others with SQL.
#[derive(Clone, Debug, Default)]
pub struct Event {
    pub id: String,
    pub event_type: String,
    pub aggregate_type: Option<String>,
    pub aggregate_id: Option<String>,
    pub topic: Option<String>,
    pub headers: Option<String>,
    pub payload: Option<String>,
    pub payload_bytes: Option<Vec<u8>>,
}

impl Event {
    /// An `order.changed` of no aggregate, whose JSON payload names its id.
    pub fn new(id: impl Into<String>) -> Self {
        let id = id.into();
        let payload = Some(serde_json::json!({ "id": id }).to_string());
        Self { id, event_type: "order.changed".into(), payload, ..Self::default() }
    }

    /// Of the aggregate with the type `order` and this id.
    pub fn of(self, aggregate_id: impl Into<String>) -> Self {
        Self { aggregate_type: Some("order".into()), aggregate_id: Some(aggregate_id.into()), ..self }
    }

    pub fn event_type(self, event_type: impl Into<String>) -> Self {
        Self { event_type: event_type.into(), ..self }
    }

    pub fn topic(self, topic: impl Into<String>) -> Self {
        Self { topic: Some(topic.into()), ..self }
    }

    /// The column's text, which need not be valid.
    pub fn headers(self, json: impl Into<String>) -> Self {
        Self { headers: Some(json.into()), ..self }
    }

    pub fn payload(self, text: impl Into<String>) -> Self {
        Self { payload: Some(text.into()), payload_bytes: None, ..self }
    }

    pub fn payload_bytes(self, bytes: impl Into<Vec<u8>>) -> Self {
        Self { payload: None, payload_bytes: Some(bytes.into()), ..self }
    }

    /// The bytes that a sink must receive.
    pub fn body(&self) -> &[u8] {
        self.payload.as_ref().map(String::as_bytes).or(self.payload_bytes.as_deref()).unwrap_or_default()
    }
}
