//! An HTTP receiver that answers as a test tells it to, and remembers what it was sent.

mod tls;

use std::future::pending;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::body::Bytes;
use axum::extract::{ConnectInfo, DefaultBodyLimit, State};
use axum::http::{HeaderMap, HeaderName, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use axum::{Router, serve};
use tokio_util::sync::{CancellationToken, DropGuard};

use self::tls::TlsListener;
use crate::Certificates;
use crate::background::RUNTIME;
use crate::ledger::Delivery;
use crate::port::Port;

#[derive(Clone, Debug)]
pub struct Request {
    /// The same for the requests of one connection.
    pub peer: SocketAddr,
    pub method: Method,
    pub uri: Uri,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub arrived: Instant,
    /// Whether it has been answered with a 2xx. One whose client hung up during the delay never is.
    pub accepted: bool,
}

impl Request {
    /// The first header of this name, which must be text.
    pub fn header(&self, name: &str) -> Option<&str> {
        Some(str::from_utf8(self.headers.get(name)?.as_bytes()).expect("a header in UTF-8"))
    }

    /// The event's id, in the `raw` format.
    pub fn id(&self) -> &str {
        self.header("ce-id").expect("a ce-id header")
    }
}

#[derive(Clone, Debug)]
pub struct Answer {
    status: StatusCode,
    headers: HeaderMap,
    body: String,
    /// `None` is for ever.
    delay: Option<Duration>,
}

impl Answer {
    pub fn ok() -> Self {
        Self::status(200)
    }

    pub fn status(code: u16) -> Self {
        let status = StatusCode::from_u16(code).expect("an HTTP status");
        Self { status, headers: HeaderMap::new(), body: String::new(), delay: Some(Duration::ZERO) }
    }

    /// Keeps the connection open and says nothing.
    pub fn never() -> Self {
        Self { delay: None, ..Self::ok() }
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        let name: HeaderName = name.parse().expect("a header name");
        self.headers.append(name, value.parse().expect("a header value"));
        self
    }

    pub fn body(self, body: &str) -> Self {
        Self { body: body.into(), ..self }
    }

    pub fn after(self, delay: Duration) -> Self {
        Self { delay: Some(delay), ..self }
    }
}

/// Takes any method and path. For an outage, put a [`Proxy`](crate::Proxy) in front of it.
pub struct Webhook {
    port: Port,
    receiver: Arc<Mutex<Receiver>>,
    _serving: DropGuard,
}

struct Receiver {
    script: Box<dyn FnMut(&Request) -> Answer + Send>,
    requests: Vec<Request>,
    /// Indexes of `requests`. Delays can make this order differ from that of arrival.
    accepted: Vec<usize>,
}

impl Webhook {
    /// Accepts everything until told otherwise.
    pub fn start() -> Self {
        Self::start_with(None)
    }

    /// The same over HTTPS.
    pub fn start_tls(certificates: &Certificates) -> Self {
        Self::start_with(Some(certificates))
    }

    fn start_with(certificates: Option<&Certificates>) -> Self {
        let receiver =
            Receiver { script: Box::new(|_| Answer::ok()), requests: Vec::new(), accepted: Vec::new() };
        let (port, receiver, stop) =
            (Port::reserve(), Arc::new(Mutex::new(receiver)), CancellationToken::new());
        let app =
            Router::new().fallback(receive).layer(DefaultBodyLimit::disable()).with_state(receiver.clone());
        let (app, stopped) =
            (app.into_make_service_with_connect_info::<SocketAddr>(), stop.clone().cancelled_owned());
        match certificates {
            // Only a tapped listener passes on its peers' addresses.
            Some(files) => {
                let listener = TlsListener::new(port.listen(), files).tap_io(|_| {});
                RUNTIME.spawn(serve(listener, app).with_graceful_shutdown(stopped).into_future())
            }
            None => RUNTIME.spawn(serve(port.listen(), app).with_graceful_shutdown(stopped).into_future()),
        };
        Self { port, receiver, _serving: stop.drop_guard() }
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    pub fn url(&self) -> String {
        format!("http://{}/", self.address())
    }

    /// Decides the answer to every request from now on.
    pub fn answer(&self, script: impl FnMut(&Request) -> Answer + Send + 'static) {
        self.receiver.lock().unwrap().script = Box::new(script);
    }

    /// Every request so far, in order of arrival.
    pub fn requests(&self) -> Vec<Request> {
        self.receiver.lock().unwrap().requests.clone()
    }

    /// The accepted requests, in order of acceptance.
    pub fn accepted(&self) -> Vec<Request> {
        let receiver = self.receiver.lock().unwrap();
        receiver.accepted.iter().map(|&index| receiver.requests[index].clone()).collect()
    }

    /// The accepted requests as events in the `raw` format, for the ledger.
    pub fn deliveries(&self) -> Vec<Delivery> {
        self.accepted().iter().map(|request| Delivery::new(request.id(), &request.body)).collect()
    }
}

async fn receive(
    State(receiver): State<Arc<Mutex<Receiver>>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let (index, answer) = {
        let mut receiver = receiver.lock().unwrap();
        let request = Request { peer, method, uri, headers, body, arrived: Instant::now(), accepted: false };
        let answer = (receiver.script)(&request);
        receiver.requests.push(request);
        (receiver.requests.len() - 1, answer)
    };
    match answer.delay {
        Some(Duration::ZERO) => {}
        Some(delay) => tokio::time::sleep(delay).await,
        None => pending().await,
    }
    if answer.status.is_success() {
        let mut receiver = receiver.lock().unwrap();
        receiver.requests[index].accepted = true;
        receiver.accepted.push(index);
    }
    (answer.status, answer.headers, answer.body).into_response()
}
