//! Takes each cluster through its hooks and sync waves.
//!
//! An operation is a list of steps in the cluster's assignment. The next step begins only once the last one's outcome
//! is here, and so is stored with it. That is why no crash or TTL can make a hook run twice.

mod fleet;
mod hooks;
mod plan;
mod start;
mod steps;

use std::collections::BTreeMap;

use plan::Events;
use skerry_model::{
    ClusterName, Digest, ObjectKey, Serial,
    assignment::{Assignment, Assignments},
    hook::HookEvent,
    operation::{FleetOperation, HookStep, Operation, OperationAction, OperationStep},
    run::{Run, RunState},
};

use super::AdvanceInput;

/// All of an operation that the reconciler acts on. When it changes, the cluster needs a new serial.
#[derive(Default, PartialEq)]
pub(super) struct Work<'a> {
    held: Option<&'a BTreeMap<ObjectKey, Option<Digest>>>,
    hooks: Option<&'a HookStep>,
    cleanup: &'a [ObjectKey],
    defers_pruning: bool,
    is_deletion: bool,
}

impl<'a> Work<'a> {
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

/// One cluster's operation, while it is being taken on.
struct Cluster<'a> {
    name: &'a ClusterName,
    before: &'a Assignment,
    /// It is on its way out, and runs no further hooks unless it comes back.
    is_leaving: bool,
    is_paused: bool,
    operation: Operation,
    /// The runs of its hooks.
    runs: Vec<Run>,
}

struct Operations<'a> {
    situation: &'a AdvanceInput<'a>,
    /// Has every revision that is in use.
    revisions: &'a Assignments,
    /// The serial of whatever changes in this step.
    fresh: Serial,
    fleet: FleetOperation,
    /// Those with an operation, but for the one that is being taken on.
    clusters: BTreeMap<&'a ClusterName, Cluster<'a>>,
}

/// Adds to each cluster's intent its operation and the runs of its hooks, and returns the fleet's operation.
pub(super) fn advance<'a>(
    situation: &'a AdvanceInput<'a>,
    revisions: &'a Assignments,
    fresh: Serial,
    intents: &mut BTreeMap<&'a ClusterName, Assignment>,
) -> Option<FleetOperation> {
    let has_no_order = revisions
        .revisions
        .iter()
        .flat_map(|it| it.objects.iter())
        .all(|it| it.hook.is_none() && it.wave == 0);
    if has_no_order {
        return None;
    }
    let nothing = Assignment::default();
    let fleet = fleet::operation(situation, revisions).unwrap_or_default();
    let mut operations = Operations {
        situation,
        revisions,
        fresh,
        fleet,
        clusters: BTreeMap::new(),
    };
    for (&name, intent) in intents.iter_mut() {
        let before = situation.present.clusters.get(name).unwrap_or(&nothing);
        intent.runs = operations.updated_runs(name, before);
        if let Some(operation) = operations.choose(name, before, intent) {
            operations.admit(name, before, intent, operation);
        }
    }
    if let Some((name, operation)) = operations.last_fleet_hooks(intents) {
        operations.admit(
            name,
            &situation.present.clusters[name],
            &intents[name],
            operation,
        );
    }

    // What one cluster finishes may be what another, earlier in the alphabet, waits for.
    let names = Vec::from_iter(operations.clusters.keys().copied());
    for name in names.iter().chain(&names) {
        if let Some(mut cluster) = operations.clusters.remove(name) {
            operations.proceed(&mut cluster);
            operations.clusters.insert(cluster.name, cluster);
        }
    }

    let Operations {
        fleet, clusters, ..
    } = operations;
    for cluster in clusters.into_values() {
        if let Some(intent) = intents.get_mut(cluster.name) {
            cluster.conclude(intent);
        }
    }
    for intent in intents.values_mut() {
        let mut runs = std::mem::take(&mut intent.runs);
        runs.retain(|run| revisions.hook(intent, &run.key).is_some());
        intent.runs = runs;
    }
    if fleet.before.is_none() && fleet.after.is_none() {
        None
    } else {
        Some(fleet)
    }
}

