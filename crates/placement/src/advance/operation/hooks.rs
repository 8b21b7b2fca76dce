//! Carries out one step of hooks in one cluster: decides which of the hooks this cluster creates,
//! waits for them, and fails the operation if one of them fails.
//!
//! Hooks are objects that are created at an event such as an upgrade, as in Helm or Argo CD. An
//! *operation* is one cluster's list of steps for an install, upgrade, rollback, test or deletion.
//! A *run* records one execution of a hook that is a Job or a Pod. A step gets a *stamp*, the
//! serial number of the cluster's next assignment, when it starts.

use skerry_kinds::table;
use skerry_model::{
    ObjectKey,
    plan::{
        marker::ContentMarker,
        operation::{HookStep, OperationAction, OperationStep},
        run::{Run, RunState},
    },
    spec::{
        hook::{Convention, DeletePolicy, HookEvent},
        revision::{Revision, RevisionObject},
    },
    text,
};

use super::{ClusterOperation, OperationRunner, has_step_for_hook, plan, steps::StepResult};

/// The most hooks that a status message names.
const MAX_HOOKS_NAMED: usize = 3;

/// What one cluster is to do about a hook that runs once for the whole fleet.
enum FleetHookAction {
    /// No cluster has started the hook, so this one runs it.
    Run,
    /// The hook has succeeded, is not due, or will be run later by another cluster.
    Skip,
    /// The cluster cannot go on yet. The message says what it waits for.
    Wait(String),
    /// The hook has failed, so this cluster's operation fails too. The message says why.
    Fail(String),
}

