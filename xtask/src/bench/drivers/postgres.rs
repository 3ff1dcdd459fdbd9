//! The drivers for PostgreSQL.

use anyhow::Result;
use diesel_async::{AsyncConnection, AsyncPgConnection};
use sea_orm::{ConnectionTrait, DbBackend, Statement, TransactionTrait};
use sendoff::{Diesel, Event, Inbox, Received, emit, emit_all};
use sqlx::{Connection, PgConnection};
use testkit::{Outbox, Postgres};
use tokio_postgres::NoTls;
use tokio_postgres::types::Type;

use super::{
    AS_FAST, CLAIM, EFFECT, EFFECTS, FIVE_TIMES, INSERT, Paid, Way, consuming, typed, with_sqlx, writing,
};
use crate::bench::report::Row;

const UNNEST: &str =
    "INSERT INTO sendoff_events (event_type, aggregate_type, event_id, aggregate_id, payload)
    SELECT 'order.paid', 'order', * FROM unnest($1::text[], $2::text[], $3::text[])";

const NUMBERED: &str = "WITH next AS (
        INSERT INTO sendoff_aggregates AS a (aggregate_type, aggregate_id) VALUES ('order', $2)
        ON CONFLICT (aggregate_type, aggregate_id) DO UPDATE SET version = a.version + 1 RETURNING version)
    INSERT INTO sendoff_events (event_type, aggregate_type, event_id, aggregate_id, aggregate_version, payload)
    SELECT 'order.paid', 'order', $1, $2, version, $3 FROM next RETURNING aggregate_version";

pub async fn run(server: &Postgres) -> Result<Vec<Row>> {
    let database = &Outbox::Postgres(server.database().await);
    database.execute(&format!("{}{EFFECTS}", sendoff::schema::POSTGRES.replace('@', ""))).await;
    let mut connection = PgConnection::connect(&database.url()).await?;
    let mut rows = vec![
        writing(database, "`emit`, sqlx on PostgreSQL", "INSERT", with_sqlx!(connection))
            .await?
            .target(AS_FAST),
        unnamed(database).await?.target(AS_FAST),
        deadpool(database).await?.target(AS_FAST),
        sea_orm(database).await?.target(AS_FAST),
        diesel(database).await?.target(AS_FAST),
        numbered(database, &mut connection).await?.target(AS_FAST),
        batch(database, &mut connection).await?.target(AS_FAST),
    ];
    // A flush hides what a call costs, and flatters a batch, so both are shown.
    for flush in ["on", "off"] {
        sqlx::query("SELECT set_config('synchronous_commit', $1, false)")
            .bind(flush)
            .execute(&mut connection)
            .await?;
        rows.extend(
            inbox(database, &mut connection, &format!("sqlx on PostgreSQL, synchronous_commit={flush}"))
                .await?,
        );
    }
    Ok(rows)
}

/// Without a cache, this is the hand-written form that takes one round trip.
async fn unnamed(database: &Outbox) -> Result<Row> {
    let (mut client, connection) = tokio_postgres::connect(&database.url(), NoTls).await?;
    tokio::spawn(connection);
    writing(database, "`emit`, tokio-postgres", "unnamed INSERT", async |way, events| {
        let tx = client.transaction().await?;
        for paid in events {
            match way {
                Way::Sendoff => _ = emit(&tx, paid).await?,
                Way::ByHand => {
                    let (id, json) = paid.spell()?;
                    tx.execute_typed(
                        INSERT,
                        &[(&id, Type::TEXT), (&paid.order_id, Type::TEXT), (&json, Type::TEXT)],
                    )
                    .await?;
                }
            }
        }
        Ok(tx.commit().await?)
    })
    .await
}

async fn deadpool(database: &Outbox) -> Result<Row> {
    let manager = deadpool_postgres::Manager::new(database.url().parse()?, NoTls);
    let mut client = deadpool_postgres::Pool::builder(manager).build()?.get().await?;
    writing(database, "`emit`, deadpool-postgres", "INSERT", async |way, events| {
        let tx = client.transaction().await?;
        for paid in events {
            match way {
                Way::Sendoff => _ = emit(&tx, paid).await?,
                Way::ByHand => {
                    let (id, json) = paid.spell()?;
                    tx.execute(&tx.prepare_cached(INSERT).await?, &[&id, &paid.order_id, &json]).await?;
                }
            }
        }
        Ok(tx.commit().await?)
    })
    .await
}

async fn sea_orm(database: &Outbox) -> Result<Row> {
    let pool = sea_orm::Database::connect(database.url()).await?;
    writing(database, "`emit`, SeaORM on PostgreSQL", "INSERT", async |way, events| {
        let tx = pool.begin().await?;
        for paid in events {
            match way {
                Way::Sendoff => _ = emit(&tx, paid).await?,
                Way::ByHand => {
                    let (id, json) = paid.spell()?;
                    let values = [id, paid.order_id.clone(), json].map(Into::into);
                    tx.execute_raw(Statement::from_sql_and_values(DbBackend::Postgres, INSERT, values))
                        .await?;
                }
            }
        }
        Ok(tx.commit().await?)
    })
    .await
}

