//! Places one group of workloads that go to the same clusters: collects the clusters' offers, ranks
//! the clusters, has them selected, and records the result.
//!
//! Here a *member* is one of the group's workloads. An *offer* says how many replicas of one
//! workload a cluster can take. The result goes in the *target*, which has the application's
//! clusters and replica counts.

use std::collections::BTreeSet;

use skerry_model::ClusterName;

use super::{
    cycle::{ClusterIndex, SchedulingCycle, WorkloadIndex},
    offer::ClusterOffer,
    rank::Rank,
    record::ClusterResult,
};
use crate::select::{Choice, Problem};

/// Workloads that go to the same clusters.
pub(super) struct WorkloadGroup {
    /// It is empty when clusters are chosen for an application with nothing to run.
    pub members: Vec<WorkloadIndex>,
    /// Whether the rest of the application follows this group to its clusters.
    pub leads: bool,
    /// If set, the group may use only these clusters.
    pub confined_to: Option<BTreeSet<ClusterName>>,
    /// Whether it may stay in those clusters even though the policy rules them out.
    pub may_stay_in_forbidden: bool,
    /// Whether it goes to one cluster only, for the sake of an object that may hold data.
    pub needs_single_cluster: bool,
}

impl WorkloadGroup {
    /// A group with no special constraints.
    pub fn of(members: Vec<WorkloadIndex>) -> Self {
        Self {
            members,
            leads: false,
            confined_to: None,
            may_stay_in_forbidden: false,
            needs_single_cluster: false,
        }
    }

    /// Whether a cluster is among those that the group is confined to, if it is confined.
    pub fn may_use(&self, cluster: &ClusterName) -> bool {
        let confined_to = self.confined_to.as_ref();
        confined_to.is_none_or(|clusters| clusters.contains(cluster))
    }
}

/// What one cluster offers to a group.
#[derive(Default)]
pub(super) struct GroupOffer {
    pub cluster: ClusterIndex,
    /// One for each member of the group.
    pub offers: Vec<ClusterOffer>,
}

/// What was chosen for a group. It is kept in order to tell where the group falls short.
pub(crate) struct GroupOutcome {
    /// The workload of each of the problem's demands.
    pub members: Vec<WorkloadIndex>,
    /// The cluster of each of the problem's candidates.
    pub clusters: Vec<ClusterIndex>,
    pub problem: Problem,
    pub choice: Choice,
}

impl SchedulingCycle<'_> {
    /// Chooses the clusters for a group, and enters its workloads in the target.
    pub(super) fn place_group(&mut self, group: WorkloadGroup) -> GroupOutcome {
        let offers = self.collect_offers(&group);
        let mut offers = self.sort_by_rank(&group.members, offers);
        self.rank_for_each_member(&group.members, &mut offers);
        let clusters: Vec<ClusterIndex> = offers.iter().map(|offer| offer.cluster).collect();

        let mut problem = self.build_problem(&group, &offers);
        let choice = self.solve_in_shared_room(&mut problem, &group.members, &clusters);
        for &chosen in &choice.set {
            let name = self.candidates[clusters[chosen]].name();
            self.target.clusters.insert(name.clone());
        }
        // The members are taken from the last, so that their offers can be popped.
        for (member, &workload) in group.members.iter().enumerate().rev() {
            let mut results = Vec::with_capacity(offers.len());
            for (candidate, group_offer) in offers.iter_mut().enumerate() {
                if let Some(offer) = group_offer.offers.pop() {
                    results.push(ClusterResult {
                        cluster: group_offer.cluster,
                        offer,
                        replicas: choice.count(member, candidate),
                    });
                }
            }
            self.record(workload, results);
        }
        GroupOutcome {
            members: group.members,
            clusters,
            problem,
            choice,
        }
    }

    /// The offers of the clusters that a group may use, in order of name.
    fn collect_offers(&self, group: &WorkloadGroup) -> Vec<GroupOffer> {
        let is_open = |&cluster: &ClusterIndex| {
            let candidate = &self.candidates[cluster];
            let is_permitted = !candidate.forbidden
                || group.may_stay_in_forbidden
                || self.is_home_of_any(candidate.name(), &group.members);
            is_permitted && group.may_use(candidate.name())
        };
        let open: Vec<ClusterIndex> = (0..self.candidates.len()).filter(is_open).collect();
        let mut group_offers: Vec<GroupOffer> = open
            .iter()
            .map(|&cluster| GroupOffer {
                cluster,
                offers: Vec::with_capacity(group.members.len()),
            })
            .collect();
        for &workload in &group.members {
            for (group_offer, offer) in group_offers.iter_mut().zip(self.offers(workload, &open)) {
                group_offer.offers.push(offer);
            }
        }
        group_offers
    }

    /// Puts the best cluster for the group as a whole first. Each cluster remembers its first rank,
    /// for the explanation.
    fn sort_by_rank(
        &mut self,
        members: &[WorkloadIndex],
        mut offers: Vec<GroupOffer>,
    ) -> Vec<GroupOffer> {
        let mut ranks: Vec<Rank> = Vec::with_capacity(offers.len());
        for offer in &offers {
            let rank = self.rank(offer.cluster, members, &offer.offers);
            self.candidates[offer.cluster]
                .first_rank
                .get_or_insert(rank);
            ranks.push(rank);
        }
        // Indexes are sorted, because ranks and offers are costly to move.
        let mut order: Vec<usize> = (0..offers.len()).collect();
        order.sort_unstable_by(|&a, &b| ranks[a].cmp(&ranks[b]).then(a.cmp(&b)));
        order
            .into_iter()
            .map(|index| std::mem::take(&mut offers[index]))
            .collect()
    }

    /// Numbers the clusters for each member alone, which breaks ties when that member is divided.
    /// `offers` must be sorted for the group as a whole.
    fn rank_for_each_member(&self, members: &[WorkloadIndex], offers: &mut [GroupOffer]) {
        for (member, &workload) in members.iter().enumerate() {
            let mut order: Vec<&mut GroupOffer> = offers.iter_mut().collect();
            if members.len() > 1 {
                order.sort_by_cached_key(|group_offer| {
                    let own_offer = std::slice::from_ref(&group_offer.offers[member]);
                    self.rank(group_offer.cluster, &[workload], own_offer)
                });
            }
            for (rank, group_offer) in order.into_iter().enumerate() {
                group_offer.offers[member].offer.rank = rank;
            }
        }
    }
}
