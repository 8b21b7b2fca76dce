//! What Postgres says of itself, for a diagnosis.

use jiff::{SignedDuration, Timestamp};

use crate::{Result, Store, migrate::MIGRATIONS};

pub struct DatabaseStats {
    pub version: String,
    /// How far its clock is from this process's, at the least.
    pub skew: SignedDuration,
    /// `fsync` and `synchronous_commit` are both on.
    pub durable: bool,
    pub connections: i64,
    pub max_connections: i64,
    /// A later release has migrated it.
    pub is_ahead: bool,
}

impl Store {
    pub async fn database_stats(&self) -> Result<DatabaseStats> {
        let before = Timestamp::now().as_millisecond();
        let row = sqlx::query!(
            r#"SELECT current_setting('server_version') AS "version!",
                      (extract(epoch FROM now()) * 1000)::bigint AS "time!",
                      'off' NOT IN (current_setting('fsync'), current_setting('synchronous_commit')) AS "durable!",
                      (SELECT sum(numbackends) FROM pg_stat_database) AS "connections!",
                      current_setting('max_connections')::bigint AS "max_connections!""#
        );
        let row = row.fetch_one(&self.pool).await?;
        let skew = (before - row.time)
            .max(row.time - Timestamp::now().as_millisecond())
            .max(0);
        // The table is sqlx's own, so it is not there when queries are checked.
        let newest: i64 = sqlx::query_scalar("SELECT max(version) FROM _sqlx_migrations")
            .fetch_one(&self.pool)
            .await?;
        Ok(DatabaseStats {
            version: row.version,
            skew: SignedDuration::from_millis(skew),
            durable: row.durable,
            connections: row.connections,
            max_connections: row.max_connections,
            is_ahead: !MIGRATIONS.version_exists(newest),
        })
    }
}
