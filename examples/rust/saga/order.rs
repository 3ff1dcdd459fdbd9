//! Starts the saga, and records how it ended.

use anyhow::Result;
use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use sqlx::PgPool;

use crate::{Order, Tx, answer};

/// The client chooses the id, so that it can repeat a request whose answer it did not get.
pub async fn place(State(pool): State<PgPool>, Json(order): Json<Order>) -> StatusCode {
    let placed = async {
        let mut tx = pool.begin().await?;
        let insert = sqlx::query("INSERT INTO orders VALUES ($1, 'pending') ON CONFLICT DO NOTHING");
        if insert.bind(&order.id).execute(&mut *tx).await?.rows_affected() == 1 {
            order.announce(&mut tx, "order.placed").await?;
        }
        Ok(tx.commit().await?)
    };
    answer(placed.await)
}

pub async fn react(tx: &mut Tx, fact: &str, order: &Order) -> Result<()> {
    let status = match fact {
        "stock.refused" => "rejected",
        "payment.taken" => "confirmed",
        "stock.released" => "cancelled",
        _ => return Ok(()),
    };
    let update = sqlx::query("UPDATE orders SET status = $2 WHERE id = $1");
    update.bind(&order.id).bind(status).execute(&mut **tx).await?;
    Ok(())
}
