//! Works out each application's next placement from what a batch has loaded. Nothing here waits for I/O.

use std::{
    any::Any,
    collections::{BTreeMap, BTreeSet, HashMap},
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use jiff::Timestamp;
use skerry_api::convert::ProgressByCluster;
use skerry_kinds::{accept::Manifest, overrides::OverriddenByCluster};
use skerry_model::{
    AppId, ClusterName, RevisionNumber,
    assignment::{Assignments, Placement},
    decision::{OverrideDigests, Target},
    explanation::Explanation,
    inventory::InventoryKinds,
    kind_rule::KindRules,
    planning_failure::PlanningFailure,
    policy::PolicySpec,
    setting::SettingValue,
    trace::Trace,
    workload::Contents,
};
use skerry_placement::{PlaceInput, PlacementInput, Plan, baseline, fleet::ClusterSnapshot, place};
use skerry_runtime::{ServiceError, span, telemetry};
use skerry_store::{StoredKindRules, applications::Manifests, cases::PlanningInput};
use tracing::Span;

use super::{
    Scheduler,
    app_state::Dependencies,
    batch::failure_of,
    cause::Move,
    fleet_cache::Claim,
    queue::{Entry, Priority},
};
use crate::contents::{self, Subject};

pub(super) struct BatchInput<'a> {
    pub now: Timestamp,
    pub priorities: &'a BTreeMap<AppId, Priority>,
    pub rules: StoredKindRules,
    /// For the applications that are to be placed again. The others only advance.
    pub decisions: BTreeMap<AppId, Result<DecisionInput, ServiceError>>,
}

pub(super) struct DecisionInput {
    pub manifests: Vec<Manifest>,
    /// What overrides make of the earlier revisions that a rollout may still give out.
    pub earlier: BTreeMap<RevisionNumber, OverriddenByCluster>,
}

/// An application's next placement, which is yet to be stored.
pub(super) struct PlannedStep<'a> {
    pub case: &'a PlanningInput,
    pub priority: Priority,
    pub next: Placement,
    /// `None` if it only advanced.
    pub decided: Option<Decided>,
    pub claims: Vec<Claim>,
    /// Lasts until the step is stored.
    pub span: Span,
    pub time: Timestamp,
}

/// What placing an application gave, beside its target.
pub(super) struct Decided {
    pub explanation: Explanation,
    /// What overrides have made, and is not stored yet.
    pub variants: Manifests,
    pub expires: Option<Timestamp>,
    pub lacks_room: bool,
    pub missed_a_cluster: bool,
}

/// What the applications of one batch share.
struct Batch<'a> {
    now: Timestamp,
    rules: &'a StoredKindRules,
    /// The clusters that are unreachable, or in which these topics are not listed.
    unavailable: HashMap<InventoryKinds, Vec<Arc<ClusterSnapshot>>>,
    /// The clusters that a user's change or a failover waits for.
    urgent: BTreeSet<ClusterName>,
}

type VariantsByCluster = BTreeMap<ClusterName, Option<OverrideDigests>>;

pub(super) fn is_edited(case: &PlanningInput) -> bool {
    case.placement
        .as_ref()
        .is_none_or(|placement| placement.generation != case.application.generation)
}

/// Whether a change leaves every replica where it was and under the same rules, so that it asks for no room.
fn stays_put(case: &PlanningInput, after: &Target) -> bool {
    let Some(before) = case
        .placement
        .as_ref()
        .map(|placement| &placement.decision.target)
    else {
        return false;
    };
    let adopts = case
        .application
        .adoption
        .as_ref()
        .is_some_and(|(asked, _)| *asked == case.application.generation);
    !adopts
        && before.clusters == after.clusters
        && before.workloads == after.workloads
        && before.shortfalls.is_empty()
        && after.shortfalls.is_empty()
        && !after.workloads.is_empty()
}

pub(super) fn panic_message(panic: &(dyn Any + Send)) -> String {
    let text = panic
        .downcast_ref::<String>()
        .map(String::as_str)
        .or_else(|| panic.downcast_ref::<&str>().copied());
    format!(
        "a bug in Skerry, which the planner's log has more of: {}",
        text.unwrap_or("a panic")
    )
}

