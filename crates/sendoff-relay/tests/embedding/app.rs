//! An application's database, and a record of what its handlers were given.

use std::ops::Deref;
use std::sync::{Arc, Mutex};

use sendoff::Received;
use sendoff_relay::admin::{Actor, HeldEvent};
use sendoff_relay::{Admin, HandlerError, Handlers, Relay, Roles, Running, Store};
use testkit::{Event, Outbox, eventually};

#[derive(Clone)]
pub struct App {
    outbox: Outbox,
    calls: Arc<Mutex<Vec<String>>>,
}

impl App {
    pub async fn new(store: testkit::Store) -> Self {
        let app = Self { outbox: Outbox::new(store).await, calls: Arc::default() };
        Store::new(&app.url()).unwrap().init(&Roles::default()).await.unwrap();
        app
    }

    /// An id's first letter is its aggregate.
    pub async fn commit(&self, ids: &[&str]) {
        self.insert(&Vec::from_iter(ids.iter().map(|id| Event::new(*id).of(&id[..1])))).await;
    }

    /// Records a call, and says how many like it there have been now.
    pub fn note(&self, call: &str) -> usize {
        let mut calls = self.calls.lock().unwrap();
        calls.push(call.into());
        calls.iter().filter(|earlier| *earlier == call).count()
    }

    /// Those that start with `prefix`, in order.
    pub fn calls(&self, prefix: &str) -> Vec<String> {
        self.calls.lock().unwrap().iter().filter(|call| call.starts_with(prefix)).cloned().collect()
    }

    pub async fn wait_for(&self, call: &str) {
        eventually(&format!("a handler gets {call}"), async || !self.calls(call).is_empty()).await;
    }

    /// Records each event's id, then asks `answer`, with the number of the attempt.
    pub fn handlers<F>(&self, answer: impl Fn(Received, usize) -> F + Send + Sync + 'static) -> Handlers
    where
        F: Future<Output = Result<(), HandlerError>> + Send + 'static,
    {
        let app = self.clone();
        Handlers::new().on_any("*", move |event| {
            let attempt = app.note(&event.event_id);
            answer(event, attempt)
        })
    }

    pub fn accepting(&self) -> Handlers {
        self.handlers(async |_, _| Ok(()))
    }

    pub fn relay(&self, handlers: Handlers) -> Relay {
        Relay::single(&self.url(), "bus", handlers).unwrap()
    }

    pub async fn start(&self, handlers: Handlers) -> Running {
        self.relay(handlers).start().await.unwrap()
    }

    pub async fn admin(&self) -> Admin {
        Admin::open(Store::new(&self.url()).unwrap(), Actor { who: "test".into(), reason: None })
            .await
            .unwrap()
    }

    /// The events that have failed.
    pub async fn held(&self) -> Vec<HeldEvent> {
        self.admin().await.held(None, false, 0, 100).await.unwrap()
    }

    /// Waits until an event has failed, and gives its state and error.
    pub async fn wait_until_held(&self, id: &str) -> String {
        let mut found = None;
        eventually(&format!("{id} is held"), async || {
            found = self.held().await.into_iter().find(|held| held.event_id == id);
            found.is_some()
        })
        .await;
        found.map(|held| format!("{}: {}", held.state, held.error.unwrap_or_default())).unwrap()
    }
}

impl Deref for App {
    type Target = Outbox;

    fn deref(&self) -> &Outbox {
        &self.outbox
    }
}
