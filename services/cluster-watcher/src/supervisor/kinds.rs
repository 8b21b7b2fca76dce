//! Works out which kinds must be watched in each cluster, from the kinds that the applications have
//! there or had until lately.
//!
//! A desired state holds an application's assignments, each of which is what one cluster must hold
//! now.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use skerry_model::{ClusterName, plan::placement::DesiredState};

use crate::GroupKind;

/// These kinds of the `apps` group are watched in every cluster, so that the workloads of
/// applications that a restored database has forgotten are noticed.
const ALWAYS_WATCHED_WORKLOADS: [&str; 2] = ["Deployment", "StatefulSet"];

pub type KindsByCluster = BTreeMap<ClusterName, BTreeSet<GroupKind>>;

/// The kinds that one application has in each of its clusters. It is all that the cluster-watcher
/// keeps of a desired state.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KindUsage(Vec<KindsInClusters>);

/// Clusters in which an application has the same kinds. They share one set to save memory.
#[derive(Clone, Debug, PartialEq, Eq)]
struct KindsInClusters {
    kinds: BTreeSet<GroupKind>,
    clusters: Vec<ClusterName>,
}

impl KindUsage {
    /// Collects the kinds of the objects that each assignment applies or prunes.
    pub fn of(desired: &DesiredState) -> Self {
        let assignments = &desired.assignments;
        let mut groups: Vec<KindsInClusters> = Vec::with_capacity(1);
        for (cluster, assignment) in &assignments.clusters {
            let applied = assignments.entries(assignment).map(|entry| &entry.object);
            // Duplicates are removed first, so that each kind's strings are allocated once.
            let distinct: BTreeSet<(&str, &str)> = applied
                .chain(&assignment.prune)
                .map(|object| (object.key.group(), object.key.kind()))
                .collect();
            let kinds = distinct
                .into_iter()
                .map(|(group, kind)| GroupKind::new(group, kind))
                .collect();
            match groups.last_mut() {
                Some(last) if last.kinds == kinds => last.clusters.push(cluster.clone()),
                _ => groups.push(KindsInClusters {
                    kinds,
                    clusters: vec![cluster.clone()],
                }),
            }
        }
        Self(groups)
    }

    /// The clusters to which the application is assigned.
    pub(super) fn clusters(&self) -> impl Iterator<Item = &ClusterName> {
        self.0.iter().flat_map(|group| &group.clusters)
    }
}

/// The kinds that must be watched in each cluster, summed over all applications.
#[derive(Default)]
pub(super) struct RequiredKinds {
    /// For each cluster, how many applications have each kind there. No count is 0.
    application_counts: HashMap<ClusterName, BTreeMap<GroupKind, i64>>,
    /// The kinds that were pruned lately. They stay watched, so that if a reconciler with an
    /// outdated assignment creates such an object again, it is seen and deleted.
    removed: KindsByCluster,
}

impl RequiredKinds {
    /// Counts one application's kinds.
    pub fn add(&mut self, usage: &KindUsage) {
        self.adjust_counts(usage, 1);
    }

    /// Undoes `add`.
    pub fn remove(&mut self, usage: &KindUsage) {
        self.adjust_counts(usage, -1);
    }

    /// Replaces the kinds that were pruned lately, and returns the clusters that this may affect.
    pub fn set_removed(&mut self, removed: KindsByCluster) -> impl Iterator<Item = ClusterName> {
        let former = std::mem::replace(&mut self.removed, removed);
        former.into_keys().chain(self.removed.keys().cloned())
    }

    /// All the kinds that must be watched in the cluster.
    pub fn in_cluster(&self, cluster: &ClusterName) -> BTreeSet<GroupKind> {
        let mut kinds = BTreeSet::new();
        for kind in ALWAYS_WATCHED_WORKLOADS {
            kinds.insert(GroupKind::new("apps", kind));
        }
        if let Some(counts) = self.application_counts.get(cluster) {
            kinds.extend(counts.keys().cloned());
        }
        if let Some(removed) = self.removed.get(cluster) {
            kinds.extend(removed.iter().cloned());
        }
        kinds
    }

    fn adjust_counts(&mut self, usage: &KindUsage, change: i64) {
        for group in &usage.0 {
            for cluster in &group.clusters {
                let counts = self.application_counts.entry(cluster.clone()).or_default();
                for kind in &group.kinds {
                    *counts.entry(kind.clone()).or_default() += change;
                }
                counts.retain(|_, count| *count != 0);
            }
        }
    }
}

#[cfg(test)]
impl KindUsage {
    /// An application that has objects of one kind in one cluster.
    pub(super) fn single(cluster: ClusterName, kind: GroupKind) -> Self {
        Self(vec![KindsInClusters {
            kinds: [kind].into(),
            clusters: vec![cluster],
        }])
    }
}
