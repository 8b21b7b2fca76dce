//! Works out what each cluster can offer one workload, from the estimate of its room, the policy's
//! preferences, and the replicas that are there already.
//!
//! *Room* is how many replicas fit in the cluster now. An *elastic* cluster has a node autoscaler,
//! so it may be given more than its room. Replicas are *stuck* if their pods have stayed
//! unschedulable or unready for too long. A workload's *home* is a cluster that it cannot leave.

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock},
};

use skerry_estimate::{ClusterScore, Estimate, Room, UNLIMITED, score_clusters};
use skerry_model::{
    ClusterName,
    plan::{
        explanation::{Rule, WorkloadDetail},
        sharing::Preempted,
    },
    spec::policy::{Preference, Strategy},
};

use super::{
    cycle::{CandidateCluster, ClusterIndex, SchedulingCycle, WorkloadIndex},
    strategy,
    stuck_pods::StuckPods,
    workload_policy::WorkloadPolicy,
};
use crate::select::Offer;

/// All the clusters in which no node was ruled out share this map.
static NO_REJECTED_NODES: LazyLock<Arc<BTreeMap<String, u32>>> = LazyLock::new(Arc::default);

/// What one cluster can take of one workload, with what is needed to explain that.
pub(super) struct ClusterOffer {
    /// The numbers that selection works with.
    pub offer: Offer,
    /// The most replicas that the policy allows there.
    pub max_by_policy: u64,
    /// The fewest replicas that it makes sense to start there.
    pub min_useful: u64,
    /// Whether some node would take a pod if it were empty.
    pub has_suitable_node: bool,
    /// What a pod needs that no node could give, even if it were empty.
    pub unmet_need: Option<Arc<str>>,
    pub stuck_pods: StuckPods,
    /// The entry for the explanation. Its `replicas` are filled in once they are chosen.
    pub detail: WorkloadDetail,
}

/// How many replicas a cluster can take, before the policy's maximum is applied.
struct Capacity {
    /// How many fit now.
    room: u64,
    /// How many it may be given, which can be more than fit now.
    limit: u64,
    /// What keeps `room` below what the nodes could take. It may be empty.
    limited_by: String,
}

impl Capacity {
    /// The replicas that a cluster has already always count as fitting, unless they are stuck.
    fn of(
        candidate: &CandidateCluster<'_>,
        estimated: &Room,
        workload: &WorkloadPolicy<'_>,
        stuck: StuckPods,
    ) -> Self {
        let current = workload.previous_replicas(candidate.name());
        let mut room = estimated.replicas.max(current);
        let mut limit = room;
        if candidate.blocked_by.is_some() {
            // The cluster takes nothing new. But a workload that is new to the application, or is
            // back from 0, gets one replica so that it can join the others. One that is absent for
            // lack of room does not, since that replica would take another application's.
            let lacked_room = workload.previous.unplaced > 0
                || workload.previous.preempted.contains_key(candidate.name());
            room = if lacked_room { current } else { current.max(1) };
            limit = room;
        } else if candidate.cluster().spec.elastic {
            limit = estimated.elastic_replicas.max(current);
        }
        if let Some(cap) = stuck.cap
            && u64::from(cap.replicas) < limit
        {
            // Stuck replicas may stay if they have nowhere else to go.
            return Self {
                room: room.min(cap.replicas.into()),
                limit: current.max(cap.replicas.into()),
                limited_by: format!("pods that stayed {}", cap.symptom()),
            };
        }
        Self {
            room,
            limit,
            limited_by: estimated.limited_by.clone(),
        }
    }
}

