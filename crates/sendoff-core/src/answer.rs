use std::time::Duration;

/// What became of one event. Reasons are stored and shown, so they hold no payload or secret.
#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    /// The destination gave its strongest acknowledgement.
    Accepted,
    /// The event can never go as it is, whatever the destination's health. It is quarantined.
    Invalid(String),
    /// The destination refused the event. It is quarantined, unless everything is being refused.
    Rejected(String),
    /// The destination works, but has no place for the event yet. It is retried.
    Unroutable(String),
    /// The fault may or may not be the event's. It is retried.
    Failed(String),
    /// The destination is down, refuses the login or says slow down. No attempt is spent.
    Unavailable { reason: String, retry_after: Option<Duration> },
    /// No verdict, because another event's trouble got in the way. It is offered again.
    Unsent,
}

impl Answer {
    pub fn reason(&self) -> Option<&str> {
        match self {
            Self::Accepted | Self::Unsent => None,
            Self::Invalid(reason)
            | Self::Rejected(reason)
            | Self::Unroutable(reason)
            | Self::Failed(reason)
            | Self::Unavailable { reason, .. } => Some(reason),
        }
    }

    pub fn unavailable(reason: impl Into<String>) -> Self {
        Self::Unavailable { reason: reason.into(), retry_after: None }
    }
}
