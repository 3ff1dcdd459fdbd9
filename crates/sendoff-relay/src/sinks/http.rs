//! A webhook: one POST for each event.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, RETRY_AFTER};
use reqwest::{Client, Response, Url};
use sendoff_core::{Answer, SinkLimits};

use crate::error::root_cause;
use crate::{Error, Header, Message, Result, Sink};

const TIMEOUT: Duration = Duration::from_secs(15);

/// An answer's body is read so that the connection can be used again, unless it is longer than this.
const MAX_ANSWER_BYTES: usize = 64 << 10;

/// What the CloudEvents binding for HTTP escapes, besides all that is not ASCII.
const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'%');

/// An event may not set these: they say where the request goes, who sends it and where it ends.
const RESERVED: &[&str] = &[
    "authorization",
    "connection",
    "content-length",
    "expect",
    "host",
    "te",
    "transfer-encoding",
    "upgrade",
];

pub(super) struct Webhook {
    client: Client,
    url: Url,
}

impl Webhook {
    pub fn new(url: &str) -> Result<Self> {
        let url = Url::parse(url)
            .map_err(|error| Error::invalid(format!("the webhook URL is malformed: {error}")))?;
        crate::tls::provider();
        let client = Client::builder()
            // A redirect would turn the POST into a GET, whose 200 would pass for a delivery.
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(TIMEOUT / 3)
            .timeout(TIMEOUT)
            .user_agent(concat!("sendoff/", env!("CARGO_PKG_VERSION")))
            .build()
            .map_err(|error| Error::invalid(format!("cannot set up HTTP: {}", root_cause(&error))))?;
        Ok(Self { client, url })
    }

    async fn post(&self, message: &Message) -> Answer {
        let headers = match headers(message) {
            Ok(headers) => headers,
            Err(reason) => return Answer::Invalid(reason),
        };
        match self
            .client
            .post(self.url.clone())
            .headers(headers)
            .body(message.body().into_owned())
            .send()
            .await
        {
            Ok(response) => judge(response).await,
            Err(error) if error.is_connect() => Answer::unavailable(format!(
                "cannot connect to {}: {}",
                self.name(),
                root_cause(&error.without_url())
            )),
            Err(error) if error.is_timeout() => Answer::Failed(format!("no answer within {TIMEOUT:?}")),
            Err(error) => Answer::Failed(root_cause(&error.without_url())),
        }
    }
}

#[async_trait]
impl Sink for Webhook {
    /// Many services put the secret in the path, so only a digest of it is shown.
    fn name(&self) -> String {
        let digest = xxhash_rust::xxh3::xxh3_64(self.url.path().as_bytes()) as u32;
        format!("{}/#{digest:08x}", self.url.origin().ascii_serialization())
    }

    fn limits(&self) -> SinkLimits {
        SinkLimits { batch_size: 1, concurrency: 32, keeps_order: false }
    }

    async fn send(&self, batch: &[Arc<Message>]) -> Vec<Answer> {
        vec![self.post(&batch[0]).await]
    }
}

fn headers(message: &Message) -> Result<HeaderMap, String> {
    let escape = |value: &str| HeaderValue::try_from(utf8_percent_encode(value, ESCAPED).to_string());
    let mut headers = HeaderMap::new();
    let mut problem = None;
    message.headers(|name, value| {
        let (name, value) = match name {
            Header::Attribute(name) => (HeaderName::try_from(format!("ce-{name}")), escape(value)),
            Header::ContentType => (Ok(CONTENT_TYPE), HeaderValue::from_bytes(value.as_bytes())),
            Header::Own(name) => (HeaderName::try_from(name), HeaderValue::from_bytes(value.as_bytes())),
        };
        problem = problem.take().or(match (name, value) {
            (Ok(name), _) if RESERVED.contains(&name.as_str()) => {
                Some(format!("an event cannot set the HTTP header {name}"))
            }
            (Ok(name), Ok(value)) => {
                headers.try_append(name, value).err().map(|_| "there are too many headers".into())
            }
            (Err(_), _) => Some("a header's name has a character that HTTP does not allow".into()),
            (_, Err(_)) => Some(
                "a header's value has a line break or control character, which HTTP does not allow".into(),
            ),
        });
    });
    if let Some(problem) = problem {
        return Err(problem);
    }
    headers.insert("sendoff-topic", escape(&message.event.topic).expect("it is escaped"));
    Ok(headers)
}

/// The body is never quoted: it may repeat the payload.
async fn judge(mut response: Response) -> Answer {
    let mut read = 0;
    while read < MAX_ANSWER_BYTES
        && let Ok(Some(chunk)) = response.chunk().await
    {
        read += chunk.len();
    }
    let reason = format!("HTTP {}", response.status());
    match response.status().as_u16() {
        200..300 => Answer::Accepted,
        300..400 => Answer::Failed(format!("{reason}; redirects are not followed, so give the final URL")),
        400 | 413 | 415 | 422 | 431 => Answer::Rejected(reason),
        401 | 403 | 407 | 429 | 503 => {
            Answer::Unavailable { reason, retry_after: retry_after(response.headers()) }
        }
        _ => Answer::Failed(reason),
    }
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let value = headers.get(RETRY_AFTER)?.to_str().ok()?;
    let from_date = || {
        jiff::fmt::rfc2822::parse(value)
            .ok()?
            .timestamp()
            .duration_since(jiff::Timestamp::now())
            .try_into()
            .ok()
    };
    value.parse().ok().map(Duration::from_secs).or_else(from_date)
}
