//! Change feeds: list-then-watch over a table, with a cursor that any replica can resume.
//!
//! A feed keeps only the last change to each key, so listing is just reading from revision 0.

mod lookups;
mod tail;
mod wakeups;

use std::{str::FromStr, sync::Arc};

use skerry_model::{
    access::Scope,
    feed::{Batch, Cursor, Position},
    hash,
};
pub use tail::Feed;
pub(crate) use wakeups::Wakeups;

use crate::{
    PgConnection, Result, Store,
    document::{self, Reading},
    page,
};

/// A document whose table has a feed.
pub trait Watchable: Sized + Send + Sync + 'static {
    type Key: FromStr<Err: std::fmt::Display> + Clone + Send + Sync;
    const FEED: &'static str;
    /// What an error calls one, before its key.
    const NOUN: &'static str;

    /// The documents with these keys, each with its size in bytes.
    fn load(
        connection: &mut PgConnection,
        keys: &[String],
    ) -> impl Future<Output = Result<Vec<Loaded<Self>>>> + Send;
}

pub struct Loaded<T> {
    pub(crate) key: String,
    pub(crate) bytes: usize,
    pub(crate) value: Reading<T>,
}

impl<T: serde::de::DeserializeOwned> Loaded<T> {
    pub(crate) fn all(rows: Vec<page::Row>) -> Vec<Self> {
        let read = |row: page::Row| Self {
            bytes: row.document.len(),
            value: document::read(&row.document),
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

pub type Changes<T> = Batch<<T as Watchable>::Key, Arc<T>>;

pub(crate) struct Bounds {
    pub epoch: u64,
    pub head: i64,
    floor: i64,
}

pub(crate) async fn bounds(connection: &mut PgConnection, feed: &str) -> Result<Bounds> {
    // A restore makes a new table or a new database, and a failover or a recovery starts a new server.
    let row = sqlx::query!(
        r#"SELECT head, floor, tableoid || ' ' || extract(epoch FROM pg_postmaster_start_time())
                  || ' ' || (SELECT oid FROM pg_database WHERE datname = current_database()) AS "origin!"
           FROM feeds WHERE name = $1"#,
        feed
    );
    let row = row.fetch_one(connection).await?;
    Ok(Bounds {
        epoch: hash::stable([feed, &row.origin]),
        head: row.head,
        floor: row.floor,
    })
}

impl Store {
    /// The cursor of a reader that has seen everything.
    pub async fn head<T: Watchable>(&self) -> Result<Cursor> {
        let Bounds { epoch, head, .. } = bounds(&mut *self.pool.acquire().await?, T::FEED).await?;
        Ok(Cursor {
            epoch,
            revision: head,
            start: head,
        })
    }

    /// The present value of one key, to act on. It fails unless all of it is understood.
    pub async fn get<T: Watchable<Key: ToString>>(&self, key: &T::Key) -> Result<Option<T>> {
        let mut loaded = T::load(&mut *self.pool.acquire().await?, &[key.to_string()]).await?;
        loaded.pop().map(Loaded::whole).transpose()
    }

    /// One batch of what changed after `from`, among keys in `range`.
    async fn read<T: Watchable>(
        &self,
        from: Option<Cursor>,
        range: &KeyRange,
    ) -> Result<Changes<T>> {
        const ENTRIES: usize = 256;
        let mut snapshot = self.snapshot().await?;
        let Bounds { epoch, head, floor } = bounds(&mut snapshot, T::FEED).await?;
        let resumed =
            from.filter(|c| c.epoch == epoch && (floor..=head).contains(&c.revision.max(c.start)));
        let mut cursor = resumed.unwrap_or(Cursor {
            epoch,
            revision: 0,
            start: head,
        });
        let entries = sqlx::query!(
            "SELECT key, revision FROM feed_entries
             WHERE feed = $1 AND revision > $2 AND (deleted IS NULL OR revision > $3) AND key BETWEEN $4 AND $5
                 AND in_scope(key, $7)
             ORDER BY revision LIMIT $6",
            T::FEED,
            cursor.revision,
            cursor.start,
            range.first,
            range.last,
            ENTRIES as i64,
            &range.namespaces,
        );
        let entries = entries.fetch_all(&mut *snapshot).await?;
        let keys = Vec::from_iter(entries.iter().map(|entry| entry.key.clone()));
        let loaded = if keys.is_empty() {
            Vec::new()
        } else {
            T::load(&mut snapshot, &keys).await?
        };
        snapshot.commit().await?;

        let mut loaded: std::collections::HashMap<_, _> =
            loaded.into_iter().map(|l| (l.key.clone(), l)).collect();
        let count = page::fitting(
            keys.iter()
                .map(|key| loaded.get(key).map_or(0, |l| l.bytes)),
        );
        let caught_up = count == entries.len() && count < ENTRIES;
        cursor.revision = entries[..count]
            .last()
            .filter(|_| !caught_up)
            .map_or(head, |entry| entry.revision);
        let mut changes = Vec::with_capacity(count);
        for key in &keys[..count] {
            let value = loaded.remove(key).map(|loaded| loaded.value.understood());
            match (key.parse(), value) {
                (Ok(key), None) => changes.push((key, None)),
                (Ok(key), Some(Some(value))) => changes.push((key, Some(Arc::new(value)))),
                // It still exists, so it is not reported as deleted.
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

/// The keys that a reader follows.
#[derive(Clone, Debug)]
pub struct KeyRange {
    first: String,
    last: String,
    namespaces: Vec<String>,
    /// A cursor is good only with the salt that it was given out with.
    salt: u64,
}

impl KeyRange {
    pub fn all() -> Self {
        Self::within(&Scope::All)
    }

    pub fn within(scope: &Scope) -> Self {
        let (first, last) = page::span(scope);
        let namespaces = page::namespaces(scope);
        // A caller whose roles have changed lists again.
        let salt = if namespaces == ["*"] {
            0
        } else {
            hash::stable(namespaces.iter().map(String::as_str))
        };
        Self {
            first,
            last,
            namespaces,
            salt,
        }
    }

    #[must_use]
    pub fn only(self, key: String) -> Self {
        Self {
            first: key.clone(),
            last: key,
            ..self
        }
    }

    fn contains(&self, key: &str) -> bool {
        (self.first.as_str()..=self.last.as_str()).contains(&key)
            && self
                .namespaces
                .iter()
                .any(|it| it == "*" || key.split('/').next() == Some(it))
    }

    /// Adds the salt to a cursor, or takes it out again.
    fn tie(&self, cursor: Cursor) -> Cursor {
        Cursor {
            epoch: cursor.epoch ^ self.salt,
            ..cursor
        }
    }
}
