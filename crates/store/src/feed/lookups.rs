//! Batches concurrent reads of single documents into one query, since a query costs Postgres far
//! more than a row does.

use std::{collections::HashMap, sync::Arc, time::Duration};

use tokio::sync::{Mutex, mpsc, oneshot};

use super::Watchable;
use crate::{Result, Store};

/// The most lookups that wait in the queue, and that share one query.
const MAX_BATCH_SIZE: usize = 256;
/// After a query that several callers shared, the next one waits this long for more lookups to
/// arrive.
const BATCH_DELAY: Duration = Duration::from_millis(2);

/// One caller's request for a document.
struct Lookup<T> {
    key: String,
    /// Receives the document, or `None` if there is none. If this is dropped, the caller runs its
    /// own query.
    reply: oneshot::Sender<Option<Arc<T>>>,
}

/// A queue of lookups in one table, which `serve` answers in batches.
pub(super) struct LookupBatcher<T> {
    sender: mpsc::Sender<Lookup<T>>,
    receiver: Mutex<mpsc::Receiver<Lookup<T>>>,
}

impl<T: Watchable<Key: ToString>> LookupBatcher<T> {
    pub fn new() -> Self {
        let (sender, receiver) = mpsc::channel(MAX_BATCH_SIZE);
        Self {
            sender,
            receiver: receiver.into(),
        }
    }

    /// Returns one document. The query begins after this call does, so it sees every write that has
    /// been acknowledged.
    pub async fn get(&self, store: &Store, key: &T::Key) -> Result<Option<Arc<T>>> {
        let (reply, answer) = oneshot::channel();
        _ = self.sender.try_send(Lookup {
            key: key.to_string(),
            reply,
        });
        match answer.await {
            Ok(found) => Ok(found),
            // The queue was full, or the batch failed. A query for this key alone fails only for a
            // reason that concerns this caller.
            Err(_) => Ok(store.get::<T>(key).await?.map(Arc::new)),
        }
    }

    /// Answers queued lookups until the future is dropped.
    pub async fn serve(&self, store: &Store) {
        let mut receiver = self.receiver.lock().await;
        let mut batch = Vec::new();
        while receiver.recv_many(&mut batch, MAX_BATCH_SIZE).await > 0 {
            let (keys, replies): (Vec<_>, Vec<_>) = batch
                .drain(..)
                .map(|lookup| (lookup.key, lookup.reply))
                .unzip();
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
                    // The row cannot be read. With no reply, the caller runs its own query and gets
                    // the error.
                    Some(None) => drop(reply),
                    found => {
                        _ = reply.send(found.cloned().flatten());
                    }
                }
            }
            if keys.len() > 1 {
                tokio::time::sleep(BATCH_DELAY).await;
            }
        }
    }
}
