//! Takes each cluster through the hooks and sync waves of an install, upgrade, rollback, test or
//! deletion.
//!
//! An *operation* is a list of steps that is stored in the cluster's assignment. A step begins only
//! after the outcome of the one before it has been reported, and is stored together with that
//! outcome. That is why neither a crash nor a Job's TTL can make a hook run twice.
//!
//! [`start`] decides which operation a cluster is in, and [`plan`] lists its steps. [`steps`] and
//! [`hooks`] carry them out. [`fleet`] tracks the hooks that run once for the whole fleet.
//!
//! An *assignment* is what one cluster must hold now, its *serial* is its version number, and the
//! reconciler is the service that applies it. A *run* records one execution of a hook's Job or Pod.

mod fleet;
mod hooks;
mod plan;
mod start;
mod steps;

use std::collections::BTreeMap;

use skerry_model::{
    ClusterName, Digest, ObjectKey,
    plan::{
        assignment::Assignment,
        operation::{FleetOperation, HookStep, Operation, OperationAction, OperationStep},
        placement::Assignments,
        run::{Run, RunState},
    },
    spec::{hook::HookEvent, revision::Revision},
};

use super::AdvanceInput;

/// The parts of an operation that the reconciler acts on. When they change, the cluster's
/// assignment needs a new serial.
#[derive(Default, PartialEq)]
pub(super) struct ReconcilerWork<'a> {
    /// The objects that do not get the new revision yet, if there are any.
    held: Option<&'a BTreeMap<ObjectKey, Option<Digest>>>,
    /// The hooks to create now.
    hooks: Option<&'a HookStep>,
    /// The finished hooks to delete now.
    cleanup: &'a [ObjectKey],
    defers_pruning: bool,
    is_deletion: bool,
}

impl<'a> ReconcilerWork<'a> {
    pub fn of(operation: Option<&'a Operation>) -> Self {
        let Some(operation) = operation else {
            return Self::default();
        };
        Self {
            held: if operation.held.is_empty() {
                None
            } else {
                Some(&operation.held)
            },
            hooks: operation.hooks(),
            cleanup: operation.cleanup(),
            defers_pruning: !operation.prunes,
            is_deletion: operation.action == OperationAction::Delete,
        }
    }
}

/// One cluster's operation, while it is being advanced.
struct ClusterOperation<'a> {
    name: &'a ClusterName,
    /// The cluster's assignment before this step.
    previous: &'a Assignment,
    /// The application is moving out of the cluster, which runs no more hooks unless it comes back.
    is_leaving: bool,
    is_paused: bool,
    operation: Operation,
    /// The runs of the cluster's hooks.
    runs: Vec<Run>,
}

/// Advances the operations of all of an application's clusters, which may wait for one another.
struct OperationRunner<'a> {
    input: &'a AdvanceInput<'a>,
    /// Has the next rollout state and every revision that is in use, but no clusters.
    revisions: &'a Assignments,
    /// The state of the hooks that run once for the whole fleet.
    fleet: FleetOperation,
    /// The clusters that have an operation. A cluster is taken out while its own is being advanced.
    clusters: BTreeMap<&'a ClusterName, ClusterOperation<'a>>,
}

/// Adds to each cluster's desired assignment its operation and the runs of its hooks. Returns the
/// fleet's operation, if any of the fleet's hooks are still to run.
pub(super) fn advance<'a>(
    input: &'a AdvanceInput<'a>,
    revisions: &'a Assignments,
    desired_by_cluster: &mut BTreeMap<&'a ClusterName, Assignment>,
) -> Option<FleetOperation> {
    if !revisions.revisions.iter().any(has_hooks_or_waves) {
        return None;
    }
    let empty = Assignment::default();
    let mut runner = OperationRunner {
        input,
        revisions,
        fleet: fleet::continue_or_start(input, revisions).unwrap_or_default(),
        clusters: BTreeMap::new(),
    };
    for (&name, desired) in desired_by_cluster.iter_mut() {
        let previous = input.present.clusters.get(name).unwrap_or(&empty);
        desired.runs = runner.update_hook_runs(name, previous);
        if let Some(operation) = runner.continue_or_start(name, previous, desired) {
            runner.add_cluster(name, previous, desired, operation);
        }
    }
    if let Some((name, operation)) = runner.start_fleet_post_hooks(desired_by_cluster) {
        let previous = &input.present.clusters[name];
        runner.add_cluster(name, previous, &desired_by_cluster[name], operation);
    }

    runner.advance_clusters();

    for cluster in runner.clusters.into_values() {
        if let Some(desired) = desired_by_cluster.get_mut(cluster.name) {
            cluster.store_in(desired);
        }
    }
    for desired in desired_by_cluster.values_mut() {
        // The run of a hook is forgotten once the cluster's revision no longer has that hook.
        let mut runs = std::mem::take(&mut desired.runs);
        runs.retain(|run| revisions.hook(desired, &run.key).is_some());
        desired.runs = runs;
    }
    if runner.fleet.before.is_none() && runner.fleet.after.is_none() {
        return None;
    }
    Some(runner.fleet)
}

