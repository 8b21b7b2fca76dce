//! Resolves what a policy means for one workload, given its kind and its previous target.
//!
//! A *policy* says which clusters an application may use and how its replicas divide. The previous
//! *target* has the replica counts that the last decision gave to each cluster.

use std::sync::LazyLock;

use skerry_model::{
    ClusterName, ObjectKey,
    plan::{
        contents::{Contents, Ended, JobWork},
        decision::{ReplicaBounds, WorkloadTarget},
        workload::{Workload, WorkloadClass},
    },
    spec::{
        cluster::Cluster,
        policy::{PolicySpec, Preference, Strategy},
    },
};

use super::policy_hash::DivisionRules;
use crate::plan::PlaceInput;

/// One workload, with the rules under which it is placed.
pub(crate) struct WorkloadPolicy<'a> {
    pub workload: &'a Workload,
    pub strategy: Strategy,
    /// Whether it is divided afresh when a cluster joins or recovers.
    pub rebalance: bool,
    /// Whether all of it runs in one cluster, because it holds state or runs once.
    pub runs_whole: bool,
    /// Whether it never leaves that cluster once it has one.
    pub is_pinned: bool,
    /// Whether it is a Job or a Pod that has run, and does not run again.
    pub has_ended: bool,
    /// Whether it has yet to be given a cluster for its present manifest.
    pub awaits_cluster: bool,
    /// A hash of the rules that divide it, which is stored with its target.
    pub policy_hash: String,
    /// Its previous target, which is empty if it is new.
    pub previous: WorkloadTarget,
    /// Whether its previous counts are disregarded, so that where it runs affects only the ranking.
    pub divides_afresh: bool,
    pub autoscaler: Option<Autoscaler<'a>>,
    /// Set for a Job that is divided among clusters.
    pub divided_job: Option<JobWork>,
    preferences: &'a [Preference],
}

/// The HorizontalPodAutoscaler of a workload.
#[derive(Clone, Copy)]
pub(crate) struct Autoscaler<'a> {
    pub key: &'a ObjectKey,
    /// The bounds that the user gave it, which hold for the whole fleet.
    pub bounds: ReplicaBounds,
}

impl<'a> Autoscaler<'a> {
    /// A workload's autoscaler. As in Kubernetes, a count of 0 turns it off.
    pub fn of(contents: &'a Contents, workload: &Workload) -> Option<Self> {
        if workload.replicas == 0 {
            return None;
        }
        let (key, bounds) = contents.autoscalers.get(&workload.key)?;
        Some(Self {
            key,
            bounds: *bounds,
        })
    }
}

/// A Job's parallelism and completions, if the policy divides the Job among clusters.
pub(crate) fn divided_job_work(
    contents: &Contents,
    policy: &PolicySpec,
    key: &ObjectKey,
) -> Option<JobWork> {
    if !policy.entry_for(key)?.divide || policy.strategy_for(key) == Strategy::Duplicate {
        return None;
    }
    let work = contents.jobs.get(key)?;
    (work.parallelism > 0).then_some(*work)
}

