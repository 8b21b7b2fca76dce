//! Finds the applications that use a policy, a profile or a cluster label, without loading any of
//! them.

use std::collections::BTreeSet;

use skerry_model::{AppId, PolicyId, RevisionNumber, spec::policy::Policy};

use crate::{
    Result, Store,
    db::{document::decode, error::unreadable, parse_all, to_strings},
};

impl Store {
    pub async fn users_of_policies(&self, policies: &[PolicyId]) -> Result<Vec<AppId>> {
        let ids = sqlx::query_scalar!(
            "SELECT id FROM applications WHERE policy = ANY($1)",
            &to_strings(policies)
        );
        parse_all(ids.fetch_all(&self.pool).await?)
    }

    /// Returns the applications that are scheduled with a profile. `key` is the key of the
    /// profile's setting.
    pub async fn users_of_profile(&self, key: &str) -> Result<Vec<AppId>> {
        let ids = sqlx::query_scalar!(
            "SELECT a.id FROM applications a LEFT JOIN policies policy ON policy.id = a.policy
             WHERE coalesce(policy.profile, 'profiles/default') = $1",
            key,
        );
        parse_all(ids.fetch_all(&self.pool).await?)
    }

    /// Returns the policies whose JSON has one of these label keys as a whole string or at the end
    /// of a variable. That includes every policy that reads one of the labels. A policy that cannot
    /// be decoded is returned as `None`.
    pub async fn policies_mentioning(
        &self,
        keys: &BTreeSet<String>,
    ) -> Result<Vec<(PolicyId, Option<Policy>)>> {
        let rows = sqlx::query!(
            r#"SELECT id, document::text AS "document!" FROM policies
               WHERE EXISTS (SELECT FROM unnest($1::text[]) AS key
                             WHERE strpos(document::text, '"' || key || '"') > 0
                                OR strpos(document::text, 'labels.' || key || '}') > 0)"#,
            &to_strings(keys),
        );
        let mut policies = Vec::new();
        for row in rows.fetch_all(&self.pool).await? {
            policies.push((
                row.id.parse().map_err(unreadable)?,
                decode(&row.document).ok(),
            ));
        }
        Ok(policies)
    }

    /// The applications with a revision that reads one of these cluster labels.
    pub async fn readers_of_labels(&self, keys: &BTreeSet<String>) -> Result<Vec<AppId>> {
        let ids = sqlx::query_scalar!(
            "SELECT DISTINCT application FROM revisions WHERE cluster_labels && $1 AND cluster_labels <> '{}'",
            &to_strings(keys),
        );
        parse_all(ids.fetch_all(&self.pool).await?)
    }

    /// The applications with a revision that was stored without the cluster labels that it reads.
    pub async fn unindexed_applications(&self) -> Result<Vec<AppId>> {
        let ids = sqlx::query_scalar!(
            "SELECT DISTINCT application FROM revisions WHERE cluster_labels IS NULL"
        );
        parse_all(ids.fetch_all(&self.pool).await?)
    }

    /// Records the cluster labels that each application's latest revision reads, where that is
    /// missing. Earlier revisions decide no placement, so they get the same labels.
    pub async fn index_labels(
        &self,
        revisions: &[(AppId, RevisionNumber, BTreeSet<String>)],
    ) -> Result<()> {
        sqlx::query!(
            "UPDATE revisions SET cluster_labels = string_to_array(new.keys, ',')
             FROM unnest($1::text[], $2::bigint[], $3::text[]) AS new (id, latest, keys)
             WHERE application = new.id AND number <= new.latest AND cluster_labels IS NULL",
            &to_strings(revisions.iter().map(|(id, ..)| id)),
            &revisions
                .iter()
                .map(|(_, number, _)| number.0)
                .collect::<Vec<_>>(),
            // A Postgres array of arrays must be rectangular, so each list of keys is sent joined
            // by commas, which no key holds.
            &revisions
                .iter()
                .map(|(.., keys)| to_strings(keys).join(","))
                .collect::<Vec<_>>(),
        )
        .execute(&self.pool)
        .await?;
        Ok(())
    }
}