async fn diesel(database: &Outbox) -> Result<Row> {
    use diesel_async::{AnsiTransactionManager, RunQueryDsl, TransactionManager};

    let connection = &mut AsyncPgConnection::establish(&database.url()).await?;
    writing(database, "`emit`, diesel-async on PostgreSQL", "INSERT", async |way, events| {
        AnsiTransactionManager::begin_transaction(connection).await?;
        for paid in events {
            match way {
                Way::Sendoff => _ = emit(Diesel(&mut *connection), paid).await?,
                Way::ByHand => _ = typed::insert!(paid).execute(connection).await?,
            }
        }
        Ok(AnsiTransactionManager::commit_transaction(connection).await?)
    })
    .await
}

async fn numbered(database: &Outbox, connection: &mut PgConnection) -> Result<Row> {
    writing(database, "Numbered `emit`, sqlx on PostgreSQL", "one statement", async |way, events| {
        let mut tx = Connection::begin(connection).await?;
        for paid in events {
            match way {
                Way::Sendoff => _ = emit(&mut tx, Event::from(paid).numbered()).await?,
                Way::ByHand => {
                    let (id, json) = paid.spell()?;
                    sqlx::query(NUMBERED)
                        .bind(id)
                        .bind(&paid.order_id)
                        .bind(json)
                        .fetch_one(&mut *tx)
                        .await?;
                }
            }
        }
        Ok(tx.commit().await?)
    })
    .await
}

async fn batch(database: &Outbox, connection: &mut PgConnection) -> Result<Row> {
    writing(database, "`emit_all` of 1,000, sqlx on PostgreSQL", "`unnest`", async |way, events| {
        let mut tx = Connection::begin(connection).await?;
        match way {
            Way::Sendoff => _ = emit_all(&mut tx, events).await?,
            Way::ByHand => {
                let (ids, json): (Vec<_>, Vec<_>) = events.iter().map(Paid::spell).collect::<Result<_>>()?;
                let keys = Vec::from_iter(events.iter().map(|paid| paid.order_id.as_str()));
                sqlx::query(UNNEST).bind(ids).bind(keys).bind(json).execute(&mut *tx).await?;
            }
        }
        Ok(tx.commit().await?)
    })
    .await
}

async fn inbox(database: &Outbox, connection: &mut PgConnection, on: &str) -> Result<[Row; 3]> {
    let inbox = Inbox::new("bench")?;
    let one = consuming(database, &format!("`Inbox::handle`, {on}"), async |way, events| {
        let Way::Sendoff = way else { return two_statements(connection, events).await };
        for event in events {
            let mut tx = Connection::begin(connection).await?;
            inbox.handle(&mut tx, event, async |tx| effect(tx, event).await).await?;
            tx.commit().await?;
        }
        Ok(())
    })
    .await?;
    let each = consuming(database, &format!("`handle_all` of 100, {on}"), async |way, events| {
        let Way::Sendoff = way else { return two_statements(connection, events).await };
        let mut tx = Connection::begin(connection).await?;
        inbox.handle_all(&mut tx, events, async |tx, event| effect(tx, event).await).await?;
        Ok(tx.commit().await?)
    })
    .await?;
    let bulk =
        consuming(database, &format!("`claim_all` of 100 and one effect, {on}"), async |way, events| {
            let Way::Sendoff = way else { return two_statements(connection, events).await };
            let mut tx = Connection::begin(connection).await?;
            let new = inbox.claim_all(&mut tx, events).await?;
            let ids = Vec::from_iter(new.iter().map(|event| event.event_id.as_str()));
            sqlx::query("INSERT INTO effects SELECT unnest($1::text[])").bind(ids).execute(&mut *tx).await?;
            Ok(tx.commit().await?)
        })
        .await?;
    Ok([one.target(AS_FAST), each.target(FIVE_TIMES), bulk.target(FIVE_TIMES)])
}

async fn two_statements(connection: &mut PgConnection, events: &[Received]) -> Result<()> {
    for event in events {
        let mut tx = Connection::begin(connection).await?;
        if sqlx::query(CLAIM).bind(&event.event_id).execute(&mut *tx).await?.rows_affected() == 1 {
            effect(&mut tx, event).await?;
        }
        tx.commit().await?;
    }
    Ok(())
}

async fn effect(connection: &mut PgConnection, event: &Received) -> Result<()> {
    sqlx::query(EFFECT).bind(&event.event_id).execute(connection).await?;
    Ok(())
}
