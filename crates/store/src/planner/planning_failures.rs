//! Stores the reason why the planner cannot plan an application, for as long as that is so.

use skerry_model::{AppId, plan::planning_failure::PlanningFailure};

use crate::{
    Result, Store, Tx,
    db::{
        document::{self, encode},
        page::DocumentRow,
        pool::PgConnection,
        store::Change,
        to_strings,
    },
    feed::{Loaded, Watchable},
};

impl Watchable for PlanningFailure {
    type Key = AppId;
    const FEED: &'static str = "planningFailures";
    const NOUN: &'static str = "the planning failure of";

    async fn load(connection: &mut PgConnection, keys: &[String]) -> Result<Vec<Loaded<Self>>> {
        let query = sqlx::query_as!(
            DocumentRow,
            r#"SELECT application AS key, document::text AS "document!" FROM planning_failures
               WHERE application = ANY($1)"#,
            keys
        );
        Ok(Loaded::from_rows(query.fetch_all(connection).await?))
    }
}

/// A sample of the stored planning failures, and their number.
pub struct PlanningFailures {
    /// The first few failures, in the order of their applications' names.
    pub first: Vec<PlanningFailure>,
    pub total: u64,
}

impl Store {
    pub async fn planning_failures(&self, limit: u16) -> Result<PlanningFailures> {
        let query = sqlx::query!(
            r#"SELECT document::text AS "document!", count(*) OVER () AS "total!" FROM planning_failures
               ORDER BY application LIMIT $1"#,
            i64::from(limit),
        );
        let rows = query.fetch_all(&self.pool).await?;
        Ok(PlanningFailures {
            first: rows
                .iter()
                .filter_map(|row| document::decode_lossy(&row.document))
                .collect(),
            total: rows.first().map_or(0, |row| row.total.unsigned_abs()),
        })
    }
}

impl Tx {
    /// Stores failures. One that is already stored unchanged is not written again, and is not sent
    /// to watchers.
    pub async fn put_planning_failures(&mut self, failures: &[PlanningFailure]) -> Result<()> {
        let written = sqlx::query_scalar!(
            "INSERT INTO planning_failures (application, document)
             SELECT id, new.document::json FROM unnest($1::text[], $2::text[]) AS new (id, document)
             JOIN applications USING (id)
             ON CONFLICT (application) DO UPDATE SET document = excluded.document
             WHERE planning_failures.document::text <> excluded.document::text
             RETURNING application",
            &to_strings(failures.iter().map(|failure| &failure.application)),
            &failures.iter().map(encode).collect::<Result<Vec<_>>>()?,
        );
        let written = written.fetch_all(&mut *self.inner).await?;
        self.record_changes(PlanningFailure::FEED, written, Change::Written);
        Ok(())
    }

    pub async fn delete_planning_failures(&mut self, ids: &[&AppId]) -> Result<()> {
        let ids = to_strings(ids);
        sqlx::query!(
            "DELETE FROM planning_failures WHERE application = ANY($1)",
            &ids
        )
        .execute(&mut *self.inner)
        .await?;
        self.record_changes(PlanningFailure::FEED, ids, Change::Deleted);
        Ok(())
    }
}