impl SchedulingCycle<'_> {
    /// The offers of these clusters for a workload, in their order.
    pub(super) fn offers(
        &self,
        index: WorkloadIndex,
        clusters: &[ClusterIndex],
    ) -> Vec<ClusterOffer> {
        let workload = &self.workloads[index];
        let candidates: Vec<&CandidateCluster<'_>> = clusters
            .iter()
            .map(|&cluster| &self.candidates[cluster])
            .collect();
        let mut service = None;
        if self.estimator.subject.uses_service_anti_affinity() {
            service = self
                .estimator
                .first_service(clusters.iter().copied(), index);
        }
        let mut estimates = Vec::with_capacity(clusters.len());
        for (&cluster, candidate) in clusters.iter().zip(&candidates) {
            let estimate = self.estimator.estimate(cluster, index, service.clone());
            estimates.push((candidate.cluster(), estimate));
        }
        let scores = score_clusters(self.input.profile, &estimates);

        let mut offers = Vec::with_capacity(candidates.len());
        for ((&cluster, (_, estimate)), score) in clusters.iter().zip(&estimates).zip(scores) {
            offers.push(self.offer(index, cluster, estimate, score));
        }
        match workload.strategy {
            Strategy::Capacity => strategy::weigh_by_room(&mut offers),
            Strategy::KubeFed => strategy::follow_kubefed(workload, &candidates, &mut offers),
            _ => {}
        }
        offers
    }

    fn offer(
        &self,
        index: WorkloadIndex,
        cluster_index: ClusterIndex,
        estimate: &Estimate,
        score: ClusterScore,
    ) -> ClusterOffer {
        let workload = &self.workloads[index];
        let candidate = &self.candidates[cluster_index];
        let cluster = candidate.cluster();
        let preference = workload.preference(cluster);
        let weight = preference.map_or(0, Preference::weight);
        let min = self.min_replicas(workload, candidate);
        let max = max_by_policy(workload, &cluster.name, preference, min);
        let current = workload.previous_replicas(&cluster.name);
        let stuck_pods = self.find_stuck_pods(index, cluster_index);
        let mut capacity = Capacity::of(candidate, &estimate.room, workload, stuck_pods);
        // The winner's room is on the nodes of the preempted pods. If the victim grew while those
        // still ran, they would stay.
        if let Some(preempted) = workload.previous.preempted.get(&cluster.name)
            && (Preempted::SETTLING.after(preempted.time) > self.input.now
                || u64::from(self.estimator.count_pods(cluster_index, index).running) > current)
        {
            capacity = Capacity {
                room: capacity.room.min(current),
                limit: current,
                limited_by: format!("its preemption by {}", preempted.winner),
            };
        }

        let offer = Offer {
            current: if workload.divides_afresh { 0 } else { current },
            weight,
            min,
            room: capacity.room.min(max),
            limit: capacity.limit.min(max),
            has_stuck_pods: stuck_pods.cap.is_some(),
            rank: 0,
        };
        let rejected_nodes = estimate.rejected_nodes.as_ref();
        let detail = WorkloadDetail {
            workload: workload.key().clone(),
            replicas: 0,
            room: (capacity.room < UNLIMITED).then_some(capacity.room as u32),
            weight,
            score: score.total,
            scores: score.by_priority,
            nodes: estimate.node_count,
            rejected_nodes: rejected_nodes.unwrap_or_else(|| &NO_REJECTED_NODES).clone(),
            limit: capacity.limited_by,
        };
        // A node autoscaler may add larger nodes than any that the cluster has now.
        let unmet_need = if cluster.spec.elastic {
            None
        } else {
            estimate.room.unmet_need.clone()
        };
        ClusterOffer {
            offer,
            max_by_policy: max,
            min_useful: if workload.is_indivisible() {
                workload.total().min(max)
            } else {
                1
            },
            has_suitable_node: estimate.room.has_suitable_node && unmet_need.is_none(),
            unmet_need,
            stuck_pods,
            detail,
        }
    }

    fn find_stuck_pods(&self, index: WorkloadIndex, cluster: ClusterIndex) -> StuckPods {
        let candidate = &self.candidates[cluster];
        // The pods of a cluster that is not ready, or cannot be read, may have started since.
        if let Some(reason) = &candidate.blocked_by
            && matches!(reason.rule, Rule::NotReady | Rule::Unknown)
        {
            return StuckPods::default();
        }
        StuckPods::find(
            &self.workloads[index],
            candidate.cluster(),
            || self.estimator.count_pods(cluster, index),
            self.policy,
            self.input.now,
        )
    }

    /// The fewest replicas of a workload that the preferences ask for in a cluster.
    pub fn min_replicas(
        &self,
        workload: &WorkloadPolicy<'_>,
        candidate: &CandidateCluster<'_>,
    ) -> u64 {
        let Some(preference) = workload.preference(candidate.cluster()) else {
            return 0;
        };
        // A minimum applies in a fallback or a farther cluster only if the preference names that
        // cluster.
        let applies = candidate.tier == self.best_tier || !preference.clusters.names.is_empty();
        if workload.runs_whole || !applies {
            return 0;
        }
        u64::from(preference.min).min(workload.total())
    }
}

/// The most replicas of a workload that the policy allows in a cluster. `preference` and `min` are
/// those for that cluster.
fn max_by_policy(
    workload: &WorkloadPolicy<'_>,
    cluster: &ClusterName,
    preference: Option<&Preference>,
    min: u64,
) -> u64 {
    if let Some(home) = workload.home() {
        return if home == cluster { UNLIMITED } else { 0 };
    }
    let Some(preference) = preference else {
        return 0;
    };
    // A cluster of weight 0 gets only its minimum, but KubeFed lets it keep what it runs.
    let max = if preference.weight() == 0 && workload.strategy != Strategy::KubeFed {
        min
    } else {
        preference.max.map_or(UNLIMITED, u64::from)
    };
    if workload.runs_whole && max < workload.total() {
        return 0;
    }
    max
}
