//! A pool of connections to Postgres on which every call has a deadline on the client's side.
//!
//! After a failover, connections to the former server often stay open and say nothing, and sqlx
//! would wait on them for ever. These types run the same queries as sqlx's own, and never hand out
//! the connection inside.

mod connection;
mod deadlines;
mod listener;

use std::time::Duration;

use async_stream::try_stream;
pub use connection::PgConnection;
pub(crate) use connection::{PoolConnection, Transaction};
use deadlines::Deadlines;
use futures::{FutureExt, StreamExt, TryStreamExt, future::BoxFuture, stream::BoxStream};
use sqlx::{
    Describe, Either, Execute, Executor, PgPool, Postgres, SqlStr,
    postgres::{PgConnectOptions, PgPoolOptions, PgQueryResult, PgRow, PgStatement, PgTypeInfo},
};

/// The longest wait for a free connection, or for a new one to open.
const ACQUIRE_TIMEOUT: Duration = Duration::from_secs(5);
/// A connection is tested as it is given back, so only one that has been idle for this long is
/// tested again.
const RETEST_AFTER: Duration = Duration::from_millis(250);

/// An unused connection is closed after this long.
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);

/// The Postgres settings that each session starts with.
const SESSION_SETTINGS: [(&str, &str); 5] = [
    ("statement_timeout", "30s"),
    // A replica that is paused inside a transaction must lose its locks before it loses its leases.
    ("idle_in_transaction_session_timeout", "5s"),
    // A session whose client has given up on it would otherwise count against max_connections for
    // two hours.
    ("tcp_keepalives_idle", "30"),
    ("tcp_keepalives_interval", "10"),
    ("tcp_keepalives_count", "3"),
];

/// A pool of connections to the primary. A query can be run on it directly.
#[derive(Clone, Debug)]
pub(crate) struct Pool {
    inner: PgPool,
    deadlines: Deadlines,
}

impl Pool {
    pub fn new(connections: u32, options: PgConnectOptions) -> Self {
        Self::with_deadlines(
            Deadlines::default(),
            connections,
            options.options(SESSION_SETTINGS),
        )
    }

    /// Makes another pool for the same server. When either pool finds a connection silent, both
    /// shorten their deadlines and discard their idle connections.
    pub fn sibling(&self, connections: u32) -> Self {
        Self::with_deadlines(
            self.deadlines.clone(),
            connections,
            (*self.inner.connect_options()).clone(),
        )
    }

    fn with_deadlines(deadlines: Deadlines, connections: u32, options: PgConnectOptions) -> Self {
        let shared = deadlines.clone();
        let inner = PgPoolOptions::new()
            .max_connections(connections)
            .acquire_timeout(ACQUIRE_TIMEOUT)
            .idle_timeout(IDLE_TIMEOUT)
            .after_connect(|connection, _| require_primary(connection).boxed())
            .test_before_acquire(false)
            .before_acquire(move |connection, state| {
                is_usable(connection, state.idle_for, shared.clone()).boxed()
            })
            .connect_lazy_with(options);
        Self { inner, deadlines }
    }

    pub async fn acquire(&self) -> sqlx::Result<PoolConnection> {
        Ok(PoolConnection::new(
            self.inner.acquire().await?,
            self.deadlines.clone(),
        ))
    }

    /// Begins a writing transaction. The store locks a name and then reads its row, which needs
    /// READ COMMITTED whatever the server's default is.
    pub async fn begin(&self) -> sqlx::Result<Transaction> {
        self.begin_with("BEGIN ISOLATION LEVEL READ COMMITTED")
            .await
    }

    pub async fn begin_with(&self, statement: &'static str) -> sqlx::Result<Transaction> {
        Transaction::begin(self.acquire().await?, statement).await
    }
}

/// Fails, as an outage, on a standby that has not been promoted and on a primary that has been made
/// read-only.
pub(crate) async fn require_primary(connection: &mut sqlx::PgConnection) -> sqlx::Result<()> {
    let read_only: String = sqlx::query_scalar("SHOW transaction_read_only")
        .fetch_one(connection)
        .await?;
    if read_only == "on" {
        return Err(
            std::io::Error::other("the server is read-only; Skerry needs the primary").into(),
        );
    }
    Ok(())
}

/// Whether an idle connection may be handed out. It may not if another connection failed while it
/// was idle, or if it does not answer a ping.
async fn is_usable(
    connection: &mut sqlx::PgConnection,
    idle_for: Duration,
    deadlines: Deadlines,
) -> sqlx::Result<bool> {
    if deadlines.has_failed_within(idle_for) {
        return Ok(false);
    }
    Ok(idle_for < RETEST_AFTER || deadlines.ping(connection).await.is_ok())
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
