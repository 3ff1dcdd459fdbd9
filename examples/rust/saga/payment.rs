//! Charges the customer once the item is reserved.

use anyhow::Result;

use crate::{Order, Tx};

pub async fn react(tx: &mut Tx, fact: &str, order: &Order) -> Result<()> {
    if fact != "stock.reserved" {
        return Ok(());
    }
    let charge = sqlx::query("UPDATE wallets SET cents = cents - $2 WHERE customer = $1 AND cents >= $2");
    let charged = charge.bind(&order.customer).bind(i64::from(order.cents)).execute(&mut **tx).await?;
    // A refusal is a fact like any other, not an error: an error would be retried.
    order.announce(tx, if charged.rows_affected() == 1 { "payment.taken" } else { "payment.declined" }).await
}
