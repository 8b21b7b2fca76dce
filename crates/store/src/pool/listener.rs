//! Receives notifications, on a connection that is pinged whenever it is quiet.
//!
//! The pings also find a failover within seconds while every other connection is waiting for a query.

use std::{io, time::Duration};

use sqlx::{
    Acquire,
    postgres::{PgListener, PgNotification},
};
use tokio::time::timeout;

use super::{Pool, deadlines::Deadlines};

const PING_AFTER: Duration = Duration::from_secs(2);

pub(crate) struct Listener {
    inner: PgListener,
    deadlines: Deadlines,
}

impl Pool {
    /// Opens one connection beside the pool's. sqlx closes a listener with no deadline, which must not hold up a place.
    pub async fn listen(&self, channel: &str) -> sqlx::Result<Listener> {
        let mut inner = PgListener::connect_with(&self.sibling(1).inner).await?;
        inner.eager_reconnect(false);
        self.deadlines.wait(inner.listen(channel)).await?;
        Ok(Listener {
            inner,
            deadlines: self.deadlines.clone(),
        })
    }
}

impl Listener {
    /// After an error, the listener is of no more use.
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
