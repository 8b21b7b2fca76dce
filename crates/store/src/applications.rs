//! The planner's tables of applications, their revisions and their manifests.

use std::collections::{BTreeMap, BTreeSet};

use skerry_model::{
    AppId, Digest, PolicyId, RevisionNumber,
    application::{Application, Revision},
};

use crate::{
    Keyring, PgConnection, Result, Store, Tx, document, encode,
    feed::{Loaded, Watchable},
    page::{Page, PageRequest, Row},
    texts, unreadable,
};

/// Manifests as JSON, by application and content.
pub type Manifests = BTreeMap<(AppId, Digest), Vec<u8>>;

impl Watchable for Application {
    type Key = AppId;
    const FEED: &'static str = "applications";
    const NOUN: &'static str = "application";

    async fn load(connection: &mut PgConnection, keys: &[String]) -> Result<Vec<Loaded<Self>>> {
        let rows = sqlx::query_as!(
            Row,
            r#"SELECT id AS key, document::text AS "document!" FROM applications WHERE id = ANY($1)"#,
            keys
        );
        Ok(Loaded::all(rows.fetch_all(connection).await?))
    }
}

async fn revision(
    connection: &mut PgConnection,
    id: &AppId,
    number: RevisionNumber,
) -> Result<Option<Revision>> {
    let row = sqlx::query_scalar!(
        r#"SELECT document::text AS "document!" FROM revisions WHERE application = $1 AND number = $2"#,
        id.to_string(),
        number.0,
    );
    let Some(text) = row.fetch_optional(connection).await? else {
        return Ok(None);
    };
    document::read(&text)
        .whole(format_args!("revision {number} of {id}"))
        .map(Some)
}

pub(crate) fn place(application: &str, digest: &str) -> String {
    format!("manifests/{application}/{digest}")
}

impl Store {
    pub async fn applications(&self, page: &PageRequest) -> Result<Page<Application>> {
        let (after, before) = page.range();
        let rows = sqlx::query_as!(
            Row,
            r#"SELECT id AS key, document::text AS "document!" FROM applications
               WHERE id > $1 AND id < $2 AND in_scope(id, $4) ORDER BY id LIMIT $3"#,
            after,
            before,
            page.limit(),
            &page.namespaces(),
        );
        page.of(rows.fetch_all(&self.pool).await?)
    }

    /// Every application, and whether its last change is yet to be planned.
    pub async fn application_ids(&self) -> Result<Vec<(AppId, bool)>> {
        let rows = sqlx::query!(
            r#"SELECT id, a.generation IS DISTINCT FROM p.generation AS "unplanned!"
               FROM applications a LEFT JOIN placements p ON application = id ORDER BY id"#
        );
        let rows = rows.fetch_all(&self.pool).await?;
        Ok(rows
            .iter()
            .filter_map(|row| Some((row.id.parse().ok()?, row.unplanned)))
            .collect())
    }

    pub async fn revision(&self, id: &AppId, number: RevisionNumber) -> Result<Option<Revision>> {
        revision(&mut *self.pool.acquire().await?, id, number).await
    }

    pub async fn manifests(
        &self,
        vault: &Keyring,
        wanted: &[(AppId, Digest)],
    ) -> Result<Manifests> {
        manifests(&mut *self.pool.acquire().await?, vault, wanted).await
    }
}

async fn manifests(
    connection: &mut PgConnection,
    vault: &Keyring,
    wanted: &[(AppId, Digest)],
) -> Result<Manifests> {
    let rows = sqlx::query!(
            "SELECT application, digest, sealed
             FROM manifests JOIN unnest($1::text[], $2::text[]) AS wanted (application, digest) USING (application, digest)",
            &texts(wanted.iter().map(|(id, _)| id)),
            &texts(wanted.iter().map(|(_, digest)| &digest.0)),
        );
    let mut manifests = Manifests::new();
    for row in rows.fetch_all(&mut *connection).await? {
        let json = vault
            .unseal(
                connection,
                &place(&row.application, &row.digest),
                row.sealed,
            )
            .await?;
        manifests.insert(
            (
                row.application.parse().map_err(unreadable)?,
                Digest(row.digest.into()),
            ),
            json,
        );
    }
    Ok(manifests)
}

