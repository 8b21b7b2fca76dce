//! An application's contents, as the planner sees them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use crate::{
    ClusterName, ObjectKey,
    budget::DisruptionBudget,
    decision::ReplicaBounds,
    inventory::{InventoryObject, LivePod, Pod},
    is_default,
    object::ApiKind,
    policy::{PolicySpec, ReplicaRules, WorkloadRules},
    selector::Selector,
};

#[derive(Clone, Debug, Default)]
pub struct Contents {
    pub workloads: Vec<Workload>,
    /// The kinds that a cluster must serve, each with an object of that kind.
    pub kinds: BTreeMap<ApiKind, ObjectKey>,
    /// The kinds that a cluster's `edit` role must cover, each with an object of that kind.
    pub edited_kinds: BTreeMap<ApiKind, ObjectKey>,
    /// Its Services, claims, quotas and the like, which will be wherever it is.
    pub bundled_objects: Vec<InventoryObject>,
    /// The rules that workloads state in Federation's annotations.
    pub annotated: BTreeMap<ObjectKey, ReplicaRules>,
    /// By workload: its HorizontalPodAutoscaler, and the bounds that the user gave it.
    pub autoscalers: BTreeMap<ObjectKey, (ObjectKey, ReplicaBounds)>,
    /// The autoscalers with a metric that every cluster sees whole.
    pub shared_metrics: BTreeSet<ObjectKey>,
    /// The PodDisruptionBudgets that select some workload with a count.
    pub budgets: BTreeMap<ObjectKey, DisruptionBudget>,
    /// The Jobs that a policy may divide, which an Indexed one is not.
    pub jobs: BTreeMap<ObjectKey, JobWork>,
    /// A Deployment has the `Recreate` strategy, which says that two copies must not run at once.
    pub recreates: bool,
    /// The clusters for which an override fails, and why.
    pub unrenderable: BTreeMap<ClusterName, String>,
    /// The clusters for which a Secret has no values, each with that Secret.
    pub without_values: BTreeMap<ClusterName, ObjectKey>,
    /// The custom resources that are no workloads and may hold data, each with the clusters that have it already.
    pub data: BTreeMap<ObjectKey, BTreeSet<ClusterName>>,
    /// The custom resources, workloads or not, that a kind rule with `stateless` would free.
    pub presumed_stateful: BTreeSet<ObjectKey>,
    /// The Jobs and Pods of which a run has ended.
    pub ended: BTreeMap<ObjectKey, Ended>,
    /// How many hooks it has. They limit no placement.
    pub hooks: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ended {
    /// This manifest has run, and does not run again.
    ThisManifest,
    /// An earlier manifest has, so this one is free to run elsewhere.
    EarlierManifest,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct JobWork {
    pub parallelism: u32,
    pub completions: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Workload {
    pub key: ObjectKey,
    /// It is 1 for a kind that has no count.
    pub replicas: u32,
    #[serde(rename = "nature")]
    pub class: WorkloadClass,
    #[serde(default, skip_serializing_if = "is_default")]
    pub selector: Arc<Selector>,
    /// The template of its pods.
    pub pod: Arc<Pod>,
    /// The template in each cluster where overrides change it.
    #[serde(skip)]
    pub overridden: Arc<BTreeMap<ClusterName, Arc<Pod>>>,
}

/// What one application has been promised in one cluster: its workloads, each with its count there.
pub type Reservation = Vec<Workload>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum WorkloadClass {
    /// Any replica is as good as another, anywhere.
    Stateless,
    /// A StatefulSet, or anything that mounts a claim. Splitting it would make two databases.
    Stateful,
    /// A bare Pod.
    Single,
    /// A Job or a CronJob. It serves no calls, so `together` leaves it aside.
    Batch,
}

impl Contents {
    /// The policy that holds when none is given.
    pub fn implied_policy(&self) -> PolicySpec {
        let entry = |(key, replicas): (&ObjectKey, &ReplicaRules)| {
            let (kind, name, replicas) = (key.kind().into(), key.name().into(), replicas.clone());
            WorkloadRules {
                kind,
                name,
                replicas,
                ..WorkloadRules::default()
            }
        };
        PolicySpec::federated(self.annotated.iter().map(entry).collect())
    }
}

impl WorkloadClass {
    /// Whether the kind has a replica count that can be divided at all.
    pub fn has_count(self) -> bool {
        matches!(self, Self::Stateless | Self::Stateful)
    }
}

impl Workload {
    pub fn pod_in(&self, cluster: &ClusterName) -> &Arc<Pod> {
        self.overridden.get(cluster).unwrap_or(&self.pod)
    }

    /// Every form that its pods take.
    pub fn pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.overridden.values().chain([&self.pod])
    }

    /// So many replicas of it, as they are in one cluster.
    #[must_use]
    pub fn part_in(&self, cluster: &ClusterName, replicas: u32) -> Self {
        let mut pod = self.pod_in(cluster).clone();
        if pod.unmodelled_field().is_some() {
            Arc::make_mut(&mut pod).forget_unmodelled();
        }
        Self {
            replicas,
            pod,
            overridden: Arc::default(),
            ..self.clone()
        }
    }

    pub fn is_custom(&self) -> bool {
        !["", "apps", "batch"].contains(&self.key.group())
    }
    /// How the name of each of its pods begins. Kubernetes shortens long names to make room for a suffix.
    pub fn pod_prefix(&self) -> &str {
        let name = self.key.name();
        &name[..name.floor_char_boundary(48)]
    }

    /// Whether an object is the workload, or one through which it makes its pods.
    pub fn is_controller(&self, kind: &str, name: &str) -> bool {
        match (self.key.kind(), kind) {
            ("Deployment", "ReplicaSet") | ("CronJob", "Job") => name
                .rsplit_once('-')
                .is_some_and(|(stem, _)| stem == self.key.name()),
            (own, _) => (own, self.key.name()) == (kind, name),
        }
    }

    pub fn owns(
        &self,
        LivePod {
            name: own_name,
            template: pod,
            ..
        }: &LivePod,
    ) -> bool {
        let (kind, name) = (self.key.kind(), self.key.name());
        let owned = pod
            .metadata
            .owner_references
            .iter()
            .any(|owner| self.is_controller(&owner.kind, &owner.name));
        let selected = || !self.selector.is_empty() && self.selector.matches(&pod.metadata.labels);
        pod.metadata.namespace == self.key.namespace()
            && match kind {
                "Pod" => **own_name == *name,
                // An operator makes its pods through objects that Skerry does not know.
                _ if self.is_custom() => owned || selected(),
                _ => owned || pod.metadata.owner_references.is_empty() && selected(),
            }
    }
}
