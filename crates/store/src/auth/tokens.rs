//! Stores API tokens, and the bindings that grant roles to an identity provider's users and groups.

use std::collections::HashMap;

use skerry_model::{
    Name,
    access::{Binding, Token},
};

use crate::{
    Error, Result, Store, Tx,
    db::{
        document::{self, decode, encode},
        page::{DocumentRow, Page, PageRequest},
    },
};

impl Store {
    /// Returns every token, by its hash, and every binding. One that is not wholly understood is
    /// left out and grants nothing, since the part that is not understood may restrict it.
    pub async fn tokens_and_bindings(&self) -> Result<(HashMap<Vec<u8>, Token>, Vec<Binding>)> {
        let tokens = sqlx::query!(r#"SELECT hash, document::text AS "document!" FROM tokens"#)
            .fetch_all(&self.pool)
            .await?;
        let bindings = sqlx::query_scalar!(r#"SELECT document::text AS "document!" FROM bindings"#)
            .fetch_all(&self.pool)
            .await?;
        let tokens_by_hash = tokens
            .into_iter()
            .filter_map(|row| Some((row.hash, decode(&row.document).ok()?)))
            .collect();
        let bindings = bindings
            .iter()
            .filter_map(|document| decode(document).ok())
            .collect();
        Ok((tokens_by_hash, bindings))
    }

    /// Returns an error for each token or binding that grants nothing because it cannot be read.
    pub async fn unreadable_grants(&self) -> Result<Vec<Error>> {
        let rows = sqlx::query!(
            r#"SELECT true AS "is_token!", name AS "name!", document::text AS "document!" FROM tokens
               UNION ALL SELECT false, subject, document::text FROM bindings"#
        );
        let mut errors = Vec::new();
        for row in rows.fetch_all(&self.pool).await? {
            let error = if row.is_token {
                document::decode_partial::<Token>(&row.document)
                    .error(format!("token {}", row.name))
            } else {
                document::decode_partial::<Binding>(&row.document)
                    .error(format!("the binding of {}", row.name))
            };
            errors.extend(error);
        }
        Ok(errors)
    }

    pub async fn tokens(&self, page: &PageRequest) -> Result<Page<Token>> {
        let query = sqlx::query_as!(
            DocumentRow,
            r#"SELECT name AS key, document::text AS "document!" FROM tokens WHERE name > $1 ORDER BY name LIMIT $2"#,
            page.after,
            page.limit(),
        );
        Ok(page.decode_page(query.fetch_all(&self.pool).await?))
    }

    pub async fn bindings(&self, page: &PageRequest) -> Result<Page<Binding>> {
        let query = sqlx::query_as!(
            DocumentRow,
            r#"SELECT subject AS key, document::text AS "document!" FROM bindings
               WHERE subject > $1 ORDER BY subject LIMIT $2"#,
            page.after,
            page.limit(),
        );
        Ok(page.decode_page(query.fetch_all(&self.pool).await?))
    }
}

impl Tx {
    /// Stores a token with the hash of its secret. Returns `false` if the name is taken.
    pub async fn add_token(&mut self, token: &Token, hash: &[u8]) -> Result<bool> {
        let query = sqlx::query!(
            "INSERT INTO tokens (name, hash, document) VALUES ($1, $2, $3::text::json) ON CONFLICT DO NOTHING",
            token.name.as_str(),
            hash,
            encode(token)?,
        );
        Ok(query.execute(&mut *self.inner).await?.rows_affected() == 1)
    }

    /// Deletes a token. Returns `false` if there was none.
    pub async fn delete_token(&mut self, name: &Name) -> Result<bool> {
        let query = sqlx::query!("DELETE FROM tokens WHERE name = $1", name.as_str());
        Ok(query.execute(&mut *self.inner).await?.rows_affected() == 1)
    }

    pub async fn put_binding(&mut self, binding: &Binding) -> Result<()> {
        let query = sqlx::query!(
            "INSERT INTO bindings (subject, document) VALUES ($1, $2::text::json)
             ON CONFLICT (subject) DO UPDATE SET document = excluded.document",
            binding.subject,
            encode(binding)?,
        );
        query.execute(&mut *self.inner).await?;
        Ok(())
    }

    /// Deletes a subject's binding. Returns `false` if there was none.
    pub async fn delete_binding(&mut self, subject: &str) -> Result<bool> {
        let query = sqlx::query!("DELETE FROM bindings WHERE subject = $1", subject);
        Ok(query.execute(&mut *self.inner).await?.rows_affected() == 1)
    }
}
