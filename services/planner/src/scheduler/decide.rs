//! Works out each application's next placement from what its batch has loaded.
//!
//! An application is *placed* when its decision is made afresh. Otherwise it only *advances*: its
//! assignments take their next step toward the decision that it has.
//!
//! A *decision* sets a *target*, the replica count for each cluster, and an *assignment* is what
//! one cluster must hold now. A *placement* holds both. A *reservation* is the room, or space for
//! pods, that an application holds in a cluster. It is *assumed* when it is in the cache but not
//! yet stored. A cluster is *listed* once its nodes, pods and other inventory have been read.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use jiff::Timestamp;
use skerry_api::convert::ProgressByCluster;
use skerry_kinds::{manifest::Manifest, render::overrides::OverriddenByCluster};
use skerry_model::{
    AppId, ClusterName, RevisionNumber,
    inventory::InventoryKinds,
    plan::{
        contents::Contents,
        decision::Target,
        explanation::Explanation,
        placement::{Assignments, Placement},
    },
    spec::{kind_rule::KindRules, setting::SettingValue},
};
use skerry_placement::{PlaceInput, baseline, fleet::ClusterSnapshot, place};
use skerry_runtime::ServiceError;
use skerry_store::planner::{manifests::Manifests, settings::StoredKindRules};
use tracing::Span;

use super::{
    Metric, Scheduler, StoredApplication,
    app_state::Dependencies,
    batch::Batch,
    failures::{catch_panic, failure_to_plan},
    override_digests::record_override_digests,
    queue::{Entry, Priority},
};
use crate::{
    contents::{self, Subject},
    fleet_cache::Claim,
};

/// The manifests that an application is placed with.
pub(super) struct DecisionInput {
    /// Those of its latest revision.
    pub manifests: Vec<Manifest>,
    /// What overrides make of the earlier revisions that a rollout may still give out.
    pub earlier: BTreeMap<RevisionNumber, OverriddenByCluster>,
}

/// An application's next placement, which is yet to be stored.
pub(super) struct PlanResult {
    /// The application as it was read, with its former placement.
    pub stored: Arc<StoredApplication>,
    /// The priority that it had in the queue.
    pub priority: Priority,
    pub next: Arc<Placement>,
    /// `None` if it only advanced.
    pub placed: Option<Placed>,
    /// The changes to its reservations, which the fleet cache has assumed already.
    pub claims: Vec<Claim>,
    /// The tracing span of a user's change, which lasts until the placement is stored.
    pub span: Span,
}

/// What placing an application gave, beside its target.
pub(super) struct Placed {
    pub explanation: Arc<Explanation>,
    /// The manifests that overrides have made, and that are not stored yet.
    pub new_manifests: Arc<Manifests>,
    /// When the same inputs would give another decision.
    pub expires: Option<Timestamp>,
    /// More room would give another decision.
    pub lacks_room: bool,
    /// A cluster that the application may use was unreachable or not listed.
    pub missed_a_cluster: bool,
}

/// What the applications of one batch share while they are planned.
pub(super) struct BatchContext<'a> {
    /// The moment as of which they are planned.
    pub time: Timestamp,
    pub priorities: &'a BTreeMap<AppId, Priority>,
    pub rules: &'a StoredKindRules,
    /// For each set of kinds, the clusters that are unreachable or have not listed them.
    unavailable: HashMap<InventoryKinds, Vec<Arc<ClusterSnapshot>>>,
    /// The clusters whose listing a user's change or a failover waits for.
    urgent: BTreeSet<ClusterName>,
}

impl Scheduler {
    /// Whether the application's decision must be made afresh.
    pub(super) fn needs_placing(&self, stored: &StoredApplication, now: Timestamp) -> bool {
        if stored.application.delete_time.is_some() {
            return false;
        }
        let (Some(placement), Some(app)) = (&stored.placement, self.apps.get(stored.id())) else {
            return true;
        };
        let has_expired = app.decision_expires.is_some_and(|time| time <= now);
        if stored.is_edited() || !app.is_settled || has_expired {
            return true;
        }
        // An autoscaler, or replicas that stay unready, may have changed the target that the
        // decision starts from.
        let mut assignments = placement.assignments.clusters.values();
        let baseline_may_differ = !stored.application.autoscaled.is_empty()
            || assignments.any(|assignment| !assignment.unhealthy_deadlines.is_empty());
        baseline_may_differ && placement.decision.target != self.baseline(stored, now)
    }

