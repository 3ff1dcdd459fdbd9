use std::sync::{Arc, Mutex};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{Connection, Database};
use crate::Result;

/// For each database, however many schemas and pipelines it has. They are opened only as needed.
const MAX_CONNECTIONS: usize = 16;

pub(super) struct Pool {
    pub database: Box<dyn Database>,
    idle: Mutex<Vec<Box<dyn Connection>>>,
    permits: Arc<Semaphore>,
}

impl Pool {
    pub fn new(database: Box<dyn Database>) -> Self {
        Self { database, idle: Mutex::default(), permits: Arc::new(Semaphore::new(MAX_CONNECTIONS)) }
    }

    pub async fn take(&self) -> Result<(Box<dyn Connection>, OwnedSemaphorePermit)> {
        let permit = self.permits.clone().acquire_owned().await.expect("the semaphore is never closed");
        let idle = std::iter::from_fn(|| self.idle.lock().unwrap().pop()).find(|idle| !idle.is_closed());
        match idle {
            Some(connection) => Ok((connection, permit)),
            None => Ok((self.database.connect().await?, permit)),
        }
    }

    pub fn put_back(&self, connection: Box<dyn Connection>) {
        self.idle.lock().unwrap().push(connection);
    }

    /// What killed one connection has probably killed the idle ones too.
    pub fn clear(&self) {
        self.idle.lock().unwrap().clear();
    }
}
