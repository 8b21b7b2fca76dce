//! Generates a random fleet, application and policy from a seed.
//!
//! They are kept as plain numbers, so that `checker` can judge a placement without using any of the
//! planner's types. The order of the random draws must not change, because tests name seeds.

use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};
use skerry_model::plan::decision::Target;

use crate::scenario::{Scenario, cluster, deployment, node, pod};

pub const STRATEGIES: [&str; 5] = ["Weighted", "Capacity", "Packed", "KubeFed", "Duplicate"];

/// The CPUs that another application's pod uses on every node.
const CPUS_IN_USE: u32 = 2;

/// A placement as replica counts, indexed by workload and then by member.
pub type Counts = Vec<Vec<u32>>;

/// The upper bounds of a random scenario.
#[derive(Clone, Copy)]
pub struct MaxSize {
    pub members: usize,
    pub workloads: usize,
    /// The most replicas of a workload, and also the most free CPUs of a node.
    pub replicas: u32,
}

/// One cluster, and the policy's replica preference for it.
#[derive(Clone, Debug)]
pub struct Member {
    /// The free CPUs of each node.
    pub nodes: Vec<u32>,
    pub region: u32,
    pub ready: bool,
    /// It has the label that the policy selects by.
    pub labelled: bool,
    /// It has a taint that the policy does not tolerate.
    pub tainted: bool,
    /// The policy selects it only as a fallback.
    pub fallback: bool,
    pub weight: u32,
    /// The fewest replicas of each workload that it should have.
    pub min: u32,
    /// The most replicas of each workload that it may have.
    pub max: Option<u32>,
}

/// One Deployment.
#[derive(Clone, Copy, Debug)]
pub struct Workload {
    pub replicas: u32,
    /// The CPUs that each pod requests.
    pub cpu: u32,
}

/// A random fleet, with an application and its policy.
#[derive(Clone, Debug)]
pub struct RandomScenario {
    pub seed: u64,
    pub members: Vec<Member>,
    pub workloads: Vec<Workload>,
    pub strategy: &'static str,
    /// Every cluster that has one workload must have them all.
    pub together: bool,
    pub min_clusters: u32,
    pub max_clusters: Option<u32>,
    /// The `minGroups` of a spread over regions, if the policy has one.
    pub min_regions: Option<u32>,
    /// The `maxSkew` of that spread.
    pub max_skew: Option<u32>,
}

impl Member {
    fn random(rng: &mut StdRng, max_free_cpus: u32) -> Self {
        let min = if rng.random_bool(0.15) {
            rng.random_range(1..4)
        } else {
            0
        };
        let fallback = min == 0 && rng.random_bool(0.1);
        let node_count = rng.random_range(1..4);
        Self {
            nodes: (0..node_count)
                .map(|_| rng.random_range(0..=max_free_cpus))
                .collect(),
            region: rng.random_range(0..3),
            ready: rng.random_bool(0.95),
            labelled: rng.random_bool(0.9),
            tainted: rng.random_bool(0.05),
            fallback,
            weight: rng.random_range(1..6),
            min,
            max: rng.random_bool(0.2).then(|| min + rng.random_range(0..6)),
        }
    }

    /// Returns the cluster as a document of a fleet file.
    fn document(&self, name: &str) -> Value {
        let mut objects = Vec::new();
        for (index, free_cpus) in self.nodes.iter().enumerate() {
            let node_name = format!("n{index}");
            objects.push(node(&node_name, free_cpus + CPUS_IN_USE));
            objects.push(pod(&format!("other-{index}"), &node_name, CPUS_IN_USE));
        }
        let tier = if self.fallback { "burst" } else { "main" };
        let taints = self
            .tainted
            .then(|| [json!({"key": "held", "effect": "NoSchedule"})]);
        let mut document = cluster(name, objects);
        document["metadata"]["labels"] = json!({"tier": self.labelled.then_some(tier)});
        document["spec"] = json!({"region": format!("r{}", self.region), "taints": taints});
        document["snapshot"]["ready"] = self.ready.into();
        document
    }
}

impl RandomScenario {
    pub fn new(seed: u64, max: MaxSize) -> Self {
        let rng = &mut StdRng::seed_from_u64(seed);
        let mut members = Vec::new();
        for _ in 0..rng.random_range(1..=max.members) {
            members.push(Member::random(rng, max.replicas));
        }
        let mut workloads = Vec::new();
        for _ in 0..rng.random_range(1..=max.workloads) {
            workloads.push(Workload {
                replicas: rng.random_range(1..=max.replicas),
                cpu: rng.random_range(1..4),
            });
        }
        let min_regions = rng.random_bool(0.5).then(|| rng.random_range(1..4));
        let min_clusters = if rng.random_bool(0.3) {
            rng.random_range(2..4)
        } else {
            0
        };
        let strategy = STRATEGIES[rng.random_range(0..STRATEGIES.len())];
        let together = rng.random_bool(0.7);
        let mut max_clusters = None;
        if rng.random_bool(0.3) {
            let drawn: u32 = rng.random_range(1..5);
            max_clusters = Some(drawn.max(min_clusters).max(min_regions.unwrap_or(0)));
        }
        let mut max_skew = None;
        if min_regions.is_some() && rng.random_bool(0.6) {
            max_skew = Some(rng.random_range(0..4));
        }
        Self {
            seed,
            members,
            workloads,
            strategy,
            together,
            min_clusters,
            max_clusters,
            min_regions,
            max_skew,
        }
    }

    /// Returns the Deployments, which are named `prefix` followed by their index.
    pub fn manifests(&self, prefix: &str) -> Vec<Value> {
        let mut manifests = Vec::new();
        for (index, workload) in self.workloads.iter().enumerate() {
            manifests.push(deployment(
                &format!("{prefix}{index}"),
                workload.replicas,
                workload.cpu,
            ));
        }
        manifests
    }

    pub fn clusters(&self) -> Vec<Value> {
        self.members
            .iter()
            .enumerate()
            .map(|(index, member)| member.document(&cluster_name(index)))
            .collect()
    }

    fn policy(&self) -> Value {
        let mut preferences = Vec::new();
        for (index, member) in self.members.iter().enumerate() {
            preferences.push(json!({
                "clusters": {"names": [cluster_name(index)]},
                "weight": member.weight,
                "min": member.min,
                "max": member.max,
            }));
        }
        let tier = |tier: &str| json!({"matchLabels": {"tier": tier}});
        let spread = self.min_regions.map(|groups| {
            [json!({"key": "region", "minGroups": groups, "maxSkew": self.max_skew})]
        });
        json!({
            "clusters": {
                "selector": tier("main"),
                "count": {"min": self.min_clusters, "max": self.max_clusters},
                "spread": spread,
            },
            "fallbacks": [{"selector": tier("burst")}],
            "replicas": {
                "strategy": self.strategy,
                "preferences": preferences,
                "together": self.together,
            },
        })
    }

    /// Returns the same fleet, application and policy in the forms that the planner takes.
    pub fn scenario(&self) -> Scenario {
        Scenario::new(&self.manifests("w"), &self.clusters()).policy(&self.policy().to_string())
    }

    /// Converts the planner's target to the form that the checker takes.
    pub fn counts(&self, target: &Target) -> Counts {
        let mut counts = Vec::new();
        for workload in target.workloads.values() {
            let names = (0..self.members.len()).map(|index| cluster_name(index).parse().unwrap());
            counts.push(names.map(|name| workload.replicas_in(&name)).collect());
        }
        counts
    }
}

fn cluster_name(index: usize) -> String {
    format!("c{index}")
}
