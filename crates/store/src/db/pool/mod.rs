//! A pool of connections to Postgres on which every call has a deadline on the client's side.
//!
//! After a failover, connections to the former server often stay open and say nothing, and sqlx
//! would wait on them for ever. These types run the same queries as sqlx's own, and never hand out
//! the connection inside.
//!
//! Each connection is a process in Postgres, with its own caches and prepared statements. So all
//! the pools of one Skerry process share their idle connections, and reuse the most recent first.

mod connection;
mod connector;
mod deadlines;
mod listener;

use std::{sync::Arc, time::Duration};

use async_stream::try_stream;
pub use connection::PgConnection;
pub(crate) use connection::{PoolConnection, Transaction};
use connector::Connector;
use deadlines::Deadlines;
use deadpool::managed::{self, Object, PoolError, QueueMode};
use futures::{FutureExt, StreamExt, TryStreamExt, future::BoxFuture, stream::BoxStream};
use sqlx::{
    Connection, Describe, Either, Execute, Executor, Postgres, SqlStr,
    postgres::{PgQueryResult, PgRow, PgStatement, PgTypeInfo},
};
use tokio::{
    sync::Semaphore,
    time::{Instant, sleep, timeout, timeout_at},
};

use super::{servers::Servers, sqlstate};

/// The longest wait for a free connection, or for a new one to open.
const ACQUIRE_TIMEOUT: Duration = Duration::from_secs(5);
/// The pause after a first attempt to connect has failed. It doubles with each attempt.
const FIRST_RECONNECT_DELAY: Duration = Duration::from_millis(20);
const MAX_RECONNECT_DELAY: Duration = Duration::from_secs(1);
/// An unused connection is closed after this long.
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

/// Makes the statement that begins a transaction.
///
/// A replica that is paused inside a transaction must lose its locks before it loses its leases.
/// Each transaction sets its own timeouts, since behind a pooler it may run in any session.
macro_rules! begin {
    ($mode:literal) => {
        concat!(
            "BEGIN ISOLATION LEVEL ",
            $mode,
            "; SET LOCAL idle_in_transaction_session_timeout = '5s'",
            "; SET LOCAL statement_timeout = '30s'"
        )
    };
}

tokio::task_local! {
    /// Where this task's queries go, whichever pool it makes them on.
    static REDIRECT: Redirect;
}

/// A pool of connections to standbys, and how far each must have replayed the write-ahead log.
#[derive(Clone)]
struct Redirect {
    pool: Pool,
    position: String,
}

/// A pool of connections to one server. A query can be run on it directly.
#[derive(Clone, Debug)]
pub(crate) struct Pool {
    /// The open connections, which this pool shares with its siblings.
    connections: managed::Pool<Connector>,
    /// A permit for each connection that this pool may have in use.
    permits: Arc<Semaphore>,
}

impl Pool {
    pub fn new(connections: u32, servers: Arc<Servers>) -> Self {
        let shared = managed::Pool::builder(Connector::new(servers))
            .max_size(connections as usize)
            .queue_mode(QueueMode::Lifo)
            .build()
            .expect("only a pool with timeouts can fail to build");
        Self {
            connections: shared,
            permits: Arc::new(Semaphore::new(connections as usize)),
        }
    }

    /// Makes another pool for the same server, which can have `connections` in use however busy
    /// this one is. When either pool finds a connection silent, both shorten their deadlines.
    pub fn sibling(&self, connections: u32) -> Self {
        let max_size = self.connections.status().max_size + connections as usize;
        self.connections.resize(max_size);
        Self {
            connections: self.connections.clone(),
            permits: Arc::new(Semaphore::new(connections as usize)),
        }
    }

    fn deadlines(&self) -> &Deadlines {
        &self.connections.manager().deadlines
    }

    /// Runs `work`, and serves from this pool the queries that it makes on any pool. A query fails
    /// if its connection leads to a standby that has not replayed `position`.
    pub async fn redirect_queries<T>(&self, position: String, work: impl Future<Output = T>) -> T {
        let pool = self.clone();
        REDIRECT.scope(Redirect { pool, position }, work).await
    }

