//! What holds for a whole outbox.

use std::time::Duration;

use jiff::Timestamp;

use crate::store::{Session, params};
use crate::{Result, Retention};

pub struct Meta {
    /// Empty until a relay has run.
    pub source: String,
    pub retention: Retention,
    pub archive: Option<String>,
    pub last_replay: i64,
    pub cleanup_error: Option<String>,
    /// By the database's clock, which is the only one that counts.
    pub now: Timestamp,
}

pub async fn load(session: &mut Session) -> Result<Meta> {
    let sql = "SELECT coalesce(source, ''), retention_seconds, archive, last_replay, cleanup_error, {now} FROM @sendoff_meta";
    let (source, seconds, archive, last_replay, cleanup_error, now) =
        session.one::<(_, Option<u64>, _, _, _, _)>(sql, params![]).await?;
    let retention =
        seconds.map_or(Retention::Forever, |seconds| Retention::For(Duration::from_secs(seconds)));
    Ok(Meta { source, retention, archive, last_replay, cleanup_error, now })
}

/// Waits for any clean-up batch, registration or new replay, and keeps them out until the commit.
pub async fn lock(session: &mut Session) -> Result<Meta> {
    session.execute("UPDATE @sendoff_meta SET last_replay = last_replay", params![]).await?;
    load(session).await
}

pub async fn save(session: &mut Session, meta: &Meta) -> Result<()> {
    let seconds = meta.retention.duration().map(|kept| kept.as_secs() as i64);
    let sql = "UPDATE @sendoff_meta SET source = $1, retention_seconds = $2, archive = $3, last_replay = $4";
    session
        .execute(sql, params![&meta.source, seconds, meta.archive.clone(), meta.last_replay])
        .await
        .map(drop)
}

pub async fn note_cleanup(session: &mut Session, error: Option<String>) -> Result<()> {
    let sql =
        "UPDATE @sendoff_meta SET cleanup_error = nullif($1, '') WHERE coalesce(cleanup_error, '') <> $1";
    session.execute(sql, params![error.unwrap_or_default()]).await.map(drop)
}
