//! Stores each application's placement, which is its present decision and its assignments to
//! clusters, and appends to its history of decisions.
//!
//! A decision says where the application should end up. An assignment is what one cluster must hold
//! now, on the way there.

use std::borrow::Cow;

use skerry_model::{
    AppId, ClusterName, DecisionNumber,
    plan::{decision::Decision, explanation::Explanation, placement::Placement, rollout::Rollout},
    spec::application::Application,
};

use super::cluster_lists::{abridge, restore_names};
use crate::{
    Result, Store, Tx,
    db::{
        document::{self, Decoded, encode},
        feed_bounds::PLACEMENTS_FEED,
        page::{DocumentRow, Page, PageRequest},
        parse_all,
        pool::PgConnection,
        store::Change,
        to_strings,
    },
    feed::{Loaded, Watchable},
};

impl Watchable for Placement {
    type Key = AppId;
    const FEED: &'static str = PLACEMENTS_FEED;
    const NOUN: &'static str = "the placement of";

    async fn load(connection: &mut PgConnection, keys: &[String]) -> Result<Vec<Loaded<Self>>> {
        let query = sqlx::query_as!(
            DocumentRow,
            r#"SELECT application AS key, document::text AS "document!" FROM placements WHERE application = ANY($1)"#,
            keys
        );
        let mut placements: Vec<Loaded<Self>> =
            Loaded::from_rows(query.fetch_all(connection).await?);
        for loaded in &mut placements {
            // A placement that is understood only in part is still watched and reported on. Its
            // assignments are paused, so that the reconciler does not act on incomplete
            // instructions.
            if let Decoded::Part { value, .. } = &mut loaded.value {
                for assignment in value.assignments.clusters.values_mut() {
                    assignment.sync_options.paused = true;
                }
            }
        }
        Ok(placements)
    }
}

impl Store {
    /// The applications that target, or are still leaving, any of these clusters.
    pub async fn applications_placed_in(
        &self,
        clusters: &std::collections::BTreeSet<ClusterName>,
    ) -> Result<Vec<AppId>> {
        let ids = sqlx::query_scalar!(
            "SELECT application FROM placements WHERE clusters && $1",
            &to_strings(clusters)
        );
        parse_all(ids.fetch_all(&self.pool).await?)
    }

    /// Lists placements. With a `cluster`, it lists only those that have an assignment there.
    pub async fn placements(
        &self,
        page: &PageRequest,
        cluster: Option<&ClusterName>,
    ) -> Result<Page<Placement>> {
        let (after, before) = page.range();
        let query = sqlx::query_as!(
            DocumentRow,
            r#"SELECT application AS key, document::text AS "document!" FROM placements
               WHERE application > $1 AND application < $2 AND clusters @> $3 AND in_scope(application, $5)
               ORDER BY application LIMIT $4"#,
            after,
            before,
            &to_strings(cluster),
            page.limit(),
            &page.namespaces(),
        );
        Ok(page.decode_page(query.fetch_all(&self.pool).await?))
    }

    /// Returns one decision and the reasons for it. With no number, it returns the newest.
    pub async fn explained_decision(
        &self,
        id: &AppId,
        number: Option<DecisionNumber>,
    ) -> Result<Option<(Decision, Explanation)>> {
        let query = sqlx::query!(
            r#"SELECT document::text AS "document!", explanation::text AS "explanation!",
                      (SELECT names FROM cluster_lists WHERE digest = cluster_list) AS cluster_names
               FROM decisions
               WHERE application = $1 AND number = coalesce($2, number) ORDER BY number DESC LIMIT 1"#,
            id.to_string(),
            number.map(|number| number.0),
        );
        let Some(row) = query.fetch_optional(&self.pool).await? else {
            return Ok(None);
        };
        let decision = document::decode_lossy(&row.document);
        let decision = decision
            .ok_or_else(|| document::not_understood(format_args!("a decision of {id}"), ""))?;
        let mut explanation = document::decode_lossy(&row.explanation).unwrap_or_default();
        if let Some(names) = row.cluster_names {
            restore_names(&mut explanation, parse_all(names)?);
        }
        Ok(Some((decision, explanation)))
    }
}

