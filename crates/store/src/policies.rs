//! The planner's table of policies. A transaction that locks a policy and applications locks the policy first.

use skerry_model::{PolicyId, policy::Policy};

use crate::{
    PgConnection, Result, Store, Tx, document, encode,
    page::{Page, PageRequest, Row},
};

async fn policy(connection: &mut PgConnection, id: &PolicyId) -> Result<Option<Policy>> {
    let row = sqlx::query_scalar!(
        r#"SELECT document::text AS "document!" FROM policies WHERE id = $1"#,
        id.to_string()
    );
    let Some(text) = row.fetch_optional(connection).await? else {
        return Ok(None);
    };
    document::read(&text)
        .whole(format_args!("policy {id}"))
        .map(Some)
}

impl Store {
    pub async fn policy(&self, id: &PolicyId) -> Result<Option<Policy>> {
        policy(&mut *self.pool.acquire().await?, id).await
    }

    pub async fn policies(&self, page: &PageRequest) -> Result<Page<Policy>> {
        let (after, before) = page.range();
        let rows = sqlx::query_as!(
            Row,
            r#"SELECT id AS key, document::text AS "document!" FROM policies
               WHERE id > $1 AND id < $2 AND in_scope(id, $4) ORDER BY id LIMIT $3"#,
            after,
            before,
            page.limit(),
            &page.namespaces(),
        );
        page.of(rows.fetch_all(&self.pool).await?)
    }
}

impl Tx {
    pub async fn policy(&mut self, id: &PolicyId) -> Result<Option<Policy>> {
        policy(&mut self.inner, id).await
    }

    pub async fn lock_policy(&mut self, id: &PolicyId) -> Result<Option<Policy>> {
        self.lock_name("policies", &id.to_string()).await?;
        policy(&mut self.inner, id).await
    }

    pub async fn put_policy(&mut self, policy: &Policy) -> Result<()> {
        sqlx::query!(
            "INSERT INTO policies (id, profile, document) VALUES ($1, $2, $3::text::json)
             ON CONFLICT (id) DO UPDATE SET profile = excluded.profile, document = excluded.document",
            policy.id.to_string(),
            policy.spec.stored_profile(),
            encode(policy)?,
        )
        .execute(&mut *self.inner)
        .await?;
        Ok(())
    }

    pub async fn delete_policy(&mut self, id: &PolicyId) -> Result<()> {
        sqlx::query!("DELETE FROM policies WHERE id = $1", id.to_string())
            .execute(&mut *self.inner)
            .await?;
        Ok(())
    }
}
