//! Keeps the books of the hooks that run once for the whole fleet.

use skerry_model::{
    RevisionNumber,
    application::Revision,
    assignment::Assignments,
    hook::HookEvent,
    operation::{FleetOperation, OperationAction},
    rollout::RolloutPhase,
};

use super::AdvanceInput;

/// The revision that the fleet is on its way to.
pub(super) fn goal(assignments: &Assignments) -> RevisionNumber {
    match &assignments.rollout {
        Some(rollout) if rollout.status.phase == RolloutPhase::RolledBack => rollout.status.stable,
        Some(rollout) => rollout.status.revision,
        None => assignments.released,
    }
}

fn if_it_has_hooks(revision: &Revision, event: Option<HookEvent>) -> Option<HookEvent> {
    let mut hooks = revision.hooks().filter_map(|entry| entry.hook.as_deref());
    event.filter(|event| hooks.any(|hook| hook.fleet && hook.events.contains(event)))
}

/// The fleet's operation for this step: the one under way, or a new one if the fleet has a new goal.
pub(super) fn operation(
    situation: &AdvanceInput<'_>,
    next: &Assignments,
) -> Option<FleetOperation> {
    let present = situation.present;
    let former = present.fleet_operation.clone();
    if situation.target.is_none() {
        let deletion = FleetOperation {
            before: Some(HookEvent::PreDelete),
            after: Some(HookEvent::PostDelete),
            ..Default::default()
        };
        return Some(
            former
                .filter(|former| former.before == deletion.before)
                .unwrap_or(deletion),
        );
    }
    let is_first = goal(present) == RevisionNumber::default();
    // What is adopted has been through its hooks already.
    if present.suspended || is_first && !situation.requests.adopted.is_empty() {
        return None;
    }
    if goal(next) == goal(present) {
        return former;
    }

    let revision = next.revision(goal(next))?;
    let former = former.unwrap_or_default();
    let action = if is_first || former.before == Some(HookEvent::PreInstall) {
        OperationAction::Install
    } else if revision.restores.is_some() || goal(next) < goal(present) {
        OperationAction::Rollback
    } else {
        OperationAction::Upgrade
    };
    let after = if former.after == Some(HookEvent::PostInstall) {
        former.after
    } else {
        action.after()
    };
    Some(FleetOperation {
        revision: revision.number,
        before: if_it_has_hooks(revision, action.before()),
        after: if_it_has_hooks(revision, after),
        runs: Vec::new(),
    })
}
