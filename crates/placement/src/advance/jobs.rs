//! Keeps the record of each Job and Pod that is no hook, so that it runs once and its outcome lasts.

use skerry_kinds::table;
use skerry_model::{
    ClusterName,
    application::RevisionObject,
    assignment::{Assignment, Assignments},
    run::{Run, RunState},
};

use super::AdvanceInput;

/// How many runs of earlier manifests are remembered for a rollback.
const SUPERSEDED_KEPT: usize = 64;

/// Adds to an intent the runs of its Jobs and Pods, and marks those that must not be made again.
pub(super) fn track(
    situation: &AdvanceInput<'_>,
    revisions: &Assignments,
    cluster: &ClusterName,
    before: &Assignment,
    intent: &mut Assignment,
) {
    let reports = situation
        .progress
        .get(cluster)
        .map_or(&[][..], |progress| &progress.runs);
    let mut runs = Vec::new();
    for entry in revisions
        .objects(intent)
        .filter(|entry| table::of(&entry.object.key).runs_once)
    {
        let run = if intent.leaves_alone(&entry.object.key) {
            before.run_of(&entry.object.key).cloned()
        } else {
            Some(run_for(situation, cluster, before, intent, entry))
        };
        if let Some(mut run) = run {
            run.update(reports);
            runs.push(run);
        }
    }
    for run in runs {
        if run.state != RunState::Pending {
            intent.started.insert(run.key.clone());
        }
        intent.runs.push(run);
    }
}

fn run_for(
    situation: &AdvanceInput<'_>,
    cluster: &ClusterName,
    before: &Assignment,
    intent: &Assignment,
    entry: &RevisionObject,
) -> Run {
    let key = &entry.object.key;
    let content = intent.content_marker(entry);
    if let Some(run) = before.run_of(key).filter(|run| run.content == content) {
        return run.clone();
    }
    let pending = Run {
        key: key.clone(),
        cluster: cluster.clone(),
        event: None,
        revision: intent.revision,
        digest: entry.digest.clone(),
        content,
        state: RunState::Pending,
        message: String::new(),
        superseded: false,
    };
    // Release 0.1.0 stored only that a Job had started.
    if before.started.contains(key)
        && before.run_of(key).is_none()
        && let Some(former) = situation
            .present
            .objects(before)
            .find(|former| former.object.key == *key)
        && before.content_marker(former) == pending.content
    {
        return Run {
            revision: None,
            digest: former.digest.clone(),
            state: RunState::Running,
            ..pending
        };
    }
    match earlier_run(situation, before, intent, &pending) {
        Some(earlier) => Run {
            cluster: pending.cluster,
            content: pending.content,
            ..earlier.clone()
        },
        None => pending,
    }
}

/// An ended run of the same manifest that stands in for this one.
fn earlier_run<'a>(
    situation: &AdvanceInput<'a>,
    before: &Assignment,
    intent: &Assignment,
    new: &Run,
) -> Option<&'a Run> {
    let ended = || {
        let all = situation.present.jobs.iter();
        all.filter(|run| run.key == new.key && run.digest == new.digest && run.state.has_ended())
    };
    let own = ended().find(|run| run.cluster == new.cluster);
    let latest = situation.revision;
    let goes_back = latest.restores.is_some() || intent.revision != Some(latest.number);
    if goes_back {
        // Where each cluster has a run of its own, another's does not stand in.
        let share = situation
            .target
            .and_then(|target| target.workloads.get(&new.key));
        let runs_in_each = share.is_some_and(|share| share.replicas.len() > 1);
        return if runs_in_each {
            own
        } else {
            own.or_else(|| ended().next())
        };
    }
    // Going forward, a manifest that has come back is asked for again. The revision that ran it is not.
    let is_same_revision = before.revision == intent.revision;
    own.filter(|run| {
        is_same_revision && !run.superseded
            || run.revision == intent.revision && run.state == RunState::Succeeded
    })
}

/// The records that outlast the assignments: those before, with what the clusters hold now.
pub(super) fn records(situation: &AdvanceInput<'_>, next: &Assignments) -> Vec<Run> {
    let held = next
        .clusters
        .values()
        .flat_map(|assignment| &assignment.runs);
    let held = Vec::from_iter(held.filter(|run| run.event.is_none()));
    let latest = situation.revision;
    let is_latest = |run: &Run| {
        latest
            .regular_objects()
            .any(|entry| entry.object.key == run.key && entry.digest == run.digest)
    };

    let mut records = Vec::new();
    for run in &situation.present.jobs {
        if held
            .iter()
            .any(|it| it.key == run.key && it.digest == run.digest && it.cluster == run.cluster)
        {
            continue;
        }
        let mut run = run.clone();
        run.superseded = !is_latest(&run) || run.superseded && latest.restores.is_none();
        match run.state {
            RunState::Running if run.superseded => run.state = RunState::Unknown,
            // It never started, or it has been moved on the user's word.
            RunState::Pending | RunState::Running => continue,
            _ => {}
        }
        records.push(run);
    }
    let mut excess = records
        .iter()
        .filter(|run| run.superseded)
        .count()
        .saturating_sub(SUPERSEDED_KEPT);
    records.retain(|run| {
        let is_dropped = run.superseded && excess > 0;
        excess -= usize::from(is_dropped);
        !is_dropped
    });
    for run in held {
        records.push(Run {
            superseded: !is_latest(run),
            ..run.clone()
        });
    }
    records
}
