//! Shares one reader of a feed among all of a process's watchers.

use std::{fmt::Display, pin::pin, sync::Arc, time::Duration};

use async_stream::{stream, try_stream};
use futures::{Stream, StreamExt};
use skerry_model::feed::{Batch, Cursor, Position};
use tokio::{sync::broadcast, time::timeout};

use super::{Changes, KeyRange, Watchable, lookups::Lookups};
use crate::{Result, Store, unreadable};

/// A wake-up can be lost with its connection, so the table is also read this often.
const SAFETY_NET: Duration = Duration::from_secs(2);
/// Changes that follow a read this closely are read together, and so travel in one batch.
const GATHER: Duration = Duration::from_millis(25);
/// Batches kept for a slow watcher. One that falls further behind catches up from the table.
const BACKLOG: usize = 32;
const RETRY_DELAY: Duration = Duration::from_secs(1);

pub struct Feed<T: Watchable> {
    store: Store,
    /// Each batch, with the cursor that it follows.
    tail: broadcast::Sender<Arc<(Cursor, Changes<T>)>>,
    lookups: Arc<Lookups<T>>,
}

impl<T: Watchable> Clone for Feed<T> {
    fn clone(&self) -> Self {
        Self {
            store: self.store.clone(),
            tail: self.tail.clone(),
            lookups: self.lookups.clone(),
        }
    }
}

impl<T: Watchable<Key: Display>> Feed<T> {
    pub fn new(store: &Store) -> Self {
        Self {
            store: store.clone(),
            tail: broadcast::Sender::new(BACKLOG),
            lookups: Lookups::new().into(),
        }
    }

    /// The same feed, whose watchers catch up on another store's connections.
    #[must_use]
    pub fn through(&self, store: &Store) -> Self {
        Self {
            store: store.clone(),
            ..self.clone()
        }
    }

    /// As much as is understood of one key's present value, to show. Callers that come together share a query.
    pub async fn get(&self, key: &T::Key) -> Result<Option<Arc<T>>> {
        self.lookups.get(&self.store, key).await
    }

    /// Reads for all watchers, and for `get`, until dropped.
    pub async fn run(self) {
        tokio::join!(self.follow(), self.lookups.serve(&self.store));
    }

    async fn follow(&self) {
        let mut wakeups = self.store.wakeups.subscribe(T::FEED);
        let mut cursor = None;
        loop {
            wakeups.mark_unchanged();
            match self.forward(&mut cursor).await {
                Ok(()) => {
                    _ = tokio::join!(
                        timeout(SAFETY_NET, wakeups.changed()),
                        tokio::time::sleep(GATHER)
                    )
                }
                Err(error) => {
                    tracing::warn!(feed = T::FEED, %error, "cannot read the feed");
                    tokio::time::sleep(RETRY_DELAY).await;
                }
            }
        }
    }

    async fn forward(&self, cursor: &mut Option<Cursor>) -> Result<()> {
        while let Some(from) = *cursor {
            let batch = self.store.read::<T>(Some(from), &KeyRange::all()).await?;
            let caught_up = batch.position.synced;
            *cursor = Some(batch.position.cursor).filter(|_| !batch.position.reset);
            if *cursor == Some(from) {
                return Ok(());
            }
            if cursor.is_some() {
                _ = self.tail.send(Arc::new((from, batch)));
                if caught_up {
                    return Ok(());
                }
            }
        }
        // An empty batch that follows nothing sends every watcher back to the table.
        let head = self.store.head::<T>().await?;
        let position = Position {
            cursor: head,
            reset: true,
            synced: true,
        };
        _ = self.tail.send(Arc::new((
            Cursor::default(),
            Batch {
                position,
                changes: Vec::new(),
            },
        )));
        *cursor = Some(head);
        Ok(())
    }

    /// Where a watch of `range` starts if it wants no listing.
    pub async fn now(&self, range: &KeyRange) -> Result<Cursor> {
        Ok(range.tie(self.store.head::<T>().await?))
    }

    /// All that changes after `from`, however often the database fails. The first batch comes once it answers.
    pub fn watch_with_retries(
        &self,
        mut from: Option<Cursor>,
    ) -> impl Stream<Item = Changes<T>> + Send + use<T> {
        let feed = self.clone();
        stream! {
            loop {
                let mut batches = pin!(feed.watch(from, KeyRange::all()));
                while let Some(Ok(batch)) = batches.next().await {
                    from = Some(batch.position.cursor);
                    yield batch;
                }
                tokio::time::sleep(RETRY_DELAY).await;
            }
        }
    }

    /// All that changes after `from`; with no cursor, all that exists first. The first batch comes at once.
    pub fn watch(
        &self,
        from: Option<Cursor>,
        range: KeyRange,
    ) -> impl Stream<Item = Result<Changes<T>>> + Send + use<T> {
        let (store, mut tail) = (self.store.clone(), self.tail.subscribe());
        try_stream! {
            let mut from = from.map(|cursor| range.tie(cursor));
            loop {
                // In a task of its own, so that no transaction stays open while this stream is not being polled.
                let (store, keys) = (store.clone(), range.clone());
                let mut batch = tokio::spawn(async move { store.read::<T>(from, &keys).await }).await.map_err(unreadable)??;
                let Position { mut cursor, synced: caught_up, .. } = batch.position;
                batch.position.cursor = range.tie(cursor);
                yield batch;
                while caught_up && let Ok(shared) = tail.recv().await {
                    let (follows, Batch { position, changes }) = &*shared;
                    if position.cursor.epoch == cursor.epoch && position.cursor.revision <= cursor.revision {
                        continue;
                    }
                    if (follows.epoch, follows.revision) != (cursor.epoch, cursor.revision) {
                        break;
                    }
                    cursor.revision = position.cursor.revision;
                    let changes = Vec::from_iter(changes.iter().filter(|(key, _)| range.contains(&key.to_string())).cloned());
                    if !changes.is_empty() {
                        yield Batch { position: Position { cursor: range.tie(cursor), reset: false, synced: true }, changes };
                    }
                }
                from = Some(cursor);
            }
        }
    }
}
