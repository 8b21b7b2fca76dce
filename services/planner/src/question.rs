//! Runs the planner's own function on a snapshot of the fleet. Nothing here stores or reserves anything.

use std::{
    collections::BTreeMap,
    panic::{AssertUnwindSafe, catch_unwind},
    time::Duration,
};

use jiff::Timestamp;
use skerry_kinds::{accept::Manifest, overrides};
use skerry_model::{
    AppId, ClusterName,
    application::{Paused, Revision},
    assignment::Assignments,
    decision::Target,
    inventory::InventoryKinds,
    kind_rule::{KindRule, KindRules},
    policy::PolicySpec,
    profile::Profile,
    workload::Workload,
};
use skerry_placement::{
    PlaceInput, Plan, baseline, fleet::Fleet, place, policy_allows, required_inventory_kinds,
};
use skerry_runtime::ServiceError;
use skerry_store::cases::PlanningInput;

use crate::{
    Planner,
    contents::{self, Subject},
    edit::{aside, fan_out},
};

/// The inventory that a snapshot must wait for, by cluster.
pub(crate) type Needs = BTreeMap<ClusterName, InventoryKinds>;

/// One application to place.
pub(crate) struct DryRunInput {
    pub id: AppId,
    /// It may not be stored.
    pub revision: Revision,
    pub manifests: Vec<Manifest>,
    /// Kind rules that take the place of the stored ones.
    pub rules: Vec<KindRule>,
    pub policy: Option<PolicySpec>,
    pub profile: Profile,
    pub previous: Target,
    pub assignments: Assignments,
    pub confined: bool,
    pub paused: Paused,
}

/// Has a case ask for the manifests that this policy's overrides read.
pub(crate) fn suppose_policy(case: &mut PlanningInput, policy: Option<&PolicySpec>) {
    let given = policy.map_or(&[][..], |policy| &policy.overrides);
    case.revision.overrides = overrides::relevant(
        given,
        case.revision.objects.iter().map(|entry| &entry.object.key),
    );
}

impl DryRunInput {
    pub fn of(case: PlanningInput, manifests: Vec<Manifest>) -> Self {
        let previous = baseline(
            &case.application,
            case.placement.as_ref(),
            &Default::default(),
            Timestamp::now(),
        );
        Self {
            profile: case.profile().clone(),
            confined: case.application.restricted_to_edit_role,
            id: case.application.id,
            manifests,
            revision: case.revision,
            rules: Vec::new(),
            policy: case.policy.map(|policy| policy.spec),
            previous,
            assignments: case
                .placement
                .map(|placement| placement.assignments)
                .unwrap_or_default(),
            paused: case.application.paused,
        }
    }
}

/// Places applications in turn, each on the room that those before it leave.
pub(crate) struct DryRun {
    pub fleet: Fleet,
    /// What the snapshot was taken with, and what the applications have turned out to need besides.
    pub needs: Needs,
    /// The snapshot lacks some of `needs`, so the run must start again on another.
    pub lacks_inventory: bool,
}

pub(crate) struct Placed {
    pub plan: Plan,
    pub workloads: Vec<Workload>,
}

impl DryRun {
    pub fn new(fleet: Fleet, needs: Needs) -> Self {
        Self {
            fleet,
            needs,
            lacks_inventory: false,
        }
    }

    /// `None` once the run lacks inventory. From then on it only gathers `needs`, so that one more snapshot will do.
    pub fn place(
        &mut self,
        question: &DryRunInput,
        rules: &KindRules,
    ) -> Result<Option<Placed>, ServiceError> {
        let DryRunInput {
            id,
            revision,
            manifests,
            policy,
            profile,
            previous,
            assignments,
            ..
        } = question;
        let policy = policy.as_ref();
        contents::check_clusters(assignments, &self.fleet)?;
        let subject = Subject {
            revision,
            manifests,
            rules,
            policy,
            previous,
            assignments,
            confined: question.confined,
        };
        fan_out::check_supposed(id, &subject, &self.fleet)?;
        let (contents, _) = contents::gather(&subject, &self.fleet)?;
        self.need(question, required_inventory_kinds(&contents, profile));
        if self.lacks_inventory {
            return Ok(None);
        }
        let request = PlaceInput {
            application: id,
            contents: &contents,
            policy,
            profile,
            previous,
            now: Timestamp::now(),
        };
        let plan =
            catch_unwind(AssertUnwindSafe(|| place(&request, &self.fleet))).map_err(|_| {
                ServiceError::Precondition(
                    "placing it failed in the planner, whose log says where".into(),
                )
            })?;
        self.fleet.claim(
            id,
            [previous, &plan.target],
            Some(&contents.workloads),
            assignments,
        );
        Ok(Some(Placed {
            plan,
            workloads: contents.workloads,
        }))
    }

