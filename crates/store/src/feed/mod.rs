//! Change feeds: list-then-watch over a table, with a cursor that any replica can resume.
//!
//! A feed keeps only the last change to each key, so listing is just reading from revision 0. This
//! file defines which tables have a feed, and reads one batch of changes. [`Feed`] turns those
//! reads into streams.

mod key_range;
mod lookups;
mod watch;

use std::{collections::HashMap, marker::PhantomData, str::FromStr, sync::Arc};

pub use key_range::KeyRange;
use skerry_model::feed::{Batch, Cursor, Position};
pub use watch::Feed;

use crate::{
    Result, Store,
    db::{
        document::{self, Decoded},
        feed_bounds::{FeedBounds, feed_bounds},
        page,
        pool::PgConnection,
    },
};

/// The most changes in one batch.
const MAX_BATCH_ENTRIES: usize = 256;

/// A type whose table has a change feed.
pub trait Watchable: Sized + Send + Sync + 'static {
    type Key: FromStr<Err: std::fmt::Display> + Clone + Send + Sync;
    /// The feed's name in the `feeds` table.
    const FEED: &'static str;
    /// The words that an error message puts before the key, such as "the status of".
    const NOUN: &'static str;

    /// Loads the rows with these keys. A key that has no row is left out.
    fn load(
        connection: &mut PgConnection,
        keys: &[String],
    ) -> impl Future<Output = Result<Vec<Loaded<Self>>>> + Send;
}

/// The feed of `T`, for a reader that needs only to know which keys have changed. No row is loaded,
/// so every change comes with `None`.
pub struct KeysOf<T>(PhantomData<T>);

impl<T: Watchable> Watchable for KeysOf<T> {
    type Key = T::Key;
    const FEED: &'static str = T::FEED;
    const NOUN: &'static str = T::NOUN;

    fn load(
        _: &mut PgConnection,
        _: &[String],
    ) -> impl Future<Output = Result<Vec<Loaded<Self>>>> + Send {
        std::future::ready(Ok(Vec::new()))
    }
}

/// One row of a table that has a feed, decoded as far as this release understands it.
pub struct Loaded<T> {
    pub(crate) key: String,
    /// The size of the row's JSON, which counts toward the size of a batch.
    pub(crate) bytes: usize,
    pub(crate) value: Decoded<T>,
}

impl<T: serde::de::DeserializeOwned> Loaded<T> {
    pub(crate) fn from_rows(rows: Vec<page::DocumentRow>) -> Vec<Self> {
        let read = |row: page::DocumentRow| Self {
            bytes: row.document.len(),
            value: document::decode_partial(&row.document),
            key: row.key,
        };
        rows.into_iter().map(read).collect()
    }
}

impl<T: Watchable> Loaded<T> {
    /// The value, unless some of it is not understood.
    pub(crate) fn whole(self) -> Result<T> {
        self.value.whole(format_args!("{} {}", T::NOUN, self.key))
    }
}

/// One batch of a feed: each changed key with its new value, or with `None` if it was deleted.
pub type Changes<T> = Batch<<T as Watchable>::Key, Arc<T>>;

impl Store {
    /// Returns the cursor of a reader that has seen every change so far.
    pub async fn head<T: Watchable>(&self) -> Result<Cursor> {
        let FeedBounds { epoch, head, .. } =
            feed_bounds(&mut *self.pool.acquire().await?, T::FEED).await?;
        Ok(Cursor {
            epoch,
            revision: head,
            start: head,
        })
    }

    /// Returns the present value of one key. It fails unless all of the value is understood, so the
    /// caller may act on it.
    pub async fn get<T: Watchable<Key: ToString>>(&self, key: &T::Key) -> Result<Option<T>> {
        let mut loaded = T::load(&mut *self.pool.acquire().await?, &[key.to_string()]).await?;
        loaded.pop().map(Loaded::whole).transpose()
    }

