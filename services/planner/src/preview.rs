//! Runs the planner's own function for a caller, and stores nothing.

use std::time::Duration;

use jiff::Timestamp;
use skerry_api::v1;
use skerry_model::{
    AppId, ClusterName, DecisionNumber, PolicyId, decision::Target, policy::PolicySpec, profile::Profile,
    workload::Contents,
};
use skerry_placement::{Plan, Request, fleet::Fleet, place, topics};
use skerry_runtime::Fault;
use skerry_store::placements::Case;

use crate::{
    Planner,
    edit::{Edit, PolicyEdit, missing, missing_policy},
};

/// Longer than the planner waits for a cluster to be read.
pub(crate) const PATIENCE: Duration = Duration::from_secs(25);

struct Question {
    id: AppId,
    contents: Contents,
    policy: Option<PolicySpec>,
    profile: Profile,
    previous: Target,
}

impl Planner {
    async fn case(&self, id: &AppId) -> Result<Option<Case>, Fault> {
        Ok(self
            .store
            .cases(std::slice::from_ref(id))
            .await?
            .pop()
            .filter(|case| case.application.delete_time.is_none()))
    }

    async fn stored_contents(&self, case: &Case) -> Result<Contents, Fault> {
        Ok(self.contents(&[case]).await?.into_values().next().unwrap_or_default())
    }

    async fn answer(&self, question: Question, patience: Duration) -> Result<(Plan, Fleet), Fault> {
        let fleet = self.glances.fleet(topics(&question.contents, &question.profile), patience).await?;
        let planned = tokio::task::spawn_blocking(move || {
            let Question { id, contents, policy, profile, previous } = &question;
            let request = Request {
                application: id,
                contents,
                policy: policy.as_ref(),
                profile,
                previous,
                now: Timestamp::now(),
            };
            (place(&request, &fleet), fleet)
        });
        planned.await.map_err(|error| Fault::Unavailable(error.to_string()))
    }

    pub(crate) async fn preview(&self, edit: Edit, profile: Option<Profile>) -> Result<v1::Plan, Fault> {
        let (case, id) = (self.case(&edit.id).await?, edit.id);
        let (contents, mut warnings) = match (edit.manifests, &case) {
            (Some(submitted), _) => (submitted.contents, submitted.warnings),
            (None, Some(case)) => (self.stored_contents(case).await?, Vec::new()),
            (None, None) => return Err(missing(&id)),
        };
        let (policy, placement) = case.map(|case| (case.policy, case.placement)).unwrap_or_default();
        let policy = match edit.policy {
            PolicyEdit::Keep => policy.map(|policy| policy.spec),
            PolicyEdit::Clear => None,
            PolicyEdit::Store { spec, .. } => Some(*spec),
            PolicyEdit::Use(name) => {
                let id = PolicyId { namespace: id.namespace.clone(), name };
                Some(self.store.policy(&id).await?.ok_or_else(|| missing_policy(&id))?.spec)
            }
        };
        let profile = match profile {
            Some(profile) => profile,
            None => self.profile(policy.as_ref().map_or(Profile::DEFAULT, PolicySpec::profile)).await?.0,
        };
        let previous = placement.map(|placement| placement.decision.target).unwrap_or_default();
        let rules = policy.clone().unwrap_or_else(|| contents.implied_policy());
        warnings.extend(rules.doubts(&contents.workloads));
        let (plan, fleet) =
            self.answer(Question { id, contents, policy, profile, previous: previous.clone() }, PATIENCE).await?;
        warnings.extend(rules.unknown_clusters(&fleet.sites.into_keys().collect()));
        Ok(v1::Plan::new(&previous, plan.target, plan.explanation, warnings))
    }

    /// The decision in force, against the present fleet. `None` if that cannot be seen, or would give another one.
    async fn reconsider(&self, id: &AppId) -> Result<Option<(DecisionNumber, Plan)>, Fault> {
        let Some(case) = self.case(id).await? else { return Ok(None) };
        let (contents, profile) = (self.stored_contents(&case).await?, case.profile().clone());
        let Some(decision) = case.placement.map(|placement| placement.decision) else { return Ok(None) };
        let (policy, previous) = (case.policy.map(|policy| policy.spec), decision.target.clone());
        let answer =
            self.answer(Question { id: id.clone(), contents, policy, profile, previous }, Duration::from_secs(3)).await;
        Ok(answer
            .ok()
            .filter(|(plan, _)| plan.target.places_like(&decision.target))
            .map(|(plan, _)| (decision.number, plan)))
    }

    pub(crate) async fn explain(
        &self,
        id: &AppId,
        number: Option<DecisionNumber>,
        cluster: Option<ClusterName>,
    ) -> Result<v1::ExplainPlacementResponse, Fault> {
        let present = if number.is_none() { self.reconsider(id).await? } else { None };
        let (number, time, shortfalls, explanation) = match present {
            Some((number, plan)) => (number, Timestamp::now(), plan.target.shortfalls, plan.explanation),
            None => {
                let absent = || {
                    number.map_or_else(|| format!("a decision on {id}"), |number| format!("decision {number} of {id}"))
                };
                let (decision, explanation) =
                    self.store.explained(id, number).await?.ok_or_else(|| Fault::NotFound(absent()))?;
                (decision.number, decision.time, decision.target.shortfalls, explanation)
            }
        };
        let mut explanation = v1::Explanation::from(explanation);
        if let Some(cluster) = cluster {
            let names = explanation.verdicts.iter().flat_map(|verdict| &verdict.clusters);
            let hint = skerry_model::text::suggestion(cluster.as_str(), names.map(String::as_str));
            explanation
                .verdicts
                .iter_mut()
                .for_each(|verdict| verdict.clusters.retain(|name| name == cluster.as_str()));
            explanation.verdicts.retain(|verdict| !verdict.clusters.is_empty());
            if explanation.verdicts.is_empty() {
                let fault = format!("decision {number} knew of no cluster {cluster}{hint}");
                return Err(skerry_model::Invalid::at("cluster", fault).into());
            }
        }
        let time = skerry_api::convert::stamp(time);
        Ok(v1::ExplainPlacementResponse { decision: number.0, time, explanation: Some(explanation), shortfalls })
    }
}
