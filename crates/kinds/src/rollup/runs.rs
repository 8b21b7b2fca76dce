//! What the stored outcomes of Jobs and hooks add to a status.

use skerry_model::{
    assignment::Assignments,
    run::{Run, RunState},
    status::{Health, State},
};

/// A status is stored and sent whole.
const HOOKS_KEPT: usize = 2000;

pub(super) fn health(run: &Run) -> Health {
    match run.state {
        RunState::Pending | RunState::Running => Health::new(State::Progressing, "running"),
        RunState::Succeeded => Health::READY,
        RunState::Failed => Health::new(State::Failed, &run.message),
        RunState::Unknown if run.revision.is_none() => {
            Health::new(State::Applied, "the database has no record of how it ended")
        }
        RunState::Unknown => {
            Health::new(State::Unknown, "it was deleted before it was seen to end")
        }
    }
}

/// The ended runs of the latest revision that no cluster holds any longer. Their outcomes still count.
pub(super) fn left_behind(assignments: &Assignments) -> impl Iterator<Item = &Run> {
    assignments.jobs.iter().filter(|run| {
        let is_held = assignments
            .clusters
            .values()
            .any(|assignment| assignment.run_of(&run.key).is_some());
        run.state.has_ended() && !run.superseded && !is_held
    })
}

/// By cluster. If there are too many, those that have succeeded are left out first.
pub(super) fn hooks(assignments: &Assignments) -> Vec<Run> {
    let runs = assignments
        .clusters
        .values()
        .flat_map(|assignment| &assignment.runs);
    let mut hooks = Vec::from_iter(runs.filter(|run| run.event.is_some()).cloned());
    if hooks.len() > HOOKS_KEPT {
        hooks.sort_by_key(|run| run.state == RunState::Succeeded);
        hooks.truncate(HOOKS_KEPT);
        hooks.sort_by(|a, b| a.cluster.cmp(&b.cluster));
    }
    hooks
}