    /// Plans each application of the batch on the room that those before it leave.
    pub(super) fn decide(&mut self, batch: &mut Batch) {
        let mut context = BatchContext {
            time: batch.time,
            priorities: &batch.priorities,
            rules: &batch.rules,
            unavailable: HashMap::new(),
            urgent: BTreeSet::new(),
        };
        for stored in &batch.applications {
            let input = batch.decision_inputs.remove(stored.id()).transpose();
            let planned = catch_panic(|| {
                self.check_readable(stored, context.rules)?;
                let input = input.map_err(|error| ServiceError::Precondition(error.message))?;
                self.plan_one(stored, input, &mut context)
            });
            match planned {
                Ok(Some(result)) => batch.results.push(result),
                Ok(None) => {}
                Err(message) => batch.failures.push(failure_to_plan(stored, &message)),
            }
        }
        if !context.urgent.is_empty() {
            self.cache.mark_urgent(context.urgent);
            self.prioritize_urgent_listings();
        }
    }

    /// Fails if a kind rule that the application needs, or a cluster that it is in, is unreadable.
    fn check_readable(
        &self,
        stored: &StoredApplication,
        rules: &StoredKindRules,
    ) -> Result<(), ServiceError> {
        rules.check(stored.object_keys())?;
        if let Some(placement) = &stored.placement {
            contents::check_clusters(&placement.assignments, &self.cache.fleet)?;
        }
        Ok(())
    }

    /// Places the application, or with no `input` only advances it. Returns `None` if there is
    /// nothing to do until a cluster has been listed.
    fn plan_one(
        &mut self,
        stored: &Arc<StoredApplication>,
        input: Option<DecisionInput>,
        context: &mut BatchContext<'_>,
    ) -> Result<Option<PlanResult>, ServiceError> {
        let previous = self.baseline(stored, context.time);
        let Some(input) = input else {
            return Ok(Some(self.advance(stored, previous, None, context)));
        };

        let rules = &context.rules.readable;
        let (contents, overridden) = self.gather(stored, &input.manifests, &previous, rules)?;
        let dependencies = Dependencies::of(stored, &input.manifests, &contents);
        if dependencies.settings.contains(SettingValue::DISTANCES_KEY)
            && let Some(message) = &self.cache.distances_error
        {
            return Err(ServiceError::Precondition(message.clone()));
        }
        let kinds = dependencies.inventory_kinds;
        self.set_dependencies(stored, dependencies);

        let app = &self.apps[stored.id()];
        let unavailable = context
            .unavailable
            .entry(kinds)
            .or_insert_with(|| self.cache.unavailable(kinds));
        let missed_a_cluster = unavailable
            .iter()
            .any(|snapshot| app.reads(&snapshot.cluster));
        let awaited = self.clusters_to_wait_for(app, unavailable);
        // A user's change is placed even while clusters are awaited. Only the result shows whether
        // it asks for room, and if it does not, it need not wait.
        if !awaited.is_empty() && !stored.is_edited() {
            return Ok(self.postpone(stored, awaited, kinds, context));
        }

        self.record(Metric::Placed);
        let place_input = PlaceInput {
            application: stored.id(),
            contents: &contents,
            policy: stored.policy_spec(),
            profile: &stored.profile,
            previous: &previous,
            now: context.time,
        };
        let mut plan = place(&place_input, &self.cache.fleet);
        if !awaited.is_empty() && !asks_for_no_room(stored, &plan.target) {
            return Ok(self.postpone(stored, awaited, kinds, context));
        }

        let new_manifests = record_override_digests(
            stored.id(),
            &overridden,
            &input.earlier,
            &previous,
            &mut plan.target,
            &self.digest_manifest,
        );
        let placed = Placed {
            explanation: Arc::new(plan.explanation.compacted()),
            new_manifests: Arc::new(new_manifests),
            expires: plan.replan_time,
            lacks_room: plan.needs_room,
            missed_a_cluster,
        };
        let mut result = self.advance(stored, plan.target, Some(&contents), context);
        result.placed = Some(placed);
        Ok(Some(result))
    }

