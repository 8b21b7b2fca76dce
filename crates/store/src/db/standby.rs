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
    /// The standby has every commit that the primary had at this time.
    caught_up_to: Mutex<Option<Instant>>,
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

    fn is_current(&self) -> bool {
        let caught_up_to = *self.caught_up_to.lock();
        caught_up_to.is_some_and(|time| time.elapsed() <= MAX_LAG)
    }

    /// Runs `read` with its queries sent to the standby, whichever [`Store`] it makes them on.
    /// Returns `None`, and runs nothing, if the standby may be too far behind.
    pub async fn read<T>(&self, read: impl Future<Output = T>) -> Option<T> {
        if !self.is_current() {
            return None;
        }
        Some(self.pool.redirect_queries(read).await)
    }

    /// Measures how far the standby is behind `primary`, until dropped.
    pub async fn measure_lag(&self, primary: &Store) {
        let mut has_warned = false;
        loop {
            let outcome = self.await_replay(primary).await;
            if self.is_current() {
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
            let has_replayed = sqlx::query_scalar!(
                "SELECT pg_is_in_recovery() AND pg_last_wal_replay_lsn() >= $1::text::pg_lsn AND id = $2
                 FROM installation",
                position,
                primary.installation(),
            );
            if has_replayed.fetch_one(&self.pool).await? == Some(true) {
                *self.caught_up_to.lock() = Some(asked_at);
                break;
            }
            sleep(REPLAY_POLL_INTERVAL).await;
        }
        Ok(())
    }
}
