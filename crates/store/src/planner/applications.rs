//! Stores applications and their revisions. A revision lists the digests of an application's
//! manifests at one point in its history.

use std::collections::BTreeSet;

use skerry_model::{
    AppId, PolicyId, RevisionNumber,
    spec::{application::Application, revision::Revision},
};

use crate::{
    Result, Store, Tx,
    db::{
        document::{self, encode},
        page::{DocumentRow, Page, PageRequest},
        pool::PgConnection,
        store::Change,
        to_strings,
    },
    feed::{Loaded, Watchable},
};

impl Watchable for Application {
    type Key = AppId;
    const FEED: &'static str = "applications";
    const NOUN: &'static str = "application";

    async fn load(connection: &mut PgConnection, keys: &[String]) -> Result<Vec<Loaded<Self>>> {
        let query = sqlx::query_as!(
            DocumentRow,
            r#"SELECT id AS key, document::text AS "document!" FROM applications WHERE id = ANY($1)"#,
            keys
        );
        Ok(Loaded::from_rows(query.fetch_all(connection).await?))
    }
}

async fn load_revision(
    connection: &mut PgConnection,
    id: &AppId,
    number: RevisionNumber,
) -> Result<Option<Revision>> {
    let query = sqlx::query_scalar!(
        r#"SELECT document::text AS "document!" FROM revisions WHERE application = $1 AND number = $2"#,
        id.to_string(),
        number.0,
    );
    let Some(text) = query.fetch_optional(connection).await? else {
        return Ok(None);
    };
    document::decode_partial(&text)
        .whole(format_args!("revision {number} of {id}"))
        .map(Some)
}

impl Store {
    pub async fn applications(&self, page: &PageRequest) -> Result<Page<Application>> {
        let (after, before) = page.range();
        let query = sqlx::query_as!(
            DocumentRow,
            r#"SELECT id AS key, document::text AS "document!" FROM applications
               WHERE id > $1 AND id < $2 AND in_scope(id, $4) ORDER BY id LIMIT $3"#,
            after,
            before,
            page.limit(),
            &page.namespaces(),
        );
        Ok(page.decode_page(query.fetch_all(&self.pool).await?))
    }

    /// Returns every application's id, each with whether its last change is yet to be planned.
    pub async fn application_ids(&self) -> Result<Vec<(AppId, bool)>> {
        let query = sqlx::query!(
            r#"SELECT id, a.generation IS DISTINCT FROM p.generation AS "unplanned!"
               FROM applications a LEFT JOIN placements p ON application = id ORDER BY id"#
        );
        let rows = query.fetch_all(&self.pool).await?;
        Ok(rows
            .iter()
            .filter_map(|row| Some((row.id.parse().ok()?, row.unplanned)))
            .collect())
    }

    pub async fn revision(&self, id: &AppId, number: RevisionNumber) -> Result<Option<Revision>> {
        load_revision(&mut *self.pool.acquire().await?, id, number).await
    }
}

impl Tx {
    /// Has the planner look at these applications again, although their own rows have not changed.
    pub fn touch_applications<'a>(&mut self, ids: impl IntoIterator<Item = &'a AppId>) {
        self.record_changes(Application::FEED, to_strings(ids), Change::Written);
    }

    /// Locks an application's name, whether or not the application exists, and returns it if it
    /// does.
    pub async fn lock_application(&mut self, id: &AppId) -> Result<Option<Application>> {
        self.lock_name("applications", &id.to_string()).await?;
        let query = sqlx::query_scalar!(
            r#"SELECT document::text AS "document!" FROM applications WHERE id = $1 FOR NO KEY UPDATE"#,
            id.to_string()
        );
        let Some(text) = query.fetch_optional(&mut *self.inner).await? else {
            return Ok(None);
        };
        document::decode_partial(&text)
            .whole(format_args!("application {id}"))
            .map(Some)
    }

    /// Locks and returns the applications that use a policy.
    pub async fn lock_policy_users(&mut self, policy: &PolicyId) -> Result<Vec<Application>> {
        let rows = sqlx::query_scalar!(
            r#"SELECT document::text AS "document!" FROM applications WHERE policy = $1 ORDER BY id FOR NO KEY UPDATE"#,
            policy.to_string(),
        );
        let what = format!("an application that uses policy {policy}");
        rows.fetch_all(&mut *self.inner)
            .await?
            .iter()
            .map(|text| document::decode_partial(text).whole(&what))
            .collect()
    }

    pub async fn put_applications(&mut self, applications: &[Application]) -> Result<()> {
        let ids = to_strings(applications.iter().map(|application| &application.id));
        let policies: Vec<_> = applications
            .iter()
            .map(|application| application.policy_id().map(String::from))
            .collect();
        sqlx::query!(
            "INSERT INTO applications (id, policy, document, generation)
             SELECT id, policy, document::json, generation
             FROM unnest($1::text[], $2::text[], $3::text[], $4::bigint[]) AS new (id, policy, document, generation)
             ON CONFLICT (id) DO UPDATE
             SET policy = excluded.policy, document = excluded.document, generation = excluded.generation",
            &ids,
            &policies as &[Option<String>],
            &applications.iter().map(encode).collect::<Result<Vec<_>>>()?,
            &applications.iter().map(|application| application.generation.0).collect::<Vec<_>>(),
        )
        .execute(&mut *self.inner)
        .await?;
        self.record_changes(Application::FEED, ids, Change::Written);
        Ok(())
    }

    pub async fn revision(
        &mut self,
        id: &AppId,
        number: RevisionNumber,
    ) -> Result<Option<Revision>> {
        load_revision(&mut self.inner, id, number).await
    }

    /// Stores a new revision. `cluster_labels` are the keys of the cluster labels that its
    /// overrides and its manifests read.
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
            &to_strings(cluster_labels),
        )
        .execute(&mut *self.inner)
        .await?;
        Ok(())
    }
}
