//! A connection from the pool, on which every call has a deadline, and a transaction on such a
//! connection.

use std::{
    io,
    ops::{Deref, DerefMut},
};

use async_stream::try_stream;
use futures::{FutureExt, StreamExt, TryStreamExt, future::BoxFuture, stream::BoxStream};
use sqlx::{
    Connection, Describe, Either, Execute, Executor, Postgres, SqlStr,
    postgres::{PgQueryResult, PgRow, PgStatement, PgTypeInfo},
};

use super::deadlines::Deadlines;
use crate::db::sqlstate;

/// Takes the place of `sqlx::PgConnection`, and gives each call a deadline.
#[derive(Debug)]
pub struct PgConnection {
    inner: sqlx::pool::PoolConnection<Postgres>,
    health: ConnectionHealth,
    in_transaction: bool,
}

/// Tracks whether one connection still leads to the primary.
#[derive(Debug)]
struct ConnectionHealth {
    deadlines: Deadlines,
    /// A broken connection takes no more calls, and does not go back to the pool.
    is_broken: bool,
}

impl ConnectionHealth {
    /// Awaits a call under the deadline, and marks the connection as broken if the call shows that
    /// it is lost.
    async fn run_call<T>(
        &mut self,
        call: impl Future<Output = sqlx::Result<T>>,
    ) -> sqlx::Result<T> {
        if self.is_broken {
            return Err(io::Error::from(io::ErrorKind::NotConnected).into());
        }
        let answer = self.deadlines.wait(call).await;
        if let Err(error) = &answer {
            self.is_broken = sqlstate::is_connection_lost(error);
            if sqlstate::is_read_only(error) {
                self.deadlines.report_failure();
            }
        }
        answer
    }
}

impl PgConnection {
    /// Rolls back any open transaction, and returns the connection to the pool unless it is broken.
    async fn release(mut self) {
        if self.in_transaction && self.execute("ROLLBACK").await.is_err() {
            self.health.is_broken = true;
        }
        if self.health.is_broken {
            drop(self.inner.detach());
            return;
        }
        // The buffers have grown to the largest message so far, which may have been an
        // application's manifests.
        self.inner.shrink_buffers();
        // When a connection is dropped, sqlx pings it with no deadline, and holds its place in the
        // pool meanwhile. This runs the same step under a deadline. Giving it up closes the
        // connection and frees the place.
        _ = self
            .health
            .deadlines
            .wait(self.inner.return_to_pool().map(Ok))
            .await;
    }
}

impl<'c> Executor<'c> for &'c mut PgConnection {
    type Database = Postgres;

    fn fetch_many<'e, 'q: 'e, E>(
        self,
        query: E,
    ) -> BoxStream<'e, sqlx::Result<Either<PgQueryResult, PgRow>>>
    where
        'c: 'e,
        E: 'q + Execute<'q, Postgres>,
    {
        let mut steps = self.inner.fetch_many(query);
        let health = &mut self.health;
        let watched = try_stream! {
            while let Some(step) = health.run_call(steps.try_next()).await? {
                yield step;
            }
        };
        watched.boxed()
    }

    fn fetch_optional<'e, 'q: 'e, E>(self, query: E) -> BoxFuture<'e, sqlx::Result<Option<PgRow>>>
    where
        'c: 'e,
        E: 'q + Execute<'q, Postgres>,
    {
        self.health
            .run_call(self.inner.fetch_optional(query))
            .boxed()
    }

    fn prepare_with<'e>(
        self,
        sql: SqlStr,
        parameters: &'e [PgTypeInfo],
    ) -> BoxFuture<'e, sqlx::Result<PgStatement>>
    where
        'c: 'e,
    {
        self.health
            .run_call(self.inner.prepare_with(sql, parameters))
            .boxed()
    }

    fn describe<'e>(self, sql: SqlStr) -> BoxFuture<'e, sqlx::Result<Describe<Postgres>>>
    where
        'c: 'e,
    {
        self.health.run_call(self.inner.describe(sql)).boxed()
    }
}

/// A borrowed connection. When it is dropped, it goes back to the pool if it still answers.
pub(crate) struct PoolConnection(Option<PgConnection>);

const HELD_UNTIL_DROPPED: &str = "the connection is taken only when its holder is dropped";

impl PoolConnection {
    pub(super) fn new(inner: sqlx::pool::PoolConnection<Postgres>, deadlines: Deadlines) -> Self {
        let health = ConnectionHealth {
            deadlines,
            is_broken: false,
        };
        Self(Some(PgConnection {
            inner,
            health,
            in_transaction: false,
        }))
    }
}

impl Deref for PoolConnection {
    type Target = PgConnection;

    fn deref(&self) -> &PgConnection {
        self.0.as_ref().expect(HELD_UNTIL_DROPPED)
    }
}

impl DerefMut for PoolConnection {
    fn deref_mut(&mut self) -> &mut PgConnection {
        self.0.as_mut().expect(HELD_UNTIL_DROPPED)
    }
}

impl Drop for PoolConnection {
    fn drop(&mut self) {
        if let Some(connection) = self.0.take() {
            tokio::spawn(connection.release());
        }
    }
}

/// An open transaction, which is rolled back if it is dropped.
pub(crate) struct Transaction(PoolConnection);

impl Transaction {
    pub(super) async fn begin(
        mut connection: PoolConnection,
        statement: &'static str,
    ) -> sqlx::Result<Self> {
        // Set first, since the server may begin the transaction even if this call is cancelled.
        connection.in_transaction = true;
        connection.execute(statement).await?;
        Ok(Self(connection))
    }

    /// Commits. If this fails with an outage, the transaction may or may not have been committed.
    pub async fn commit(self) -> sqlx::Result<()> {
        self.end("COMMIT").await
    }

    pub async fn rollback(self) -> sqlx::Result<()> {
        self.end("ROLLBACK").await
    }

    async fn end(mut self, statement: &'static str) -> sqlx::Result<()> {
        self.0.execute(statement).await?;
        self.0.in_transaction = false;
        Ok(())
    }
}

impl Deref for Transaction {
    type Target = PgConnection;

    fn deref(&self) -> &PgConnection {
        &self.0
    }
}

impl DerefMut for Transaction {
    fn deref_mut(&mut self) -> &mut PgConnection {
        &mut self.0
    }
}
