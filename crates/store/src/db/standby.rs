//! Runs reads on a Postgres standby, for as long as that keeps up with the primary.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::{
    pool::Pool,
    servers::{Servers, Target},
};
use crate::{Result, Store};

/// The standby is used only while it has every commit that is older than this.
const MAX_LAG: Duration = Duration::from_secs(5);
const CHECK_INTERVAL: Duration = Duration::from_secs(1);
const REPLAY_POLL_INTERVAL: Duration = Duration::from_millis(200);

/// A streaming standby of Skerry's database.
pub struct Standby {
    pool: Pool,
    /// The latest that the standby has been seen to reach.
    caught_up_to: Mutex<Option<LogEnd>>,
}

/// Where the primary's write-ahead log ended at some time.
struct LogEnd {
    position: String,
    time: Instant,
}

impl Standby {
    /// It makes no connection yet, so that a process can start while its standby is down.
    pub fn new(url: &str, password: Option<&str>, connections: u32) -> Result<Self> {
        let servers = Servers::parse(url, password, Target::Any)?;
        Ok(Self {
            pool: Pool::new(connections, Arc::new(servers)),
            caught_up_to: Mutex::default(),
        })
    }

    /// The position that the standby has reached, unless that is too old.
    fn current_position(&self) -> Option<String> {
        let caught_up_to = self.caught_up_to.lock();
        let end = caught_up_to.as_ref()?;
        (end.time.elapsed() <= MAX_LAG).then(|| end.position.clone())
    }

    /// Runs `read` with its queries sent to the standby, whichever [`Store`] it makes them on.
    /// Returns `None`, and runs nothing, if the standby may be too far behind.
    pub async fn read<T>(&self, read: impl Future<Output = T>) -> Option<T> {
        let position = self.current_position()?;
        Some(self.pool.redirect_queries(position, read).await)
    }

    /// Measures how far the standby is behind `primary`, until dropped.
    pub async fn measure_lag(&self, primary: &Store) {
        let mut has_warned = false;
        loop {
            let outcome = self.await_replay(primary).await;
            if self.current_position().is_some() {
                has_warned = false;
            } else if !has_warned {
                let cause = match outcome {
                    Ok(()) => "it is over 5 s behind, or is no standby of this database".into(),
                    Err(error) => error.to_string(),
                };
                tracing::warn!(cause, "reading from the primary, and not from the standby");
                has_warned = true;
            }
            self.pool.close_idle().await;
            sleep(CHECK_INTERVAL).await;
        }
    }

    /// Waits, for at most `MAX_LAG`, until the standby has replayed what the primary has now. It
    /// compares positions in the write-ahead log, so the servers' clocks do not matter.
    async fn await_replay(&self, primary: &Store) -> Result<()> {
        let asked_at = Instant::now();
        let position = sqlx::query_scalar!(r#"SELECT pg_current_wal_flush_lsn()::text AS "lsn!""#)
            .fetch_one(&primary.pool)
            .await?;
        while asked_at.elapsed() < MAX_LAG {
            let mut connection = self.pool.acquire().await?;
            let installation = sqlx::query_scalar!("SELECT id FROM installation")
                .fetch_one(&mut *connection)
                .await?;
            if installation == primary.installation() && connection.has_replayed(&position).await? {
                *self.caught_up_to.lock() = Some(LogEnd {
                    position,
                    time: asked_at,
                });
                break;
            }
            drop(connection);
            sleep(REPLAY_POLL_INTERVAL).await;
        }
        Ok(())
    }
}