impl OperationRunner<'_> {
    /// Evaluates `step`, which is the first step of the cluster's operation.
    pub(super) fn run_hooks(
        &mut self,
        cluster: &mut ClusterOperation<'_>,
        step: HookStep,
    ) -> StepResult {
        let Some(revision) = self.revisions.revision(cluster.operation.revision) else {
            return StepResult::Done;
        };
        if step.stamp.is_none() {
            return self.start_hooks(cluster, revision, step);
        }
        let event = step.event;
        let runs: Vec<&Run> = step
            .hooks
            .iter()
            .filter_map(|key| find_run(&cluster.runs, event, key))
            .collect();

        let unfinished = runs
            .iter()
            .filter(|run| !run.state.has_ended())
            .map(|run| run.key.label());
        let unfinished = text::list_up_to(unfinished, MAX_HOOKS_NAMED);
        if !unfinished.is_empty() {
            return StepResult::Waiting(format!("waiting for the {event} hook {unfinished}"));
        }
        // A SyncFail hook runs because of a failure, so its own failure changes nothing.
        if event != HookEvent::SyncFail
            && let Some((key, reason)) =
                runs.iter().find_map(|run| Some((&run.key, run.failure()?)))
        {
            let cleanup = plan::cleanup_after_failure(revision, &step, key);
            let message = format!("the {event} hook {} {reason}", key.label());
            return fail_operation(cluster, step, cleanup, &message);
        }
        if !self.are_other_hooks_done(cluster, revision, &step) {
            let hooks = text::list_up_to(step.hooks.iter().map(ObjectKey::label), MAX_HOOKS_NAMED);
            return StepResult::Waiting(format!("waiting for the {event} hook {hooks}"));
        }
        if event == HookEvent::SyncFail {
            let cleanup = cleanup_by_own_outcome(cluster, revision, &step);
            if !cleanup.is_empty() {
                cluster
                    .operation
                    .steps
                    .insert(1, OperationStep::Cleanup(cleanup));
            }
        }
        StepResult::Done
    }

    /// Says whether the step's hooks that are neither Jobs nor Pods are done. Helm is done with
    /// such a hook once it exists, and Argo CD once it is healthy.
    fn are_other_hooks_done(
        &self,
        cluster: &ClusterOperation<'_>,
        revision: &Revision,
        step: &HookStep,
    ) -> bool {
        let runs_once = |key: &ObjectKey| table::of(key).runs_once;
        let first_hook = step
            .hooks
            .first()
            .and_then(|key| plan::find_hook(revision, key));
        let awaits_health = first_hook.is_some_and(|hook| hook.convention == Convention::ArgoCd)
            && step.event != HookEvent::SyncFail
            && !step.hooks.iter().all(runs_once);
        let progress = self.progress_of_step(cluster);
        if awaits_health {
            return progress.is_some_and(|progress| progress.wave_healthy);
        }
        // Hooks are created in order, so if the last one has run, all the others exist.
        step.hooks.last().is_some_and(runs_once)
            || progress.is_some_and(|progress| progress.is_applied())
    }

    /// Starts `step`: narrows it to the hooks that this cluster creates, records a pending run for
    /// each Job and Pod among them, and stamps it so that the reconciler creates them.
    fn start_hooks(
        &mut self,
        cluster: &mut ClusterOperation<'_>,
        revision: &Revision,
        mut step: HookStep,
    ) -> StepResult {
        let mut to_create = Vec::new();
        for entry in step.hooks.iter().filter_map(|key| revision.entry(key)) {
            if !is_fleet_hook(entry) {
                to_create.push(entry);
                continue;
            }
            match self.fleet_hook_action(cluster, step.event, &entry.object.key) {
                FleetHookAction::Run => to_create.push(entry),
                FleetHookAction::Skip => {}
                FleetHookAction::Wait(message) => return StepResult::Waiting(message),
                FleetHookAction::Fail(message) => {
                    return fail_operation(cluster, step, Vec::new(), &message);
                }
            }
        }
        if to_create.is_empty() {
            return StepResult::Done;
        }

        let stamp = self.input.next_serial();
        for entry in &to_create {
            let key = &entry.object.key;
            if !table::of(key).runs_once {
                continue;
            }
            let digest = cluster
                .operation
                .override_digests
                .get(key)
                .unwrap_or(&entry.digest);
            let run = Run {
                key: key.clone(),
                cluster: cluster.name.clone(),
                event: Some(step.event),
                revision: Some(revision.number),
                digest: entry.digest.clone(),
                content: ContentMarker::new(digest, None, Some(stamp)),
                state: RunState::Pending,
                message: String::new(),
                superseded: false,
            };
            if is_fleet_hook(entry) {
                replace_run(&mut self.fleet.runs, run.clone());
            }
            replace_run(&mut cluster.runs, run);
        }
        step.hooks = to_create
            .iter()
            .map(|entry| entry.object.key.clone())
            .collect();
        step.stamp = Some(stamp);
        cluster.operation.steps[0] = OperationStep::Hooks(step);
        StepResult::StepsChanged
    }

    fn fleet_hook_action(
        &self,
        cluster: &ClusterOperation<'_>,
        event: HookEvent,
        key: &ObjectKey,
    ) -> FleetHookAction {
        if self.fleet.before != Some(event) && self.fleet.after != Some(event) {
            return FleetHookAction::Skip;
        }
        let label = key.label();
        let Some(run) = find_run(&self.fleet.runs, event, key) else {
            // A post-delete hook is left to the last cluster that gets to it.
            if event == HookEvent::PostDelete
                && self
                    .clusters
                    .values()
                    .any(|other| has_step_for_hook(Some(&other.operation), key))
            {
                return FleetHookAction::Skip;
            }
            if !self.is_responsive(cluster) {
                return FleetHookAction::Wait(format!("waiting to run the {event} hook {label}"));
            }
            return FleetHookAction::Run;
        };
        let started_in = &run.cluster;
        if run.state == RunState::Succeeded {
            FleetHookAction::Skip
        } else if let Some(reason) = run.failure() {
            FleetHookAction::Fail(format!(
                "the {event} hook {label}, in {started_in}, {reason}"
            ))
        } else if self.is_awaited_by_its_cluster(run) {
            FleetHookAction::Wait(format!(
                "waiting for the {event} hook {label} in {started_in}"
            ))
        } else {
            // The hook may well have run, so only a user can ask for it to run again.
            FleetHookAction::Fail(format!(
                "the {event} hook {label} was started in {started_in}, and its end was not seen"
            ))
        }
    }

    /// Says whether the cluster that started a run is still at that step, and so will see it end.
    fn is_awaited_by_its_cluster(&self, run: &Run) -> bool {
        let Some(cluster) = self.clusters.get(&run.cluster) else {
            return false;
        };
        let step = cluster.operation.hooks();
        !cluster.is_leaving && step.is_some_and(|step| step.hooks.contains(&run.key))
    }

    /// Lets a failed operation go on, and forgets its failed runs. Runs that succeeded are kept.
    pub(super) fn retry(&mut self, cluster: &mut ClusterOperation<'_>) {
        cluster
            .operation
            .steps
            .retain(|step| *step != OperationStep::Halt);
        cluster.operation.failed = false;
        cluster.runs.retain(|run| run.failure().is_none());
        let mut fleet_runs = std::mem::take(&mut self.fleet.runs);
        fleet_runs.retain(|run| {
            run.state == RunState::Succeeded
                || (!run.state.has_ended() && self.is_awaited_by_its_cluster(run))
        });
        self.fleet.runs = fleet_runs;
    }
}

