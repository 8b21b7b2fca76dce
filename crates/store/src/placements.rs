//! The planner's tables of placements and of the decisions behind them.

use skerry_model::{
    AppId, ClusterName, DecisionNumber, application::Application, assignment::Placement,
    decision::Decision, explanation::Explanation,
};

use crate::{
    PgConnection, Result, Store, Tx,
    document::{self, Reading},
    encode,
    feed::{Loaded, Watchable},
    page::{Page, PageRequest, Row},
    texts,
};

impl Watchable for Placement {
    type Key = AppId;
    const FEED: &'static str = "placements";
    const NOUN: &'static str = "the placement of";

    async fn load(connection: &mut PgConnection, keys: &[String]) -> Result<Vec<Loaded<Self>>> {
        let rows = sqlx::query_as!(
            Row,
            r#"SELECT application AS key, document::text AS "document!" FROM placements WHERE application = ANY($1)"#,
            keys
        );
        let mut placements: Vec<Loaded<Self>> = Loaded::all(rows.fetch_all(connection).await?);
        for loaded in &mut placements {
            // An assignment that lacks a part of itself is still watched and reported on, but must not be carried out.
            if let Reading::Part { value, .. } = &mut loaded.value {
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
    pub async fn placed_in(
        &self,
        clusters: &std::collections::BTreeSet<ClusterName>,
    ) -> Result<Vec<AppId>> {
        let ids = sqlx::query_scalar!(
            "SELECT application FROM placements WHERE clusters && $1",
            &texts(clusters)
        );
        ids.fetch_all(&self.pool)
            .await?
            .iter()
            .map(|id| id.parse().map_err(crate::unreadable))
            .collect()
    }

    pub async fn placements(
        &self,
        page: &PageRequest,
        cluster: Option<&ClusterName>,
    ) -> Result<Page<Placement>> {
        let (after, before) = page.range();
        let rows = sqlx::query_as!(
            Row,
            r#"SELECT application AS key, document::text AS "document!" FROM placements
               WHERE application > $1 AND application < $2 AND clusters @> $3 AND in_scope(application, $5)
               ORDER BY application LIMIT $4"#,
            after,
            before,
            &texts(cluster),
            page.limit(),
            &page.namespaces(),
        );
        page.of(rows.fetch_all(&self.pool).await?)
    }

    /// One decision and the reasons for it. With no number, the newest.
    pub async fn explained(
        &self,
        id: &AppId,
        number: Option<DecisionNumber>,
    ) -> Result<Option<(Decision, Explanation)>> {
        let row = sqlx::query!(
            r#"SELECT document::text AS "document!", explanation::text AS "explanation!" FROM decisions
               WHERE application = $1 AND number = coalesce($2, number) ORDER BY number DESC LIMIT 1"#,
            id.to_string(),
            number.map(|number| number.0),
        );
        let Some(row) = row.fetch_optional(&self.pool).await? else {
            return Ok(None);
        };
        let decision = document::understood(&row.document);
        let decision = decision
            .ok_or_else(|| document::not_understood(format_args!("a decision of {id}"), ""))?;
        Ok(Some((
            decision,
            document::understood(&row.explanation).unwrap_or_default(),
        )))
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
        let ids = texts(placements.iter().map(|placement| &placement.application));
        // An array of arrays must be rectangular, so each list travels joined by a character that no name holds.
        let clusters = Vec::from_iter(
            placements
                .iter()
                .map(|placement| texts(placement.assignments.clusters.keys()).join(",")),
        );
        sqlx::query!(
            "INSERT INTO placements (application, clusters, document, generation)
             SELECT id, string_to_array(clusters, ','), document::json, generation
             FROM unnest($1::text[], $2::text[], $3::text[], $4::bigint[]) AS new (id, clusters, document, generation)
             ON CONFLICT (application) DO UPDATE
             SET clusters = excluded.clusters, document = excluded.document, generation = excluded.generation",
            &ids,
            &clusters,
            &placements.iter().map(encode).collect::<Result<Vec<_>>>()?,
            &Vec::from_iter(placements.iter().map(|placement| placement.generation.0)),
        )
        .execute(&mut *self.inner)
        .await?;
        self.changed(Placement::FEED, ids, false);
        Ok(())
    }

    /// Adds each placement's decision to its history.
    pub async fn add_decisions(&mut self, decided: &[(&Placement, &Explanation)]) -> Result<()> {
        sqlx::query!(
            "INSERT INTO decisions (application, number, document, explanation)
             SELECT id, number, document::json, explanation::json
             FROM unnest($1::text[], $2::bigint[], $3::text[], $4::text[]) AS new (id, number, document, explanation)",
            &texts(decided.iter().map(|(placement, _)| &placement.application)),
            &Vec::from_iter(decided.iter().map(|(placement, _)| placement.decision.number.0)),
            &decided.iter().map(|(placement, _)| encode(&placement.decision)).collect::<Result<Vec<_>>>()?,
            &decided.iter().map(|(_, explanation)| encode(explanation)).collect::<Result<Vec<_>>>()?,
        )
        .execute(&mut *self.inner)
        .await?;
        Ok(())
    }

    /// Removes all but the history of applications that no cluster holds any more.
    pub async fn forget_applications(&mut self, ids: &[&AppId]) -> Result<()> {
        let ids = texts(ids);
        self.lock_for_deletion(&ids).await?;
        sqlx::query!("DELETE FROM applications WHERE id = ANY($1)", &ids)
            .execute(&mut *self.inner)
            .await?;
        self.changed(Application::FEED, ids.clone(), true);
        self.changed(Placement::FEED, ids, true);
        Ok(())
    }
}
