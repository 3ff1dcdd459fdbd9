//! A relay in the background of an application.

use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{Outbox, Pipeline, Relay};
use crate::tables::schema;
use crate::{Error, ErrorKind, Result, Sink, Store};

/// A started relay. Dropping it stops the relay too, but nothing waits for that.
#[must_use = "dropping it stops the relay"]
pub struct Running {
    stop: DropGuard,
    task: JoinHandle<Result<()>>,
}

impl Relay {
    /// One database with one pipeline. The pipeline's name is what its progress is stored under.
    pub fn single(database_url: &str, pipeline: &str, sink: impl Sink + 'static) -> Result<Self> {
        Ok(Self::new([Outbox::new(Store::new(database_url)?, [Pipeline::new(pipeline, sink)])]))
    }

    /// Starts delivering on the current Tokio runtime. A database that is down is waited for in the
    /// background; missing tables or a refused login are an error here.
    pub async fn start(self) -> Result<Running> {
        self.check()?;
        if let [only] = &self.outboxes[..] {
            let checked = async { schema::check(&mut only.store.session().await?).await }.await;
            checked.or_else(|error| if error.kind == ErrorKind::Invalid { Err(error) } else { Ok(()) })?;
        }
        let stop = CancellationToken::new();
        let run = self.run(stop.clone().cancelled_owned());
        let task = tokio::spawn(async {
            run.await.inspect_err(|error| tracing::error!("the relay has stopped: {error}"))
        });
        Ok(Running { stop: stop.drop_guard(), task })
    }
}

impl Running {
    /// Lets calls under way finish for a few seconds, saves the progress and hands the work to any
    /// other instance.
    pub async fn shutdown(self) -> Result<()> {
        drop(self.stop);
        self.task.await.map_err(|_| Error::failed("the relay's task was cancelled, or it panicked"))?
    }
}