impl Tx {
    pub async fn placement(&mut self, id: &AppId) -> Result<Option<Placement>> {
        Placement::load(&mut self.inner, &[id.to_string()])
            .await?
            .pop()
            .map(Loaded::whole)
            .transpose()
    }

    pub async fn put_placements(&mut self, placements: &[&Placement]) -> Result<()> {
        let ids = to_strings(placements.iter().map(|placement| &placement.application));
        // A Postgres array of arrays must be rectangular, so each list of clusters is sent joined
        // by commas, which no name holds.
        let clusters: Vec<_> = placements
            .iter()
            .map(|placement| to_strings(placement.assignments.clusters.keys()).join(","))
            .collect();
        let mut next_checks = Vec::with_capacity(placements.len());
        for placement in placements {
            let rollout = placement.assignments.rollout.as_ref();
            let time = rollout.and_then(Rollout::next_check_time);
            next_checks.push(time.map_or(0, |time| time.as_millisecond()));
        }
        sqlx::query!(
            "INSERT INTO placements (application, clusters, document, generation, next_check)
             SELECT id, string_to_array(clusters, ','), document::json, generation, nullif(next_check, 0)
             FROM unnest($1::text[], $2::text[], $3::text[], $4::bigint[], $5::bigint[])
                 AS new (id, clusters, document, generation, next_check)
             ON CONFLICT (application) DO UPDATE
             SET clusters = excluded.clusters, document = excluded.document, generation = excluded.generation,
                 next_check = excluded.next_check",
            &ids,
            &clusters,
            &placements.iter().map(encode).collect::<Result<Vec<_>>>()?,
            &placements.iter().map(|placement| placement.generation.0).collect::<Vec<_>>(),
            &next_checks,
        )
        .execute(&mut *self.inner)
        .await?;
        self.record_changes(Placement::FEED, ids, Change::Written);
        Ok(())
    }

    /// Adds each placement's decision to its history. `clusters` are all those of the fleet in
    /// which the decisions were made, in order of name.
    pub async fn add_decisions(
        &mut self,
        decided: &[(&Placement, &Explanation)],
        clusters: &[ClusterName],
    ) -> Result<()> {
        let mut explanations = Vec::with_capacity(decided.len());
        let mut is_abridged = Vec::with_capacity(decided.len());
        for (_, explanation) in decided {
            let stored = abridge(explanation, clusters.len());
            is_abridged.push(matches!(stored, Cow::Owned(_)));
            explanations.push(encode(&*stored)?);
        }
        let mut cluster_list = None;
        if is_abridged.contains(&true) {
            cluster_list = Some(self.put_cluster_list(clusters).await?);
        }
        sqlx::query!(
            "INSERT INTO decisions (application, number, document, explanation, cluster_list)
             SELECT id, number, document::json, explanation::json, CASE WHEN abridged THEN $6::bytea END
             FROM unnest($1::text[], $2::bigint[], $3::text[], $4::text[], $5::bool[])
                 AS new (id, number, document, explanation, abridged)",
            &to_strings(decided.iter().map(|(placement, _)| &placement.application)),
            &decided.iter().map(|(placement, _)| placement.decision.number.0).collect::<Vec<_>>(),
            &decided.iter().map(|(placement, _)| encode(&placement.decision)).collect::<Result<Vec<_>>>()?,
            &explanations,
            &is_abridged,
            cluster_list,
        )
        .execute(&mut *self.inner)
        .await?;
        Ok(())
    }

    /// Removes all but the history of applications that no cluster holds any more.
    pub async fn forget_applications(&mut self, ids: &[&AppId]) -> Result<()> {
        let ids = to_strings(ids);
        self.lock_for_deletion(&ids).await?;
        sqlx::query!("DELETE FROM applications WHERE id = ANY($1)", &ids)
            .execute(&mut *self.inner)
            .await?;
        self.record_changes(Application::FEED, ids.clone(), Change::Deleted);
        self.record_changes(Placement::FEED, ids, Change::Deleted);
        Ok(())
    }
}
