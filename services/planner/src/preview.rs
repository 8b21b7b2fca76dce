//! Says where one application would go, and why one is where it is.

use std::time::Duration;

use jiff::Timestamp;
use skerry_api::v1;
use skerry_kinds::{
    counts::{self, ApplyInput},
    overrides,
};
use skerry_model::{
    AppId, ClusterName, DecisionNumber, PolicyId,
    application::{Application, Revision},
    policy::PolicySpec,
    profile::Profile,
};
use skerry_placement::{Plan, baseline, coverage};
use skerry_runtime::ServiceError;
use skerry_store::cases::PlanningInput;

use crate::{
    Planner,
    edit::{Edit, PolicyEdit, adopt, missing, missing_policy},
    question::{DryRunInput, DryRunResult, suppose_policy},
};

/// Longer than the planner waits for a cluster to be read.
pub(crate) const PATIENCE: Duration = Duration::from_secs(25);

impl Planner {
    pub(crate) async fn case(&self, id: &AppId) -> Result<Option<PlanningInput>, ServiceError> {
        Ok(self
            .store
            .planning_input(id)
            .await?
            .filter(|case| case.application.delete_time.is_none()))
    }

    /// The policy that an edit leaves in force.
    pub(crate) async fn policy_after(
        &self,
        edit: &Edit,
    ) -> Result<Option<PolicySpec>, ServiceError> {
        let id = match &edit.policy {
            PolicyEdit::Clear => None,
            PolicyEdit::Store { spec, .. } => return Ok(Some((**spec).clone())),
            PolicyEdit::Use(name) => Some(PolicyId {
                namespace: edit.id.namespace.clone(),
                name: name.clone(),
            }),
            PolicyEdit::Keep => self
                .store
                .get::<Application>(&edit.id)
                .await?
                .and_then(|present| present.policy_id()),
        };
        let Some(id) = id else { return Ok(None) };
        Ok(Some(
            self.store
                .policy(&id)
                .await?
                .ok_or_else(|| missing_policy(&id))?
                .spec,
        ))
    }

    /// The application as an edit would leave it, and warnings about that.
    pub(crate) async fn question(
        &self,
        edit: &Edit,
        profile: Option<Profile>,
    ) -> Result<(DryRunInput, Vec<String>), ServiceError> {
        let (id, mut case, policy) = (
            edit.id.clone(),
            self.case(&edit.id).await?,
            self.policy_after(edit).await?,
        );
        case.iter_mut()
            .for_each(|case| suppose_policy(case, policy.as_ref()));
        let confined = match &edit.manifests {
            Some(_) => !edit.caller.is_admin(),
            None => case
                .as_ref()
                .is_some_and(|case| case.application.restricted_to_edit_role),
        };
        let (mut manifests, mut warnings) = match (&edit.manifests, &case) {
            (Some(submitted), _) => (submitted.manifests.clone(), submitted.warnings.clone()),
            (None, Some(case)) => (self.loader().stored_manifests(case).await?, Vec::new()),
            (None, None) => return Err(missing(&id)),
        };
        let profile = match profile {
            Some(profile) => profile,
            None => {
                self.profile(
                    policy
                        .as_ref()
                        .map_or(Profile::DEFAULT, PolicySpec::profile),
                )
                .await?
                .0
            }
        };
        let (contents, adopted) = (
            &skerry_kinds::contents::gather(&manifests)?,
            edit.adopted.as_ref(),
        );
        let rules = policy.clone().unwrap_or_else(|| contents.implied_policy());
        let mut revision = case
            .as_ref()
            .map(|case| case.revision.clone())
            .unwrap_or_default();
        if let Some(submitted) = edit
            .manifests
            .as_ref()
            .filter(|submitted| submitted.objects != revision.objects)
        {
            revision = Revision {
                objects: submitted.objects.clone(),
                ..Revision::default()
            };
        }
        let (application, placement) = case.map(|case| (case.application, case.placement)).unzip();
        let (placement, now) = (placement.flatten(), Timestamp::now());
        let mut application =
            application.unwrap_or_else(|| Application::new(id.clone(), String::new(), now));
        application.adoption =
            adopted.map(|running| (application.generation.next(), running.clone()));
        let previous = baseline(&application, placement.as_ref(), &Default::default(), now);
        if edit.manifests.is_some() {
            let arrival = ApplyInput {
                manifests: &manifests,
                contents,
                policy: &rules,
                target: &previous,
                adopted,
            };
            warnings.extend(counts::resolve_replicas(&mut application, &arrival).warnings);
            manifests
                .iter_mut()
                .for_each(|it| it.replicas = application.replicas.get(&it.object.key).copied());
        }
        let keys = Vec::from_iter(manifests.iter().map(|manifest| &manifest.object.key));
        let overrides = overrides::relevant(&rules.overrides, keys.iter().copied());
        warnings.extend(
            rules
                .warnings(&contents.workloads)
                .into_iter()
                .chain(rules.missed_targets(&keys)),
        );

        overrides::check(&manifests, &overrides).map_err(|invalid| invalid.under("policy.spec"))?;
        warnings.extend(adopted.map(|running| adopt::describe(running, &id)));
        let assignments = placement
            .map(|placement| placement.assignments)
            .unwrap_or_default();
        revision.overrides = overrides;
        let rules = edit.rules.clone();
        let paused = application.paused;
        if paused.anywhere() {
            warnings.push("it is paused, so changes wait for `skerry resume`".into());
        }
        Ok((
            DryRunInput {
                id,
                revision,
                manifests,
                rules,
                policy,
                profile,
                previous,
                assignments,
                confined,
                paused,
            },
            warnings,
        ))
    }

