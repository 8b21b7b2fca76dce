//! A connection from the pool, on which every call has a deadline, and a transaction on such a
//! connection.

use std::{
    io,
    ops::{Deref, DerefMut},
};

use async_stream::try_stream;
use deadpool::managed::Object;
use futures::{FutureExt, StreamExt, TryStreamExt, future::BoxFuture, stream::BoxStream};
use sqlx::{
    Connection, Describe, Either, Execute, Executor, Postgres, SqlStr,
    postgres::{PgQueryResult, PgRow, PgStatement, PgTypeInfo},
};
use tokio::{sync::OwnedSemaphorePermit, time::Instant};

use super::{connector::Connector, deadlines::Deadlines};
use crate::db::sqlstate;

/// Takes the place of `sqlx::PgConnection`, and gives each call a deadline.
#[derive(Debug)]
pub struct PgConnection {
    session: Object<Connector>,
    health: ConnectionHealth,
    in_transaction: bool,
    /// The connection's place in its pool. It is dropped after `session`, so that whoever gets the
    /// place finds an idle connection.
    _permit: OwnedSemaphorePermit,
}

/// Tracks whether one connection still leads to the primary.
#[derive(Debug)]
struct ConnectionHealth {
    deadlines: Deadlines,
    /// A broken connection takes no more calls, and does not go back to the pool.
    is_broken: bool,
    /// The last call failed or was given up, so the server may still be answering it.
    has_unfinished_call: bool,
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
        self.has_unfinished_call = true;
        let answer = self.deadlines.wait(call).await;
        self.has_unfinished_call = answer.is_err();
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
    /// Whether it leads to a standby that has replayed the write-ahead log up to `position`.
    pub(crate) async fn has_replayed(&mut self, position: &str) -> sqlx::Result<bool> {
        if self.session.replayed != position {
            let query =
                "SELECT pg_is_in_recovery() AND pg_last_wal_replay_lsn() >= $1::text::pg_lsn";
            let answer: Option<bool> = sqlx::query_scalar(query)
                .bind(position)
                .fetch_one(&mut *self)
                .await?;
            if answer != Some(true) {
                return Ok(false);
            }
            self.session.replayed = position.to_owned();
        }
        Ok(true)
    }

    /// Whether the next user could use it as it is.
    fn is_ready_for_reuse(&self) -> bool {
        !self.in_transaction && !self.health.has_unfinished_call && !self.health.is_broken
    }

    /// Waits for the end of an unfinished call, and rolls back any open transaction. The connection
    /// then goes back to the pool, unless it is broken.
    async fn clean_up(mut self) {
        let cleaned = if self.in_transaction {
            self.execute("ROLLBACK").await.map(drop)
        } else {
            self.health.run_call(self.session.connection.ping()).await
        };
        match cleaned {
            Ok(()) => self.return_to_pool(),
            Err(_) => drop(Object::take(self.session)),
        }
    }

    fn return_to_pool(mut self) {
        // The buffers have grown to the largest message so far, which may have been an
        // application's manifests.
        self.session.connection.shrink_buffers();
        self.session.last_used = Instant::now();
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
        let mut steps = self.session.connection.fetch_many(query);
        let health = &mut self.health;
        let watched = try_stream! {
            while let Some(step) = health.run_call(steps.try_next()).await? {
                health.has_unfinished_call = true;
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
            .run_call(self.session.connection.fetch_optional(query))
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
            .run_call(self.session.connection.prepare_with(sql, parameters))
            .boxed()
    }

    fn describe<'e>(self, sql: SqlStr) -> BoxFuture<'e, sqlx::Result<Describe<Postgres>>>
    where
        'c: 'e,
    {
        self.health
            .run_call(self.session.connection.describe(sql))
            .boxed()
    }
}

/// A borrowed connection. When it is dropped, it goes back to the pool if it still answers.
pub(crate) struct PoolConnection(Option<PgConnection>);

const HELD_UNTIL_DROPPED: &str = "the connection is taken only when its holder is dropped";

impl PoolConnection {
    pub(super) fn new(
        session: Object<Connector>,
        permit: OwnedSemaphorePermit,
        deadlines: Deadlines,
    ) -> Self {
        let health = ConnectionHealth {
            deadlines,
            is_broken: false,
            has_unfinished_call: false,
        };
        Self(Some(PgConnection {
            session,
            health,
            in_transaction: false,
            _permit: permit,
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
        match self.0.take() {
            Some(connection) if connection.is_ready_for_reuse() => connection.return_to_pool(),
            Some(connection) => {
                tokio::spawn(connection.clean_up());
            }
            None => {}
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
