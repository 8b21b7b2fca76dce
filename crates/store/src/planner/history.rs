//! Lists past revisions and decisions, and deletes those that are older than the retention setting
//! keeps.
//!
//! A revision is one numbered version of an application's manifests. A decision is the planner's
//! answer to where the application should run, and names the revision that it placed.

use std::collections::BTreeSet;

use jiff::Timestamp;
use skerry_model::{
    AppId, Digest, RevisionNumber,
    plan::decision::Decision,
    spec::{controls::Retention, revision::Revision},
};

use crate::{
    Result, Store, Tx,
    db::{
        document::{self, decode},
        page::{DocumentRow, Page, PageRequest},
        parse_all, to_strings,
    },
};

/// A revision with the time at which it was stored.
pub struct DatedRevision {
    pub revision: Revision,
    pub create_time: Timestamp,
}

/// Parses a count of microseconds since 1970, as a page key holds it.
fn parse_microseconds(text: &str) -> Option<Timestamp> {
    let micros: u64 = text.parse().ok()?;
    Timestamp::from_microsecond(micros.try_into().ok()?).ok()
}

impl Store {
    /// Lists one application's revisions, newest first.
    pub async fn revisions(&self, id: &AppId, page: &PageRequest) -> Result<Page<DatedRevision>> {
        let query = sqlx::query!(
            r#"SELECT number::text AS "key!", document::text AS "document!",
                      (extract(epoch FROM created) * 1000000)::bigint AS "micros!"
               FROM revisions WHERE application = $1 AND number < $2 ORDER BY number DESC LIMIT $3"#,
            id.to_string(),
            page.after.parse().unwrap_or(i64::MAX),
            page.limit(),
        );
        Ok(page.build_page(
            query.fetch_all(&self.pool).await?,
            |row| (&row.key, &row.document),
            |row| {
                let create_time = Timestamp::from_microsecond(row.micros).ok()?;
                Some(DatedRevision {
                    revision: document::decode_lossy(&row.document)?,
                    create_time,
                })
            },
        ))
    }

    /// Lists one application's decisions, newest first.
    pub async fn decisions(
        &self,
        id: &AppId,
        since: Option<Timestamp>,
        page: &PageRequest,
    ) -> Result<Page<Decision>> {
        let query = sqlx::query_as!(
            DocumentRow,
            r#"SELECT number::text AS "key!", document::text AS "document!" FROM decisions
               WHERE application = $1 AND number < $2 AND created >= $4::text::timestamptz ORDER BY number DESC LIMIT $3"#,
            id.to_string(),
            page.after.parse().unwrap_or(i64::MAX),
            page.limit(),
            since.map_or("-infinity".into(), |time| time.to_string()),
        );
        Ok(page.decode_page(query.fetch_all(&self.pool).await?))
    }

    /// Lists every application's decisions, newest first. A page key is the time in microseconds,
    /// the application and the decision's number, joined by spaces.
    pub async fn all_decisions(
        &self,
        since: Option<Timestamp>,
        page: &PageRequest,
    ) -> Result<Page<(AppId, Decision)>> {
        let key_parts: Vec<&str> = page.after.split(' ').collect();
        let [micros, application, number] = key_parts.try_into().unwrap_or_default();
        let before = parse_microseconds(micros);
        let query = sqlx::query!(
            r#"SELECT concat_ws(' ', (extract(epoch FROM created) * 1000000)::bigint, application, number) AS "key!",
                      application, document::text AS "document!" FROM decisions
               WHERE (created, application, number) < ($1::text::timestamptz, $2, $3)
                 AND created >= $4::text::timestamptz AND in_scope(application, $5)
               ORDER BY created DESC, application DESC, number DESC LIMIT $6"#,
            before.map_or("infinity".into(), |time| time.to_string()),
            application,
            number.parse().unwrap_or(0_i64),
            since.map_or("-infinity".into(), |time| time.to_string()),
            &page.namespaces(),
            page.limit(),
        );
        Ok(page.build_page(
            query.fetch_all(&self.pool).await?,
            |row| (&row.key, &row.document),
            |row| {
                Some((
                    row.application.parse().ok()?,
                    document::decode_lossy(&row.document)?,
                ))
            },
        ))
    }

