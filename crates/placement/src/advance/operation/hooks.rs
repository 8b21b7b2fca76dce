//! One step of hooks: which of them this cluster makes, and what follows from how they end.

use skerry_kinds::table;
use skerry_model::{
    ObjectKey,
    application::Revision,
    hook::{Convention, DeletePolicy, HookEvent},
    marker::ContentMarker,
    operation::{HookStep, OperationAction, OperationStep},
    run::{Run, RunState},
    text,
};

use super::{Cluster, Operations, is_awaited, plan, steps::Verdict};

/// Where a hook for the whole fleet stands, as one cluster sees it.
enum FleetHook {
    /// This cluster is to run it.
    Unclaimed,
    /// It has run, or another cluster will run it later.
    NotNeeded,
    Busy(String),
    Failed(String),
}

fn run_of<'a>(runs: &'a [Run], event: HookEvent, key: &ObjectKey) -> Option<&'a Run> {
    runs.iter()
        .find(|run| run.key == *key && run.event == Some(event))
}

fn replace(runs: &mut Vec<Run>, run: Run) {
    runs.retain(|other| other.key != run.key || other.event != run.event);
    runs.push(run);
}

impl Operations<'_> {
    pub(super) fn run_hooks(&mut self, cluster: &mut Cluster<'_>, step: HookStep) -> Verdict {
        let Some(revision) = self.revisions.revision(cluster.operation.revision) else {
            return Verdict::Done;
        };
        if step.stamp.is_none() {
            return self.begin(cluster, revision, step);
        }
        let event = step.event;
        let runs = Vec::from_iter(
            step.hooks
                .iter()
                .filter_map(|key| run_of(&cluster.runs, event, key)),
        );
        let running = text::list_up_to(
            runs.iter()
                .filter(|run| !run.state.has_ended())
                .map(|run| run.key.label()),
            3,
        );
        if !running.is_empty() {
            return Verdict::Waiting(format!("waiting for the {event} hook {running}"));
        }
        let failure = runs
            .iter()
            .find_map(|run| Some((run.key.clone(), run.failure()?)));
        if let Some((key, why)) = failure
            && event != HookEvent::SyncFail
        {
            let cleanup = plan::cleanup_after_failure(revision, &step, &key);
            return fail(
                cluster,
                step,
                cleanup,
                format!("the {event} hook {} {why}", key.label()),
            );
        }
        if !self.has_made_all(cluster, revision, &step) {
            let hooks = text::list_up_to(step.hooks.iter().map(ObjectKey::label), 3);
            return Verdict::Waiting(format!("waiting for the {event} hook {hooks}"));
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
        Verdict::Done
    }

    /// For the hooks that are no Jobs or Pods. Helm is done with one once it exists; Argo CD waits for its health.
    fn has_made_all(&self, cluster: &Cluster<'_>, revision: &Revision, step: &HookStep) -> bool {
        let runs_once = |key: &ObjectKey| table::of(key).runs_once;
        let first = step
            .hooks
            .first()
            .and_then(|key| revision.entry(key))
            .and_then(plan::hook_of);
        let awaits_health = first.is_some_and(|hook| hook.convention == Convention::ArgoCd)
            && step.event != HookEvent::SyncFail
            && !step.hooks.iter().all(runs_once);
        let report = self.report(cluster);
        if awaits_health {
            return report.is_some_and(|report| report.wave_healthy);
        }
        // Hooks are made in order, so a last one that has run vouches for the others.
        step.hooks.last().is_some_and(runs_once) || report.is_some_and(|report| report.is_applied())
    }

    fn begin(
        &mut self,
        cluster: &mut Cluster<'_>,
        revision: &Revision,
        mut step: HookStep,
    ) -> Verdict {
        let mut entries = Vec::new();
        for entry in step.hooks.iter().filter_map(|key| revision.entry(key)) {
            if !plan::hook_of(entry).is_some_and(|hook| hook.fleet) {
                entries.push(entry);
                continue;
            }
            match self.fleet_hook(cluster, step.event, &entry.object.key) {
                FleetHook::Unclaimed => entries.push(entry),
                FleetHook::NotNeeded => {}
                FleetHook::Busy(message) => return Verdict::Waiting(message),
                FleetHook::Failed(message) => return fail(cluster, step, Vec::new(), message),
            }
        }
        if entries.is_empty() {
            return Verdict::Done;
        }

        for entry in entries
            .iter()
            .filter(|entry| table::of(&entry.object.key).runs_once)
        {
            let digest = cluster
                .operation
                .override_digests
                .get(&entry.object.key)
                .unwrap_or(&entry.digest);
            let run = Run {
                key: entry.object.key.clone(),
                cluster: cluster.name.clone(),
                event: Some(step.event),
                revision: Some(revision.number),
                digest: entry.digest.clone(),
                content: ContentMarker::new(digest, None, Some(self.fresh)),
                state: RunState::Pending,
                message: String::new(),
                superseded: false,
            };
            if plan::hook_of(entry).is_some_and(|hook| hook.fleet) {
                replace(&mut self.fleet.runs, run.clone());
            }
            replace(&mut cluster.runs, run);
        }
        step.hooks = entries
            .iter()
            .map(|entry| entry.object.key.clone())
            .collect();
        step.stamp = Some(self.fresh);
        cluster.operation.steps[0] = OperationStep::Hooks(step);
        Verdict::Replaced
    }

    fn fleet_hook(&self, cluster: &Cluster<'_>, event: HookEvent, key: &ObjectKey) -> FleetHook {
        if self.fleet.before != Some(event) && self.fleet.after != Some(event) {
            return FleetHook::NotNeeded;
        }
        let label = key.label();
        let Some(run) = run_of(&self.fleet.runs, event, key) else {
            let comes_later = |other: &Cluster<'_>| is_awaited(Some(&other.operation), key);
            if event == HookEvent::PostDelete && self.clusters.values().any(comes_later) {
                return FleetHook::NotNeeded;
            }
            if !self.is_responsive(cluster) {
                return FleetHook::Busy(format!("waiting to run the {event} hook {label}"));
            }
            return FleetHook::Unclaimed;
        };
        let place = &run.cluster;
        if run.state == RunState::Succeeded {
            FleetHook::NotNeeded
        } else if let Some(why) = run.failure() {
            FleetHook::Failed(format!("the {event} hook {label}, in {place}, {why}"))
        } else if self.is_being_run(run) {
            FleetHook::Busy(format!("waiting for the {event} hook {label} in {place}"))
        } else {
            // It may well have run, so only a person can ask for it again.
            FleetHook::Failed(format!(
                "the {event} hook {label} was started in {place}, and its end was not seen"
            ))
        }
    }

    fn is_being_run(&self, run: &Run) -> bool {
        let runner = self.clusters.get(&run.cluster);
        runner.is_some_and(|it| {
            !it.is_leaving
                && it
                    .operation
                    .hooks()
                    .is_some_and(|step| step.hooks.contains(&run.key))
        })
    }

    /// Clears the way for trying again. The runs that have succeeded stand.
    pub(super) fn try_again(&mut self, cluster: &mut Cluster<'_>) {
        cluster
            .operation
            .steps
            .retain(|step| *step != OperationStep::Halt);
        cluster.operation.failed = false;
        cluster.runs.retain(|run| run.failure().is_none());
        let mut runs = std::mem::take(&mut self.fleet.runs);
        runs.retain(|run| {
            run.state == RunState::Succeeded || !run.state.has_ended() && self.is_being_run(run)
        });
        self.fleet.runs = runs;
    }
}

