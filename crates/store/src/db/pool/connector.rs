//! Opens the pool's connections, and decides whether an idle one may be used again.

use std::{fmt, time::Duration};

use deadpool::managed::{Manager, Metrics, RecycleError, RecycleResult};
use sqlx::{ConnectOptions, postgres::PgConnectOptions};
use tokio::time::Instant;

use super::deadlines::Deadlines;

/// A connection that has been idle for this long is pinged before it is used.
const RETEST_AFTER: Duration = Duration::from_millis(250);
/// The caches of a Postgres process only grow, so a connection is replaced at this age.
const MAX_AGE: Duration = Duration::from_secs(30 * 60);

/// The Postgres settings that each session starts with.
const SESSION_SETTINGS: [(&str, &str); 7] = [
    ("statement_timeout", "30s"),
    // A replica that is paused inside a transaction must lose its locks before it loses its leases.
    ("idle_in_transaction_session_timeout", "5s"),
    // A session whose client has given up on it would otherwise count against max_connections for
    // two hours.
    ("tcp_keepalives_idle", "30"),
    ("tcp_keepalives_interval", "10"),
    ("tcp_keepalives_count", "3"),
    // No query here runs long enough to gain from being compiled, and loading the compiler costs
    // each Postgres process 30 MiB.
    ("jit", "off"),
    // A commit that is cancelled is rolled back to be sure, and the server would warn of that.
    ("client_min_messages", "error"),
];

/// An open connection, as the pool keeps it.
#[derive(Debug)]
pub(super) struct Session {
    pub connection: sqlx::PgConnection,
    /// When it was opened, or last given back to the pool.
    pub last_used: Instant,
}

/// Makes the sessions of one process.
pub(super) struct Connector {
    pub options: PgConnectOptions,
    pub deadlines: Deadlines,
}

/// Leaves out the options, which hold the password.
impl fmt::Debug for Connector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connector").finish_non_exhaustive()
    }
}

impl Connector {
    pub fn new(options: PgConnectOptions) -> Self {
        Self {
            options: options.options(SESSION_SETTINGS),
            deadlines: Deadlines::default(),
        }
    }
}

impl Manager for Connector {
    type Type = Session;
    type Error = sqlx::Error;

    async fn create(&self) -> sqlx::Result<Session> {
        let mut connection = self.options.connect().await?;
        require_primary(&mut connection).await?;
        Ok(Session {
            connection,
            last_used: Instant::now(),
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