    /// Reads one batch of the changes after `from`, among the keys in `range`. If `from` is missing
    /// or can no longer be resumed, the batch starts a new listing, and has `reset` set.
    async fn read_changes<T: Watchable>(
        &self,
        from: Option<Cursor>,
        range: &KeyRange,
    ) -> Result<Changes<T>> {
        let mut snapshot = self.snapshot().await?;
        let FeedBounds { epoch, head, floor } = feed_bounds(&mut snapshot, T::FEED).await?;
        // A cursor starts a new listing if it is from another epoch, which means from before a
        // restart or a restore of Postgres, or if deletions that it has not seen have been
        // compacted away.
        let resumed = from.filter(|cursor| {
            cursor.epoch == epoch && (floor..=head).contains(&cursor.revision.max(cursor.start))
        });
        let mut cursor = resumed.unwrap_or(Cursor {
            epoch,
            revision: 0,
            start: head,
        });
        let mut entries = read_entries(&mut snapshot, T::FEED, cursor, range).await?;
        let last_of_full_page = entries.get(MAX_BATCH_ENTRIES - 1).map(|last| last.revision);
        entries.retain(|entry| range.has_shard_of(&entry.key));
        let keys: Vec<_> = entries.iter().map(|entry| entry.key.clone()).collect();
        let loaded = if keys.is_empty() {
            Vec::new()
        } else {
            T::load(&mut snapshot, &keys).await?
        };
        snapshot.commit().await?;

        let mut loaded: HashMap<_, _> = loaded
            .into_iter()
            .map(|row| (row.key.clone(), row))
            .collect();
        let count = page::count_fitting(
            keys.iter()
                .map(|key| loaded.get(key).map_or(0, |row| row.bytes)),
        );
        let stopped_at = match entries[..count].last() {
            Some(last) if count < entries.len() => Some(last.revision),
            _ => last_of_full_page,
        };
        let caught_up = stopped_at.is_none();
        cursor.revision = stopped_at.unwrap_or(head);
        let mut changes = Vec::with_capacity(count);
        for key in &keys[..count] {
            let value = loaded.remove(key).map(|loaded| loaded.value.understood());
            match (key.parse(), value) {
                (Ok(key), None) => changes.push((key, None)),
                (Ok(key), Some(Some(value))) => changes.push((key, Some(Arc::new(value)))),
                // The row still exists, so it must not be reported as deleted.
                _ => tracing::warn!(
                    feed = T::FEED,
                    key,
                    "a row cannot be read, and is left out of its feed"
                ),
            }
        }
        Ok(Batch {
            position: Position {
                cursor,
                reset: resumed.is_none(),
                synced: caught_up,
            },
            changes,
        })
    }

    /// Forgets deletions that are an hour old. A reader that has been away for longer lists again.
    pub async fn compact_feeds(&self) -> Result<()> {
        sqlx::query!(
            "WITH forgotten AS (
                 DELETE FROM feed_entries WHERE (feed, key) IN (
                     SELECT feed, key FROM feed_entries WHERE deleted < now() - interval '1 hour'
                     AND feed = (SELECT name FROM feeds WHERE name = feed FOR UPDATE SKIP LOCKED)
                 ) RETURNING feed, revision)
             UPDATE feeds SET floor = greatest(floor, newest)
             FROM (SELECT feed, max(revision) AS newest FROM forgotten GROUP BY feed) AS each WHERE name = feed"
        )
        .execute(&self.pool)
        .await?;
        Ok(())
    }
}

/// The last change to one key.
struct Entry {
    key: String,
    revision: i64,
}

/// Reads the next page of a feed's entries in the namespaces of `range`, whatever their shards.
async fn read_entries(
    connection: &mut PgConnection,
    feed: &str,
    after: Cursor,
    range: &KeyRange,
) -> Result<Vec<Entry>> {
    // Given bounds on the key, Postgres may read every entry by the primary key and sort them, even
    // if the bounds leave nothing out.
    if range.has_all_namespaces() {
        let query = sqlx::query_as!(
            Entry,
            "SELECT key, revision FROM feed_entries
             WHERE feed = $1 AND revision > $2 AND (deleted IS NULL OR revision > $3)
             ORDER BY revision LIMIT $4",
            feed,
            after.revision,
            after.start,
            MAX_BATCH_ENTRIES as i64,
        );
        return Ok(query.fetch_all(connection).await?);
    }
    let query = sqlx::query_as!(
        Entry,
        "SELECT key, revision FROM feed_entries
         WHERE feed = $1 AND revision > $2 AND (deleted IS NULL OR revision > $3) AND key BETWEEN $4 AND $5
             AND in_scope(key, $7)
         ORDER BY revision LIMIT $6",
        feed,
        after.revision,
        after.start,
        range.first,
        range.last,
        MAX_BATCH_ENTRIES as i64,
        &range.namespaces,
    );
    Ok(query.fetch_all(connection).await?)
}
