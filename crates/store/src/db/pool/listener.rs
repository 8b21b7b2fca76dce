//! Receives notifications, on a connection that is pinged whenever it is quiet.
//!
//! The pings also find a failover within seconds while every other connection is waiting for a
//! query.

use std::{io, time::Duration};

use sqlx::{
    Acquire, Connection,
    postgres::{PgListener, PgNotification, PgPoolOptions},
};
use tokio::time::timeout;

use super::{ACQUIRE_TIMEOUT, Pool, deadlines::Deadlines};
use crate::db::servers::Servers;

/// The connection is pinged after this long without a notification.
const PING_AFTER: Duration = Duration::from_secs(2);

/// A connection that has run `LISTEN` on one channel.
pub(crate) struct Listener {
    inner: PgListener,
    deadlines: Deadlines,
}

impl Pool {
    /// Listens on a new connection outside the pool. sqlx closes a listener with no deadline, which
    /// could otherwise hold one of the pool's places for ever.
    pub async fn listen(&self, servers: &Servers, channel: &str) -> sqlx::Result<Listener> {
        let (connection, primary) = self.deadlines().wait(servers.connect()).await?;
        self.deadlines().wait(connection.close()).await?;
        // sqlx makes a listener only from a pool of its own.
        let own_pool = PgPoolOptions::new()
            .max_connections(1)
            .acquire_timeout(ACQUIRE_TIMEOUT)
            .connect_lazy_with(primary.clone());
        let mut inner = PgListener::connect_with(&own_pool).await?;
        inner.eager_reconnect(false);
        self.deadlines().wait(inner.listen(channel)).await?;
        Ok(Listener {
            inner,
            deadlines: self.deadlines().clone(),
        })
    }
}

impl Listener {
    /// Waits for the next notification. After an error, the caller must open a new listener.
    pub async fn next(&mut self) -> sqlx::Result<PgNotification> {
        loop {
            if let Ok(received) = timeout(PING_AFTER, self.inner.try_recv()).await {
                return received?
                    .ok_or_else(|| io::Error::from(io::ErrorKind::ConnectionReset).into());
            }
            self.deadlines.ping(self.inner.acquire().await?).await?;
        }
    }
}
