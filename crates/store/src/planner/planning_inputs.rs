//! Loads every stored row that the planner needs for an application's next decision. One query reads
//! the application's own rows. Its dependencies, its dependents and its quota's use are read after.
//!
//! A decision says where an application should run. The stored placement holds the last decision,
//! and what each cluster has been assigned so far. A namespace's *grant* says which clusters it may
//! use, and an application's *charge* is its recorded use of the namespace's quota.

use std::collections::BTreeMap;

use serde::{Deserialize, de::DeserializeOwned};
use skerry_model::{
    AppId, DecisionNumber, Generation,
    plan::{
        check::Measurement,
        dependency::{Dependency, Users},
        fleet_autoscaler::Recommendations,
        placement::Placement,
        sharing::Preemption,
        tenancy::{QuotaUse, Tenancy},
    },
    spec::{
        application::Application, policy::Policy, profile::Profile, quota::Quota,
        revision::Revision, setting::Setting,
    },
};

use super::quotas;
use crate::{
    Error, Result, Store,
    db::{document, error::unreadable, to_strings},
};

/// All that is stored of one application and bears on its next decision.
pub struct PlanningInput {
    pub application: Application,
    /// The application's latest revision.
    pub revision: Revision,
    pub policy: Option<Policy>,
    /// The result of the last planning, unless the application has never been planned.
    pub placement: Option<Placement>,
    /// The number of the newest decision under this name, which may be that of a deleted
    /// application.
    pub last_decision: DecisionNumber,
    /// A planning failure is stored for the application.
    pub has_failure: bool,
    /// Its namespace's grant and quota.
    pub tenancy: Tenancy,
    pub pending: Pending,
    profile: Option<Setting>,
}

/// The inputs to an application's next decision that come from other applications, from its
/// autoscalers and from its rollout's checks.
#[derive(Clone, Default)]
pub struct Pending {
    /// The replicas that it has lost, by the id of their row.
    pub preemptions: BTreeMap<i64, Preemption>,
    /// The counts that its autoscalers of the scope `Fleet` ask for.
    pub recommendations: Recommendations,
    /// The measurements of its rollout's checks that were taken once its next check was due, oldest first.
    pub measurements: Vec<Measurement>,
    /// Where the applications are that it depends on.
    pub dependencies: Vec<Dependency>,
    /// The applications that depend on it.
    pub users: Users,
}

impl PlanningInput {
    /// Returns the scheduler profile that applies: the stored one, or else the built-in one.
    pub fn profile(&self) -> &Profile {
        self.profile
            .as_ref()
            .and_then(Setting::profile)
            .map_or(Profile::built_in(), |(_, profile)| profile)
    }
}

/// An application that cannot be planned, because one of its rows is missing or is not understood.
pub struct UnreadableInput {
    pub id: AppId,
    pub uid: String,
    pub generation: Generation,
    /// Its last change has not been planned.
    pub is_edited: bool,
    pub error: Error,
}

/// The inputs of a batch of applications. Both lists are ordered by name, and an application that
/// does not exist is in neither.
#[derive(Default)]
pub struct PlanningInputs {
    pub readable: Vec<PlanningInput>,
    pub unreadable: Vec<UnreadableInput>,
}

/// One row of the query, whose documents are still JSON.
struct InputRow {
    id: String,
    application: String,
    revision: Option<String>,
    policy_id: Option<String>,
    policy: Option<String>,
    placement: Option<String>,
    profile: Option<String>,
    last_decision: Option<i64>,
    has_failure: bool,
    namespace_grant: Option<String>,
    quota: Option<String>,
    charged_resources: Option<Vec<String>>,
    charged_amounts: Option<Vec<i64>>,
    preemptions: Option<String>,
    recommendations: Option<String>,
    measurements: Option<String>,
    has_users: bool,
}

/// The fields by which an application, or its placement, says which version of the application it
/// is.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Version {
    uid: String,
    generation: Generation,
}

impl Version {
    fn of(document: Option<&str>) -> Self {
        document
            .and_then(document::decode_lossy)
            .unwrap_or_default()
    }
}

/// Decodes a document that may be absent. It fails unless all of the document is understood.
fn read_optional<T: DeserializeOwned>(
    text: Option<&str>,
    what: impl std::fmt::Display,
) -> Result<Option<T>> {
    text.map(|text| document::decode_partial(text).whole(what))
        .transpose()
}

