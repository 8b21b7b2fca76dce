//! Stores what the planner needs to notice, and recover from, a restore of the database from a
//! backup.
//!
//! The placements feed is the numbered log of changes to placements. A timeline is the part of that
//! log from one start or restore of Postgres to the next, and is identified by an epoch. Each
//! member cluster holds a mark, which says how far the log had got when Skerry last changed that
//! member. A mark that no timeline contains shows that work was lost.
//!
//! The planner then records the differences between the members and the database. An application
//! that differs is suspended: nothing is written for it until a person chooses which side is right.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use skerry_model::{
    AppId, ClusterName, Generation,
    feed::timeline::{Mark, Timeline, TimelineHistory, TimelinePhase},
    plan::placement::Placement,
    spec::restore::Difference,
};

use crate::{
    Result, Store, Tx,
    db::{
        document::{self, decode, encode},
        error::unreadable,
        feed_bounds::{feed_bounds, record_timeline},
        page::{Page, PageRequest},
        parse_all,
        pool::PgConnection,
        to_strings,
    },
    feed::Watchable,
};

/// The result of the last check of one member's mark.
#[derive(Clone, Copy, Debug)]
pub struct MarkCheck {
    /// The epoch of the timeline in which the member was last checked.
    pub epoch: u64,
    /// The mark that it had then.
    pub mark: Option<Mark>,
}

/// How one application's objects in the members differ from the restored database.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StoredDifferences {
    /// The generation that suspended the application. `None` if the database does not know it.
    pub generation: Option<Generation>,
    pub differences: Vec<Difference>,
}

/// One item in a listing of the applications that have differences.
pub struct ListedDifferences {
    pub application: AppId,
    pub stored: StoredDifferences,
    pub is_suspended: bool,
}

/// Reads the `phase` column of a timeline. A phase that this release does not know counts as
/// unchecked.
fn parse_phase(text: &str) -> TimelinePhase {
    match text {
        "continuous" => TimelinePhase::Continuous,
        "restored" => TimelinePhase::Restored,
        "compared" => TimelinePhase::Compared,
        _ => TimelinePhase::Unchecked,
    }
}

/// Returns the spelling of a phase in the `phase` column.
fn phase_name(phase: TimelinePhase) -> &'static str {
    match phase {
        TimelinePhase::Unchecked => "unchecked",
        TimelinePhase::Continuous => "continuous",
        TimelinePhase::Restored => "restored",
        TimelinePhase::Compared => "compared",
    }
}

/// Loads the timelines up to the present one. Returns `None` if that has not been recorded.
async fn load_timelines(connection: &mut PgConnection) -> Result<Option<TimelineHistory>> {
    let bounds = feed_bounds(connection, Placement::FEED).await?;
    let rows = sqlx::query!(
        r#"SELECT epoch, start, (extract(epoch FROM began) * 1000)::bigint AS "began!", phase
           FROM timelines ORDER BY number"#
    );
    let mut earlier = Vec::new();
    for row in rows.fetch_all(connection).await? {
        let timeline = Timeline {
            epoch: row.epoch.cast_unsigned(),
            start: row.start,
            began: Timestamp::from_millisecond(row.began).map_err(unreadable)?,
            phase: parse_phase(&row.phase),
        };
        if timeline.epoch == bounds.epoch {
            return Ok(Some(TimelineHistory {
                earlier,
                present: timeline,
                head: bounds.head,
            }));
        }
        earlier.push(timeline);
    }
    Ok(None)
}

async fn load_differences(
    connection: &mut PgConnection,
    id: &AppId,
) -> Result<Option<StoredDifferences>> {
    let query = sqlx::query!(
        r#"SELECT generation, document::text AS "document!" FROM differences WHERE application = $1"#,
        id.to_string()
    );
    let Some(row) = query.fetch_optional(connection).await? else {
        return Ok(None);
    };
    Ok(Some(StoredDifferences {
        generation: row.generation.map(Generation),
        differences: decode(&row.document)?,
    }))
}

impl Store {
    /// Returns the present timeline and the earlier ones, recording the present one if it is new.
    pub async fn timelines(&self) -> Result<TimelineHistory> {
        let mut connection = self.pool.acquire().await?;
        loop {
            if let Some(history) = load_timelines(&mut connection).await? {
                return Ok(history);
            }
            record_timeline(&mut connection).await?;
        }
    }

    /// Returns the last check of one cluster's mark or, with no `cluster`, of every cluster's.
    pub async fn mark_checks(
        &self,
        cluster: Option<&ClusterName>,
    ) -> Result<BTreeMap<ClusterName, MarkCheck>> {
        let rows = sqlx::query!(
            "SELECT cluster, epoch, mark FROM mark_checks WHERE cluster BETWEEN $1 AND $2",
            cluster.map_or("", ClusterName::as_str),
            cluster.map_or("~", ClusterName::as_str),
        );
        let mut checks = BTreeMap::new();
        for row in rows.fetch_all(&self.pool).await? {
            let mark = row.mark.and_then(|mark| mark.parse().ok());
            let check = MarkCheck {
                epoch: row.epoch.cast_unsigned(),
                mark,
            };
            checks.insert(row.cluster.parse().map_err(unreadable)?, check);
        }
        Ok(checks)
    }

    /// Deletes the checks of these clusters, so that the planner checks them again.
    pub async fn forget_mark_checks(&self, clusters: &[ClusterName]) -> Result<()> {
        let forget = sqlx::query!(
            "DELETE FROM mark_checks WHERE cluster = ANY($1)",
            &to_strings(clusters)
        );
        forget.execute(&self.pool).await?;
        Ok(())
    }

