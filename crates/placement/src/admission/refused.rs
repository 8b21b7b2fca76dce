//! Plans an application that its namespace's quota or grant refuses even at its present size.
//!
//! What runs stays, and may still shrink, drain and fail over. A *target* has each workload's replica
//! count in each cluster, and its *charge* is what that counts against the quota.

use skerry_model::plan::{contents::Contents, decision::Target};

use super::{
    Attempt,
    charge::most_per_pod,
    size::{Size, most_replicas},
};
use crate::{
    decide::Decider,
    plan::{PlaceInput, Plan},
    transcript::Unanswered,
};

/// `attempt` is the refused plan, for the latest revision at the present size.
pub(super) fn keep_what_runs(
    mut attempt: Attempt,
    input: &PlaceInput<'_>,
    decider: &mut Decider<'_>,
) -> Result<Attempt, Unanswered> {
    let previous = input.previous;
    // An application whose move is blocked has no cluster in its target either, but still runs.
    if previous.clusters.is_empty() && previous.unplaced() == 0 {
        attempt.plan = Plan::default();
        attempt.measured.charge.clear();
        attempt.measured.pods.clear();
        attempt.is_unavoidable = true;
        return Ok(attempt);
    }

    let quota = input.tenancy.quota.as_ref();
    let own_charge = quota.and_then(|quota| quota.own.clone());
    // A new quota counts what it finds, since it cannot tell which revision that is.
    let is_first_count = quota.is_some() && own_charge.is_none();
    let is_revision_blocked = input.tenancy.has_new_revision && !is_first_count;
    let mut contents = input.contents.clone();
    if is_revision_blocked {
        put_back_admitted_pods(&mut contents, input);
    }
    let running = PlaceInput {
        contents: &contents,
        ..*input
    };
    if is_revision_blocked {
        attempt = Attempt::at(Size::present(&running), &running, decider)?;
    }

    let must_move = leaves_a_closed_cluster(&attempt.plan.target, input, decider);
    if must_move && adds_replicas(&attempt, previous) {
        let size = attempt.size.without_new_copies(&running);
        attempt = Attempt::at(size, &running, decider)?;
    }
    let target = &attempt.plan.target;
    // A charge can rise through no choice of the user's, as when a DaemonSet's cluster gains nodes.
    let is_harmless = if is_revision_blocked {
        target.clusters.is_subset(&previous.clusters)
    } else {
        target.has_same_placement(previous) || attempt.excess(input).is_none()
    };
    let is_accepted = must_move || (is_harmless && !adds_replicas(&attempt, previous));

    if !is_accepted {
        attempt.plan.preemptions.clear();
        attempt.plan.target = Target {
            shortfalls: Vec::new(),
            advice: String::new(),
            ..previous.clone()
        };
    }
    attempt.plan.target.is_revision_blocked = is_revision_blocked;
    if (is_revision_blocked || !is_accepted)
        && let Some(own_charge) = own_charge
    {
        attempt.measured.charge = own_charge;
        attempt.measured.pods = previous.admitted_pods.clone();
    }
    attempt.is_unavoidable = true;
    Ok(attempt)
}

/// Gives the latest revision's contents the workloads and the pod sizes that the clusters run.
fn put_back_admitted_pods(contents: &mut Contents, input: &PlaceInput<'_>) {
    let previous = input.previous;
    contents
        .workloads
        .retain(|workload| previous.workloads.contains_key(&workload.key));
    for workload in &mut contents.workloads {
        if let Some(admitted) = previous.admitted_pods.get(&workload.key)
            && most_per_pod(input, workload) != admitted.charge
        {
            workload.pod = admitted.pod.clone();
            workload.overridden = Default::default();
        }
    }
}

/// Whether the target leaves a cluster for a reason that is not the namespace's own: the cluster is
/// gone, unreachable, drained, or no longer granted. An unreachable one need not count as lost yet,
/// so that a quota does not stop a user from moving out of it by hand.
fn leaves_a_closed_cluster(target: &Target, input: &PlaceInput<'_>, decider: &Decider<'_>) -> bool {
    let grant = input.tenancy.grant.as_ref();
    for name in input.previous.clusters.difference(&target.clusters) {
        let Some(snapshot) = decider.fleet.snapshots.get(name) else {
            return true;
        };
        let cluster = &snapshot.cluster;
        if !cluster.health.ready
            || cluster.no_execute_taints().next().is_some()
            || grant.is_some_and(|grant| !grant.clusters.matches(cluster))
        {
            return true;
        }
    }
    false
}

fn adds_replicas(attempt: &Attempt, previous: &Target) -> bool {
    for (key, workload) in &attempt.plan.target.workloads {
        let overlap = attempt.contents.overlap.get(key).copied().unwrap_or(0);
        let replicas = most_replicas(workload).saturating_sub(overlap.into());
        if replicas > previous.workloads.get(key).map_or(0, most_replicas) {
            return true;
        }
    }
    false
}
