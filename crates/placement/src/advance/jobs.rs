//! Records the runs of the Jobs and Pods that are not hooks.
//!
//! The record makes each manifest run once, and keeps its outcome after the object has been deleted
//! from the cluster. A run is *superseded* once the latest revision no longer has its manifest.

use skerry_kinds::table;
use skerry_model::{
    ClusterName,
    plan::{
        assignment::Assignment,
        placement::Assignments,
        run::{Run, RunState},
    },
    spec::revision::RevisionObject,
};

use super::AdvanceInput;

/// How many superseded runs are remembered, so that a rollback does not repeat them.
const MAX_SUPERSEDED_RUNS: usize = 64;

/// Adds to `desired` the run of each of its Jobs and Pods, and marks those that have started so
/// that they are not created again. `revisions` has every revision that is in use.
pub(super) fn add_runs(
    input: &AdvanceInput<'_>,
    revisions: &Assignments,
    cluster: &ClusterName,
    previous: &Assignment,
    desired: &mut Assignment,
) {
    let reports = input.run_reports(cluster);
    let mut runs = Vec::new();
    for entry in revisions.objects(desired) {
        let key = &entry.object.key;
        if !table::of(key).runs_once {
            continue;
        }
        let run = if desired.leaves_alone(key) {
            previous.run_of(key).cloned()
        } else {
            Some(run_for(input, cluster, previous, desired, entry))
        };
        if let Some(mut run) = run {
            run.update(reports);
            runs.push(run);
        }
    }
    for run in runs {
        if run.state != RunState::Pending {
            desired.started.insert(run.key.clone());
        }
        desired.runs.push(run);
    }
}

/// Returns the run of `entry` in `cluster`: the one that the cluster has, an earlier run that
/// counts for it, or else a new pending one.
fn run_for(
    input: &AdvanceInput<'_>,
    cluster: &ClusterName,
    previous: &Assignment,
    desired: &Assignment,
    entry: &RevisionObject,
) -> Run {
    let key = &entry.object.key;
    let content = desired.content_marker(entry);
    let previous_run = previous.run_of(key);
    if let Some(run) = previous_run
        && run.content == content
    {
        return run.clone();
    }
    let pending = Run {
        key: key.clone(),
        cluster: cluster.clone(),
        event: None,
        revision: desired.revision,
        digest: entry.digest.clone(),
        content,
        state: RunState::Pending,
        message: String::new(),
        superseded: false,
    };
    // An assignment that release 0.1.0 stored says that a Job has started, but has no run for it.
    if previous.started.contains(key)
        && previous_run.is_none()
        && let Some(started) = input
            .present
            .objects(previous)
            .find(|old| old.object.key == *key)
        && previous.content_marker(started) == pending.content
    {
        return Run {
            revision: None,
            digest: started.digest.clone(),
            state: RunState::Running,
            ..pending
        };
    }
    match earlier_run(input, previous, desired, &pending) {
        Some(earlier) => Run {
            cluster: pending.cluster,
            content: pending.content,
            ..earlier.clone()
        },
        None => pending,
    }
}

/// Finds an ended run of the same manifest that makes `pending` unnecessary.
fn earlier_run<'a>(
    input: &AdvanceInput<'a>,
    previous: &Assignment,
    desired: &Assignment,
    pending: &Run,
) -> Option<&'a Run> {
    let mut ended_runs = input.present.jobs.iter().filter(|run| {
        run.key == pending.key && run.digest == pending.digest && run.state.has_ended()
    });
    let in_this_cluster = ended_runs
        .clone()
        .find(|run| run.cluster == pending.cluster);

    let latest = input.revision;
    let is_rollback = latest.restores.is_some() || desired.revision != Some(latest.number);
    if is_rollback {
        // A run in another cluster counts too, unless each cluster is meant to have its own.
        let workload = input
            .target
            .and_then(|target| target.workloads.get(&pending.key));
        let runs_in_several = workload.is_some_and(|workload| workload.replicas.len() > 1);
        if runs_in_several {
            return in_this_cluster;
        }
        return in_this_cluster.or_else(|| ended_runs.next());
    }
    // A new revision that brings an old manifest back asks for it to run again. The revision that
    // ran it does not.
    let keeps_revision = previous.revision == desired.revision;
    in_this_cluster.filter(|run| {
        (keeps_revision && !run.superseded)
            || (run.revision == desired.revision && run.state == RunState::Succeeded)
    })
}

/// Returns the application's history of runs, which outlasts the assignments: the runs that were
/// recorded before, followed by those that the clusters in `next` have.
pub(super) fn history(input: &AdvanceInput<'_>, next: &Assignments) -> Vec<Run> {
    let assigned_runs: Vec<&Run> = next
        .clusters
        .values()
        .flat_map(|assignment| &assignment.runs)
        .filter(|run| run.event.is_none())
        .collect();
    let latest = input.revision;
    let is_in_latest = |run: &Run| {
        latest
            .regular_objects()
            .any(|entry| entry.object.key == run.key && entry.digest == run.digest)
    };

    let mut history = Vec::new();
    for run in &input.present.jobs {
        let is_still_assigned = assigned_runs.iter().any(|assigned| {
            assigned.key == run.key
                && assigned.digest == run.digest
                && assigned.cluster == run.cluster
        });
        if is_still_assigned {
            continue;
        }
        let mut run = run.clone();
        run.superseded = !is_in_latest(&run) || (run.superseded && latest.restores.is_none());
        match run.state {
            // A pending run may have started too, since its report can come after the next revision.
            RunState::Pending | RunState::Running if run.superseded => {
                run.state = RunState::Unknown;
            }
            // The run never started, or the user has asked for it to be moved, so it is forgotten.
            RunState::Pending | RunState::Running => continue,
            _ => {}
        }
        history.push(run);
    }
    drop_oldest_superseded(&mut history);
    for run in assigned_runs {
        history.push(Run {
            superseded: !is_in_latest(run),
            ..run.clone()
        });
    }
    history
}

fn drop_oldest_superseded(history: &mut Vec<Run>) {
    let superseded = history.iter().filter(|run| run.superseded).count();
    let mut excess = superseded.saturating_sub(MAX_SUPERSEDED_RUNS);
    history.retain(|run| {
        if run.superseded && excess > 0 {
            excess -= 1;
            return false;
        }
        true
    });
}