    /// Fails where the edit would: for a bad override, or an adoption that is refused.
    pub(crate) async fn preview(
        &self,
        edit: &Edit,
        profile: Option<Profile>,
    ) -> Result<v1::Plan, ServiceError> {
        let (question, mut warnings) = self.question(edit, profile).await?;
        let answer = self.answer(question, PATIENCE).await?;
        warnings.extend(self.check_adoption(edit, &answer).await?);
        let DryRunResult {
            question,
            plan,
            fleet,
        } = answer;
        if question.policy.is_none() {
            let keys = question
                .manifests
                .iter()
                .map(|manifest| &manifest.object.key);
            warnings.extend(coverage::warning(keys, &plan.target, fleet.snapshots.len()));
        }
        let implied = || {
            edit.manifests
                .as_ref()
                .map(|submitted| submitted.contents.implied_policy())
        };
        let policy = question.policy.or_else(implied).unwrap_or_default();
        warnings.extend(policy.unknown_clusters(&fleet.snapshots.into_keys().collect()));
        Ok(v1::Plan::new(
            &question.previous,
            plan.target,
            plan.explanation,
            warnings,
        ))
    }

    /// The decision in force, against the present fleet. `None` if that cannot be seen, or would give another one.
    async fn reconsider(&self, id: &AppId) -> Result<Option<(DecisionNumber, Plan)>, ServiceError> {
        let Some(case) = self.case(id).await? else {
            return Ok(None);
        };
        let Some(decision) = case
            .placement
            .as_ref()
            .map(|placement| placement.decision.clone())
        else {
            return Ok(None);
        };
        let manifests = self.loader().stored_manifests(&case).await?;
        let Ok(DryRunResult { plan, .. }) = self
            .answer(DryRunInput::of(case, manifests), Duration::from_secs(3))
            .await
        else {
            return Ok(None);
        };
        Ok(plan
            .target
            .has_same_placement(&decision.target)
            .then_some((decision.number, plan)))
    }

    pub(crate) async fn explain(
        &self,
        id: &AppId,
        number: Option<DecisionNumber>,
        cluster: Option<ClusterName>,
    ) -> Result<v1::ExplainPlacementResponse, ServiceError> {
        let present = if number.is_none() {
            self.reconsider(id).await?
        } else {
            None
        };
        let (number, time, shortfalls, explanation) = match present {
            Some((number, plan)) => (
                number,
                Timestamp::now(),
                plan.target.shortfalls,
                plan.explanation,
            ),
            None => {
                let absent = || {
                    number.map_or_else(
                        || format!("a decision on {id}"),
                        |number| format!("decision {number} of {id}"),
                    )
                };
                let (decision, explanation) = self
                    .store
                    .explained(id, number)
                    .await?
                    .ok_or_else(|| ServiceError::NotFound(absent()))?;
                (
                    decision.number,
                    decision.time,
                    decision.target.shortfalls,
                    explanation,
                )
            }
        };
        let mut explanation = v1::Explanation::from(explanation);
        if let Some(cluster) = cluster {
            let names = explanation
                .verdicts
                .iter()
                .flat_map(|verdict| &verdict.clusters);
            let hint = skerry_model::text::suggestion(cluster.as_str(), names.map(String::as_str));
            explanation
                .verdicts
                .iter_mut()
                .for_each(|verdict| verdict.clusters.retain(|name| name == cluster.as_str()));
            explanation
                .verdicts
                .retain(|verdict| !verdict.clusters.is_empty());
            if explanation.verdicts.is_empty() {
                let fault = format!("decision {number} knew of no cluster {cluster}{hint}");
                return Err(skerry_model::Invalid::at("cluster", fault).into());
            }
        }
        let time = skerry_api::convert::to_timestamp(time);
        Ok(v1::ExplainPlacementResponse {
            decision: number.0,
            time,
            explanation: Some(explanation),
            shortfalls,
        })
    }
}
