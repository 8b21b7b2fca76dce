//! Starts a scheduling cycle: filters the clusters, and brings their nodes to the state in which
//! the application's previous decision left them.
//!
//! A *cycle* is one pass that places every workload, and its *candidates* are the clusters that the
//! application may use or must stay in. The previous decision's *target*, or replica counts, has
//! *reserved* space in the clusters. Reserved pods that do not run yet are *assumed* on the nodes,
//! as in kube-scheduler.

use std::{borrow::Cow, collections::BTreeSet};

use skerry_estimate::{
    AffinityCandidate, ClusterNodes, FitContext, Inventory, NodeSnapshot, WorkloadInfo,
    largest_first, service_affinity_labels,
};
use skerry_model::{
    ClusterName, ObjectKey,
    plan::{decision::Target, explanation::Rule, workload::Workload},
    spec::policy::PolicySpec,
};

use super::{
    cycle::{CandidateCluster, ExcludedCluster, SchedulingCycle},
    workload_policy::WorkloadPolicy,
};
use crate::{
    filter::{ClusterFilter, FilterResult, Reason, Tier},
    fleet::{ClusterSnapshot, Fleet},
    plan::PlaceInput,
};

impl<'a> SchedulingCycle<'a> {
    /// `bundled_objects` are the application's own objects that affect scheduling.
    pub fn new(
        input: &'a PlaceInput<'a>,
        policy: &'a PolicySpec,
        bundled_objects: &'a Inventory,
        fleet: &'a Fleet,
    ) -> Self {
        let all = &input.contents.workloads;
        let ordered = largest_first(all);
        let workloads = ordered
            .iter()
            .map(|workload| WorkloadPolicy::new(workload, policy, input))
            .collect();
        let workload_infos = ordered
            .iter()
            .map(|workload| WorkloadInfo::new(workload, all, bundled_objects, input.profile))
            .collect();
        let mut cycle = Self {
            input,
            policy,
            candidates: Vec::with_capacity(fleet.snapshots.len()),
            excluded: Vec::new(),
            best_tier: Tier::default(),
            workloads,
            workload_infos,
            pinned_data: Vec::new(),
            target: Target::default(),
            notes: Vec::new(),
            next_unschedulable_deadline: None,
        };
        cycle.pinned_data = cycle.find_pinned_data();
        cycle.filter_clusters(fleet);
        cycle.rebalance_for_new_clusters();
        cycle.give_surplus_room_to_reservations();
        cycle.assume_previous_pods();
        cycle.resolve_service_affinity();
        cycle
    }

    /// Sorts every cluster into `candidates` or `excluded`.
    fn filter_clusters(&mut self, fleet: &'a Fleet) {
        let filter = ClusterFilter::new(self.input, self.policy, &fleet.distances);
        let mut allowed_tiers = BTreeSet::new();
        for (name, snapshot) in &fleet.snapshots {
            match filter.filter(snapshot) {
                FilterResult::Schedulable(tier) => {
                    allowed_tiers.insert(tier);
                    self.candidates
                        .push(self.new_candidate(snapshot, tier, None));
                }
                FilterResult::Unschedulable(tier, reason) => {
                    allowed_tiers.insert(tier);
                    if self.input.previous.clusters.contains(name) || self.has_pinned_objects(name)
                    {
                        self.candidates
                            .push(self.new_candidate(snapshot, tier, Some(reason)));
                    } else {
                        self.excluded.push(ExcludedCluster { snapshot, reason });
                    }
                }
                FilterResult::Forbidden(reason) if self.has_pinned_objects(name) => {
                    let mut candidate = self.new_candidate(snapshot, Tier::default(), Some(reason));
                    candidate.forbidden = true;
                    self.candidates.push(candidate);
                }
                FilterResult::Forbidden(reason) => {
                    self.excluded.push(ExcludedCluster { snapshot, reason });
                }
            }
        }
        self.best_tier = allowed_tiers.first().copied().unwrap_or_default();
    }

    fn has_pinned_objects(&self, name: &ClusterName) -> bool {
        !self.objects_pinned_to(name).is_empty()
    }