impl<'a> OperationRunner<'a> {
    fn add_cluster(
        &mut self,
        name: &'a ClusterName,
        previous: &'a Assignment,
        desired: &Assignment,
        operation: Operation,
    ) {
        let mut runs = desired.runs.clone();
        // A new request for a test discards the results of the last one.
        if operation.action == OperationAction::Test && self.input.requests.test {
            runs.retain(|run| run.event != Some(HookEvent::Test));
        }
        let cluster = ClusterOperation {
            name,
            previous,
            is_leaving: desired.leaving && operation.action != OperationAction::Delete,
            is_paused: desired.sync_options.paused,
            operation,
            runs,
        };
        self.clusters.insert(name, cluster);
    }

    /// Advances every cluster's operation. It makes two passes, because a cluster may be waiting
    /// for a step that a cluster later in the order finishes in the first pass.
    fn advance_clusters(&mut self) {
        let names: Vec<&ClusterName> = self.clusters.keys().copied().collect();
        for _pass in 0..2 {
            for name in &names {
                if let Some(mut cluster) = self.clusters.remove(name) {
                    self.advance_cluster(&mut cluster);
                    self.clusters.insert(cluster.name, cluster);
                }
            }
        }
    }

    /// Applies a cluster's reports to the runs of its hooks, and returns those runs. It also
    /// updates the runs of the fleet's hooks that were started in this cluster.
    fn update_hook_runs(&mut self, name: &ClusterName, previous: &Assignment) -> Vec<Run> {
        let reports = self.input.run_reports(name);
        let progress = self.input.current_progress(name);
        let is_applied = progress.is_some_and(|progress| progress.is_applied());
        let mut runs = Vec::new();
        for run in previous.runs.iter().filter(|run| run.event.is_some()) {
            let mut run = run.clone();
            run.update(reports);
            // If the hook's step was replaced before the cluster created it, it will never start.
            let is_abandoned = run.state == RunState::Pending
                && is_applied
                && !has_step_for_hook(previous.operation.as_deref(), &run.key);
            if !is_abandoned {
                runs.push(run);
            }
        }
        for run in &mut self.fleet.runs {
            if run.cluster == *name {
                run.update(reports);
            }
        }
        runs
    }
}

impl ClusterOperation<'_> {
    /// Writes the runs into `desired`, and the operation too unless it has finished.
    fn store_in(self, desired: &mut Assignment) {
        // Until its pre-delete hooks have run, the cluster keeps all that it has.
        if self.operation.action == OperationAction::Delete && !self.operation.prunes {
            desired.revision = self.previous.revision;
            desired.workloads = self.previous.workloads.clone();
            desired.autoscaled = self.previous.autoscaled.clone();
            desired.divided_fields = self.previous.divided_fields.clone();
            desired.override_digests = self.previous.override_digests.clone();
            desired.omitted = self.previous.omitted.clone();
        }
        desired.runs = self.runs;
        if !self.operation.steps.is_empty() {
            desired.operation = Some(Box::new(self.operation));
        }
    }
}

fn has_hooks_or_waves(revision: &Revision) -> bool {
    revision
        .objects
        .iter()
        .any(|entry| entry.hook.is_some() || entry.wave != 0)
}

/// Says whether one of the operation's remaining steps creates the hook `key`.
fn has_step_for_hook(operation: Option<&Operation>, key: &ObjectKey) -> bool {
    let Some(operation) = operation else {
        return false;
    };
    operation
        .steps
        .iter()
        .any(|step| matches!(step, OperationStep::Hooks(step) if step.hooks.contains(key)))
}
