//! Opening the store, and transactions.

use std::{collections::BTreeMap, sync::Arc, time::Instant};

use parking_lot::Mutex;
use skerry_model::assignment::Placement;
use sqlx::{ConnectOptions, postgres::PgConnectOptions};

use crate::{
    Error, Result,
    feed::{Wakeups, Watchable},
    migrate,
    pool::{Pool, Transaction},
    restores,
};

#[derive(Clone)]
pub struct Store {
    pub(crate) pool: Pool,
    pub(crate) wakeups: Arc<Wakeups>,
    installation: Arc<str>,
    /// Nothing commits after this.
    lapse: Arc<Mutex<Option<Instant>>>,
}

impl Store {
    /// Connects and migrates.
    pub async fn open(url: &str) -> Result<Self> {
        let options = url
            .parse::<PgConnectOptions>()?
            .application_name("skerry")
            .disable_statement_logging();
        let pool = Pool::new(8, options.clone());
        migrate::run(&options, &pool).await?;
        let installation = sqlx::query_scalar!("SELECT id FROM installation")
            .fetch_one(&pool)
            .await?;
        Ok(Self {
            pool,
            wakeups: Arc::default(),
            installation: installation.into(),
            lapse: Arc::default(),
        })
    }

    /// The same store on connections of its own, so that a flood of other work cannot starve its user.
    #[must_use]
    pub fn with_own_pool(&self, connections: u32) -> Self {
        Self {
            pool: self.pool.sibling(connections),
            ..self.clone()
        }
    }

    /// Refuses every commit after `time`, until this is called again. A call that was held up in a paused process has
    /// been given up by its client, and could otherwise undo a later one.
    pub fn commit_until(&self, time: Instant) {
        *self.lapse.lock() = Some(time);
    }

    /// Names this installation on member objects.
    pub fn installation(&self) -> &str {
        &self.installation
    }

    pub async fn begin(&self) -> Result<Tx> {
        Ok(Tx {
            inner: self.pool.begin().await?,
            changes: BTreeMap::new(),
            store: self.clone(),
        })
    }

    /// A transaction in which every read sees the same moment.
    pub(crate) async fn snapshot(&self) -> Result<Transaction> {
        Ok(self
            .pool
            .begin_with("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
            .await?)
    }
}

/// A writing transaction. Dropping it stores nothing.
pub struct Tx {
    pub(crate) inner: Transaction,
    /// For each feed, the keys changed and whether they were deleted. Sorted, so that locks are taken in one order.
    changes: BTreeMap<&'static str, BTreeMap<String, bool>>,
    store: Store,
}

impl Tx {
    pub(crate) fn changed(
        &mut self,
        feed: &'static str,
        keys: impl IntoIterator<Item = String>,
        deleted: bool,
    ) {
        keys.into_iter()
            .for_each(|key| _ = self.changes.entry(feed).or_default().insert(key, deleted));
    }

    /// Locks a name until the transaction ends, whether or not a row has it yet.
    pub(crate) async fn lock_name(&mut self, table: &str, name: &str) -> Result<()> {
        let lock = sqlx::query!(
            "SELECT 1 AS done FROM pg_advisory_xact_lock(hashtext($1), hashtext($2))",
            table,
            name
        );
        lock.fetch_one(&mut *self.inner).await?;
        Ok(())
    }

    /// Commits, unless the caller asked only for validation.
    pub async fn commit_unless(self, validate_only: bool) -> Result<()> {
        if validate_only {
            Ok(self.inner.rollback().await?)
        } else {
            self.commit().await
        }
    }

    pub async fn commit(mut self) -> Result<()> {
        if self.changes.contains_key(Placement::FEED) {
            restores::enter_timeline(&mut self.inner).await?;
        }
        for (feed, changes) in &self.changes {
            let (keys, deleted): (Vec<String>, Vec<bool>) = changes.clone().into_iter().unzip();
            sqlx::query!(
                "WITH bumped AS (UPDATE feeds SET head = head + cardinality($2::text[]) WHERE name = $1 RETURNING head)
                 INSERT INTO feed_entries (feed, key, revision, deleted)
                 SELECT $1, key, head - cardinality($2) + n, CASE WHEN deleted THEN now() END
                 FROM bumped, unnest($2, $3::bool[]) WITH ORDINALITY AS change (key, deleted, n)
                 ON CONFLICT (feed, key) DO UPDATE SET revision = excluded.revision, deleted = excluded.deleted",
                feed,
                &keys,
                &deleted,
            )
            .execute(&mut *self.inner)
            .await?;
        }
        if self
            .store
            .lapse
            .lock()
            .is_some_and(|time| time <= Instant::now())
        {
            return Err(Error::Lapsed);
        }
        self.inner.commit().await?;
        self.changes
            .keys()
            .for_each(|feed| self.store.wakeups.announce(feed));
        Ok(())
    }
}
