//! Reserves the item, and gives it back if the payment is declined.

use anyhow::Result;

use crate::{Order, Tx};

pub async fn react(tx: &mut Tx, fact: &str, order: &Order) -> Result<()> {
    match fact {
        "order.placed" => {
            let reserve = sqlx::query("UPDATE stock SET count = count - 1 WHERE item = $1 AND count > 0");
            let reserved = reserve.bind(&order.item).execute(&mut **tx).await?.rows_affected() == 1;
            order.announce(tx, if reserved { "stock.reserved" } else { "stock.refused" }).await
        }
        // The compensation.
        "payment.declined" => {
            let release = sqlx::query("UPDATE stock SET count = count + 1 WHERE item = $1");
            release.bind(&order.item).execute(&mut **tx).await?;
            order.announce(tx, "stock.released").await
        }
        _ => Ok(()),
    }
}
