//! Makes one PodDisruptionBudget hold for the whole fleet.
//!
//! The budget's *allowance* is the number of pods that may be down in all clusters together. Each
//! cluster is lent a *share* of it, which the member enforces with its own PodDisruptionBudget, so
//! an eviction never waits for Skerry. This file gathers each cluster's counts and writes the
//! shares into the assignments. [`mod@lend`] decides the shares.
//!
//! A member is a cluster of the fleet. The *target* is where the application should end up, and an
//! *assignment* is what one cluster must hold now. A share's *stamp* is a number that rises when
//! the share changes. The share is *confirmed* once the member reports that stamp back.

mod lend;
#[cfg(test)]
mod simulation;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use lend::{BudgetState, ClusterBudget, lend};
use skerry_model::{
    ClusterName, ObjectKey,
    plan::{
        assignment::{Assignment, DividedFields},
        budget::{BudgetAllocation, BudgetGrant},
        decision::Target,
        placement::Assignments,
    },
    spec::disruption_budget::{BudgetLimit, DisruptionBudget},
};

use super::{AdvanceInput, divided_fields::with_stamp};

/// Lends each of the target's budgets, and writes every cluster's share into its assignment.
pub(super) fn assign_shares(input: &AdvanceInput<'_>, next: &mut Assignments) {
    let present = input.present;
    let Some(target) = input.target else {
        keep_shares(present, next);
        return;
    };
    for (key, budget) in &target.budgets {
        let state = budget_state(input, target, next, key, budget);
        let allocation = lend(&state, &present_allocation(present, key, &state));
        for (cluster, grant) in &allocation.grants {
            let field = budget
                .limit
                .member_field(grant.share, state.clusters[cluster].pods);
            let previous = assigned_fields(present, cluster, key);
            let fields = with_stamp([field], previous, input.next_serial());
            next.serial = next.serial.max(fields.stamp);
            if let Some(assignment) = next.clusters.get_mut(cluster) {
                assignment.divided_fields.insert(key.clone(), fields);
            }
        }
        next.budgets.insert(key.clone(), allocation);
    }
}

/// Leaves the shares as they were while the application is being deleted. If its objects are left
/// behind, the reconciler uses the shares to leave each cluster a budget that lets it drain.
fn keep_shares(present: &Assignments, next: &mut Assignments) {
    for (key, allocation) in &present.budgets {
        for (cluster, assignment) in &mut next.clusters {
            let Some(fields) = assigned_fields(present, cluster, key) else {
                continue;
            };
            assignment
                .divided_fields
                .insert(key.clone(), fields.clone());
            next.budgets
                .entry(key.clone())
                .or_insert_with(|| allocation.clone());
        }
    }
}

/// Returns the budget's present allocation, with a grant added for each cluster that has none yet.
fn present_allocation(
    present: &Assignments,
    key: &ObjectKey,
    state: &BudgetState,
) -> BudgetAllocation {
    let mut allocation = present.budgets.get(key).cloned().unwrap_or_default();
    for (cluster, counts) in &state.clusters {
        // A copy of the PodDisruptionBudget that was written without a share may allow the whole
        // allowance, so the cluster is taken to hold that much until its share is confirmed.
        let assignment = present.clusters.get(cluster);
        let has_copy = assignment.is_some_and(|assignment| has_object(present, assignment, key));
        let held = if has_copy {
            counts.pods.min(state.allowance)
        } else {
            0
        };
        allocation
            .grants
            .entry(cluster.clone())
            .or_insert(BudgetGrant {
                held,
                ..BudgetGrant::default()
            });
    }
    allocation
}

/// Gathers what `lend` needs to know about the budget `key`, for the clusters that have it in
/// `next`.
fn budget_state(
    input: &AdvanceInput<'_>,
    target: &Target,
    next: &Assignments,
    key: &ObjectKey,
    budget: &DisruptionBudget,
) -> BudgetState {
    let mut clusters = BTreeMap::new();
    for (cluster, assignment) in &next.clusters {
        if has_object(next, assignment, key) {
            clusters.insert(
                cluster.clone(),
                cluster_budget(input, cluster, assignment, key, budget),
            );
        }
    }
    let wanted_pods: u64 = budget
        .workloads
        .iter()
        .filter_map(|workload| target.workloads.get(workload))
        .map(|workload| workload.placed() + u64::from(workload.unplaced))
        .sum();
    // The pods of a workload that a rollout has yet to give to a cluster count as unplaced too.
    let assigned_pods: u64 = clusters
        .values()
        .map(|counts| counts.pods - counts.surplus)
        .sum();
    BudgetState {
        allowance: budget.limit.allowance(wanted_pods),
        unplaced: wanted_pods.saturating_sub(assigned_pods),
        clusters,
        rotate: input.policy.disruptions.rotate.unwrap_or(true),
        now: input.now,
    }
}

/// Counts the pods that the budget `key` covers in one cluster, which is to get `assignment`.
fn cluster_budget(
    input: &AdvanceInput<'_>,
    cluster: &ClusterName,
    assignment: &Assignment,
    key: &ObjectKey,
    budget: &DisruptionBudget,
) -> ClusterBudget {
    let pods = covered_pods(budget, assignment);
    let surplus = budget
        .workloads
        .iter()
        .filter_map(|workload| assignment.workloads.get(workload))
        .map(|count| u64::from(count.assigned.saturating_sub(count.target)))
        .sum();

    let status = input
        .progress
        .get(cluster)
        .and_then(|progress| progress.budgets.get(key));
    let unhealthy = status.map(|status| {
        let expected = match budget.limit {
            // For `maxUnavailable` the member goes by its own count of expected pods, which
            // includes the pods of other applications that the selector matches.
            BudgetLimit::MaxUnavailable(_) => pods.max(status.expected.into()),
            BudgetLimit::MinAvailable(_) => pods,
        };
        expected.saturating_sub(status.healthy.into())
    });

    let written = assigned_fields(input.present, cluster, key);
    let confirmed = match (status, written) {
        (Some(status), Some(written)) => status.stamp == Some(written.stamp),
        _ => false,
    };

    let [_, min_available] = BudgetLimit::FIELDS;
    let has_min_available = written.is_some_and(|written| written.spec.contains_key(min_available));
    let unprotected = match input.present.clusters.get(cluster) {
        Some(previous) if has_min_available => pods.saturating_sub(covered_pods(budget, previous)),
        _ => 0,
    };

    ClusterBudget {
        pods,
        surplus,
        unhealthy,
        confirmed,
        draining: (input.draining)(cluster, key, budget),
        unprotected,
        paused: assignment.sync_options.paused,
    }
}

/// Adds up the assigned replicas of the workloads that the budget selects.
fn covered_pods(budget: &DisruptionBudget, assignment: &Assignment) -> u64 {
    budget
        .workloads
        .iter()
        .filter_map(|workload| assignment.assigned(workload))
        .map(u64::from)
        .sum()
}

/// Returns the fields that the cluster's copy of the budget `key` is assigned.
fn assigned_fields<'a>(
    assignments: &'a Assignments,
    cluster: &ClusterName,
    key: &ObjectKey,
) -> Option<&'a DividedFields> {
    assignments.clusters.get(cluster)?.divided_fields.get(key)
}

fn has_object(assignments: &Assignments, assignment: &Assignment, key: &ObjectKey) -> bool {
    assignments
        .objects(assignment)
        .any(|entry| entry.object.key == *key)
}
