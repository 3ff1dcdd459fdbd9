//! The drivers for SQLite. With no server to wait for, they show the crate's own cost most plainly.

use anyhow::Result;
use rusqlite::{Connection, Transaction};
use sendoff::{Diesel, Inbox, Received, emit_all_blocking, emit_blocking};
use testkit::{Outbox, Store};

use super::{
    AS_FAST, CLAIM, EFFECT, EFFECTS, FIVE_TIMES, INSERT, Paid, Way, consuming, typed, with_sqlx, writing,
};
use crate::bench::report::Row;

const SETTINGS: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL";

pub async fn run() -> Result<Vec<Row>> {
    let database = &Outbox::new(Store::Sqlite).await;
    let url = database.url();
    let path = url.trim_start_matches("sqlite:");
    let connection = &mut Connection::open(path)?;
    connection.execute_batch(&format!("{SETTINGS}; {}{EFFECTS}", sendoff::schema::SQLITE))?;
    let mut threaded = <sqlx::SqliteConnection as sqlx::Connection>::connect(&url).await?;
    sqlx::raw_sql(SETTINGS).execute(&mut threaded).await?;

    let one_by_one = |tx: &Transaction, events: &[Paid]| {
        events.iter().try_for_each(|paid| emit_blocking(tx, paid).map(drop))
    };
    let at_once = |tx: &Transaction, events: &[Paid]| emit_all_blocking(tx, events).map(drop);
    let mut rows = vec![
        writing(database, "`emit`, sqlx on SQLite", "INSERT", with_sqlx!(threaded)).await?.target(AS_FAST),
        diesel(database, path).await?.target(AS_FAST),
        rusqlite(database, connection, "`emit`, rusqlite", one_by_one).await?.target(AS_FAST),
        rusqlite(database, connection, "`emit_all` of 1,000, rusqlite", at_once).await?.target(AS_FAST),
    ];
    rows.extend(inbox(database, connection).await?);
    Ok(rows)
}

async fn diesel(database: &Outbox, path: &str) -> Result<Row> {
    use diesel::connection::SimpleConnection;
    use diesel::{Connection, RunQueryDsl, SqliteConnection};

    let mut connection = SqliteConnection::establish(path)?;
    connection.batch_execute(SETTINGS)?;
    writing(database, "`emit`, Diesel on SQLite", "INSERT", async |way, events| {
        connection.transaction(|connection| {
            for paid in events {
                match way {
                    Way::Sendoff => _ = emit_blocking(Diesel(&mut *connection), paid)?,
                    Way::ByHand => _ = typed::insert!(paid).execute(connection)?,
                }
            }
            Ok(())
        })
    })
    .await
}

async fn rusqlite(
    database: &Outbox,
    connection: &mut Connection,
    measure: &str,
    emit: impl Fn(&Transaction, &[Paid]) -> Result<(), sendoff::Error>,
) -> Result<Row> {
    writing(database, measure, "an INSERT for each", async |way, events| {
        let tx = connection.transaction()?;
        match way {
            Way::Sendoff => emit(&tx, events)?,
            Way::ByHand => {
                for paid in events {
                    let (id, json) = paid.spell()?;
                    tx.prepare_cached(INSERT)?.execute([&id, &paid.order_id, &json])?;
                }
            }
        }
        Ok(tx.commit()?)
    })
    .await
}

async fn inbox(database: &Outbox, connection: &mut Connection) -> Result<[Row; 2]> {
    let inbox = Inbox::new("bench")?;
    let one = consuming(database, "`Inbox::handle`, rusqlite", async |way, events| {
        let Way::Sendoff = way else { return two_statements(connection, events) };
        for event in events {
            let mut tx = connection.transaction()?;
            inbox.handle_blocking(&mut tx, event, |tx| effect(tx, event))?;
            tx.commit()?;
        }
        Ok(())
    })
    .await?;
    let each = consuming(database, "`handle_all` of 100, rusqlite", async |way, events| {
        let Way::Sendoff = way else { return two_statements(connection, events) };
        let mut tx = connection.transaction()?;
        inbox.handle_all_blocking(&mut tx, events, |tx, event| effect(tx, event))?;
        Ok(tx.commit()?)
    })
    .await?;
    Ok([one.target(AS_FAST), each.target(FIVE_TIMES)])
}

fn two_statements(connection: &mut Connection, events: &[Received]) -> Result<()> {
    for event in events {
        let tx = connection.transaction()?;
        if tx.prepare_cached(CLAIM)?.execute([&event.event_id])? == 1 {
            effect(&tx, event)?;
        }
        tx.commit()?;
    }
    Ok(())
}

fn effect(connection: &Connection, event: &Received) -> Result<()> {
    connection.prepare_cached(EFFECT)?.execute([&event.event_id])?;
    Ok(())
}
