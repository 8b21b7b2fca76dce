//! The planner's tables of placements and of the decisions behind them.

use skerry_model::{
    AppId, ClusterName, DecisionNumber,
    application::{Application, Revision},
    assignment::Placement,
    decision::Decision,
    explanation::Explanation,
    policy::Policy,
    profile::Profile,
    setting::Setting,
};
use sqlx::PgConnection;

use crate::{
    Result, Store, Tx, decode, encode,
    feed::{Fed, Loaded},
    page::{Page, PageRequest, Row},
    texts,
};

/// All that is stored of one application and bears on its next decision, as of one moment.
pub struct Case {
    pub application: Application,
    pub revision: Revision,
    pub policy: Option<Policy>,
    pub placement: Option<Placement>,
    /// The newest entry in the history of this name, which may be an earlier application's.
    pub last_decision: DecisionNumber,
    profile: Option<Setting>,
}

impl Case {
    pub fn profile(&self) -> &Profile {
        self.profile.as_ref().and_then(Setting::profile).map_or(Profile::built_in(), |(_, profile)| profile)
    }
}

impl Fed for Placement {
    type Key = AppId;
    const FEED: &'static str = "placements";

    async fn load(connection: &mut PgConnection, keys: &[String]) -> Result<Vec<Loaded<Self>>> {
        let rows = sqlx::query_as!(
            Row,
            r#"SELECT application AS key, document::text AS "document!" FROM placements WHERE application = ANY($1)"#,
            keys
        );
        Loaded::all(rows.fetch_all(connection).await?)
    }
}

impl Store {
    pub async fn cases(&self, ids: &[AppId]) -> Result<Vec<Case>> {
        let rows = sqlx::query!(
            r#"SELECT a.document::text AS "application!", policy.document::text AS policy, p.document::text AS placement,
                   (SELECT document::text FROM revisions WHERE application = a.id ORDER BY number DESC LIMIT 1) AS "revision!",
                   (SELECT document::text FROM settings WHERE key = coalesce(policy.profile, 'profiles/default')) AS profile,
                      (SELECT max(number) FROM decisions WHERE application = a.id) AS last_decision
               FROM applications a
               LEFT JOIN policies policy ON policy.id = a.policy
               LEFT JOIN placements p ON p.application = a.id
               WHERE a.id = ANY($1) ORDER BY a.id"#,
            &texts(ids),
        );
        let rows = rows.fetch_all(&self.pool).await?.into_iter();
        rows.map(|row| {
            Ok(Case {
                application: decode(&row.application)?,
                revision: decode(&row.revision)?,
                policy: row.policy.as_deref().map(decode).transpose()?,
                placement: row.placement.as_deref().map(decode).transpose()?,
                last_decision: DecisionNumber(row.last_decision.unwrap_or(0)),
                profile: row.profile.as_deref().map(decode).transpose()?,
            })
        })
        .collect()
    }

    /// The applications that target, or are still leaving, any of these clusters.
    pub async fn placed_in(&self, clusters: &std::collections::BTreeSet<ClusterName>) -> Result<Vec<AppId>> {
        let ids = sqlx::query_scalar!("SELECT application FROM placements WHERE clusters && $1", &texts(clusters));
        ids.fetch_all(&self.pool).await?.iter().map(|id| id.parse().map_err(crate::unreadable)).collect()
    }

    pub async fn placements(&self, page: &PageRequest, cluster: Option<&ClusterName>) -> Result<Page<Placement>> {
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
        row.fetch_optional(&self.pool)
            .await?
            .map(|row| Ok((decode(&row.document)?, decode(&row.explanation)?)))
            .transpose()
    }
}

impl Tx {
    pub async fn placement(&mut self, id: &AppId) -> Result<Option<Placement>> {
        Ok(Placement::load(&mut self.inner, &[id.to_string()]).await?.pop().map(|loaded| loaded.value))
    }
    pub async fn put_placements(&mut self, placements: &[&Placement]) -> Result<()> {
        let ids = texts(placements.iter().map(|placement| &placement.application));
        // An array of arrays must be rectangular, so each list travels joined by a character that no name holds.
        let clusters =
            Vec::from_iter(placements.iter().map(|placement| texts(placement.assignments.clusters.keys()).join(",")));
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
        sqlx::query!("DELETE FROM applications WHERE id = ANY($1)", &ids).execute(&mut *self.inner).await?;
        self.changed(Application::FEED, ids.clone(), true);
        self.changed(Placement::FEED, ids, true);
        Ok(())
    }
}
