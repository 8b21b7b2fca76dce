//! Defines [`Store`], the handle to the database, and [`Tx`], a writing transaction that appends
//! its changes to the change feeds when it commits. The modules for the tables add their queries to
//! both.
//!
//! A change feed is the numbered log of the changes to one table, which other code lists and
//! watches.

use std::{collections::BTreeMap, sync::Arc, time::Instant};

use parking_lot::Mutex;

use super::{
    error::{Error, Result},
    feed_bounds::{PLACEMENTS_FEED, record_timeline},
    migrate,
    pool::{Pool, Transaction},
    servers::{Servers, Target},
    wakeups::Wakeups,
};

/// The number of connections in the pool that [`Store::open`] makes.
const POOL_SIZE: u32 = 8;

/// How to reach the primary.
#[derive(Clone, Default)]
pub struct DatabaseSettings {
    pub url: String,
    /// Leads past a pooler that gives each transaction another session, in which `LISTEN` does not
    /// work.
    pub listen_url: Option<String>,
    /// Takes the place of any password in the URLs.
    pub password: Option<String>,
}

/// A handle to Skerry's database. Clones share its connections.
#[derive(Clone)]
pub struct Store {
    pub(crate) pool: Pool,
    /// Tells the readers of change feeds about commits.
    pub(crate) wakeups: Arc<Wakeups>,
    /// Where to listen for wake-ups.
    pub(crate) listen_servers: Arc<Servers>,
    installation: Arc<str>,
    /// The time after which no [`Tx`] may commit, if one has been set.
    commit_deadline: Arc<Mutex<Option<Instant>>>,
}

impl Store {
    /// Connects to the database at `url` and brings its schema up to date.
    pub async fn open(url: &str) -> Result<Self> {
        let settings = DatabaseSettings {
            url: url.into(),
            ..DatabaseSettings::default()
        };
        Self::open_with(&settings).await
    }

    /// The same, for a database that takes more than one URL to reach.
    pub async fn open_with(settings: &DatabaseSettings) -> Result<Self> {
        let password = settings.password.as_deref();
        let servers = Arc::new(Servers::parse(&settings.url, password, Target::Primary)?);
        let listen_servers = match &settings.listen_url {
            Some(url) => Arc::new(Servers::parse(url, password, Target::Primary)?),
            None => servers.clone(),
        };
        let pool = Pool::new(POOL_SIZE, servers.clone());
        migrate::run(&servers, &pool).await?;
        let installation = sqlx::query_scalar!("SELECT id FROM installation")
            .fetch_one(&pool)
            .await?;
        Ok(Self {
            pool,
            wakeups: Arc::default(),
            listen_servers,
            installation: installation.into(),
            commit_deadline: Arc::default(),
        })
    }

    /// Returns the same store with a separate pool of connections, so that a flood of other work
    /// cannot starve its user.
    #[must_use]
    pub fn with_own_pool(&self, connections: u32) -> Self {
        Self {
            pool: self.pool.sibling(connections),
            ..self.clone()
        }
    }

    /// Closes the connections that no clone of this store has used for a while.
    pub async fn close_idle_connections(&self) {
        self.pool.close_idle().await;
    }

    /// Refuses every commit after `time`, until this is called again. If the process is paused for
    /// long, clients give up on its calls and go elsewhere. Without this deadline, such a call
    /// could commit late and undo a newer change.
    pub fn commit_until(&self, time: Instant) {
        *self.commit_deadline.lock() = Some(time);
    }

    /// The id of this installation of Skerry, which is written on its objects in member clusters.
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

    /// Begins a read-only transaction in which every read sees the same moment.
    pub(crate) async fn snapshot(&self) -> Result<Transaction> {
        Ok(self.pool.snapshot().await?)
    }
}

/// A writing transaction. It is rolled back if it is dropped without a commit.
pub struct Tx {
    pub(crate) inner: Transaction,
    /// The changed keys of each feed. The maps are sorted, so that all transactions lock the feeds
    /// in one order.
    changes: BTreeMap<&'static str, BTreeMap<String, Change>>,
    store: Store,
}

/// What a transaction did to the row with some key.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Change {
    Written,
    Deleted,
}

impl Tx {
    /// Notes changed keys, which `commit` appends to the feed.
    pub(crate) fn record_changes(
        &mut self,
        feed: &'static str,
        keys: impl IntoIterator<Item = String>,
        change: Change,
    ) {
        for key in keys {
            self.changes.entry(feed).or_default().insert(key, change);
        }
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

    /// Like [`Self::lock_name`], but does not wait for others that hold the name in this way.
    pub(crate) async fn lock_name_shared(&mut self, table: &str, name: &str) -> Result<()> {
        let lock = sqlx::query!(
            "SELECT 1 AS done FROM pg_advisory_xact_lock_shared(hashtext($1), hashtext($2))",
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

    /// Appends the transaction's changes to their feeds, commits, and wakes the feeds' readers.
    pub async fn commit(mut self) -> Result<()> {
        if self.changes.contains_key(PLACEMENTS_FEED) {
            record_timeline(&mut self.inner).await?;
        }
        for (feed, changes) in &self.changes {
            let keys: Vec<String> = changes.keys().cloned().collect();
            let deleted: Vec<bool> = changes
                .values()
                .map(|change| *change == Change::Deleted)
                .collect();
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
        let deadline = *self.store.commit_deadline.lock();
        if deadline.is_some_and(|time| time <= Instant::now()) {
            return Err(Error::Lapsed);
        }
        self.inner.commit().await?;
        for feed in self.changes.keys() {
            self.store.wakeups.announce(feed);
        }
        Ok(())
    }
}