impl<'a> WorkloadPolicy<'a> {
    /// Combines the policy's general rules with the workload's own entry. A workload that is not
    /// stateless runs whole, unless its entry asks to divide or duplicate it.
    pub fn new(workload: &'a Workload, policy: &'a PolicySpec, input: &PlaceInput<'a>) -> Self {
        let key = &workload.key;
        // The workload's own entry in the policy overrides the general rules, field by field.
        let entry = policy.entry_for(key);
        let general = &policy.replicas;
        let own = entry.map_or(general, |entry| &entry.replicas);

        let divided_job = divided_job_work(input.contents, policy, key);
        let entry_allows_several_clusters = entry.is_some_and(|entry| {
            (entry.divide && workload.class.has_count())
                || entry.replicas.strategy == Some(Strategy::Duplicate)
        });
        let runs_whole = workload.class != WorkloadClass::Stateless
            && !entry_allows_several_clusters
            && divided_job.is_none();
        let strategy = match own.strategy.or(general.strategy) {
            Some(strategy) if !runs_whole => strategy,
            _ => Strategy::default(),
        };
        let rebalance = !runs_whole && own.rebalance.or(general.rebalance).unwrap_or(false);
        let preferences = if own.preferences.is_empty() {
            &general.preferences
        } else {
            &own.preferences
        };
        let rules = DivisionRules {
            policy,
            strategy,
            preferences,
            rebalance,
            runs_whole,
        };
        let policy_hash = rules.hash();

        let previous = input
            .previous
            .workloads
            .get(key)
            .cloned()
            .unwrap_or_default();
        let ended = input.contents.ended.get(key);
        let is_movable = entry.is_some_and(|entry| entry.movable);
        Self {
            workload,
            strategy,
            rebalance,
            runs_whole,
            is_pinned: runs_whole && ended.is_none() && !is_movable,
            has_ended: ended == Some(&Ended::ThisManifest) && (runs_whole || divided_job.is_some()),
            awaits_cluster: ended == Some(&Ended::EarlierManifest) || previous.replicas.is_empty(),
            // A target that was written by hand has no hash, and is taken to follow these rules.
            divides_afresh: !previous.policy_hash.is_empty() && previous.policy_hash != policy_hash,
            policy_hash,
            previous,
            autoscaler: Autoscaler::of(input.contents, workload),
            divided_job,
            preferences,
        }
    }

    pub fn key(&self) -> &'a ObjectKey {
        &self.workload.key
    }

    /// How many replicas are to be placed. Under `Duplicate`, each cluster gets this many.
    pub fn total(&self) -> u64 {
        self.workload.replicas.into()
    }

    /// The most clusters that it can be in. If it is divided, each cluster needs a replica even
    /// when an autoscaler is at its minimum.
    pub fn max_clusters(&self) -> usize {
        if self.runs_whole {
            1
        } else if self.strategy == Strategy::Duplicate {
            usize::MAX
        } else if let Some(autoscaler) = self.autoscaler {
            autoscaler.bounds.min as usize
        } else {
            self.workload.replicas as usize
        }
    }

    /// Whether a cluster takes either all of its replicas or none.
    pub fn is_indivisible(&self) -> bool {
        self.runs_whole || self.strategy == Strategy::Duplicate
    }

    pub fn previous_replicas(&self, cluster: &ClusterName) -> u64 {
        self.previous.replicas_in(cluster).into()
    }

    /// The cluster that it cannot leave, once it has one. If the previous target recorded none, it
    /// is the cluster with most of its replicas.
    pub fn home(&self) -> Option<&ClusterName> {
        if !self.is_pinned {
            return None;
        }
        if let Some(home) = &self.previous.home {
            return Some(home);
        }
        let used = self
            .previous
            .replicas
            .iter()
            .filter(|(_, count)| **count > 0);
        let (cluster, _) = used.max_by_key(|(_, count)| **count)?;
        Some(cluster)
    }

    /// Whether it is a custom resource that must run whole under the present rules, and yet is in
    /// several clusters. Each of its parts may hold data.
    pub fn has_several_homes(&self) -> bool {
        self.is_pinned && self.workload.is_custom() && self.previous.replicas.len() > 1
    }

    /// The first preference that matches a cluster. `None` means that the cluster gets no replica.
    /// If there are no preferences, all clusters have the same weight.
    pub fn preference(&self, cluster: &Cluster) -> Option<&'a Preference> {
        static EQUAL_WEIGHT: LazyLock<Preference> = LazyLock::new(Preference::default);
        if self.preferences.is_empty() {
            return Some(&EQUAL_WEIGHT);
        }
        let mut preferences = self.preferences.iter();
        preferences.find(|preference| preference.clusters.matches(cluster))
    }
}
