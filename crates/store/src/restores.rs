//! The planner's tables for noticing a restore: timelines, checks of the members' marks, and differences.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use skerry_model::{
    AppId, ClusterName, Generation,
    assignment::Placement,
    restore::Difference,
    timeline::{Mark, Timeline, TimelineHistory, TimelinePhase},
};

use crate::{
    PgConnection, Result, Store, Tx, decode, document, encode,
    feed::{self, Watchable},
    page::{Page, PageRequest},
    texts, unreadable,
};

/// What is known of one member's mark.
#[derive(Clone, Copy, Debug)]
pub struct MarkCheck {
    /// The timeline in which it was last checked.
    pub epoch: u64,
    /// The mark that it had then.
    pub mark: Option<Mark>,
}

/// One application's differences.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StoredDifferences {
    /// The generation that suspended the application. `None` if the database does not know it.
    pub generation: Option<Generation>,
    pub differences: Vec<Difference>,
}

pub struct ListedDifferences {
    pub application: AppId,
    pub stored: StoredDifferences,
    pub is_suspended: bool,
}

const PHASES: [(TimelinePhase, &str); 4] = [
    (TimelinePhase::Unchecked, "unchecked"),
    (TimelinePhase::Continuous, "continuous"),
    (TimelinePhase::Restored, "restored"),
    (TimelinePhase::Compared, "compared"),
];

fn parse_phase(text: &str) -> TimelinePhase {
    PHASES
        .into_iter()
        .find(|(_, name)| *name == text)
        .map_or(TimelinePhase::Unchecked, |(phase, _)| phase)
}

fn phase_name(phase: TimelinePhase) -> &'static str {
    PHASES
        .into_iter()
        .find(|(other, _)| *other == phase)
        .map_or("unchecked", |(_, name)| name)
}

fn parse_all<T: std::str::FromStr<Err: std::fmt::Display>, C: FromIterator<T>>(
    texts: Vec<String>,
) -> Result<C> {
    texts
        .iter()
        .map(|text| text.parse().map_err(unreadable))
        .collect()
}

/// Records the present timeline, if it is new. Every transaction that moves the placements feed calls this first, so
/// the timeline starts exactly where the last one ended.
pub(crate) async fn enter_timeline(connection: &mut PgConnection) -> Result<()> {
    let bounds = feed::bounds(connection, Placement::FEED).await?;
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

/// `None` if the present timeline has not been recorded.
async fn history(connection: &mut PgConnection) -> Result<Option<TimelineHistory>> {
    let bounds = feed::bounds(connection, Placement::FEED).await?;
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

async fn findings(connection: &mut PgConnection, id: &AppId) -> Result<Option<StoredDifferences>> {
    let row = sqlx::query!(
        r#"SELECT generation, document::text AS "document!" FROM differences WHERE application = $1"#,
        id.to_string()
    );
    let Some(row) = row.fetch_optional(connection).await? else {
        return Ok(None);
    };
    Ok(Some(StoredDifferences {
        generation: row.generation.map(Generation),
        differences: decode(&row.document)?,
    }))
}

impl Store {
    pub async fn timelines(&self) -> Result<TimelineHistory> {
        let mut connection = self.pool.acquire().await?;
        loop {
            if let Some(history) = history(&mut connection).await? {
                return Ok(history);
            }
            enter_timeline(&mut connection).await?;
        }
    }

    /// Of one cluster, or of all.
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

    /// Has these clusters checked again.
    pub async fn forget_mark_checks(&self, clusters: &[ClusterName]) -> Result<()> {
        let forget = sqlx::query!(
            "DELETE FROM mark_checks WHERE cluster = ANY($1)",
            &texts(clusters)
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
            &texts(clusters)
        );
        parse_all(names.fetch_all(&self.pool).await?)
    }

    pub async fn differences(&self, id: &AppId) -> Result<Option<StoredDifferences>> {
        findings(&mut *self.pool.acquire().await?, id).await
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

    /// The applications that have differences, and that are no longer suspended or have been deleted.
    pub async fn decided_differences(&self) -> Result<Vec<AppId>> {
        let ids = sqlx::query_scalar!(
            "SELECT d.application FROM differences d LEFT JOIN applications a ON a.id = d.application
             WHERE d.generation IS NOT NULL AND a.document->'recovery'->'suspended' IS NULL"
        );
        parse_all(ids.fetch_all(&self.pool).await?)
    }

    pub async fn list_differences(&self, page: &PageRequest) -> Result<Page<ListedDifferences>> {
        let (after, before) = page.range();
        let rows = sqlx::query!(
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
        Ok(page.cut(
            rows.fetch_all(&self.pool).await?,
            |row| (&row.application, &row.document),
            |row| {
                let generation = row.generation.map(Generation);
                Some(ListedDifferences {
                    application: row.application.parse().ok()?,
                    stored: StoredDifferences {
                        generation,
                        differences: document::understood(&row.document)?,
                    },
                    is_suspended: row.suspended,
                })
            },
        ))
    }
}

impl Tx {
    /// Says whether the timeline is still the present one. If not, nothing is set.
    pub async fn set_phase(&mut self, epoch: u64, phase: TimelinePhase) -> Result<bool> {
        if feed::bounds(&mut self.inner, Placement::FEED).await?.epoch != epoch {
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
            &texts(marks.keys()),
            &texts(marks.values().map(|mark| mark.map(|mark| mark.to_string()).unwrap_or_default())),
        )
        .execute(&mut *self.inner)
        .await?;
        Ok(())
    }

    /// The application's lock covers its findings too.
    pub async fn differences(&mut self, id: &AppId) -> Result<Option<StoredDifferences>> {
        findings(&mut self.inner, id).await
    }

    /// With no differences, this removes the row.
    pub async fn put_differences(
        &mut self,
        id: &AppId,
        findings: &StoredDifferences,
    ) -> Result<()> {
        if findings.differences.is_empty() {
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
            findings.generation.map(|generation| generation.0),
            encode(&findings.differences)?,
        )
        .execute(&mut *self.inner)
        .await?;
        Ok(())
    }
}
