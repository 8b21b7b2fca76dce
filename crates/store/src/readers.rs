//! Finds the applications that use a policy, a profile or a cluster label, without loading any of them.

use std::collections::BTreeSet;

use skerry_model::{AppId, PolicyId, RevisionNumber, policy::Policy};

use crate::{Result, Store, decode, texts, unreadable};

fn parse_ids(ids: Vec<String>) -> Result<Vec<AppId>> {
    ids.iter()
        .map(|id| id.parse().map_err(unreadable))
        .collect()
}

impl Store {
    pub async fn users_of_policies(&self, policies: &[PolicyId]) -> Result<Vec<AppId>> {
        let ids = sqlx::query_scalar!(
            "SELECT id FROM applications WHERE policy = ANY($1)",
            &texts(policies)
        );
        parse_ids(ids.fetch_all(&self.pool).await?)
    }

    /// `key` is that of the profile's setting.
    pub async fn users_of_profile(&self, key: &str) -> Result<Vec<AppId>> {
        let ids = sqlx::query_scalar!(
            "SELECT a.id FROM applications a LEFT JOIN policies policy ON policy.id = a.policy
             WHERE coalesce(policy.profile, 'profiles/default') = $1",
            key,
        );
        parse_ids(ids.fetch_all(&self.pool).await?)
    }

    /// The policies in which one of these label keys is a whole string or ends a variable, which includes all that read
    /// one. A policy that cannot be decoded comes as `None`.
    pub async fn policies_mentioning(
        &self,
        keys: &BTreeSet<String>,
    ) -> Result<Vec<(PolicyId, Option<Policy>)>> {
        let rows = sqlx::query!(
            r#"SELECT id, document::text AS "document!" FROM policies
               WHERE EXISTS (SELECT FROM unnest($1::text[]) AS key
                             WHERE strpos(document::text, '"' || key || '"') > 0
                                OR strpos(document::text, 'labels.' || key || '}') > 0)"#,
            &texts(keys),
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
            &texts(keys),
        );
        parse_ids(ids.fetch_all(&self.pool).await?)
    }

    /// The applications with a revision that was stored without the cluster labels that it reads.
    pub async fn unindexed_applications(&self) -> Result<Vec<AppId>> {
        let ids = sqlx::query_scalar!(
            "SELECT DISTINCT application FROM revisions WHERE cluster_labels IS NULL"
        );
        parse_ids(ids.fetch_all(&self.pool).await?)
    }

    /// Fills in what each of these latest revisions reads. Earlier ones decide no placement, so they get the same.
    pub async fn index_labels(
        &self,
        revisions: &[(AppId, RevisionNumber, BTreeSet<String>)],
    ) -> Result<()> {
        sqlx::query!(
            "UPDATE revisions SET cluster_labels = string_to_array(new.keys, ',')
             FROM unnest($1::text[], $2::bigint[], $3::text[]) AS new (id, latest, keys)
             WHERE application = new.id AND number <= new.latest AND cluster_labels IS NULL",
            &texts(revisions.iter().map(|(id, ..)| id)),
            &Vec::from_iter(revisions.iter().map(|(_, number, _)| number.0)),
            // An array of arrays must be rectangular, so each list travels joined by a character that no key holds.
            &Vec::from_iter(revisions.iter().map(|(.., keys)| texts(keys).join(","))),
        )
        .execute(&self.pool)
        .await?;
        Ok(())
    }
}
