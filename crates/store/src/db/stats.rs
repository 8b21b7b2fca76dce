//! Reads the Postgres server's version, clock, durability settings and connection counts, for a
//! diagnosis.

use jiff::{SignedDuration, Timestamp};

use crate::{Result, Store, db::migrate::MIGRATIONS};

/// What a diagnosis needs to know about the Postgres server.
pub struct DatabaseStats {
    pub version: String,
    /// A lower bound on the difference between the server's clock and this process's.
    pub skew: SignedDuration,
    /// `fsync` and `synchronous_commit` are both on.
    pub durable: bool,
    /// The connections that are open now, from all clients.
    pub connections: i64,
    pub max_connections: i64,
    /// A newer release of Skerry has migrated the schema.
    pub has_newer_schema: bool,
    /// A `NOTIFY` reaches this process.
    pub hears_notifications: bool,
}

impl Store {
    pub async fn database_stats(&self) -> Result<DatabaseStats> {
        let before = Timestamp::now().as_millisecond();
        let query = sqlx::query!(
            r#"SELECT current_setting('server_version') AS "version!",
                      (extract(epoch FROM now()) * 1000)::bigint AS "time!",
                      'off' NOT IN (current_setting('fsync'), current_setting('synchronous_commit')) AS "durable!",
                      (SELECT sum(numbackends) FROM pg_stat_database) AS "connections!",
                      current_setting('max_connections')::bigint AS "max_connections!""#
        );
        let row = query.fetch_one(&self.pool).await?;
        // The server read its clock between `before` and `after`, so only a time outside that range
        // proves a skew.
        let after = Timestamp::now().as_millisecond();
        let skew = (before - row.time).max(row.time - after).max(0);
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
            has_newer_schema: !MIGRATIONS.version_exists(newest),
            hears_notifications: self.hears_notifications().await?,
        })
    }
}
