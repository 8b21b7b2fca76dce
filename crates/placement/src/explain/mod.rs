//! Puts the result of a scheduling cycle into words: a verdict for each cluster, notes on the
//! decision as a whole, and a shortfall for each part of the policy that is not met.
//!
//! A *scheduling cycle* is one pass that places all of an application's workloads. A *verdict* says
//! why a cluster was or was not chosen.

mod group_shortfalls;
mod notes;
mod pinned;
mod shortfalls;
mod verdicts;

pub(crate) use shortfalls::shortfalls;
use skerry_model::plan::explanation::{Explanation, Rule};

use crate::schedule::{ExcludedCluster, SchedulingCycle};

/// Builds the explanation of a cycle that has run. It moves the notes and the clusters' details out
/// of the cycle, so it can be called only once.
pub(crate) fn take_explanation(cycle: &mut SchedulingCycle<'_>) -> Explanation {
    let notes = notes::take_notes(cycle);
    Explanation::new(notes, verdicts::take_verdicts(cycle))
}

/// Whether every cluster that the policy allows serves one of the application's kinds only under
/// another API version. If so, nothing can be placed until a manifest changes.
pub(crate) fn needs_manifest_change(cycle: &SchedulingCycle<'_>) -> bool {
    if !cycle.candidates.is_empty() {
        return false;
    }
    let serves_another_version = |excluded: &ExcludedCluster<'_>| {
        let inventory = excluded.snapshot.inventory();
        let is_replaced =
            |kind| !inventory.serves(kind) && inventory.alternative_version(kind).is_some();
        let mut kinds = cycle.input.contents.kinds.keys();
        excluded.reason.rule == Rule::Kinds && kinds.any(is_replaced)
    };
    let excluded = cycle.excluded.iter();
    let allowed_by_policy: Vec<&ExcludedCluster<'_>> = excluded
        .filter(|excluded| excluded.reason.is_about_cluster_state())
        .collect();
    !allowed_by_policy.is_empty() && allowed_by_policy.into_iter().all(serves_another_version)
}
