//! The planner's table of the applications that it cannot plan.

use skerry_model::{AppId, planning_failure::PlanningFailure};

use crate::{
    PgConnection, Result, Store, Tx, document, encode,
    feed::{Loaded, Watchable},
    page::Row,
    texts,
};

impl Watchable for PlanningFailure {
    type Key = AppId;
    const FEED: &'static str = "planningFailures";
    const NOUN: &'static str = "the planning failure of";

    async fn load(connection: &mut PgConnection, keys: &[String]) -> Result<Vec<Loaded<Self>>> {
        let rows = sqlx::query_as!(
            Row,
            r#"SELECT application AS key, document::text AS "document!" FROM planning_failures
               WHERE application = ANY($1)"#,
            keys
        );
        Ok(Loaded::all(rows.fetch_all(connection).await?))
    }
}

/// The first few failures, by name.
pub struct PlanningFailures {
    pub first: Vec<PlanningFailure>,
    pub total: u64,
}

impl Store {
    pub async fn planning_failures(&self, limit: u16) -> Result<PlanningFailures> {
        let rows = sqlx::query!(
            r#"SELECT document::text AS "document!", count(*) OVER () AS "total!" FROM planning_failures
               ORDER BY application LIMIT $1"#,
            i64::from(limit),
        );
        let rows = rows.fetch_all(&self.pool).await?;
        Ok(PlanningFailures {
            first: rows
                .iter()
                .filter_map(|row| document::understood(&row.document))
                .collect(),
            total: rows.first().map_or(0, |row| row.total.unsigned_abs()),
        })
    }
}

impl Tx {
    /// Writes only those that are not stored like this already.
    pub async fn put_planning_failures(&mut self, failures: &[PlanningFailure]) -> Result<()> {
        let written = sqlx::query_scalar!(
            "INSERT INTO planning_failures (application, document)
             SELECT id, new.document::json FROM unnest($1::text[], $2::text[]) AS new (id, document)
             JOIN applications USING (id)
             ON CONFLICT (application) DO UPDATE SET document = excluded.document
             WHERE planning_failures.document::text <> excluded.document::text
             RETURNING application",
            &texts(failures.iter().map(|failure| &failure.application)),
            &failures.iter().map(encode).collect::<Result<Vec<_>>>()?,
        );
        let written = written.fetch_all(&mut *self.inner).await?;
        self.changed(PlanningFailure::FEED, written, false);
        Ok(())
    }

    pub async fn delete_planning_failures(&mut self, ids: &[&AppId]) -> Result<()> {
        let ids = texts(ids);
        sqlx::query!(
            "DELETE FROM planning_failures WHERE application = ANY($1)",
            &ids
        )
        .execute(&mut *self.inner)
        .await?;
        self.changed(PlanningFailure::FEED, ids, true);
        Ok(())
    }
}