/// Fails the operation at `step`, its first step. That step is replaced by the deletion of the
/// hooks in `cleanup`, the SyncFail hooks, a halt, and then the step with which a retry would
/// begin. A failed test only cleans up and ends.
fn fail_operation(
    cluster: &mut ClusterOperation<'_>,
    step: HookStep,
    cleanup: Vec<ObjectKey>,
    reason: &str,
) -> StepResult {
    let operation = &mut cluster.operation;
    let mut steps = Vec::new();
    if !cleanup.is_empty() {
        steps.push(OperationStep::Cleanup(cleanup));
    }
    if operation.action == OperationAction::Test {
        operation.steps = steps;
        return StepResult::StepsChanged;
    }
    steps.append(&mut operation.on_failure);
    steps.push(OperationStep::Halt);
    steps.push(OperationStep::Hooks(retry_step(&step, &cluster.runs)));
    operation.steps.splice(..1, steps);

    let advice = match operation.action {
        OperationAction::Delete => "`skerry delete` runs it again, and with --no-hooks skips it",
        _ => "`skerry apply` runs it again",
    };
    operation.failed = true;
    operation.message = text::sanitize(&format!("{reason}; {advice}"));
    StepResult::StepsChanged
}

/// Returns the step that retries `failed`. It creates the earlier hooks again too, because the
/// cleanup may have deleted something that the failed hook needs, such as its ServiceAccount. No
/// Job or Pod that succeeded runs again.
fn retry_step(failed: &HookStep, runs: &[Run]) -> HookStep {
    let mut hooks: Vec<ObjectKey> = failed
        .earlier
        .iter()
        .filter(|key| !table::of(key).runs_once)
        .cloned()
        .collect();
    for key in &failed.hooks {
        // If the step never started, any run of this hook belongs to an earlier operation.
        let has_succeeded = failed.stamp.is_some()
            && find_run(runs, failed.event, key)
                .is_some_and(|run| run.state == RunState::Succeeded);
        if !has_succeeded {
            hooks.push(key.clone());
        }
    }
    HookStep {
        event: failed.event,
        hooks,
        stamp: None,
        earlier: Vec::new(),
    }
}

/// Returns the step's hooks whose delete policy matches the outcome of their own run.
fn cleanup_by_own_outcome(
    cluster: &ClusterOperation<'_>,
    revision: &Revision,
    step: &HookStep,
) -> Vec<ObjectKey> {
    let mut keys = Vec::new();
    for key in &step.hooks {
        let run = find_run(&cluster.runs, step.event, key);
        let outcome = if run.is_some_and(|run| run.failure().is_some()) {
            DeletePolicy::Failed
        } else {
            DeletePolicy::Succeeded
        };
        if plan::find_hook(revision, key).is_some_and(|hook| hook.is_deleted_on(outcome)) {
            keys.push(key.clone());
        }
    }
    keys
}

fn is_fleet_hook(entry: &RevisionObject) -> bool {
    entry.hook.as_ref().is_some_and(|hook| hook.fleet)
}

fn find_run<'a>(runs: &'a [Run], event: HookEvent, key: &ObjectKey) -> Option<&'a Run> {
    runs.iter()
        .find(|run| run.key == *key && run.event == Some(event))
}

/// Adds `run` in place of any earlier run of the same hook for the same event.
fn replace_run(runs: &mut Vec<Run>, run: Run) {
    runs.retain(|other| other.key != run.key || other.event != run.event);
    runs.push(run);
}