    /// Lists each application's last decision up to a time. That may be the decision that deleted
    /// it.
    pub async fn decisions_as_of(
        &self,
        time: Timestamp,
        page: &PageRequest,
    ) -> Result<Page<(AppId, Decision)>> {
        let (after, before) = page.range();
        let rows = sqlx::query_as!(
            DocumentRow,
            r#"SELECT DISTINCT ON (application) application AS key, document::text AS "document!" FROM decisions
               WHERE application > $1 AND application < $2 AND in_scope(application, $5) AND created <= $3::text::timestamptz
               ORDER BY application, number DESC LIMIT $4"#,
            after,
            before,
            time.to_string(),
            page.limit(),
            &page.namespaces(),
        );
        let read = |row: &DocumentRow| {
            Some((
                row.key.parse().ok()?,
                document::decode_lossy(&row.document)?,
            ))
        };
        Ok(page.build_page(
            rows.fetch_all(&self.pool).await?,
            |row| (&row.key, &row.document),
            read,
        ))
    }

    /// Returns the applications that have a decision which `retention` no longer keeps.
    pub async fn expired_histories(&self, retention: Retention) -> Result<Vec<AppId>> {
        let query = sqlx::query_scalar!(
            "SELECT application FROM decisions WHERE created < now() - make_interval(secs => $1) GROUP BY application
             HAVING NOT EXISTS (SELECT FROM applications WHERE id = application)
                 OR count(*) > 1 AND (SELECT count(*) FROM decisions d WHERE d.application = decisions.application) > $2",
            retention.period.0.as_secs_f64(),
            i64::from(retention.decisions),
        );
        parse_all(query.fetch_all(&self.pool).await?)
    }
}

impl Tx {
    /// Returns the revision of the newest decision under this name, which may be that of a deleted
    /// application. It is 0 if there is no decision.
    pub async fn last_decided_revision(&mut self, id: &AppId) -> Result<RevisionNumber> {
        let number = sqlx::query_scalar!(
            r#"SELECT (document->>'revision')::bigint AS "revision!" FROM decisions
               WHERE application = $1 ORDER BY number DESC LIMIT 1"#,
            id.to_string(),
        );
        Ok(RevisionNumber(
            number.fetch_optional(&mut *self.inner).await?.unwrap_or(0),
        ))
    }

    /// Forgets the decisions that `retention` does not keep, and returns the revisions that the
    /// others name.
    ///
    /// The last decision before the retention period stays, since it was in force when the period
    /// began. A deleted application loses all its decisions once its deletion is older than the
    /// period.
    pub async fn forget_decisions(
        &mut self,
        id: &AppId,
        retention: Retention,
    ) -> Result<BTreeSet<RevisionNumber>> {
        let rows = sqlx::query_scalar!(
            r#"WITH bounds AS (
                   SELECT max(number) AS newest, max(number) FILTER (WHERE created < now() - make_interval(secs => $2)) AS old,
                          EXISTS (SELECT FROM applications WHERE id = $1) AS lives
                   FROM decisions WHERE application = $1
               ), forgotten AS (
                   DELETE FROM decisions USING bounds
                   WHERE application = $1 AND (number < old AND (number <= newest - $3 OR NOT lives) OR old = newest AND NOT lives)
                   RETURNING number
               )
               SELECT DISTINCT (document->>'revision')::bigint AS "revision!" FROM decisions
               WHERE application = $1 AND number NOT IN (SELECT number FROM forgotten)"#,
            id.to_string(),
            retention.period.0.as_secs_f64(),
            i64::from(retention.decisions),
        );
        Ok(rows
            .fetch_all(&mut *self.inner)
            .await?
            .into_iter()
            .map(RevisionNumber)
            .collect())
    }

    /// Forgets the revisions before `latest` that are not `kept`, and returns all that are left.
    pub async fn forget_revisions(
        &mut self,
        id: &AppId,
        kept: &BTreeSet<RevisionNumber>,
        latest: RevisionNumber,
    ) -> Result<Vec<Revision>> {
        let query = sqlx::query_scalar!(
            r#"WITH forgotten AS (DELETE FROM revisions WHERE application = $1 AND number < $3 AND number <> ALL($2))
               SELECT document::text AS "document!" FROM revisions
               WHERE application = $1 AND (number >= $3 OR number = ANY($2))"#,
            id.to_string(),
            &kept.iter().map(|number| number.0).collect::<Vec<_>>(),
            latest.0,
        );
        query
            .fetch_all(&mut *self.inner)
            .await?
            .iter()
            .map(|document| decode(document))
            .collect()
    }

    /// Deletes an application's manifests whose digests are not among `kept`.
    pub async fn forget_manifests(&mut self, id: &AppId, kept: &BTreeSet<&Digest>) -> Result<()> {
        let kept = to_strings(kept.iter().map(|digest| &digest.0));
        let query = sqlx::query!(
            "DELETE FROM manifests WHERE application = $1 AND digest <> ALL($2)",
            id.to_string(),
            &kept
        );
        query.execute(&mut *self.inner).await?;
        Ok(())
    }
}