impl<'a> Operations<'a> {
    fn admit(
        &mut self,
        name: &'a ClusterName,
        before: &'a Assignment,
        intent: &Assignment,
        operation: Operation,
    ) {
        let mut runs = intent.runs.clone();
        if operation.action == OperationAction::Test && self.situation.requests.test {
            runs.retain(|run| run.event != Some(HookEvent::Test));
        }
        let is_leaving = intent.leaving && operation.action != OperationAction::Delete;
        let cluster = Cluster {
            name,
            before,
            is_leaving,
            is_paused: intent.sync_options.paused,
            operation,
            runs,
        };
        self.clusters.insert(name, cluster);
    }

    /// The runs of a cluster's hooks, with what has been reported of them.
    fn updated_runs(&mut self, name: &ClusterName, before: &Assignment) -> Vec<Run> {
        let reports = self
            .situation
            .progress
            .get(name)
            .map_or(&[][..], |progress| &progress.runs);
        let is_applied = self
            .situation
            .progress(name)
            .is_some_and(|progress| progress.is_applied());
        let mut runs = Vec::new();
        for run in before.runs.iter().filter(|run| run.event.is_some()) {
            let mut run = run.clone();
            run.update(reports);
            // Its step was overtaken before the cluster had made it.
            if run.state == RunState::Pending
                && is_applied
                && !is_awaited(before.operation.as_deref(), &run.key)
            {
                continue;
            }
            runs.push(run);
        }
        for run in self
            .fleet
            .runs
            .iter_mut()
            .filter(|run| run.cluster == *name)
        {
            run.update(reports);
        }
        runs
    }

    /// The fleet's post- hooks run in one cluster, once every cluster is healthy at the revision.
    fn last_fleet_hooks(
        &self,
        intents: &BTreeMap<&'a ClusterName, Assignment>,
    ) -> Option<(&'a ClusterName, Operation)> {
        let target = self.situation.target?;
        let event = self.fleet.after?;
        let revision = self.revisions.revision(self.fleet.revision)?;
        if self.clusters.values().any(|cluster| !cluster.is_leaving) {
            return None;
        }
        let is_healthy = |name: &ClusterName| {
            let has_it = |assignment: Option<&Assignment>| {
                assignment.is_some_and(|it| it.revision == Some(revision.number))
            };
            has_it(self.situation.present.clusters.get(name))
                && has_it(intents.get(name))
                && self
                    .situation
                    .progress(name)
                    .is_some_and(|progress| progress.seen && progress.healthy)
        };
        let is_in_stages = self
            .revisions
            .rollout
            .as_ref()
            .is_some_and(|it| it.status.revision == revision.number);
        if is_in_stages || !target.clusters.iter().all(is_healthy) {
            return None;
        }
        let (name, intent) = intents
            .iter()
            .find(|(_, intent)| !intent.leaving && !intent.sync_options.paused)?;
        let action = match event {
            HookEvent::PostInstall => OperationAction::Install,
            HookEvent::PostRollback => OperationAction::Rollback,
            _ => OperationAction::Upgrade,
        };
        let steps = plan::hooks_only(
            revision,
            Events {
                cluster: None,
                fleet: Some(event),
            },
        );
        Some((
            name,
            Operation {
                ends_fleet_operation: true,
                ..start::hooks_only(action, revision, steps, &intent.override_digests)
            },
        ))
    }
}

/// Whether a step that remains makes this hook.
fn is_awaited(operation: Option<&Operation>, key: &ObjectKey) -> bool {
    let mut steps = operation.iter().flat_map(|operation| &operation.steps);
    steps.any(|step| matches!(step, OperationStep::Hooks(step) if step.hooks.contains(key)))
}

impl Cluster<'_> {
    fn conclude(self, intent: &mut Assignment) {
        // Until its pre-delete hooks have run, the cluster keeps all that it has.
        if self.operation.action == OperationAction::Delete && !self.operation.prunes {
            intent.revision = self.before.revision;
            intent.workloads = self.before.workloads.clone();
            intent.autoscaled = self.before.autoscaled.clone();
            intent.divided_fields = self.before.divided_fields.clone();
            intent.override_digests = self.before.override_digests.clone();
            intent.omitted = self.before.omitted.clone();
        }
        intent.runs = self.runs;
        if !self.operation.steps.is_empty() {
            intent.operation = Some(Box::new(self.operation));
        }
    }
}
