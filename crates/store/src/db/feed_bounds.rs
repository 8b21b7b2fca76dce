//! Reads the epoch and the range of revisions of a change feed, and records each new epoch of the
//! placements feed, so that the planner can notice that the database was restored.
//!
//! A change feed is the log of the changes to one table, numbered by revision. Its epoch changes
//! whenever Postgres is restarted, failed over or restored. A timeline is one such epoch of the
//! placements table's feed, recorded with the revision at which it began.

use skerry_model::hash;

use crate::{Result, db::pool::PgConnection};

/// The name of the feed of placements, whose epochs are recorded as timelines.
pub(crate) const PLACEMENTS_FEED: &str = "placements";

/// The cursors from which a feed can be resumed.
pub(crate) struct FeedBounds {
    /// Identifies this run of this database. Revisions of different epochs cannot be compared.
    pub epoch: u64,
    /// The revision of the newest change.
    pub head: i64,
    /// The revision of the newest deletion that has been compacted away. A watcher whose cursor is
    /// older must list again.
    pub floor: i64,
}

pub(crate) async fn feed_bounds(connection: &mut PgConnection, feed: &str) -> Result<FeedBounds> {
    // A restore makes a new table or a new database, and a failover or a recovery starts a new
    // server. The epoch is a hash of all three, so any of these events changes it.
    let query = sqlx::query!(
        r#"SELECT head, floor, tableoid || ' ' || extract(epoch FROM pg_postmaster_start_time())
                  || ' ' || (SELECT oid FROM pg_database WHERE datname = current_database()) AS "origin!"
           FROM feeds WHERE name = $1"#,
        feed
    );
    let row = query.fetch_one(connection).await?;
    Ok(FeedBounds {
        epoch: hash::stable([feed, &row.origin]),
        head: row.head,
        floor: row.floor,
    })
}

/// Records the present epoch of the placements feed as a timeline, if it is new. Every transaction
/// that advances that feed calls this first, so the timeline starts exactly where the last one
/// ended.
pub(crate) async fn record_timeline(connection: &mut PgConnection) -> Result<()> {
    let bounds = feed_bounds(connection, PLACEMENTS_FEED).await?;
    sqlx::query!(
        "INSERT INTO timelines (epoch, start)
         SELECT $1, $2 WHERE NOT EXISTS (SELECT FROM timelines WHERE epoch = $1)
         ON CONFLICT (epoch) DO NOTHING",
        bounds.epoch.cast_signed(),
        bounds.head,
    )
    .execute(connection)
    .await?;
    Ok(())
}
