//! Tells an application's health from what the planner has recorded alone: suspended writes, a
//! rollout, pending hooks, and replicas that could not be placed. What the member clusters report
//! can only make it worse.
//!
//! The planner's record is the desired state. It holds an assignment for each cluster, which is
//! what that cluster must hold now, and the shortfalls, which are what the policy asks for and the
//! fleet cannot give. Writes are suspended when the clusters differ from a database that was
//! restored from a backup.

use skerry_model::{
    AppId,
    observed::status::{Health, State},
    plan::{assignment::Assignment, placement::DesiredState, rollout::RolloutPhase},
    text,
};

const WRITES_SUSPENDED: &str = "writes are suspended: the members have seen work that the database \
    has lost. See `skerry restore status`; then apply what runs with --adopt, delete it, or run \
    `skerry restore accept`";

/// The application's health before any member is looked at.
pub(super) fn of(desired: &DesiredState) -> Health {
    if desired.assignments.suspended {
        return Health::new(State::Failed, WRITES_SUSPENDED);
    }
    let rollout = rollout_health(desired);
    if desired.shortfalls.is_empty() || rollout.state == State::Failed {
        return rollout;
    }
    shortfall_health(desired)
}

/// The health that a rollout gives. With no rollout, the application is still progressing while the
/// hooks that run once for the whole fleet wait for every cluster to be healthy.
fn rollout_health(desired: &DesiredState) -> Health {
    let assignments = &desired.assignments;
    if let Some(rollout) = &assignments.rollout {
        let message = &rollout.status.message;
        return match rollout.status.phase {
            RolloutPhase::Failed | RolloutPhase::RolledBack => Health::new(State::Failed, message),
            RolloutPhase::AwaitingApproval => {
                let AppId { namespace, name } = &desired.application;
                let advice = format!("run `skerry rollout approve {name} -n {namespace}`");
                Health::new(State::Progressing, format!("{message}; {advice}"))
            }
            _ => Health::new(State::Progressing, message),
        };
    }
    if let Some(operation) = &assignments.fleet_operation
        && let Some(event) = operation.after
        && !desired.deleting
        && assignments
            .clusters
            .values()
            .all(|assignment| assignment.operation.is_none())
    {
        let message = format!("the fleet's {event} hooks wait for every cluster to be healthy");
        return Health::new(State::Progressing, message);
    }
    Health::READY
}

/// The health of an application that the planner could not place as its policy asks.
fn shortfall_health(desired: &DesiredState) -> Health {
    let mut message = desired.shortfalls.join("; ");
    // A cluster keeps the replicas that should move elsewhere for as long as they fit nowhere else.
    if !desired.unplaced.is_empty() {
        let sources = desired
            .assignments
            .clusters
            .iter()
            .filter(|(_, assignment)| keeps_extra_replicas(assignment))
            .map(|(name, _)| name);
        let sources = text::list_up_to(sources, 3);
        if !sources.is_empty() {
            message = format!("the move out of {sources} is blocked: {message}");
        }
    }
    let state = if desired.rejected {
        State::Failed
    } else {
        State::Degraded
    };
    Health::new(state, text::sanitize(&message))
}

fn keeps_extra_replicas(assignment: &Assignment) -> bool {
    assignment
        .workloads
        .values()
        .any(|count| count.assigned > count.target)
}