    fn new_candidate(
        &self,
        snapshot: &'a ClusterSnapshot,
        tier: Tier,
        blocked_by: Option<Reason>,
    ) -> CandidateCluster<'a> {
        CandidateCluster {
            snapshot,
            tier,
            blocked_by,
            forbidden: false,
            nodes: Cow::Borrowed(snapshot.nodes()),
            details: Vec::with_capacity(self.workloads.len()),
            first_refusal: None,
            was_usable: false,
            first_rank: None,
        }
    }

    /// Has each workload under `rebalance` divided afresh if a cluster has joined or recovered.
    fn rebalance_for_new_clusters(&mut self) {
        for index in 0..self.workloads.len() {
            let workload = &self.workloads[index];
            if workload.rebalance
                && !self
                    .available_clusters(workload)
                    .is_subset(&workload.previous.offered)
            {
                self.workloads[index].divides_afresh = true;
            }
        }
    }

    /// The clusters that could take replicas of a workload. One that was available before, and for
    /// the moment cannot be read or has too many applications, still counts. Otherwise its return
    /// would cause a rebalance.
    pub(super) fn available_clusters(
        &self,
        workload: &WorkloadPolicy<'_>,
    ) -> BTreeSet<ClusterName> {
        let still_counts = |name: &ClusterName, reason: &Reason| {
            matches!(reason.rule, Rule::Unknown | Rule::MaxApplications)
                && workload.previous.offered.contains(name)
        };
        let candidates = self
            .candidates
            .iter()
            .filter(|candidate| match &candidate.blocked_by {
                None => workload.preference(candidate.cluster()).is_some(),
                Some(reason) => still_counts(candidate.name(), reason),
            });
        let mut available: BTreeSet<ClusterName> = candidates
            .map(|candidate| candidate.name().clone())
            .collect();
        for ExcludedCluster { snapshot, reason } in &self.excluded {
            if still_counts(&snapshot.cluster.name, reason) {
                available.insert(snapshot.cluster.name.clone());
            }
        }
        available
    }

    /// Pods that run above the previous target, as just after a scale-down, normally count as room
    /// that their workload has. But if reserved pods do not fit in a cluster, they may be waiting
    /// for that very room. So there the surplus pods are taken off, and the reserved pods go first.
    fn give_surplus_room_to_reservations(&mut self) {
        for candidate in &mut self.candidates {
            if !candidate.nodes.is_overbooked() {
                continue;
            }
            let snapshot = candidate.snapshot;
            let mut without_surplus = None;
            for workload in &self.workloads {
                let previous = workload.previous_replicas(candidate.name());
                if snapshot.inventory().count_running_pods(workload.workload) > previous {
                    without_surplus
                        .get_or_insert_with(|| NodeSnapshot::new(snapshot.view()))
                        .remove_surplus_pods(snapshot.inventory(), workload.workload, previous);
                }
            }
            if let Some(nodes) = without_surplus {
                candidate.nodes = Cow::Owned(snapshot.with_reservations(nodes));
            }
        }
    }

    /// On each candidate's nodes, forgets the pods that were assumed for the application's
    /// reservation. In their place it assumes pods from the present manifests, in the counts of the
    /// previous target.
    fn assume_previous_pods(&mut self) {
        // A workload is fitted without its own pods, so those pods matter only to the other
        // workloads and to `serviceAffinity`. If neither applies, the pods are left alone, which
        // saves cloning the nodes.
        let own_pods_matter = self.workloads.len() > 1
            || self
                .workload_infos
                .iter()
                .any(WorkloadInfo::uses_service_affinity);
        let is_current = |key: &ObjectKey| self.workloads.iter().any(|other| other.key() == key);
        for candidate in &mut self.candidates {
            let reservation = candidate
                .snapshot
                .reservations()
                .get(self.input.application);
            let reserved: &[Workload] = reservation.map(Vec::as_slice).unwrap_or_default();
            for Workload { key, .. } in reserved {
                if candidate.nodes.has_assumed_pods(key) && (own_pods_matter || !is_current(key)) {
                    candidate.nodes.to_mut().forget_pods(key);
                }
            }
            if !own_pods_matter {
                continue;
            }
            for (workload, info) in self.workloads.iter().zip(&self.workload_infos) {
                let previous = workload.previous_replicas(candidate.name());
                // A Job or a Pod needs room only for as long as it has a reservation.
                let needs_room = workload.workload.class.has_count()
                    || reserved.iter().any(|other| other.key == *workload.key());
                if previous > 0 && needs_room {
                    let context = FitContext::new(candidate.snapshot.view(), info);
                    let count = previous.min(workload.total());
                    candidate
                        .nodes
                        .to_mut()
                        .assume_reserved_pods(&context, count);
                }
            }
        }
    }

    /// Finds the label values that `serviceAffinity` holds each workload to. A Service's pods count
    /// wherever they are, so this reads the excluded clusters too.
    fn resolve_service_affinity(&mut self) {
        for (workload, info) in self.workloads.iter().zip(&mut self.workload_infos) {
            if !info.uses_service_affinity() {
                continue;
            }
            let mut clusters = Vec::with_capacity(self.candidates.len() + self.excluded.len());
            for candidate in &self.candidates {
                let preference = workload.preference(candidate.cluster());
                let takes_replicas = candidate.blocked_by.is_none()
                    && preference
                        .is_some_and(|preference| preference.weight() > 0 || preference.min > 0);
                clusters.push(AffinityCandidate {
                    nodes: candidate.cluster_nodes(),
                    tier: takes_replicas.then_some(candidate.tier),
                });
            }
            for excluded in &self.excluded {
                let nodes = ClusterNodes {
                    cluster: excluded.snapshot.view(),
                    snapshot: excluded.snapshot.nodes(),
                };
                clusters.push(AffinityCandidate { nodes, tier: None });
            }
            let labels = service_affinity_labels(info, &clusters);
            info.set_service_affinity_labels(labels);
        }
    }
}