impl InputRow {
    fn read(&self) -> Result<PlanningInput> {
        let policy_id = self.policy_id.as_deref().unwrap_or_default();
        let revision = read_optional(self.revision.as_deref(), "its revision")?;
        let revision: Revision =
            revision.ok_or_else(|| Error::Unreadable("its revision is missing".into()))?;
        let application = document::decode_partial(&self.application).whole("the application")?;
        let policy = read_optional(
            self.policy.as_deref(),
            format_args!("its policy {policy_id}"),
        )?;
        let placement = read_optional(self.placement.as_deref(), "its placement")?;

        let mut tenancy = Tenancy::of(
            &application,
            revision.number,
            policy.as_ref(),
            placement.as_ref(),
        );
        let grant = read_optional(self.namespace_grant.as_deref(), "its namespace's grant")?;
        tenancy.grant = grant.and_then(Setting::into_grant);
        let quota = read_optional(self.quota.as_deref(), "its namespace's quota")?;
        if let Some(quota) = quota.and_then(Setting::into_quota) {
            let charged = self
                .charged_resources
                .clone()
                .zip(self.charged_amounts.clone());
            tenancy.quota = Some(QuotaUse {
                hard: quota.hard,
                own: charged.map(|(names, amounts)| quotas::to_resources(names, amounts)),
                ..QuotaUse::default()
            });
        }
        let preemptions = read_optional(self.preemptions.as_deref(), "its preemptions")?;
        // Recommendations are computed again at each evaluation, so unreadable ones are ignored.
        let recommendations = self
            .recommendations
            .as_deref()
            .and_then(document::decode_lossy);
        let measurements = read_optional(self.measurements.as_deref(), "its measurements")?;
        Ok(PlanningInput {
            application,
            revision,
            policy,
            placement,
            profile: read_optional(self.profile.as_deref(), "its scheduler profile")?,
            last_decision: DecisionNumber(self.last_decision.unwrap_or(0)),
            has_failure: self.has_failure,
            tenancy,
            pending: Pending {
                preemptions: preemptions.unwrap_or_default(),
                recommendations: recommendations.unwrap_or_default(),
                measurements: measurements.unwrap_or_default(),
                ..Pending::default()
            },
        })
    }

    fn unreadable(&self, id: AppId, error: Error) -> UnreadableInput {
        let Version { uid, generation } = Version::of(Some(&self.application));
        let planned = Version::of(self.placement.as_deref());
        UnreadableInput {
            id,
            uid,
            generation,
            is_edited: planned.generation != generation,
            error,
        }
    }
}

impl Store {
    pub async fn planning_inputs(&self, ids: &[AppId]) -> Result<PlanningInputs> {
        let rows = sqlx::query_as!(
            InputRow,
            r#"SELECT a.id, a.document::text AS "application!", a.policy AS policy_id, policy.document::text AS policy,
                   p.document::text AS placement,
                   (SELECT document::text FROM revisions WHERE application = a.id ORDER BY number DESC LIMIT 1) AS revision,
                   (SELECT document::text FROM settings WHERE key = coalesce(policy.profile, 'profiles/default')) AS profile,
                   (SELECT max(number) FROM decisions WHERE application = a.id) AS last_decision,
                   EXISTS (SELECT FROM planning_failures WHERE application = a.id) AS "has_failure!",
                   (SELECT document::text FROM settings WHERE key = 'grants/' || split_part(a.id, '/', 1)) AS namespace_grant,
                   (SELECT document::text FROM settings WHERE key = 'quotas/' || split_part(a.id, '/', 1)) AS quota,
                   c.resources AS "charged_resources?", c.amounts AS "charged_amounts?",
                   (SELECT json_object_agg(id, document)::text FROM preemptions WHERE application = a.id) AS preemptions,
                   (SELECT document::text FROM recommendations WHERE application = a.id) AS recommendations,
                   (SELECT json_agg(document ORDER BY id)::text FROM measurements
                    WHERE application = a.id AND time >= p.next_check) AS measurements,
                   EXISTS (SELECT FROM policies WHERE dependencies @> ARRAY[a.id COLLATE "default"]) AS "has_users!"
               FROM applications a
               LEFT JOIN charges c ON c.application = a.id
               LEFT JOIN policies policy ON policy.id = a.policy
               LEFT JOIN placements p ON p.application = a.id
               WHERE a.id = ANY($1) ORDER BY a.id"#,
            &to_strings(ids),
        );
        let mut inputs = PlanningInputs::default();
        for row in rows.fetch_all(&self.pool).await? {
            match row.read() {
                Ok(mut input) => {
                    let id = &input.application.id;
                    if let Some(policy) = &input.policy {
                        let ids = policy.spec.dependencies(&id.namespace);
                        input.pending.dependencies = self.dependencies(ids).await?;
                    }
                    if row.has_users {
                        input.pending.users = self.users_of_application(id).await?;
                    }
                    inputs.readable.push(input);
                }
                Err(error) => {
                    let id = row.id.parse().map_err(unreadable)?;
                    inputs.unreadable.push(row.unreadable(id, error));
                }
            }
        }
        self.add_quota_use(&mut inputs.readable).await?;
        Ok(inputs)
    }

    /// Fills in how much of each quota is in use, with one query for each namespace that has one.
    async fn add_quota_use(&self, inputs: &mut [PlanningInput]) -> Result<()> {
        let same_namespace = |a: &PlanningInput, b: &PlanningInput| {
            a.application.id.namespace == b.application.id.namespace
        };
        for group in inputs.chunk_by_mut(same_namespace) {
            let Some(QuotaUse { hard, .. }) = group[0].tenancy.quota.clone() else {
                continue;
            };
            let namespace = group[0].application.id.namespace.clone();
            let total = self.quota_use(Quota { namespace, hard }).await?;
            for quota in group
                .iter_mut()
                .filter_map(|input| input.tenancy.quota.as_mut())
            {
                quota.used = total.used.clone();
                quota.uncharged = total.uncharged;
            }
        }
        Ok(())
    }

    /// Loads one application's input. Fails if the application exists and cannot be read.
    pub async fn planning_input(&self, id: &AppId) -> Result<Option<PlanningInput>> {
        let mut inputs = self.planning_inputs(std::slice::from_ref(id)).await?;
        match inputs.unreadable.pop() {
            Some(unreadable) => Err(unreadable.error),
            None => Ok(inputs.readable.pop()),
        }
    }
}