    /// Those of these clusters in which some application has an assignment.
    pub async fn clusters_in_use(
        &self,
        clusters: &BTreeSet<ClusterName>,
    ) -> Result<BTreeSet<ClusterName>> {
        let names = sqlx::query_scalar!(
            r#"SELECT DISTINCT name AS "name!" FROM placements, unnest(clusters) AS name
               WHERE clusters && $1 AND name = ANY($1)"#,
            &to_strings(clusters)
        );
        parse_all(names.fetch_all(&self.pool).await?)
    }

    pub async fn differences(&self, id: &AppId) -> Result<Option<StoredDifferences>> {
        load_differences(&mut *self.pool.acquire().await?, id).await
    }

    /// Each application that has differences, with the generation that suspended it.
    pub async fn suspensions(&self) -> Result<BTreeMap<AppId, Option<Generation>>> {
        let rows = sqlx::query!("SELECT application, generation FROM differences");
        let mut suspensions = BTreeMap::new();
        for row in rows.fetch_all(&self.pool).await? {
            suspensions.insert(
                row.application.parse().map_err(unreadable)?,
                row.generation.map(Generation),
            );
        }
        Ok(suspensions)
    }

    /// The applications that have differences, and that are no longer suspended or have been
    /// deleted.
    pub async fn decided_differences(&self) -> Result<Vec<AppId>> {
        let ids = sqlx::query_scalar!(
            "SELECT d.application FROM differences d LEFT JOIN applications a ON a.id = d.application
             WHERE d.generation IS NOT NULL AND a.document->'recovery'->'suspended' IS NULL"
        );
        parse_all(ids.fetch_all(&self.pool).await?)
    }

    pub async fn list_differences(&self, page: &PageRequest) -> Result<Page<ListedDifferences>> {
        let (after, before) = page.range();
        let query = sqlx::query!(
            r#"SELECT d.application, d.generation, d.document::text AS "document!",
                      a.document->'recovery'->'suspended' IS NOT NULL AS "suspended!"
               FROM differences d LEFT JOIN applications a ON a.id = d.application
               WHERE d.application > $1 AND d.application < $2 AND in_scope(d.application, $4)
                   AND (d.generation IS NULL OR a.id IS NOT NULL)
               ORDER BY d.application LIMIT $3"#,
            after,
            before,
            page.limit(),
            &page.namespaces(),
        );
        Ok(page.build_page(
            query.fetch_all(&self.pool).await?,
            |row| (&row.application, &row.document),
            |row| {
                let generation = row.generation.map(Generation);
                Some(ListedDifferences {
                    application: row.application.parse().ok()?,
                    stored: StoredDifferences {
                        generation,
                        differences: document::decode_lossy(&row.document)?,
                    },
                    is_suspended: row.suspended,
                })
            },
        ))
    }
}

impl Tx {
    /// Sets the phase of the timeline with this epoch. Returns `false`, and sets nothing, if that
    /// is no longer the present timeline.
    pub async fn set_timeline_phase(&mut self, epoch: u64, phase: TimelinePhase) -> Result<bool> {
        if feed_bounds(&mut self.inner, Placement::FEED).await?.epoch != epoch {
            return Ok(false);
        }
        let name = phase_name(phase);
        let update = sqlx::query!(
            "UPDATE timelines SET phase = $2 WHERE epoch = $1",
            epoch.cast_signed(),
            name
        );
        update.execute(&mut *self.inner).await?;
        Ok(true)
    }

    pub async fn put_mark_checks(
        &mut self,
        epoch: u64,
        marks: &BTreeMap<ClusterName, Option<Mark>>,
    ) -> Result<()> {
        sqlx::query!(
            "INSERT INTO mark_checks (cluster, epoch, mark)
             SELECT cluster, $1, nullif(mark, '') FROM unnest($2::text[], $3::text[]) AS new (cluster, mark)
             ON CONFLICT (cluster) DO UPDATE SET epoch = excluded.epoch, mark = excluded.mark",
            epoch.cast_signed(),
            &to_strings(marks.keys()),
            &to_strings(marks.values().map(|mark| mark.map(|mark| mark.to_string()).unwrap_or_default())),
        )
        .execute(&mut *self.inner)
        .await?;
        Ok(())
    }

    /// Returns an application's differences. The lock on the application covers them too.
    pub async fn differences(&mut self, id: &AppId) -> Result<Option<StoredDifferences>> {
        load_differences(&mut self.inner, id).await
    }

    /// Stores an application's differences, or removes its row if there are none.
    pub async fn put_differences(&mut self, id: &AppId, stored: &StoredDifferences) -> Result<()> {
        if stored.differences.is_empty() {
            let delete = sqlx::query!(
                "DELETE FROM differences WHERE application = $1",
                id.to_string()
            );
            delete.execute(&mut *self.inner).await?;
            return Ok(());
        }
        sqlx::query!(
            "INSERT INTO differences (application, generation, document) VALUES ($1, $2, $3::text::json)
             ON CONFLICT (application) DO UPDATE SET generation = excluded.generation, document = excluded.document",
            id.to_string(),
            stored.generation.map(|generation| generation.0),
            encode(&stored.differences)?,
        )
        .execute(&mut *self.inner)
        .await?;
        Ok(())
    }
}
