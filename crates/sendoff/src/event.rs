//! An event on its way into the outbox.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::time::SystemTime;

use serde::Serialize;

/// A serde type that names its event type, version and aggregate. Pass a reference to one wherever an
/// [`Event`] is expected, and get it back with [`Received::decode`](crate::Received::decode).
///
/// ```
/// #[derive(serde::Serialize, serde::Deserialize)]
/// struct OrderPaid {
///     order_id: u64,
///     cents: u64,
/// }
///
/// impl sendoff::TypedEvent for OrderPaid {
///     const TYPE: &str = "order.paid";
///
///     fn aggregate(&self) -> Option<(&str, String)> {
///         Some(("order", self.order_id.to_string()))
///     }
/// }
///
/// let event = sendoff::Event::from(&OrderPaid { order_id: 7, cents: 950 }).topic("billing");
/// ```
pub trait TypedEvent {
    /// The fact, such as `order.paid`.
    const TYPE: &str;

    /// The version of the payload's schema. Raise it for an incompatible change.
    const VERSION: i64 = 1;

    /// Whether every event of this type is [numbered](Event::numbered).
    const NUMBERED: bool = false;

    /// The aggregate's type and id. Events without one are delivered in no particular order.
    fn aggregate(&self) -> Option<(&str, String)>;
}

/// An event to [`emit`](crate::emit). Building one never fails: `emit` reports what is wrong with it.
///
/// ```
/// let event = sendoff::Event::bytes("order.paid", [0x08, 0x96, 0x01])
///     .content_type("application/protobuf")
///     .aggregate("order", 150)
///     .header("tenant", "acme");
/// ```
#[derive(Clone)]
#[must_use = "an event is written only when it is emitted"]
pub struct Event {
    pub(crate) event_type: String,
    pub(crate) payload: Payload,
    pub(crate) content_type: Option<String>,
    pub(crate) event_id: Option<String>,
    pub(crate) aggregate: Option<(String, String)>,
    pub(crate) number: Number,
    pub(crate) topic: Option<String>,
    pub(crate) event_version: i64,
    pub(crate) headers: BTreeMap<String, String>,
    pub(crate) occurred_at: Option<SystemTime>,
}

#[derive(Clone)]
pub(crate) enum Payload {
    /// Known to be well-formed.
    Json(String),
    Text(String),
    Bytes(Vec<u8>),
    /// Why serde could not write it.
    Unwritable(String),
}

impl Payload {
    pub fn as_bytes(&self) -> &[u8] {
        match self {
            Self::Json(text) | Self::Text(text) => text.as_bytes(),
            Self::Bytes(bytes) => bytes,
            Self::Unwritable(_) => &[],
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Number {
    None,
    Next,
    Given(i64),
}

impl Event {
    /// An event whose payload is `value` as JSON.
    pub fn json(event_type: impl Into<String>, value: &(impl Serialize + ?Sized)) -> Self {
        let payload = serde_json::to_string(value);
        Self::new(event_type, payload.map_or_else(|why| Payload::Unwritable(why.to_string()), Payload::Json))
    }

    /// An event whose payload is `text`, byte for byte. It must be JSON, unless you give another
    /// [`content_type`](Self::content_type).
    pub fn text(event_type: impl Into<String>, text: impl Into<String>) -> Self {
        Self::new(event_type, Payload::Text(text.into()))
    }

    /// An event whose payload is Protobuf, Avro or any other bytes.
    pub fn bytes(event_type: impl Into<String>, bytes: impl Into<Vec<u8>>) -> Self {
        Self::new(event_type, Payload::Bytes(bytes.into()))
    }

    fn new(event_type: impl Into<String>, payload: Payload) -> Self {
        Self {
            event_type: event_type.into(),
            payload,
            content_type: None,
            event_id: None,
            aggregate: None,
            number: Number::None,
            topic: None,
            event_version: 1,
            headers: BTreeMap::new(),
            occurred_at: None,
        }
    }

    /// The scope of order. The id is also the partition key.
    pub fn aggregate(self, aggregate_type: impl Into<String>, id: impl Display) -> Self {
        Self { aggregate: Some((aggregate_type.into(), id.to_string())), ..self }
    }

    /// Gives the event its aggregate's next version: 1, 2, 3… without gaps, as a [`Gate`](crate::Gate)
    /// needs them. Other writers of that aggregate's numbered events wait until this transaction ends.
    pub fn numbered(self) -> Self {
        Self { number: Number::Next, ..self }
    }

    /// Sets the aggregate's version, where you count it yourself. This does not move the counter that
    /// [`numbered`](Self::numbered) uses, so keep to one of the two for each aggregate.
    pub fn aggregate_version(self, version: i64) -> Self {
        Self { number: Number::Given(version), ..self }
    }

    /// Replaces the default id, a new time-ordered UUID. An id that the table holds already is a
    /// database error.
    pub fn id(self, event_id: impl Display) -> Self {
        Self { event_id: Some(event_id.to_string()), ..self }
    }

    /// The destination's name. By default that is the aggregate's type, else `events`.
    pub fn topic(self, topic: impl Into<String>) -> Self {
        Self { topic: Some(topic.into()), ..self }
    }

    /// The version of the payload's schema, by default 1.
    pub fn version(self, event_version: i64) -> Self {
        Self { event_version, ..self }
    }

    /// By default `application/json`, or `application/octet-stream` for bytes.
    pub fn content_type(self, content_type: impl Into<String>) -> Self {
        Self { content_type: Some(content_type.into()), ..self }
    }

    /// Adds a header. It wins over a captured one of the same name.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.insert(name.into(), value.into());
        self
    }

    /// When the fact happened, by default when it is written. The instants of `jiff`, `chrono` and `time`
    /// all convert. Microseconds are kept.
    pub fn occurred_at(self, time: impl Into<SystemTime>) -> Self {
        Self { occurred_at: Some(time.into()), ..self }
    }
}

impl<T: TypedEvent + Serialize> From<&T> for Event {
    fn from(typed: &T) -> Self {
        Self {
            aggregate: typed.aggregate().map(|(aggregate_type, id)| (aggregate_type.to_owned(), id)),
            number: if T::NUMBERED { Number::Next } else { Number::None },
            event_version: T::VERSION,
            ..Self::json(T::TYPE, typed)
        }
    }
}

/// Leaves out the payload and the headers.
impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Event")
            .field("event_type", &self.event_type)
            .field("event_version", &self.event_version)
            .field("aggregate", &self.aggregate)
            .finish_non_exhaustive()
    }
}
