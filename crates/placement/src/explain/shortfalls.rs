//! Lists the shortfalls of a target: what the policy asks for and the target does not give.
//!
//! Shortfalls are stored with the placement, so their text leaves out whatever changes from moment
//! to moment, such as how much room there is.
//!
//! The *target* has the clusters and replica counts that one scheduling cycle chose for an
//! application. *Room* is how many replicas fit in a cluster, and a *home* is a cluster that a
//! workload cannot leave.

use skerry_model::{
    plan::explanation::{Explanation, Rule},
    text,
};

use super::{group_shortfalls::GroupReport, pinned};
use crate::schedule::{GroupOutcome, SchedulingCycle};

/// The shortfalls of a cycle that has run. `outcomes` has what was chosen for each of its groups.
pub(crate) fn shortfalls(
    cycle: &SchedulingCycle<'_>,
    outcomes: &[GroupOutcome],
    explanation: &Explanation,
) -> Vec<String> {
    let used = cycle.target.clusters.len();
    if used == 0 {
        return nothing_placed(cycle, explanation);
    }
    let report_on = |outcome| GroupReport {
        cycle,
        outcome,
        explanation,
    };
    let mut shortfalls = pinned::lost_data(cycle);
    for outcome in outcomes {
        report_on(outcome).add_shortfalls(&mut shortfalls);
    }
    let wanted = cycle.policy.clusters.count.min as usize;
    if used < wanted {
        let limit = outcomes
            .first()
            .and_then(|outcome| report_on(outcome).cluster_limit());
        shortfalls.push(format!(
            "count.min is {wanted}, and it is in {}: {}{}",
            text::count(used, "cluster"),
            limit.unwrap_or_default(),
            explanation.summary()
        ));
    }
    for candidate in &cycle.candidates {
        if candidate.forbidden && cycle.target.clusters.contains(candidate.name()) {
            shortfalls.push(pinned::stays_in_forbidden(cycle, candidate));
        }
    }
    shortfalls
}

/// The shortfalls of an application that got no cluster at all.
fn nothing_placed(cycle: &SchedulingCycle<'_>, explanation: &Explanation) -> Vec<String> {
    let mut shortfalls = Vec::new();
    for workload in &cycle.workloads {
        if let Some(home) = workload.home() {
            shortfalls.push(pinned::lost_home(cycle, workload.key(), home));
        }
    }
    shortfalls.extend(pinned::lost_data(cycle));
    // If some cluster was eligible, a lost home is the whole reason, and has been given already.
    let has_eligible_cluster = explanation.count_by_rule().contains_key(&Rule::NotNeeded);
    if shortfalls.is_empty() || !has_eligible_cluster {
        shortfalls.push(format!(
            "no cluster can take it: {}{}",
            explanation.summary(),
            nearest_miss(explanation).unwrap_or_default()
        ));
    }
    shortfalls
}

/// Quotes, in parentheses, the verdict of the cluster that passed the most rules before it failed.
fn nearest_miss(explanation: &Explanation) -> Option<String> {
    // `max_by_key` takes the last of equals, so the order is reversed to take the first.
    let verdicts = explanation.verdicts.iter().rev();
    let verdict = verdicts.max_by_key(|verdict| verdict.rule)?;
    Some(format!(
        " ({}: {})",
        verdict.clusters.first()?,
        verdict.message
    ))
}