/// Replaces the first step by cleaning up, the SyncFail hooks and a halt. What would try it again comes after those.
fn fail(
    cluster: &mut Cluster<'_>,
    step: HookStep,
    cleanup: Vec<ObjectKey>,
    why: String,
) -> Verdict {
    let operation = &mut cluster.operation;
    let mut steps = Vec::new();
    if !cleanup.is_empty() {
        steps.push(OperationStep::Cleanup(cleanup));
    }
    if operation.action == OperationAction::Test {
        operation.steps = steps;
        return Verdict::Replaced;
    }
    steps.append(&mut operation.on_failure);
    steps.push(OperationStep::Halt);

    // The clean-up may have deleted what the hook needs, such as its ServiceAccount. No Job that succeeded runs again.
    let mut again = Vec::from_iter(
        step.earlier
            .iter()
            .filter(|key| !table::of(key).runs_once)
            .cloned(),
    );
    for key in &step.hooks {
        let run = run_of(&cluster.runs, step.event, key);
        if step.stamp.is_none() || run.is_none_or(|run| run.state != RunState::Succeeded) {
            again.push(key.clone());
        }
    }
    steps.push(OperationStep::Hooks(HookStep {
        event: step.event,
        hooks: again,
        stamp: None,
        earlier: Vec::new(),
    }));
    operation.steps.splice(..1, steps);

    let remedy = match operation.action {
        OperationAction::Delete => "`skerry delete` runs it again, and with --no-hooks skips it",
        _ => "`skerry apply` runs it again",
    };
    operation.failed = true;
    operation.message = text::sanitize(&format!("{why}; {remedy}"));
    Verdict::Replaced
}

fn cleanup_by_own_outcome(
    cluster: &Cluster<'_>,
    revision: &Revision,
    step: &HookStep,
) -> Vec<ObjectKey> {
    let mut keys = Vec::new();
    for key in &step.hooks {
        let has_failed =
            run_of(&cluster.runs, step.event, key).is_some_and(|run| run.failure().is_some());
        let policy = if has_failed {
            DeletePolicy::Failed
        } else {
            DeletePolicy::Succeeded
        };
        if revision
            .entry(key)
            .and_then(plan::hook_of)
            .is_some_and(|hook| hook.is_deleted_on(policy))
        {
            keys.push(key.clone());
        }
    }
    keys
}
