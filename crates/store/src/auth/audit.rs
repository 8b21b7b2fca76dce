//! Writes, lists and prunes the audit log of calls that change something.
//!
//! An event is written before its call runs, and waits for no flush of its own. Postgres flushes
//! its log in order, so the event is durable whenever the change is.

use std::time::Duration;

use skerry_model::access::AuditEvent;

use crate::{
    Result, Store,
    db::{
        document::{self, encode},
        page::{Page, PageRequest},
    },
};

impl Store {
    /// Appends an event to the log, and returns its number for `record_outcome`.
    pub async fn record_audit_event(&self, event: &AuditEvent) -> Result<i64> {
        let number = sqlx::query_scalar!(
            "INSERT INTO audit (actor, resource, outcome, document)
             SELECT $1, $2, $3, $4::text::json FROM set_config('synchronous_commit', 'off', true) RETURNING number",
            event.actor,
            event.resource,
            event.outcome,
            encode(event)?,
        );
        Ok(number.fetch_one(&self.pool).await?)
    }

    /// Sets how the call of an earlier event ended.
    pub async fn record_audit_outcome(&self, number: i64, outcome: &str) -> Result<()> {
        let query = sqlx::query!(
            "UPDATE audit SET outcome = $2 FROM set_config('synchronous_commit', 'off', true) WHERE number = $1",
            number,
            outcome,
        );
        query.execute(&self.pool).await?;
        Ok(())
    }

    /// Lists events, newest first. An empty `actor` or `resource` matches all, and a resource also
    /// matches those beneath it.
    pub async fn audit_events(
        &self,
        actor: &str,
        resource: &str,
        page: &PageRequest,
    ) -> Result<Page<AuditEvent>> {
        let query = sqlx::query!(
            r#"SELECT number::text AS "key!", outcome, document::text AS "document!" FROM audit
               WHERE number < $1 AND $2 IN ('', actor) AND ($3 = '' OR starts_with(resource || '/', $3 || '/'))
               ORDER BY number DESC LIMIT $4"#,
            page.after.parse().unwrap_or(i64::MAX),
            actor,
            resource,
            page.limit(),
        );
        Ok(page.build_page(
            query.fetch_all(&self.pool).await?,
            |row| (&row.key, &row.document),
            |row| {
                Some(AuditEvent {
                    outcome: row.outcome.clone(),
                    ..document::decode_lossy(&row.document)?
                })
            },
        ))
    }

    /// Deletes old events, in batches so that no statement runs for long.
    pub async fn forget_audit(&self, older_than: Duration) -> Result<()> {
        let query = || {
            sqlx::query!(
                "DELETE FROM audit WHERE number IN (
                    SELECT number FROM audit WHERE created < now() - make_interval(secs => $1)
                    LIMIT 10000 FOR UPDATE SKIP LOCKED)",
                older_than.as_secs_f64(),
            )
        };
        while query().execute(&self.pool).await?.rows_affected() > 0 {}
        Ok(())
    }
}
