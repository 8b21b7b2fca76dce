//! Reads single documents for many callers at once, since a query costs Postgres far more than a row does.

use std::{collections::HashMap, sync::Arc, time::Duration};

use tokio::sync::{Mutex, mpsc, oneshot};

use super::Watchable;
use crate::{Result, Store};

const AT_ONCE: usize = 256;
/// After a query that several callers shared, the next waits this long for company.
const GATHER: Duration = Duration::from_millis(2);

type Lookup<T> = (String, oneshot::Sender<Option<Arc<T>>>);

pub(super) struct Lookups<T> {
    asked: mpsc::Sender<Lookup<T>>,
    waiting: Mutex<mpsc::Receiver<Lookup<T>>>,
}

impl<T: Watchable<Key: ToString>> Lookups<T> {
    pub fn new() -> Self {
        let (asked, waiting) = mpsc::channel(AT_ONCE);
        Self {
            asked,
            waiting: waiting.into(),
        }
    }

    /// The query begins after this call does, so it sees every write that has been acknowledged.
    pub async fn get(&self, store: &Store, key: &T::Key) -> Result<Option<Arc<T>>> {
        let (reply, answer) = oneshot::channel();
        _ = self.asked.try_send((key.to_string(), reply));
        match answer.await {
            Ok(found) => Ok(found),
            // There was no place for it, or its batch failed. Alone, it fails only for a reason of its own.
            Err(_) => Ok(store.get::<T>(key).await?.map(Arc::new)),
        }
    }

    /// Answers until dropped.
    pub async fn serve(&self, store: &Store) {
        let (mut waiting, mut batch) = (self.waiting.lock().await, Vec::new());
        while waiting.recv_many(&mut batch, AT_ONCE).await > 0 {
            let (keys, replies): (Vec<_>, Vec<_>) = batch.drain(..).unzip();
            let Ok(loaded) =
                async { T::load(&mut *store.pool.acquire().await?, &keys).await }.await
            else {
                continue;
            };
            let mut values = HashMap::new();
            for row in loaded {
                values.insert(row.key, row.value.understood().map(Arc::new));
            }
            for (key, reply) in keys.iter().zip(replies) {
                match values.get(key) {
                    // Its caller asks again alone, and gets the error.
                    Some(None) => drop(reply),
                    found => _ = reply.send(found.cloned().flatten()),
                }
            }
            if keys.len() > 1 {
                tokio::time::sleep(GATHER).await;
            }
        }
    }
}
