//! Who changed what, when and why. Entries are written in the transaction of the change.

use jiff::Timestamp;
use serde::Serialize;

use crate::Result;
use crate::store::{Session, params};

/// Who is acting, and why.
#[derive(Clone, Debug)]
pub struct Actor {
    pub who: String,
    pub reason: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct AuditEntry {
    pub at: Timestamp,
    pub who: String,
    pub action: String,
    pub pipeline: Option<String>,
    pub detail: String,
    pub reason: Option<String>,
}

impl Actor {
    pub(crate) async fn record(
        &self,
        session: &mut Session,
        action: &str,
        pipeline: Option<&str>,
        detail: &str,
    ) -> Result<()> {
        let sql = "INSERT INTO @sendoff_audit (at, who, action, pipeline, detail, reason) VALUES ({now}, $1, $2, $3, $4, $5)";
        session
            .execute(sql, params![&self.who, action, pipeline, detail, self.reason.clone()])
            .await
            .map(drop)
    }
}

pub(crate) async fn latest(session: &mut Session, limit: usize) -> Result<Vec<AuditEntry>> {
    let sql =
        "SELECT at, who, action, pipeline, detail, reason FROM @sendoff_audit ORDER BY id DESC LIMIT $1";
    let entry = |(at, who, action, pipeline, detail, reason)| AuditEntry {
        at,
        who,
        action,
        pipeline,
        detail,
        reason,
    };
    Ok(session.all(sql, params![limit]).await?.into_iter().map(entry).collect())
}
