//! A connection to Postgres in which a test holds locks and transactions of its own.

use sqlx::{AssertSqlSafe, Connection, PgConnection};

use super::RUNTIME;

/// A query that counts the database's sessions that are waiting for a lock.
pub const WAITING_FOR_LOCKS: &str = "SELECT count(*) FROM pg_stat_activity \
    WHERE datname = current_database() AND wait_event_type = 'Lock'";

pub struct Session(PgConnection);

impl Session {
    pub fn open(url: &str) -> Self {
        Self(RUNTIME.block_on(PgConnection::connect(url)).unwrap())
    }

    pub fn run(&mut self, statements: &str) {
        RUNTIME
            .block_on(sqlx::raw_sql(AssertSqlSafe(statements.to_owned())).execute(&mut self.0))
            .unwrap();
    }

    /// Runs a query that returns one number.
    pub fn count(&mut self, query: &'static str) -> i64 {
        RUNTIME
            .block_on(sqlx::query_scalar(query).fetch_one(&mut self.0))
            .unwrap()
    }
}
