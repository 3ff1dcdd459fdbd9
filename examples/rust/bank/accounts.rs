//! The writer: the change and its event commit together.

use axum::extract::{Path, State};
use axum::http::StatusCode;
use sqlx::PgPool;

use crate::{Deposited, internal};

pub async fn deposit(
    State(pool): State<PgPool>,
    Path((account, cents)): Path<(String, u32)>,
) -> Result<StatusCode, StatusCode> {
    let cents = i64::from(cents);
    let mut tx = pool.begin().await.map_err(internal)?;
    // The update comes first: its row lock puts the account's events in order.
    let balance =
        sqlx::query_scalar("UPDATE accounts SET balance = balance + $2 WHERE id = $1 RETURNING balance")
            .bind(&account)
            .bind(cents)
            .fetch_optional(&mut *tx)
            .await
            .map_err(internal)?
            .ok_or(StatusCode::NOT_FOUND)?;
    sendoff::emit(&mut tx, &Deposited { account, cents, balance }).await.map_err(internal)?;
    tx.commit().await.map_err(internal)?;
    Ok(StatusCode::NO_CONTENT)
}
