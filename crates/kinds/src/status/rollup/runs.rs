//! Says what the stored runs of Jobs and hooks add to an application's status. A run records how a
//! Job or a Pod ended, and outlasts the object itself.
//!
//! An assignment is what one cluster must hold of the application now. A hook is an object that is
//! created only at an event such as an upgrade, as in Helm.

use skerry_model::{
    observed::status::{Health, State},
    plan::{
        placement::Assignments,
        run::{Run, RunState},
    },
};

/// The most runs of hooks that a status lists, since it is stored and sent whole.
const MAX_HOOKS: usize = 2000;

/// The health of a Job or a Pod according to its stored run.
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

/// The ended runs whose Jobs or Pods are in the latest revision, but are no longer assigned to any
/// cluster. Their outcomes still count.
pub(super) fn ended_and_removed(assignments: &Assignments) -> impl Iterator<Item = &Run> {
    assignments.jobs.iter().filter(|run| {
        let is_held = assignments
            .clusters
            .values()
            .any(|assignment| assignment.run_of(&run.key).is_some());
        run.state.has_ended() && !run.superseded && !is_held
    })
}

/// The runs of hooks, ordered by cluster. If there are too many, those that have succeeded are left
/// out first.
pub(super) fn hooks(assignments: &Assignments) -> Vec<Run> {
    let mut hooks: Vec<Run> = assignments
        .clusters
        .values()
        .flat_map(|assignment| &assignment.runs)
        .filter(|run| run.event.is_some())
        .cloned()
        .collect();
    if hooks.len() > MAX_HOOKS {
        hooks.sort_by_key(|run| run.state == RunState::Succeeded);
        hooks.truncate(MAX_HOOKS);
        hooks.sort_by(|a, b| a.cluster.cmp(&b.cluster));
    }
    hooks
}
