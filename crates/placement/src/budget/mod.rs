//! One disruption budget for the whole fleet.
//!
//! Each member enforces its share with its own PodDisruptionBudget, so nothing is asked of Skerry at an eviction. This
//! module keeps the accounts and writes the shares into assignments; `lend` decides them.

mod lend;
#[cfg(test)]
mod simulation;

use std::collections::BTreeMap;

use lend::{BudgetState, ClusterBudget, lend};
use skerry_model::{
    ClusterName, ObjectKey, Serial,
    assignment::{Assignment, Assignments},
    budget::{BudgetGrant, BudgetLimit, DisruptionBudget},
    decision::Target,
};

use crate::{AdvanceInput, advance::numbers::stamped};

pub(crate) fn settle(situation: &AdvanceInput<'_>, next: &mut Assignments, fresh: Serial) {
    let Some(target) = situation.target else {
        return keep(situation.present, next);
    };
    for (key, budget) in &target.budgets {
        let books = books(situation, target, next, key, budget);
        let mut lending = situation
            .present
            .budgets
            .get(key)
            .cloned()
            .unwrap_or_default();
        for (name, account) in &books.clusters {
            // A copy that was not lent may allow anything, until its share is seen to be in force.
            let copied = situation
                .present
                .clusters
                .get(name)
                .is_some_and(|before| holds(situation.present, before, key));
            let held = if copied {
                account.pods.min(books.allowance)
            } else {
                0
            };
            lending.grants.entry(name.clone()).or_insert(BudgetGrant {
                held,
                ..BudgetGrant::default()
            });
        }
        let lending = lend(&books, &lending);
        for (name, loan) in &lending.grants {
            let before = situation
                .present
                .clusters
                .get(name)
                .and_then(|before| before.divided_fields.get(key));
            let numbers = stamped(
                [budget
                    .limit
                    .member_field(loan.share, books.clusters[name].pods)],
                before,
                fresh,
            );
            next.serial = next.serial.max(numbers.stamp);
            next.clusters
                .entry(name.clone())
                .and_modify(|it| _ = it.divided_fields.insert(key.clone(), numbers));
        }
        next.budgets.insert(key.clone(), lending);
    }
}

/// While an application is being deleted, the shares stay as they were. If its objects are left behind, the reconciler
/// goes by them to leave each cluster a budget that lets it drain.
fn keep(present: &Assignments, next: &mut Assignments) {
    for (key, lending) in &present.budgets {
        for (name, assignment) in &mut next.clusters {
            let Some(numbers) = present
                .clusters
                .get(name)
                .and_then(|before| before.divided_fields.get(key))
            else {
                continue;
            };
            assignment
                .divided_fields
                .insert(key.clone(), numbers.clone());
            next.budgets
                .entry(key.clone())
                .or_insert_with(|| lending.clone());
        }
    }
}

fn holds(assignments: &Assignments, assignment: &Assignment, key: &ObjectKey) -> bool {
    assignments
        .objects(assignment)
        .any(|entry| entry.object.key == *key)
}

fn books(
    situation: &AdvanceInput<'_>,
    target: &Target,
    next: &Assignments,
    key: &ObjectKey,
    budget: &DisruptionBudget,
) -> BudgetState {
    let account = |name: &ClusterName, assignment: &Assignment| {
        let counts = || {
            budget
                .workloads
                .iter()
                .filter_map(|workload| assignment.workloads.get(workload))
        };
        let size = |it: &Assignment| {
            budget
                .workloads
                .iter()
                .filter_map(|key| it.assigned(key))
                .map(u64::from)
                .sum::<u64>()
        };
        let (pods, before) = (size(assignment), situation.present.clusters.get(name));
        let census = situation
            .progress
            .get(name)
            .and_then(|progress| progress.budgets.get(key));
        let written = before.and_then(|before| before.divided_fields.get(key));
        let has_floor =
            written.is_some_and(|written| written.spec.contains_key(BudgetLimit::FIELDS[1]));
        ClusterBudget {
            pods,
            surplus: counts()
                .map(|count| u64::from(count.assigned.saturating_sub(count.target)))
                .sum(),
            unhealthy: census.map(|census| match budget.limit {
                // Here the member goes by its own count, which takes in pods of other applications.
                BudgetLimit::MaxUnavailable(_) => pods
                    .max(census.expected.into())
                    .saturating_sub(census.healthy.into()),
                BudgetLimit::MinAvailable(_) => pods.saturating_sub(census.healthy.into()),
            }),
            confirmed: census
                .zip(written)
                .is_some_and(|(census, written)| census.stamp == Some(written.stamp)),
            draining: (situation.draining)(name, key, budget),
            loosened: before
                .filter(|_| has_floor)
                .map_or(0, |before| pods.saturating_sub(size(before))),
            paused: assignment.sync_options.paused,
        }
    };
    let holders = next
        .clusters
        .iter()
        .filter(|(_, assignment)| holds(next, assignment, key));
    let shares = || {
        budget
            .workloads
            .iter()
            .filter_map(|workload| target.workloads.get(workload))
    };
    let total = shares()
        .map(|share| share.placed() + u64::from(share.unplaced))
        .sum::<u64>();
    let accounts = BTreeMap::from_iter(
        holders.map(|(name, assignment)| (name.clone(), account(name, assignment))),
    );
    // A workload that a rollout has yet to bring to a cluster is as absent as one that has no place.
    let unplaced = total.saturating_sub(accounts.values().map(|it| it.pods - it.surplus).sum());
    BudgetState {
        allowance: budget.limit.allowance(total),
        unplaced,
        clusters: accounts,
        rotate: situation.policy.disruptions.rotate.unwrap_or(true),
        now: situation.now,
    }
}