    pub async fn acquire(&self) -> sqlx::Result<PoolConnection> {
        let Ok(Redirect { pool, position }) = REDIRECT.try_with(Redirect::clone) else {
            return self.acquire_own().await;
        };
        let mut connection = pool.acquire_own().await?;
        if !connection.has_replayed(&position).await? {
            return Err(std::io::Error::other("the standby is behind").into());
        }
        Ok(connection)
    }

    async fn acquire_own(&self) -> sqlx::Result<PoolConnection> {
        let deadline = Instant::now() + ACQUIRE_TIMEOUT;
        let Ok(Ok(permit)) = timeout_at(deadline, self.permits.clone().acquire_owned()).await
        else {
            return Err(sqlx::Error::PoolTimedOut);
        };
        let session = self.reuse_or_connect(deadline).await?;
        Ok(PoolConnection::new(
            session,
            permit,
            self.deadlines().clone(),
        ))
    }

    /// While the server is starting or full, this tries again until the deadline.
    async fn reuse_or_connect(&self, deadline: Instant) -> sqlx::Result<Object<Connector>> {
        let mut delay = FIRST_RECONNECT_DELAY;
        loop {
            let error = match timeout_at(deadline, self.connections.get().boxed()).await {
                Ok(Ok(session)) => return Ok(session),
                Ok(Err(PoolError::Backend(error))) => error,
                Ok(Err(_)) | Err(_) => return Err(sqlx::Error::PoolTimedOut),
            };
            if !sqlstate::is_outage(&error) || Instant::now() + delay >= deadline {
                return Err(error);
            }
            sleep(delay).await;
            delay = MAX_RECONNECT_DELAY.min(delay * 2);
        }
    }

    /// Closes the connections that neither this pool nor a sibling has used for a while.
    pub async fn close_idle(&self) {
        let kept = self
            .connections
            .retain(|session, _| session.last_used.elapsed() < IDLE_TIMEOUT);
        for session in kept.removed {
            _ = timeout(CLOSE_TIMEOUT, session.connection.close()).await;
        }
    }

    /// Begins a writing transaction. The store locks a name and then reads its row, which needs
    /// READ COMMITTED whatever the server's default is.
    pub async fn begin(&self) -> sqlx::Result<Transaction> {
        Transaction::begin(self.acquire().await?, begin!("READ COMMITTED")).await
    }

    /// Begins a read-only transaction in which every read sees the same moment.
    pub async fn snapshot(&self) -> sqlx::Result<Transaction> {
        Transaction::begin(self.acquire().await?, begin!("REPEATABLE READ READ ONLY")).await
    }
}

impl<'c> Executor<'c> for &'c Pool {
    type Database = Postgres;

    fn fetch_many<'e, 'q: 'e, E>(
        self,
        query: E,
    ) -> BoxStream<'e, sqlx::Result<Either<PgQueryResult, PgRow>>>
    where
        'c: 'e,
        E: 'q + Execute<'q, Postgres>,
    {
        let steps = try_stream! {
            let mut connection = self.acquire().await?;
            let mut steps = connection.fetch_many(query);
            while let Some(step) = steps.try_next().await? {
                yield step;
            }
        };
        steps.boxed()
    }

    fn fetch_optional<'e, 'q: 'e, E>(self, query: E) -> BoxFuture<'e, sqlx::Result<Option<PgRow>>>
    where
        'c: 'e,
        E: 'q + Execute<'q, Postgres>,
    {
        async move { self.acquire().await?.fetch_optional(query).await }.boxed()
    }

    fn prepare_with<'e>(
        self,
        sql: SqlStr,
        parameters: &'e [PgTypeInfo],
    ) -> BoxFuture<'e, sqlx::Result<PgStatement>>
    where
        'c: 'e,
    {
        async move { self.acquire().await?.prepare_with(sql, parameters).await }.boxed()
    }

    fn describe<'e>(self, sql: SqlStr) -> BoxFuture<'e, sqlx::Result<Describe<Postgres>>>
    where
        'c: 'e,
    {
        async move { self.acquire().await?.describe(sql).await }.boxed()
    }
}
