//! Starts a scheduling cycle: filters the clusters, and opens a session with each candidate in
//! which to ask about its nodes.
//!
//! A *cycle* is one pass that places every workload, and its *candidates* are the clusters that the
//! application may use or must stay in. The previous decision's *target* has the replica counts
//! that each session starts from.

use std::collections::BTreeSet;

use skerry_estimate::{AffinityCandidate, largest_first, service_affinity_labels};
use skerry_model::{
    ClusterName,
    plan::{decision::Target, explanation::Rule},
    spec::policy::PolicySpec,
};

use super::{
    cycle::{CandidateCluster, ExcludedCluster, SchedulingCycle},
    workload_policy::WorkloadPolicy,
};
use crate::{
    estimator::Estimator,
    filter::{ClusterFilter, FilterResult, Reason, Tier},
    fleet::{ClusterSnapshot, Fleet},
    plan::PlaceInput,
};

impl<'a> SchedulingCycle<'a> {
    /// `doublings` says how often the number of candidates has been doubled, in a fleet that is too
    /// large to evaluate every cluster at once.
    pub fn new(
        input: &'a PlaceInput<'a>,
        policy: &'a PolicySpec,
        fleet: &'a Fleet,
        estimator: Estimator<'a>,
        doublings: u32,
    ) -> Self {
        let workloads = largest_first(&input.contents.workloads)
            .iter()
            .map(|workload| WorkloadPolicy::new(workload, policy, input))
            .collect();
        let mut cycle = Self {
            input,
            policy,
            candidates: Vec::new(),
            unevaluated: Vec::new(),
            excluded: Vec::with_capacity(fleet.snapshots.len()),
            best_tier: Tier::default(),
            workloads,
            estimator,
            pinned_data: Vec::new(),
            target: Target::default(),
            notes: Vec::new(),
            max_clusters_by_quota: None,
            stuck_in: BTreeSet::new(),
            next_unschedulable_deadline: None,
        };
        cycle.pinned_data = cycle.find_pinned_data();
        cycle.filter_clusters(fleet);
        cycle.rebalance_for_new_clusters();
        cycle.limit_candidates(doublings);
        cycle.open_sessions();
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

    pub(super) fn has_pinned_objects(&self, name: &ClusterName) -> bool {
        let mut workloads = self.workloads.iter();
        let mut pinned_data = self.pinned_data.iter();
        workloads.any(|workload| workload.home() == Some(name))
            || pinned_data.any(|data| data.clusters.contains(name))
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
            details: Vec::new(),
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
        for unevaluated in &self.unevaluated {
            let cluster = &unevaluated.snapshot.cluster;
            if workload.preference(cluster).is_some() {
                available.insert(cluster.name.clone());
            }
        }
        for ExcludedCluster { snapshot, reason } in &self.excluded {
            if still_counts(&snapshot.cluster.name, reason) {
                available.insert(snapshot.cluster.name.clone());
            }
        }
        available
    }

    fn open_sessions(&mut self) {
        self.estimator.reserve(self.candidates.len());
        for candidate in &mut self.candidates {
            candidate.details.reserve_exact(self.workloads.len());
            let workloads = self.workloads.iter();
            let previous = workloads.map(|workload| workload.previous_replicas(candidate.name()));
            let snapshot = candidate.snapshot;
            // A cluster that is not ready takes nothing, so no decision waits for its answer.
            let is_asked = snapshot.cluster.health.ready && self.estimator.can_ask(snapshot);
            self.estimator.open(snapshot, previous.collect(), is_asked);
        }
    }

    /// Finds the label values that `serviceAffinity` holds each workload to. A Service's pods count
    /// wherever they are, so this reads the excluded clusters too.
    fn resolve_service_affinity(&mut self) {
        if !self.estimator.subject.uses_service_affinity {
            return;
        }
        for ExcludedCluster { snapshot, .. } in &self.excluded {
            let is_asked = self.estimator.can_ask(snapshot);
            self.estimator.open(snapshot, Vec::new(), is_asked);
        }
        let sessions = 0..self.candidates.len() + self.excluded.len();
        for (index, workload) in self.workloads.iter().enumerate() {
            let mut clusters = Vec::new();
            if let Some(service) = self.estimator.first_service(sessions.clone(), index) {
                for session in sessions.clone() {
                    let candidate = self.candidates.get(session);
                    let taking = candidate.filter(|candidate| takes_replicas(candidate, workload));
                    let snapshot = match candidate {
                        Some(candidate) => candidate.snapshot,
                        None => self.excluded[session - self.candidates.len()].snapshot,
                    };
                    let cluster = &snapshot.cluster;
                    let mut nodes = self
                        .estimator
                        .service_nodes(session, index, service.clone());
                    let is_seen = cluster.health.ready && self.estimator.can_ask(snapshot);
                    if !is_seen && workload.previous_replicas(&cluster.name) > 0 {
                        nodes.suppose_unseen_pod(cluster, self.input.profile);
                    }
                    clusters.push(AffinityCandidate {
                        nodes,
                        tier: taking.map(|candidate| candidate.tier),
                    });
                }
            }
            let labels = service_affinity_labels(workload.workload, self.input.profile, &clusters);
            for session in 0..self.candidates.len() {
                self.estimator
                    .require_labels(session, index, labels.clone());
            }
        }
    }
}

fn takes_replicas(candidate: &CandidateCluster<'_>, workload: &WorkloadPolicy<'_>) -> bool {
    let preference = workload.preference(candidate.cluster());
    candidate.blocked_by.is_none()
        && preference.is_some_and(|preference| preference.weight() > 0 || preference.min > 0)
}