impl Tx {
    pub async fn lock_application(&mut self, id: &AppId) -> Result<Option<Application>> {
        self.lock_name("applications", &id.to_string()).await?;
        let row = sqlx::query_scalar!(
            r#"SELECT document::text AS "document!" FROM applications WHERE id = $1 FOR NO KEY UPDATE"#,
            id.to_string()
        );
        let Some(text) = row.fetch_optional(&mut *self.inner).await? else {
            return Ok(None);
        };
        document::read(&text)
            .whole(format_args!("application {id}"))
            .map(Some)
    }

    /// Locks and returns the applications that use a policy.
    pub async fn lock_users(&mut self, policy: &PolicyId) -> Result<Vec<Application>> {
        let rows = sqlx::query_scalar!(
            r#"SELECT document::text AS "document!" FROM applications WHERE policy = $1 ORDER BY id FOR NO KEY UPDATE"#,
            policy.to_string(),
        );
        let what = format!("an application that uses policy {policy}");
        rows.fetch_all(&mut *self.inner)
            .await?
            .iter()
            .map(|text| document::read(text).whole(&what))
            .collect()
    }

    pub async fn put_applications(&mut self, applications: &[Application]) -> Result<()> {
        let ids = texts(applications.iter().map(|application| &application.id));
        let policies = Vec::from_iter(
            applications
                .iter()
                .map(|application| application.policy_id().map(String::from)),
        );
        sqlx::query!(
            "INSERT INTO applications (id, policy, document, generation)
             SELECT id, policy, document::json, generation
             FROM unnest($1::text[], $2::text[], $3::text[], $4::bigint[]) AS new (id, policy, document, generation)
             ON CONFLICT (id) DO UPDATE
             SET policy = excluded.policy, document = excluded.document, generation = excluded.generation",
            &ids,
            &policies as &[Option<String>],
            &applications.iter().map(encode).collect::<Result<Vec<_>>>()?,
            &Vec::from_iter(applications.iter().map(|application| application.generation.0)),
        )
        .execute(&mut *self.inner)
        .await?;
        self.changed(Application::FEED, ids, false);
        Ok(())
    }

    pub async fn revision(
        &mut self,
        id: &AppId,
        number: RevisionNumber,
    ) -> Result<Option<Revision>> {
        revision(&mut self.inner, id, number).await
    }

    /// `cluster_labels` are the keys that its overrides and its manifests read.
    pub async fn put_revision(
        &mut self,
        id: &AppId,
        revision: &Revision,
        cluster_labels: &BTreeSet<String>,
    ) -> Result<()> {
        sqlx::query!(
            "INSERT INTO revisions (application, number, document, cluster_labels) VALUES ($1, $2, $3::text::json, $4)",
            id.to_string(),
            revision.number.0,
            encode(revision)?,
            &texts(cluster_labels),
        )
        .execute(&mut *self.inner)
        .await?;
        Ok(())
    }

    /// One that is already stored is not stored again.
    pub async fn put_manifests(&mut self, vault: &Keyring, manifests: &Manifests) -> Result<()> {
        let sealer = vault.sealer(&mut self.inner).await?;
        for batch in crate::sizes::batches(manifests) {
            let sealed = batch
                .iter()
                .map(|((id, digest), json)| sealer.seal(&place(&id.to_string(), &digest.0), json));
            sqlx::query!(
            "INSERT INTO manifests (application, digest, sealed) SELECT * FROM unnest($1::text[], $2::text[], $3::bytea[])
             ON CONFLICT DO NOTHING",
            &texts(batch.keys().map(|(id, _)| id)),
            &texts(batch.keys().map(|(_, digest)| &digest.0)),
            &sealed.collect::<Result<Vec<_>>>()?,
        )
        .execute(&mut *self.inner)
        .await?;
        }
        Ok(())
    }

    pub async fn manifests(
        &mut self,
        vault: &Keyring,
        wanted: &[(AppId, Digest)],
    ) -> Result<Manifests> {
        manifests(&mut self.inner, vault, wanted).await
    }
}
