//! `drain`, as a user's test calls it.

use std::future::ready;

use sendoff::Event;
use sendoff_relay::{HandlerError, Handlers, Roles};
use testkit::{Outbox, Store};

use crate::app::App;

on_each_store!(each_call_hands_over_what_is_new, a_rejection_fails_it_with_the_reason);

async fn each_call_hands_over_what_is_new(app: App) {
    let handlers = app.accepting();
    handlers.drain(&app.url()).await.unwrap();
    app.commit(&["a1", "a2"]).await;
    handlers.drain(&app.url()).await.unwrap();
    assert_eq!(app.calls(""), ["a1", "a2"]);
    app.commit(&["a3"]).await;
    handlers.drain(&app.url()).await.unwrap();
    assert_eq!(app.calls(""), ["a1", "a2", "a3"]);
}

async fn a_rejection_fails_it_with_the_reason(app: App) {
    app.commit(&["a1"]).await;
    let handlers = app.handlers(async |_, _| Err(HandlerError::reject("no such customer")));
    let error = handlers.drain(&app.url()).await.unwrap_err().to_string();
    assert!(error.contains("no such customer"), "{error}");
}

#[tokio::test]
async fn a_lasting_failure_fails_it_with_the_reason() {
    let app = App::new(Store::Sqlite).await;
    app.commit(&["a1"]).await;
    let error = app.handlers(async |_, _| Err("out of paper".into())).drain(&app.url()).await.unwrap_err();
    assert!(error.to_string().contains("out of paper"), "{error}");
}

#[tokio::test]
async fn without_tables_it_names_the_remedy() {
    for store in [Store::Sqlite, Store::Postgres] {
        let error = Handlers::new().drain(&Outbox::new(store).await.url()).await.unwrap_err();
        assert!(error.to_string().contains("create them with `sendoff init`"), "{error}");
    }
}

#[tokio::test]
async fn it_follows_what_handlers_emit_also_in_a_schema() -> anyhow::Result<()> {
    let app = App::new(Store::Postgres).await;
    let store = sendoff_relay::Store::new(&app.url())?.in_schema("messaging")?;
    store.init(&Roles::default()).await?;
    let pool = sqlx::PgPool::connect(&app.url()).await?;
    let emit = move |event: Event| {
        let pool = pool.clone();
        async move {
            let mut tx = pool.begin().await?;
            sendoff::Outbox::new().in_schema("messaging")?.emit(&mut tx, event).await?;
            Ok::<_, HandlerError>(tx.commit().await?)
        }
    };
    emit(Event::json("placed", &()).id("1")).await.unwrap();

    let (pay, ship, noted) = (emit.clone(), emit, app.clone());
    let handlers = Handlers::new()
        .on_any("placed", move |_| pay(Event::json("paid", &()).id("2")))
        .on_any("paid", move |_| ship(Event::json("shipped", &())))
        .on_any("shipped", move |event| {
            noted.note(&format!("{} {}", event.headers["correlation_id"], event.headers["causation_id"]));
            ready(Ok(()))
        });
    handlers.drain_store(&store).await?;
    assert_eq!(app.calls(""), ["1 2"]);
    Ok(())
}

#[tokio::test]
async fn a_cycle_of_events_fails_it() {
    let app = App::new(Store::Sqlite).await;
    app.commit(&["a1"]).await;
    let echo = app.clone();
    let handlers = Handlers::new().on_any("*", move |_| {
        let app = echo.clone();
        async move {
            app.execute("INSERT INTO sendoff_events (event_type, payload) VALUES ('echo', '1')").await;
            Ok(())
        }
    });
    let error = handlers.drain(&app.url()).await.unwrap_err();
    assert!(error.to_string().contains("answer each other"), "{error}");
}
