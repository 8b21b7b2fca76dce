//! Stores the last evaluation of each autoscaler that Skerry evaluates itself. Its history of counts
//! is part of it, so a stabilization window outlasts a restart.

use skerry_model::{AppId, plan::fleet_autoscaler::Recommendations};

use crate::{
    Result, Store, Tx,
    db::{
        document::{self, encode},
        parse_all,
    },
};

impl Store {
    /// The applications whose policy has the autoscaling scope `Fleet`, or that had it when they were
    /// last evaluated.
    pub async fn fleet_autoscaled(&self) -> Result<Vec<AppId>> {
        let ids = sqlx::query_scalar!(
            r#"SELECT a.id AS "id!" FROM policies p JOIN applications a ON a.policy = p.id
               WHERE strpos(p.document::text, '"autoscaling":{"scope":"Fleet"') > 0
               UNION SELECT application FROM recommendations"#
        );
        parse_all(ids.fetch_all(&self.pool).await?)
    }

    /// It is empty if the application has never been evaluated.
    pub async fn recommendations(&self, id: &AppId) -> Result<Recommendations> {
        let query = sqlx::query_scalar!(
            r#"SELECT document::text AS "document!" FROM recommendations WHERE application = $1"#,
            id.to_string(),
        );
        let text = query.fetch_optional(&self.pool).await?;
        Ok(text
            .as_deref()
            .and_then(document::decode_lossy)
            .unwrap_or_default())
    }
}

impl Tx {
    /// Stores nothing for an application that has been deleted.
    pub async fn put_recommendations(&mut self, id: &AppId, all: &Recommendations) -> Result<()> {
        if all.is_empty() {
            sqlx::query!(
                "DELETE FROM recommendations WHERE application = $1",
                id.to_string()
            )
            .execute(&mut *self.inner)
            .await?;
            return Ok(());
        }
        sqlx::query!(
            "INSERT INTO recommendations (application, document)
             SELECT id, $2::text::json FROM applications WHERE id = $1 FOR KEY SHARE
             ON CONFLICT (application) DO UPDATE SET document = excluded.document",
            id.to_string(),
            encode(all)?,
        )
        .execute(&mut *self.inner)
        .await?;
        Ok(())
    }
}