/// Planning runs on what tenants write, so a panic in it fails one application, and not the process.
fn catching_panics<T>(plan: impl FnOnce() -> Result<T, ServiceError>) -> Result<T, String> {
    match catch_unwind(AssertUnwindSafe(plan)) {
        Ok(result) => result.map_err(|fault| fault.to_string()),
        Err(panic) => Err(panic_message(&*panic)),
    }
}

impl Scheduler {
    pub(super) fn needs_deciding(&self, case: &PlanningInput, now: Timestamp) -> bool {
        if case.application.delete_time.is_some() {
            return false;
        }
        let (Some(placement), Some(app)) = (&case.placement, self.apps.get(&case.application.id))
        else {
            return true;
        };
        if is_edited(case)
            || !app.is_settled
            || app.decision_expires.is_some_and(|time| time <= now)
        {
            return true;
        }
        // An autoscaler, or replicas that stay unready, may have changed what the decision starts from.
        let may_have_shifted = !case.application.autoscaled.is_empty()
            || placement
                .assignments
                .clusters
                .values()
                .any(|assignment| !assignment.unhealthy_deadlines.is_empty());
        may_have_shifted && placement.decision.target != self.baseline(case, now)
    }

    /// Plans each application on the room that those before it leave.
    pub(super) fn decide_batch<'a>(
        &mut self,
        cases: &'a [PlanningInput],
        input: BatchInput<'_>,
        failures: &mut Vec<PlanningFailure>,
    ) -> Vec<PlannedStep<'a>> {
        let BatchInput {
            now,
            priorities,
            rules,
            mut decisions,
        } = input;
        let mut batch = Batch {
            now,
            rules: &rules,
            unavailable: HashMap::new(),
            urgent: BTreeSet::new(),
        };
        let mut steps = Vec::new();
        for case in cases {
            let id = &case.application.id;
            match catching_panics(|| {
                self.plan_one(case, priorities[id], decisions.remove(id), &mut batch)
            }) {
                Ok(step) => steps.extend(step),
                Err(message) => failures.push(failure_of(case, &message)),
            }
        }
        if !batch.urgent.is_empty() {
            self.cache.list_first(batch.urgent);
        }
        steps
    }

    /// `None` if there is nothing to do until a cluster has been listed.
    fn plan_one<'a>(
        &mut self,
        case: &'a PlanningInput,
        priority: Priority,
        input: Option<Result<DecisionInput, ServiceError>>,
        batch: &mut Batch<'_>,
    ) -> Result<Option<PlannedStep<'a>>, ServiceError> {
        batch.rules.check(contents::object_keys(case))?;
        if let Some(placement) = &case.placement {
            contents::check_clusters(&placement.assignments, &self.cache.fleet)?;
        }
        let rules = &batch.rules.readable;
        let previous = self.baseline(case, batch.now);
        let Some(input) = input.transpose()? else {
            let step = self.step(case, priority, previous, None, batch);
            return Ok(Some(self.claim_room(step, None)));
        };

        let (contents, tailored) = self.gather(case, &input.manifests, &previous, rules)?;
        let dependencies = Dependencies::of(case, &input.manifests, &contents);
        if dependencies.settings.contains(SettingValue::DISTANCES_KEY)
            && let Some(message) = &self.cache.distances_error
        {
            return Err(ServiceError::Precondition(message.clone()));
        }
        let topics = dependencies.topics;
        self.set_dependencies(case, dependencies);
        let app = &self.apps[&case.application.id];
        let unavailable = batch
            .unavailable
            .entry(topics)
            .or_insert_with(|| self.cache.unavailable(topics));
        let missed_a_cluster = unavailable.iter().any(|site| app.reads(&site.cluster));
        let awaited = self.cache.awaited_by(app, unavailable);

        // A user's change need not wait if it turns out to ask for no room.
        if awaited.is_empty() || is_edited(case) {
            let mut plan = self.place(case, &contents, &previous, batch.now);
            if awaited.is_empty() || stays_put(case, &plan.target) {
                let decided = Decided {
                    variants: self.name_variants(
                        case,
                        &tailored,
                        &input.earlier,
                        &previous,
                        &mut plan.target,
                    ),
                    explanation: plan.explanation.compacted(),
                    expires: plan.replan_time,
                    lacks_room: plan.needs_room,
                    missed_a_cluster,
                };
                let step = self.step(case, priority, plan.target, Some(decided), batch);
                return Ok(Some(self.claim_room(step, Some(&contents))));
            }
        }
        Ok(self.wait_for_clusters(case, priority, awaited, topics, batch))
    }

    /// Remembers what the application reads, and has its topics gathered in the clusters that it may use.
    fn set_dependencies(&mut self, case: &PlanningInput, dependencies: Dependencies) {
        let app = self.apps.entry(case.application.id.clone()).or_default();
        app.dependencies = self
            .dependencies
            .share(case.application.policy_id(), dependencies);
        // It is settled again once its decision is stored.
        app.is_settled = false;
        if let Some(placement) = &case.placement {
            app.set_clusters(placement);
        }
        if app.dependencies.needs_extra_topics() {
            let read = self
                .cache
                .fleet
                .clusters()
                .filter(|cluster| app.reads(cluster));
            let read = Vec::from_iter(read.map(|cluster| cluster.name.clone()));
            self.cache.follow(&read, app.dependencies.topics);
        }
    }

    /// Puts the decision off. A rollout, a move or a budget that is under way goes on meanwhile.
    fn wait_for_clusters<'a>(
        &mut self,
        case: &'a PlanningInput,
        priority: Priority,
        awaited: Vec<ClusterName>,
        topics: InventoryKinds,
        batch: &mut Batch<'_>,
    ) -> Option<PlannedStep<'a>> {
        let id = &case.application.id;
        self.waiting.add(
            Entry {
                id: id.clone(),
                priority,
            },
            awaited.last()?.clone(),
            topics,
        );
        if priority <= Priority::Timer {
            batch.urgent.extend(awaited);
        }
        // A step would mark a user's change as planned. And just after a start, the nodes and pods that a step reads
        // have not arrived, so one is taken only to pass on a freeze or its end.
        let placement = case.placement.as_ref().filter(|_| !is_edited(case))?;
        let mut assignments = placement.assignments.clusters.values();
        let lags_the_freeze = assignments
            .any(|assignment| assignment.sync_options.frozen != self.cache.controls.frozen);
        if !self.apps[id].was_stepped && !lags_the_freeze {
            return None;
        }
        let step = self.step(
            case,
            priority,
            placement.decision.target.clone(),
            None,
            batch,
        );
        Some(self.claim_room(step, None))
    }

    /// Reports from before a lost link may no longer be true.
    fn progress(&self, id: &AppId) -> &ProgressByCluster {
        static UNKNOWN: ProgressByCluster = BTreeMap::new();
        match self.progress.items.get(id) {
            Some(progress) if self.progress.live => progress,
            _ => &UNKNOWN,
        }
    }

    fn baseline(&self, case: &PlanningInput, now: Timestamp) -> Target {
        baseline(
            &case.application,
            case.placement.as_ref(),
            self.progress(&case.application.id),
            now,
        )
    }

    fn gather(
        &self,
        case: &PlanningInput,
        manifests: &[Manifest],
        previous: &Target,
        rules: &KindRules,
    ) -> Result<(Contents, OverriddenByCluster), ServiceError> {
        let nothing = Assignments::default();
        let subject = Subject {
            confined: case.application.restricted_to_edit_role,
            revision: &case.revision,
            manifests,
            rules,
            policy: case.policy.as_ref().map(|policy| &policy.spec),
            previous,
            assignments: case
                .placement
                .as_ref()
                .map_or(&nothing, |placement| &placement.assignments),
        };
        contents::gather(&subject, &self.cache.fleet)
    }

    fn place(
        &self,
        case: &PlanningInput,
        contents: &Contents,
        previous: &Target,
        now: Timestamp,
    ) -> Plan {
        let request = PlaceInput {
            application: &case.application.id,
            contents,
            policy: case.policy.as_ref().map(|policy| &policy.spec),
            profile: case.profile(),
            previous,
            now,
        };
        self.planner.placings.inc();
        place(&request, &self.cache.fleet)
    }

    /// Records `target` as the decision in force, and advances toward it.
    fn step<'a>(
        &self,
        case: &'a PlanningInput,
        priority: Priority,
        target: Target,
        decided: Option<Decided>,
        batch: &Batch<'_>,
    ) -> PlannedStep<'a> {
        let PlanningInput {
            application,
            revision,
            placement,
            last_decision,
            ..
        } = case;
        let mut span = Span::none();
        if is_edited(case) {
            let parent = application.trace.parent_at(batch.now);
            span = span!(parent, "plan", application = %application.id, generation = application.generation.0);
        }
        let no_policy = PolicySpec::default();
        let step = PlacementInput {
            application,
            revision,
            policy: case
                .policy
                .as_ref()
                .map_or(&no_policy, |policy| &policy.spec),
            present: placement.as_ref(),
            last_decision: *last_decision,
            progress: self.progress(&application.id),
            fleet: &self.cache.fleet,
            rules: &batch.rules.readable,
            frozen: self.cache.controls.frozen,
            now: batch.now,
        };
        let no_target = Target::default();
        let previous = placement
            .as_ref()
            .map_or(&no_target, |placement| &placement.decision.target);
        let mut next = step.next_placement(target, |target| {
            Move {
                previous,
                target,
                policy: step.policy,
                fleet: step.fleet,
                now: step.now,
            }
            .cause()
        });
        if is_edited(case) {
            let parent = telemetry::traceparent(&span).unwrap_or_default();
            next.trace = Trace {
                parent,
                time: application.trace.time,
            };
        }
        PlannedStep {
            case,
            priority,
            next,
            decided,
            claims: Vec::new(),
            span,
            time: batch.now,
        }
    }

    fn claim_room<'a>(
        &mut self,
        mut step: PlannedStep<'a>,
        contents: Option<&Contents>,
    ) -> PlannedStep<'a> {
        let before = step.case.placement.as_ref();
        let fleet = &mut self.cache.fleet;
        match catch_unwind(AssertUnwindSafe(|| {
            Claim::take(fleet, before, &step.next, contents)
        })) {
            Ok(claims) => step.claims = claims,
            // It may have changed some of the reservations and not others.
            Err(panic) => {
                let former_clusters = before
                    .iter()
                    .flat_map(|before| &before.decision.target.clusters);
                self.cache
                    .distrust_ledgers(former_clusters.chain(&step.next.decision.target.clusters));
                std::panic::resume_unwind(panic);
            }
        }
        step
    }

    /// Writes into the target which manifests of its own each cluster gets, and returns those that are not stored yet.
    fn name_variants(
        &self,
        case: &PlanningInput,
        latest: &OverriddenByCluster,
        earlier: &BTreeMap<RevisionNumber, OverriddenByCluster>,
        previous: &Target,
        target: &mut Target,
    ) -> Manifests {
        let mut unstored = Manifests::new();
        let mut name = |tailored: &OverriddenByCluster, stored: Option<&VariantsByCluster>| {
            let mut named = VariantsByCluster::new();
            for (cluster, manifests) in tailored
                .iter()
                .filter(|(cluster, _)| target.clusters.contains(cluster))
            {
                let Ok(manifests) = manifests else {
                    named.insert(cluster.clone(), None);
                    continue;
                };
                let stored = stored.and_then(|stored| stored.get(cluster)?.as_ref());
                let mut variants = OverrideDigests::new();
                for manifest in manifests.iter() {
                    let json = manifest.body.to_string().into_bytes();
                    let digest = self.planner.vault.digest(&json);
                    if stored.and_then(|stored| stored.get(&manifest.object.key)) != Some(&digest) {
                        unstored.insert((case.application.id.clone(), digest.clone()), json);
                    }
                    variants.insert(manifest.object.key.clone(), digest);
                }
                named.insert(cluster.clone(), Some(variants));
            }
            named
        };
        let variants = name(latest, Some(&previous.override_digests));
        let mut earlier_variants = BTreeMap::new();
        for (number, tailored) in earlier {
            earlier_variants.insert(
                *number,
                name(tailored, previous.earlier_override_digests.get(number)),
            );
        }
        target.override_digests = variants;
        target.earlier_override_digests = earlier_variants;
        unstored
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_in_one_decision_is_that_application_s_failure() {
        let clusters: Vec<u32> = Vec::new();
        let message = catching_panics(|| Ok(clusters[0])).unwrap_err();
        assert!(
            message.starts_with("a bug in Skerry") && message.contains("index out of bounds"),
            "{message}"
        );
    }
}
