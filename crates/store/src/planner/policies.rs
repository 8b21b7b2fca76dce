//! Stores placement policies. A transaction that locks both a policy and applications must lock the
//! policy first.

use skerry_model::{PolicyId, spec::policy::Policy};

use crate::{
    Result, Store, Tx,
    db::{
        document::{self, encode},
        page::{DocumentRow, Page, PageRequest},
        pool::PgConnection,
        to_strings,
    },
};

async fn load_policy(connection: &mut PgConnection, id: &PolicyId) -> Result<Option<Policy>> {
    let query = sqlx::query_scalar!(
        r#"SELECT document::text AS "document!" FROM policies WHERE id = $1"#,
        id.to_string()
    );
    let Some(text) = query.fetch_optional(connection).await? else {
        return Ok(None);
    };
    document::decode_partial(&text)
        .whole(format_args!("policy {id}"))
        .map(Some)
}

impl Store {
    pub async fn policy(&self, id: &PolicyId) -> Result<Option<Policy>> {
        load_policy(&mut *self.pool.acquire().await?, id).await
    }

    pub async fn policies(&self, page: &PageRequest) -> Result<Page<Policy>> {
        let (after, before) = page.range();
        let query = sqlx::query_as!(
            DocumentRow,
            r#"SELECT id AS key, document::text AS "document!" FROM policies
               WHERE id > $1 AND id < $2 AND in_scope(id, $4) ORDER BY id LIMIT $3"#,
            after,
            before,
            page.limit(),
            &page.namespaces(),
        );
        Ok(page.decode_page(query.fetch_all(&self.pool).await?))
    }
}

impl Tx {
    pub async fn policy(&mut self, id: &PolicyId) -> Result<Option<Policy>> {
        load_policy(&mut self.inner, id).await
    }

    /// Locks a policy's name, whether or not the policy exists, and returns it if it does.
    pub async fn lock_policy(&mut self, id: &PolicyId) -> Result<Option<Policy>> {
        self.lock_name("policies", &id.to_string()).await?;
        load_policy(&mut self.inner, id).await
    }

    /// Returns whether a policy exists, and keeps it from changing until this transaction ends. Any
    /// number of transactions can do this at once.
    pub async fn share_policy(&mut self, id: &PolicyId) -> Result<bool> {
        self.lock_name_shared("policies", &id.to_string()).await?;
        Ok(load_policy(&mut self.inner, id).await?.is_some())
    }

    pub async fn put_policy(&mut self, policy: &Policy) -> Result<()> {
        sqlx::query!(
            "INSERT INTO policies (id, profile, document, dependencies)
             VALUES ($1, $2, $3::text::json, nullif($4::text[], '{}'))
             ON CONFLICT (id) DO UPDATE
             SET profile = excluded.profile, document = excluded.document, dependencies = excluded.dependencies",
            policy.id.to_string(),
            policy.spec.stored_profile(),
            encode(policy)?,
            &to_strings(policy.spec.dependencies(&policy.id.namespace)),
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