    /// Asks for topics only in the clusters that the application is in, or that its policy admits.
    fn need(&mut self, question: &DryRunInput, topics: InventoryKinds) {
        for (name, site) in &self.fleet.snapshots {
            let was_asked = self
                .needs
                .get(name)
                .is_some_and(|asked| asked.is_superset(topics));
            if was_asked || site.has_synced(topics) || !site.cluster.health.ready {
                continue;
            }
            let is_admitted = question
                .policy
                .as_ref()
                .is_none_or(|policy| policy_allows(policy, &site.cluster));
            if is_admitted || question.previous.clusters.contains(name) {
                *self.needs.entry(name.clone()).or_default() |= topics;
                self.lacks_inventory = true;
            }
        }
    }
}

pub(crate) struct DryRunResult {
    pub question: DryRunInput,
    pub plan: Plan,
    pub fleet: Fleet,
}

impl Planner {
    /// The fleet as it is now. With no needs, it waits for no cluster.
    pub(crate) async fn snapshot(
        &self,
        needs: &Needs,
        patience: Duration,
    ) -> Result<Fleet, ServiceError> {
        self.snapshots.fleet_with(needs.clone(), patience).await
    }

    /// The stored kind rules for these applications, but for those that they bring themselves.
    pub(crate) async fn kind_rules_of(
        &self,
        questions: &[&DryRunInput],
    ) -> Result<KindRules, ServiceError> {
        let keys = questions
            .iter()
            .flat_map(|question| &question.manifests)
            .map(|manifest| &manifest.object.key);
        let mut rules = self
            .loader()
            .rules_for(Vec::from_iter(keys).into_iter())
            .await?;
        for rule in questions.iter().flat_map(|question| &question.rules) {
            rules.insert(rule.name(), rule.clone());
        }
        Ok(rules)
    }

    pub(crate) async fn answer(
        &self,
        mut question: DryRunInput,
        patience: Duration,
    ) -> Result<DryRunResult, ServiceError> {
        let mut needs = Needs::new();
        loop {
            let rules = self.kind_rules_of(&[&question]).await?;
            let mut run = DryRun::new(self.snapshot(&needs, patience).await?, needs);
            let placed;
            (placed, question, run) =
                aside(move || Ok((run.place(&question, &rules)?, question, run))).await?;
            match placed {
                Some(placed) => {
                    return Ok(DryRunResult {
                        question,
                        plan: placed.plan,
                        fleet: run.fleet,
                    });
                }
                None => needs = run.needs,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::json;
    use skerry_kinds::accept::accept;
    use skerry_model::inventory::InventoryKind;
    use skerry_placement::fleet::InventoryState;

    use super::*;

    #[test]
    fn a_preview_needs_inventory_only_in_the_clusters_that_its_policy_admits() {
        let mut fleet = Fleet::default();
        for name in ["a", "b"] {
            fleet.read(json!({"apiVersion": "skerry.dev/v1", "kind": "Cluster", "metadata": {"name": name}})).unwrap();
        }
        for site in fleet.snapshots.values_mut() {
            Arc::make_mut(site).inventory_state = InventoryState::Of(InventoryKind::ALWAYS.into());
        }
        let spec = json!({
            "containers": [{"name": "main", "image": "main:1"}],
            "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}],
        });
        let pod =
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}, "spec": spec});
        let id: AppId = "shop/web".parse().unwrap();
        let question = DryRunInput {
            manifests: accept(&id.namespace, &[pod.to_string()], false)
                .unwrap()
                .manifests,
            id,
            revision: Revision::default(),
            rules: Vec::new(),
            policy: Some(PolicySpec::parse(json!({"clusters": {"names": ["a"]}})).unwrap()),
            profile: Profile::built_in().clone(),
            previous: Target::default(),
            assignments: Assignments::default(),
            confined: false,
            paused: Paused::default(),
        };
        let mut first = DryRun::new(fleet.clone(), Needs::new());
        assert!(first.place(&question, &KindRules::new()).unwrap().is_none());
        assert_eq!(
            Vec::from_iter(first.needs.keys().map(ClusterName::as_str)),
            ["a"]
        );
        assert!(
            first
                .needs
                .values()
                .all(|topics| topics.contains(InventoryKind::Claims))
        );

        let mut second = DryRun::new(fleet, first.needs);
        assert!(
            second
                .place(&question, &KindRules::new())
                .unwrap()
                .is_some(),
            "a cluster is waited for only once"
        );
    }
}
