//! What is stored of each pipeline, so that commands need no configuration to reason about it.

use sendoff_core::{Position, Seq};

use super::tracks::{self, TrackId};
use super::{events, history};
use crate::store::{Session, json, params};
use crate::{Error, Filter, Result, Start, unknown_word};

pub const MAX_SHARDS: usize = 64;

pub struct Stored {
    pub name: String,
    pub sink: String,
    pub filter: Filter,
    pub shards: usize,
    pub paused: bool,
    pub start_seq: Seq,
}

pub async fn all(session: &mut Session) -> Result<Vec<Stored>> {
    let sql = "SELECT name, sink, filter, shards, paused, start_seq FROM @sendoff_pipelines ORDER BY name";
    let stored = |(name, sink, filter, shards, paused, start_seq): (_, _, String, _, _, _)| {
        Ok(Stored { name, sink, filter: json::read(&filter)?, shards, paused, start_seq })
    };
    session.all(sql, params![]).await?.into_iter().map(stored).collect()
}

/// The pipeline of that name, or the only one.
pub async fn get(session: &mut Session, name: Option<&str>) -> Result<Stored> {
    let mut all = all(session).await?;
    let names: Vec<_> = all.iter().map(|pipeline| pipeline.name.as_str()).collect();
    let index = match (name, &names[..]) {
        (Some(name), _) => names
            .iter()
            .position(|known| *known == name)
            .ok_or_else(|| Error::not_found(unknown_word("pipeline", name, &names)))?,
        (None, [_]) => 0,
        (None, []) => return Err(Error::not_found("there is no pipeline yet; `sendoff run` creates one")),
        (None, _) => {
            return Err(Error::invalid(format!(
                "there are several pipelines; name one of: {}",
                names.join(", ")
            )));
        }
    };
    Ok(all.swap_remove(index))
}

/// Also makes the pipeline's relays reload it.
pub async fn save(session: &mut Session, pipeline: &Stored) -> Result<()> {
    tracks::interrupt(session, &pipeline.name).await?;
    let sql = "INSERT INTO @sendoff_pipelines VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (name)
               DO UPDATE SET sink = $2, filter = $3, shards = $4, paused = $5, start_seq = $6";
    let Stored { name, sink, filter, shards, paused, start_seq } = pipeline;
    session
        .execute(sql, params![name, sink, json::write(filter), *shards, *paused, *start_seq])
        .await
        .map(drop)
}

pub fn check_shards(shards: usize) -> Result<()> {
    match shards {
        1..=MAX_SHARDS => Ok(()),
        _ => Err(Error::invalid(format!("a pipeline has 1 to {MAX_SHARDS} shards"))),
    }
}

/// The old shards' owners are fenced, and what they had not saved is sent again.
pub async fn reshard(session: &mut Session, pipeline: &mut Stored, shards: usize) -> Result<()> {
    check_shards(shards)?;
    pipeline.shards = shards;
    save(session, pipeline).await?;
    let old = tracks::shards(session, &pipeline.name).await?;
    let delivered = old.iter().map(|track| track.delivered).sum();
    let position = Position::merge(old.into_iter().map(|track| track.position).collect());
    session
        .execute("DELETE FROM @sendoff_tracks WHERE pipeline = $1 AND replay = 0", params![&pipeline.name])
        .await?;
    create_shards(session, pipeline, &position, delivered).await
}

/// Forgets all progress, and begins again.
pub async fn restart(session: &mut Session, pipeline: &mut Stored, start: Start) -> Result<()> {
    let position = match start {
        Start::Earliest => Position::default(),
        Start::Now => events::present(session, 0).await?,
    };
    pipeline.start_seq = position.high;
    tracks::interrupt(session, &pipeline.name).await?;
    let delivered = tracks::shards(session, &pipeline.name).await?.iter().map(|track| track.delivered).sum();
    remove(session, &pipeline.name).await?;
    save(session, pipeline).await?;
    create_shards(session, pipeline, &position, delivered).await?;
    history::record(session, &pipeline.name).await
}

pub async fn remove(session: &mut Session, name: &str) -> Result<()> {
    for table in ["tracks", "held", "outcomes", "edits", "history"] {
        session.execute(&format!("DELETE FROM @sendoff_{table} WHERE pipeline = $1"), params![name]).await?;
    }
    session.execute("DELETE FROM @sendoff_pipelines WHERE name = $1", params![name]).await.map(drop)
}

async fn create_shards(
    session: &mut Session,
    pipeline: &Stored,
    position: &Position,
    delivered: i64,
) -> Result<()> {
    for shard in 0..pipeline.shards {
        let id = TrackId { pipeline: pipeline.name.clone(), replay: 0, shard };
        tracks::create(session, &id, position, if shard == 0 { delivered } else { 0 }).await?;
    }
    Ok(())
}
