//! Decides whether a cluster can take a group of workloads at all, and says why if it cannot.
//!
//! A *group* is a set of workloads, its `members`, that go to the same clusters. An *offer* says
//! how many replicas of one workload the cluster can take, and *room* is how many fit. A cluster is
//! *blocked* if it takes nothing new, as when it is cordoned or not ready.

use skerry_model::{
    plan::explanation::{Rule, WorkloadDetail},
    text,
};

use super::{
    cycle::{SchedulingCycle, WorkloadIndex},
    group::GroupOffer,
    offer::ClusterOffer,
    workload_policy::WorkloadPolicy,
};
use crate::filter::Reason;

impl SchedulingCycle<'_> {
    /// Whether a group can go to a cluster. The cluster remembers the answer for the explanation.
    pub(super) fn check_usable(&mut self, members: &[WorkloadIndex], offer: &GroupOffer) -> bool {
        let refusal = self.refusal(members, offer);
        let candidate = &mut self.candidates[offer.cluster];
        let Some(reason) = refusal else {
            candidate.was_usable = true;
            return true;
        };
        candidate.first_refusal.get_or_insert(reason);
        false
    }

    fn refusal(&self, members: &[WorkloadIndex], group_offer: &GroupOffer) -> Option<Reason> {
        let GroupOffer { cluster, offers } = group_offer;
        let candidate = &self.candidates[*cluster];
        let name = candidate.name();
        let workloads = || members.iter().map(|&member| &self.workloads[member]);
        for (workload, offer) in workloads().zip(offers) {
            if offer.max_by_policy == 0 {
                return Some(not_allowed_by_policy(workload));
            }
        }
        // A cluster stays usable for as long as part of the group is there.
        if workloads()
            .any(|workload| workload.previous_replicas(name) > 0 || workload.home() == Some(name))
        {
            return None;
        }
        if let Some(reason) = &candidate.blocked_by {
            // A blocked cluster that is in use takes one replica of each workload, and no more.
            let needs_only_one = offers.iter().all(|offer| offer.min_useful <= 1);
            if needs_only_one && self.was_in(name, members) {
                return None;
            }
            return Some(reason.clone());
        }
        for offer in offers {
            if offer.offer.limit < offer.min_useful {
                let rule = if offer.has_suitable_node {
                    Rule::Room
                } else {
                    Rule::Nodes
                };
                return Some(Reason::new(rule, describe_lack_of_room(offer)));
            }
        }
        if members.len() > 1 && !candidate.cluster().spec.elastic {
            let needed: Vec<u64> = offers.iter().map(|offer| offer.min_useful).collect();
            let needed = self.counts(members, &needed);
            if !self.estimator.fit_together(*cluster, &needed) {
                let message = "it has room for each workload, but not for all together";
                return Some(Reason::new(Rule::Room, message));
            }
        }
        None
    }
}

/// The reason for a cluster in which the policy allows no replica of a workload.
fn not_allowed_by_policy(workload: &WorkloadPolicy<'_>) -> Reason {
    let label = workload.key().label();
    match workload.home() {
        Some(home) => Reason::new(Rule::NotNeeded, format!("{label} stays in {home}")),
        None => Reason::new(
            Rule::Preferences,
            format!("the preferences give it none of {label}"),
        ),
    }
}

/// For example: "there is no room for Deployment/web: of 10 nodes, 8 fail PodFitsResources".
fn describe_lack_of_room(offer: &ClusterOffer) -> String {
    let detail = &offer.detail;
    let label = detail.workload.label();
    if let Some(need) = &offer.unmet_need
        && detail.limit.is_empty()
    {
        return format!("a pod of {label} {need}");
    }
    let lack = match offer.offer.limit {
        0 => format!("there is no room for {label}"),
        room => format!(
            "there is room for {room} of the {} replicas of {label}",
            offer.min_useful
        ),
    };
    if !detail.limit.is_empty() {
        format!("{lack}, because of {}", detail.limit)
    } else if !detail.rejected_nodes.is_empty() {
        format!("{lack}: {}", describe_rejected_nodes(detail))
    } else if detail.nodes == 0 {
        format!("{lack}: it has no nodes")
    } else {
        lack
    }
}

/// For example: "of 10 nodes, 1 fails NodeReady, 9 fail PodFitsResources".
fn describe_rejected_nodes(detail: &WorkloadDetail) -> String {
    let mut message = format!("of {}", text::count(detail.nodes.max(1), "node"));
    for (predicate, &nodes) in detail.rejected_nodes.iter() {
        let verb = if nodes == 1 { "fails" } else { "fail" };
        message += &format!(", {nodes} {verb} {predicate}");
    }
    message
}
