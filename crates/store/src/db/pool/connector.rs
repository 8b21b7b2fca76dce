//! Opens the pool's connections, and decides whether an idle one may be used again.

use std::{fmt, sync::Arc, time::Duration};

use deadpool::managed::{Manager, Metrics, RecycleError, RecycleResult};
use sqlx::Executor;
use tokio::time::Instant;

use super::deadlines::Deadlines;
use crate::db::servers::Servers;

/// A connection that has been idle for this long is pinged before it is used.
const RETEST_AFTER: Duration = Duration::from_millis(250);
/// The caches of a Postgres process only grow, so a connection is replaced at this age.
const MAX_AGE: Duration = Duration::from_secs(30 * 60);

/// The Postgres settings of each session. They are set by statements, since PgBouncer refuses them
/// in a connection's first message.
const SESSION_SETTINGS: &str = "
    SET statement_timeout = '30s';
    -- A session whose client has given up on it would otherwise count against max_connections for
    -- two hours.
    SET tcp_keepalives_idle = 30;
    SET tcp_keepalives_interval = 10;
    SET tcp_keepalives_count = 3;
    -- No query here runs long enough to gain from being compiled, and loading the compiler costs
    -- each Postgres process 30 MiB.
    SET jit = off;
    -- A commit that is cancelled is rolled back to be sure, and the server would warn of that.
    SET client_min_messages = error";

/// An open connection, as the pool keeps it.
#[derive(Debug)]
pub(super) struct Session {
    pub connection: sqlx::PgConnection,
    /// When it was opened, or last given back to the pool.
    pub last_used: Instant,
    /// On a standby, the latest position in the write-ahead log that it is known to have replayed.
    pub replayed: String,
}

/// Makes the sessions of one process.
pub(super) struct Connector {
    pub servers: Arc<Servers>,
    pub deadlines: Deadlines,
}

/// Leaves out the servers, which hold the password.
impl fmt::Debug for Connector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connector").finish_non_exhaustive()
    }
}

impl Connector {
    pub fn new(servers: Arc<Servers>) -> Self {
        Self {
            servers,
            deadlines: Deadlines::default(),
        }
    }
}

impl Manager for Connector {
    type Type = Session;
    type Error = sqlx::Error;

    async fn create(&self) -> sqlx::Result<Session> {
        let (mut connection, _) = self.servers.connect().await?;
        connection.execute(SESSION_SETTINGS).await?;
        Ok(Session {
            connection,
            last_used: Instant::now(),
            replayed: String::new(),
        })
    }

    async fn recycle(
        &self,
        session: &mut Session,
        metrics: &Metrics,
    ) -> RecycleResult<sqlx::Error> {
        let idle_for = session.last_used.elapsed();
        if self.deadlines.has_failed_within(idle_for) {
            return Err(RecycleError::message("another connection has failed"));
        }
        if metrics.age() > MAX_AGE {
            return Err(RecycleError::message("it is old"));
        }
        if idle_for >= RETEST_AFTER {
            self.deadlines.ping(&mut session.connection).await?;
        }
        Ok(())
    }
}
