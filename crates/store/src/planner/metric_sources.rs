//! Stores the Prometheus servers that the checks of rollouts query. Their headers are encrypted.

use skerry_model::{
    Name,
    spec::metric_source::{MetricSource, SourceHeaders},
};

use crate::{
    Keyring, Result, Store, Tx,
    db::{
        document::{self, encode},
        error::unreadable,
        page::{DocumentRow, Page, PageRequest},
    },
    encryption::keyring::metric_source_location,
};

impl Store {
    pub async fn metric_sources(&self, page: &PageRequest) -> Result<Page<MetricSource>> {
        let query = sqlx::query_as!(
            DocumentRow,
            r#"SELECT name AS key, document::text AS "document!" FROM metric_sources
               WHERE name > $1 ORDER BY name LIMIT $2"#,
            page.after,
            page.limit(),
        );
        Ok(page.decode_page(query.fetch_all(&self.pool).await?))
    }

    pub async fn metric_source(
        &self,
        keyring: &Keyring,
        name: &Name,
    ) -> Result<Option<(MetricSource, SourceHeaders)>> {
        let mut connection = self.pool.acquire().await?;
        let query = sqlx::query!(
            r#"SELECT document::text AS "document!", sealed_headers FROM metric_sources WHERE name = $1"#,
            name.as_str(),
        );
        let Some(row) = query.fetch_optional(&mut *connection).await? else {
            return Ok(None);
        };
        let source =
            document::decode_partial(&row.document).whole(format_args!("metric source {name}"))?;
        let location = metric_source_location(name.as_str());
        let plain = keyring
            .unseal(&mut connection, &location, row.sealed_headers)
            .await?;
        // The parser's own message could quote a credential.
        let headers = serde_json::from_slice(&plain).map_err(|_| unreadable(location))?;
        Ok(Some((source, headers)))
    }
}

impl Tx {
    pub async fn put_metric_source(
        &mut self,
        keyring: &Keyring,
        source: &MetricSource,
        headers: &SourceHeaders,
    ) -> Result<()> {
        let cipher = keyring.newest_cipher(&mut self.inner).await?;
        let location = metric_source_location(source.name.as_str());
        sqlx::query!(
            "INSERT INTO metric_sources (name, document, sealed_headers) VALUES ($1, $2::text::json, $3)
             ON CONFLICT (name) DO UPDATE SET document = excluded.document, sealed_headers = excluded.sealed_headers",
            source.name.as_str(),
            encode(source)?,
            cipher.seal(&location, encode(headers)?.as_bytes())?,
        )
        .execute(&mut *self.inner)
        .await?;
        Ok(())
    }

    /// Returns whether there was such a source.
    pub async fn delete_metric_source(&mut self, name: &Name) -> Result<bool> {
        let query = sqlx::query!("DELETE FROM metric_sources WHERE name = $1", name.as_str());
        Ok(query.execute(&mut *self.inner).await?.rows_affected() > 0)
    }
}
