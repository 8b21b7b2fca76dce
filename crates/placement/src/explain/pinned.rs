//! Words the shortfalls of objects that cannot move: their cluster is gone, or the policy no longer
//! allows it. Each says how the user can let the object leave.
//!
//! A *shortfall* is a message about something that the policy asks for and the fleet cannot give.
//! An object that may hold data is *pinned* to its cluster, which is called its *home*.

use skerry_kinds::contents::stateful::advice;
use skerry_model::{ClusterName, ObjectKey, text};

use crate::schedule::{CandidateCluster, SchedulingCycle};

/// How many custom resources whose clusters are gone get a shortfall of their own.
const MAX_LOST_DATA_SHORTFALLS: usize = 3;

/// The shortfall of an object whose home cluster cannot take it.
pub(super) fn lost_home(
    cycle: &SchedulingCycle<'_>,
    key: &ObjectKey,
    home: &ClusterName,
) -> String {
    format!(
        "{} belongs in {home}, which cannot take it; to start it elsewhere without its data, {}",
        key.label(),
        how_to_unpin(cycle, &[key])
    )
}

/// The shortfalls of the custom resources all of whose clusters have left the fleet.
pub(super) fn lost_data(cycle: &SchedulingCycle<'_>) -> Vec<String> {
    let mut shortfalls = Vec::new();
    for pinned in &cycle.pinned_data {
        let Some(home) = pinned.clusters.first() else {
            continue;
        };
        let clusters = cycle
            .target
            .data_clusters
            .get(pinned.key)
            .unwrap_or(&pinned.clusters);
        if !clusters.iter().any(|name| cycle.is_candidate(name)) {
            shortfalls.push(lost_home(cycle, pinned.key, home));
        }
    }
    shortfalls.truncate(MAX_LOST_DATA_SHORTFALLS);
    shortfalls
}

/// The shortfall of a cluster that the policy rules out, and that pinned objects stay in.
pub(super) fn stays_in_forbidden(
    cycle: &SchedulingCycle<'_>,
    candidate: &CandidateCluster<'_>,
) -> String {
    let name = candidate.name();
    let pinned = cycle.objects_pinned_to(name);
    let objects = text::list_up_to(pinned.iter().map(|key| key.label()), 3);
    let why_forbidden = match &candidate.blocked_by {
        Some(reason) => reason.message.as_str(),
        None => "",
    };
    format!(
        "{objects} stays in {name} although {why_forbidden}; to let it leave, {}",
        how_to_unpin(cycle, &pinned)
    )
}

/// Tells the user how to let these objects leave their cluster.
fn how_to_unpin(cycle: &SchedulingCycle<'_>, keys: &[&ObjectKey]) -> String {
    let presumed_stateful = &cycle.input.contents.presumed_stateful;
    match keys.iter().find(|key| presumed_stateful.contains(key)) {
        Some(key) => format!("mark it movable, or, {}", advice(key)),
        None => "mark it movable".into(),
    }
}
