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
        sharing::Preemption,
    },
    spec::{kind_rule::KindRules, setting::SettingValue},
};
use skerry_placement::{
    Charge, PlaceInput, Transcript, Unanswered, baseline, confirm, fleet::ClusterSnapshot,
    follow_recommendations, give_way, place_from_transcript,
};
use skerry_runtime::ServiceError;
use skerry_store::planner::{manifests::Manifests, settings::StoredKindRules};
use tracing::Span;

use super::{
    Metric, PlannedClaim, Scheduler, StoredApplication,
    app_state::Dependencies,
    batch::Batch,
    cause::add_preemptions,
    failures::{catch_panic, failure_to_plan},
    override_digests::record_override_digests,
    queue::{Entry, Priority},
};
use crate::{
    contents::{self, Subject},
    fleet_cache::ReservationChange,
};

/// The manifests that an application is placed with.
pub(super) struct DecisionInput {
    /// Those of its latest revision.
    pub manifests: Vec<Manifest>,
    /// What overrides make of the earlier revisions that a rollout may still give out.
    pub earlier: BTreeMap<RevisionNumber, OverriddenByCluster>,
}

/// An application that is being placed, with all that each attempt at its decision reads.
pub(super) struct Undecided {
    pub stored: Arc<StoredApplication>,
    /// The target that its decision starts from.
    pub previous: Target,
    pub contents: Contents,
    /// What overrides make of its latest revision.
    pub overridden: OverriddenByCluster,
    /// The same for the earlier revisions that a rollout may still give out.
    pub earlier: BTreeMap<RevisionNumber, OverriddenByCluster>,
    pub transcript: Transcript,
    /// The clusters that it has asked about in the present round, in order.
    pub asked: Vec<ClusterName>,
}

/// How far one attempt at an application's decision has come.
pub(super) enum Progress {
    Planned(Box<PlanResult>),
    /// There is nothing to do until a cluster has been listed.
    Postponed,
    /// Its transcript has questions for the cluster-watchers.
    Unanswered,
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
    pub changes: Vec<ReservationChange>,
    /// The same changes, in the same order, as they are to be held and stored.
    pub claims: Vec<PlannedClaim>,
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
    /// The clusters that were unreachable or not listed, if the application may use any of them.
    pub missed_clusters: Option<Arc<BTreeSet<ClusterName>>>,
    /// Its namespace's quota or grant withholds something that it asks for.
    pub is_limited: bool,
    /// `None` if its namespace has no quota.
    pub charge: Option<Charge>,
    /// The room that it takes from other applications.
    pub preemptions: Vec<Preemption>,
}

/// What the applications of one batch share while they are planned.
pub(super) struct BatchContext<'a> {
    /// The moment as of which they are planned.
    pub time: Timestamp,
    pub priorities: &'a BTreeMap<AppId, Priority>,
    pub rules: &'a StoredKindRules,
    /// For each set of kinds, the clusters that are unreachable or have not listed them.
    unavailable: HashMap<InventoryKinds, UnavailableClusters>,
    /// The clusters whose listing a user's change or a failover waits for.
    pub urgent: BTreeSet<ClusterName>,
}

/// The clusters that are unreachable, or have not listed some kinds of inventory.
struct UnavailableClusters {
    snapshots: Vec<Arc<ClusterSnapshot>>,
    /// Every application that is decided without them keeps this, so it is shared.
    names: Arc<BTreeSet<ClusterName>>,
}

impl UnavailableClusters {
    fn new(snapshots: Vec<Arc<ClusterSnapshot>>) -> Self {
        let names = snapshots
            .iter()
            .map(|snapshot| snapshot.cluster.name.clone());
        Self {
            names: Arc::new(names.collect()),
            snapshots,
        }
    }
}

