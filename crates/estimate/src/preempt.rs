//! Chooses the replicas to preempt in one cluster.
//!
//! A *reservation* lists the replicas that one application has been given in the cluster, and says
//! how many of them may be preempted. A *victim* is a workload that gives some up, and the *winner*
//! is the application that gets their room. The winner's [`Access`] lists the preemptions that it
//! already counts on.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc};

use skerry_model::{
    AppId,
    inventory::LivePod,
    plan::{
        sharing::{Access, Victim},
        workload::Workload,
    },
};

use crate::{cluster_state::ClusterState, inventory::Inventory, requests::NonZeroRequests};

/// Returns the victims that must go for the winner's replicas to fit, each giving up as few as it
/// can. `fits` says whether they fit once some victims have gone. As in Kueue, victims are taken in
/// order until that is so, and then each is spared as far as possible.
pub(crate) fn find_victims(
    candidates: &[Victim],
    fits: impl Fn(&[Victim]) -> bool,
) -> Option<Vec<Victim>> {
    if !fits(candidates) {
        return None;
    }
    let enough = least(candidates.len() as u32, |count| {
        fits(&candidates[..count as usize])
    });
    let mut victims = candidates[..enough as usize].to_vec();
    for index in (0..victims.len()).rev() {
        let whole = victims[index].clone();
        let taking = |taken: u32| Victim {
            kept: whole.kept + whole.taken - taken,
            taken,
            ..whole.clone()
        };
        let taken = least(whole.taken, |taken| {
            let mut trial = victims.clone();
            trial[index] = taking(taken);
            fits(&trial)
        });
        victims[index] = taking(taken);
    }
    victims.retain(|victim| victim.taken > 0);
    Some(victims)
}

/// The least number up to `most` that is enough, given that `most` is.
fn least(most: u32, is_enough: impl Fn(u32) -> bool) -> u32 {
    let mut low = 0;
    let mut high = most;
    while low < high {
        let middle = low + (high - low) / 2;
        if is_enough(middle) {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    high
}

/// How many replicas of `owner`'s reserved workload stay after the preemptions in `access`.
pub(crate) fn kept_replicas(access: &Access, owner: &AppId, workload: &Workload) -> u32 {
    let mut kept = workload.replicas;
    if access.preempts_all {
        kept = kept.saturating_sub(workload.sharing.preemptible);
    }
    for victim in &access.victims {
        if victim.application == *owner && victim.workload == workload.key {
            kept = kept.min(victim.kept);
        }
    }
    kept
}

/// A workload's running pods, with the one that a ReplicaSet would delete first at the end: it
/// prefers pods on the nodes that have the most of them, and then the newest.
pub(crate) fn in_order_of_keeping<'a>(
    inventory: &'a Inventory,
    workload: &'a Workload,
) -> Vec<&'a Arc<LivePod>> {
    let running = inventory.pods_of(workload).filter(|pod| pod.is_running());
    let mut pods: Vec<&Arc<LivePod>> = running.collect();
    let mut pods_on_node: BTreeMap<&str, u32> = BTreeMap::new();
    for pod in &pods {
        *pods_on_node.entry(&pod.node).or_default() += 1;
    }
    pods.sort_by_key(|pod| (pods_on_node[&*pod.node], pod.created));
    pods
}

impl ClusterState {
    pub(crate) fn has_preemptible(&self) -> bool {
        let mut workloads = self.reservations().values().flatten();
        workloads.any(|workload| workload.sharing.preemptible > 0)
    }

    /// The other applications' workloads that have preemptible replicas left, each listed as losing
    /// all of those. The largest pods come first, so that few have to go.
    pub(crate) fn possible_victims(&self, winner: &AppId, access: &Access) -> Vec<Victim> {
        let mut found = Vec::new();
        for (application, reservation) in self.reservations() {
            for workload in reservation {
                let preemptible = workload.sharing.preemptible;
                let not_preemptible = workload.replicas.saturating_sub(preemptible);
                let remaining = kept_replicas(access, application, workload);
                let taken = remaining.saturating_sub(not_preemptible);
                if taken == 0 || application == winner {
                    continue;
                }
                let victim = Victim {
                    application: application.clone(),
                    workload: workload.key.clone(),
                    kept: not_preemptible,
                    taken,
                };
                found.push((NonZeroRequests::of(&workload.pod), victim));
            }
        }
        found.sort_by_key(|(size, _)| Reverse(*size));
        found.into_iter().map(|(_, victim)| victim).collect()
    }
}