    /// Remembers what the application's decision reads, and has the inventory that it needs
    /// gathered in the clusters that it may use.
    fn set_dependencies(&mut self, stored: &StoredApplication, dependencies: Dependencies) {
        let app = self.apps.entry(stored.id().clone()).or_default();
        let policy_id = stored.application.policy_id();
        app.dependencies = self.dependencies.share(policy_id, dependencies);
        // It is settled again once its decision is stored.
        app.is_settled = false;
        if let Some(placement) = &stored.placement {
            app.set_clusters(placement);
        }
        if !app.dependencies.needs_extra_kinds() {
            return;
        }
        let clusters = self.cache.fleet.clusters();
        let names: Vec<ClusterName> = clusters
            .filter(|cluster| app.reads(cluster))
            .map(|cluster| cluster.name.clone())
            .collect();
        for name in &names {
            self.cache
                .subscribe(name, app.dependencies.inventory_kinds, self.now);
        }
    }

    /// Puts the decision off until the `awaited` clusters have listed these kinds. A rollout, a
    /// move or a disruption budget that is under way still advances meanwhile.
    fn postpone(
        &mut self,
        stored: &Arc<StoredApplication>,
        awaited: Vec<ClusterName>,
        kinds: InventoryKinds,
        context: &mut BatchContext<'_>,
    ) -> Option<PlanResult> {
        let id = stored.id();
        let priority = context.priorities[id];
        let entry = Entry {
            id: id.clone(),
            priority,
        };
        self.waiting.add(entry, awaited.last()?.clone(), kinds);
        if priority <= Priority::Timer {
            context.urgent.extend(awaited);
        }
        // Advancing would mark a user's change as planned.
        if stored.is_edited() {
            return None;
        }
        // Just after the scheduler starts, the nodes and pods that advancing reads have not
        // arrived. An application then advances only to pass on a freeze or its end.
        let placement = stored.placement.as_ref()?;
        let mut assignments = placement.assignments.clusters.values();
        let lags_the_freeze = assignments
            .any(|assignment| assignment.sync_options.frozen != self.cache.controls.frozen);
        if !self.apps[id].has_advanced && !lags_the_freeze {
            return None;
        }
        let target = placement.decision.target.clone();
        Some(self.advance(stored, target, None, context))
    }

    /// What the clusters report of the application. While the watch of progress is down, earlier
    /// reports may no longer be true, so there are none.
    pub(super) fn trusted_progress(&self, id: &AppId) -> &ProgressByCluster {
        static UNKNOWN: ProgressByCluster = BTreeMap::new();
        match self.progress.items.get(id) {
            Some(progress) if self.progress.live => progress,
            _ => &UNKNOWN,
        }
    }

    /// The target that the application's next decision starts from.
    fn baseline(&self, stored: &StoredApplication, now: Timestamp) -> Target {
        let progress = self.trusted_progress(stored.id());
        baseline(
            &stored.application,
            stored.placement.as_ref(),
            progress,
            now,
        )
    }

    /// Reads the application's workloads from its manifests, and applies its overrides.
    fn gather(
        &self,
        stored: &StoredApplication,
        manifests: &[Manifest],
        previous: &Target,
        rules: &KindRules,
    ) -> Result<(Contents, OverriddenByCluster), ServiceError> {
        let no_assignments = Assignments::default();
        let placement = stored.placement.as_ref();
        let subject = Subject {
            restricted_to_edit_role: stored.application.restricted_to_edit_role,
            revision: &stored.revision,
            manifests,
            rules,
            policy: stored.policy_spec(),
            previous,
            assignments: placement.map_or(&no_assignments, |placement| &placement.assignments),
        };
        contents::gather(&subject, &self.cache.fleet)
    }
}

/// Whether a user's change leaves every replica where it was, and under the same rules.
fn asks_for_no_room(stored: &StoredApplication, after: &Target) -> bool {
    let Some(placement) = &stored.placement else {
        return false;
    };
    let before = &placement.decision.target;
    let adoption = stored.application.adoption.as_ref();
    let adopts = adoption.is_some_and(|(asked, _)| *asked == stored.application.generation);
    !adopts
        && before.clusters == after.clusters
        && before.workloads == after.workloads
        && before.shortfalls.is_empty()
        && after.shortfalls.is_empty()
        && !after.workloads.is_empty()
}