impl<'a> BatchContext<'a> {
    pub fn new(
        time: Timestamp,
        priorities: &'a BTreeMap<AppId, Priority>,
        rules: &'a StoredKindRules,
    ) -> Self {
        Self {
            time,
            priorities,
            rules,
            unavailable: HashMap::new(),
            urgent: BTreeSet::new(),
        }
    }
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
        let is_approved_since = app.lacked_approval != stored.tenancy.lacks_approval;
        if is_approved_since || !stored.pending.preemptions.is_empty() {
            return true;
        }
        if app.depended_on != stored.pending.dependencies {
            return true;
        }
        // An autoscaler, or replicas that stay unready, may have changed the target that the
        // decision starts from.
        let mut assignments = placement.assignments.clusters.values();
        let baseline_may_differ = !stored.application.autoscaled.is_empty()
            || assignments.any(|assignment| !assignment.unhealthy_deadlines.is_empty());
        baseline_may_differ && placement.decision.target != self.baseline(stored, now)
    }

    /// Advances the applications that need no new decision, and prepares the others for theirs.
    pub(super) fn begin_deciding(&mut self, batch: &mut Batch) {
        let context = BatchContext::new(batch.time, &batch.priorities, &batch.rules);
        for stored in &batch.applications {
            let input = batch.decision_inputs.remove(stored.id()).transpose();
            let begun = catch_panic(|| {
                self.check_readable(stored, context.rules)?;
                let input = input.map_err(|error| ServiceError::Precondition(error.message))?;
                let previous = self.baseline(stored, context.time);
                match input {
                    Some(input) => {
                        let undecided = self.prepare(stored, previous, input, context.rules)?;
                        batch.undecided.push(undecided);
                    }
                    None => batch
                        .results
                        .push(self.advance(stored, previous, None, &context)),
                }
                Ok(())
            });
            if let Err(message) = begun {
                batch.failures.push(failure_to_plan(stored, &message));
            }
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

    /// Works out from the application's manifests what its decision reads.
    fn prepare(
        &mut self,
        stored: &Arc<StoredApplication>,
        previous: Target,
        input: DecisionInput,
        rules: &StoredKindRules,
    ) -> Result<Undecided, ServiceError> {
        let (mut contents, overridden) =
            self.gather(stored, &input.manifests, &previous, &rules.readable)?;
        contents
            .dependencies
            .clone_from(&stored.pending.dependencies);
        contents.excluded.clone_from(&stored.application.excluded);
        let dependencies = Dependencies::of(stored, &input.manifests, &contents);
        if dependencies.settings.contains(SettingValue::DISTANCES_KEY)
            && let Some(message) = &self.cache.distances_error
        {
            return Err(ServiceError::Precondition(message.clone()));
        }
        self.set_dependencies(stored, dependencies);
        Ok(Undecided {
            stored: stored.clone(),
            previous,
            contents,
            overridden,
            earlier: input.earlier,
            transcript: Transcript::default(),
            asked: Vec::new(),
        })
    }

    /// Makes the application's decision, if its transcript has all the answers that this takes.
    pub(super) fn try_to_place(
        &mut self,
        undecided: &mut Undecided,
        context: &mut BatchContext<'_>,
    ) -> Progress {
        let stored = &undecided.stored;
        let app = &self.apps[stored.id()];
        let kinds = app.dependencies.inventory_kinds;
        let unavailable = context
            .unavailable
            .entry(kinds)
            .or_insert_with(|| UnavailableClusters::new(self.cache.unavailable(kinds)));
        let mut snapshots = unavailable.snapshots.iter();
        let misses_any = snapshots.any(|snapshot| app.reads(&snapshot.cluster));
        let missed_clusters = misses_any.then(|| unavailable.names.clone());
        let awaited = self.clusters_to_wait_for(app, &unavailable.snapshots);
        // A user's change is placed even while clusters are awaited. Only the result shows whether
        // it asks for room, and if it does not, it need not wait.
        if !awaited.is_empty() && (!stored.is_edited() || stored.placement.is_none()) {
            return self.postpone(stored, awaited, kinds, context);
        }

        let place_input = PlaceInput {
            application: stored.id(),
            contents: &undecided.contents,
            policy: stored.policy_spec(),
            profile: &stored.profile,
            previous: &undecided.previous,
            tenancy: &stored.tenancy,
            now: context.time,
        };
        let fleet = &self.cache.fleet;
        let mut confirmed = None;
        if undecided.transcript.is_empty() && has_current_decision(stored, &undecided.previous) {
            confirmed = confirm(&place_input, fleet);
        }
        let mut plan = match confirmed {
            Some(plan) => plan,
            None => match place_from_transcript(&place_input, fleet, &mut undecided.transcript) {
                Ok(plan) => plan,
                Err(Unanswered) => return Progress::Unanswered,
            },
        };
        self.record(Metric::Placed);
        if !awaited.is_empty() && !asks_for_no_room(stored, &plan.target) {
            return self.postpone(stored, awaited, kinds, context);
        }

        let new_manifests = record_override_digests(
            stored.id(),
            &undecided.overridden,
            &undecided.earlier,
            &undecided.previous,
            &mut plan.target,
            &self.digest_manifest,
        );
        let placed = Placed {
            explanation: Arc::new(plan.explanation.compacted()),
            new_manifests: Arc::new(new_manifests),
            expires: plan.replan_time,
            lacks_room: plan.needs_room,
            missed_clusters,
            is_limited: plan.is_limited,
            charge: plan.charge,
            preemptions: plan.preemptions,
        };
        let mut result = self.advance(stored, plan.target, Some(undecided), context);
        if result.is_new_decision() {
            let cause = &mut Arc::make_mut(&mut result.next).decision.cause;
            add_preemptions(cause, stored, &placed.preemptions);
        }
        result.placed = Some(placed);
        Progress::Planned(Box::new(result))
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
    ) -> Progress {
        let id = stored.id();
        let priority = context.priorities[id];
        let entry = Entry {
            id: id.clone(),
            priority,
        };
        if let Some(last) = awaited.last() {
            self.waiting.add(entry, last.clone(), kinds);
        }
        if priority <= Priority::Timer {
            context.urgent.extend(awaited);
        }
        // Advancing would mark a user's change as planned.
        let (Some(placement), false) = (&stored.placement, stored.is_edited()) else {
            return Progress::Postponed;
        };
        // Just after the scheduler starts, the drained nodes that advancing reads have not arrived.
        // An application then advances only to pass on a freeze or its end.
        let mut assignments = placement.assignments.clusters.values();
        let lags_the_freeze = assignments
            .any(|assignment| assignment.sync_options.frozen != self.cache.controls.frozen);
        if !self.apps[id].has_advanced && !lags_the_freeze {
            return Progress::Postponed;
        }
        let target = placement.decision.target.clone();
        Progress::Planned(Box::new(self.advance(stored, target, None, context)))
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
        let placement = stored.placement.as_ref();
        let mut target = baseline(&stored.application, placement, progress, now);
        follow_recommendations(&mut target, &stored.pending.recommendations);
        give_way(&mut target, stored.pending.preemptions.values(), now);
        target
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

/// Whether keeping the `previous` target would add no decision to the application's history, so
/// that no explanation is needed.
fn has_current_decision(stored: &StoredApplication, previous: &Target) -> bool {
    let Some(placement) = &stored.placement else {
        return false;
    };
    !stored.is_edited()
        && placement.decision.revision == stored.revision.number
        && placement.decision.target == *previous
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
