//! Random fleets and policies, as plain numbers that the checker can judge without the planner's types.

use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};
use skerry_model::decision::Target;

use crate::case::{Case, cluster, deployment, node, pod};

pub const STRATEGIES: [&str; 5] = ["Weighted", "Capacity", "Packed", "KubeFed", "Duplicate"];

/// By workload, and then by member.
pub type Counts = Vec<Vec<u32>>;

#[derive(Clone, Debug)]
pub struct Member {
    /// Each node's free CPUs.
    pub nodes: Vec<u32>,
    pub region: u32,
    pub ready: bool,
    pub labelled: bool,
    pub tainted: bool,
    pub fallback: bool,
    pub weight: u32,
    pub min: u32,
    pub max: Option<u32>,
}

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub replicas: u32,
    pub cpu: u32,
}

#[derive(Clone, Debug)]
pub struct World {
    pub seed: u64,
    pub members: Vec<Member>,
    pub shapes: Vec<Shape>,
    pub strategy: &'static str,
    pub together: bool,
    pub fewest: u32,
    pub most: Option<u32>,
    /// Over regions.
    pub groups: Option<u32>,
    pub skew: Option<u32>,
}

impl World {
    pub fn new(seed: u64, members: usize, shapes: usize, replicas: u32) -> Self {
        let random = &mut StdRng::seed_from_u64(seed);
        let members = Vec::from_iter((0..random.random_range(1..=members)).map(|_| {
            let min = if random.random_bool(0.15) {
                random.random_range(1..4)
            } else {
                0
            };
            let fallback = min == 0 && random.random_bool(0.1);
            Member {
                nodes: (0..random.random_range(1..4))
                    .map(|_| random.random_range(0..=replicas))
                    .collect(),
                region: random.random_range(0..3),
                ready: random.random_bool(0.95),
                labelled: random.random_bool(0.9),
                tainted: random.random_bool(0.05),
                fallback,
                weight: random.random_range(1..6),
                min,
                max: random
                    .random_bool(0.2)
                    .then(|| min + random.random_range(0..6)),
            }
        }));
        let shapes = Vec::from_iter((0..random.random_range(1..=shapes)).map(|_| Shape {
            replicas: random.random_range(1..=replicas),
            cpu: random.random_range(1..4),
        }));
        let groups = random.random_bool(0.5).then(|| random.random_range(1..4));
        let fewest = if random.random_bool(0.3) {
            random.random_range(2..4)
        } else {
            0
        };
        Self {
            seed,
            members,
            shapes,
            strategy: STRATEGIES[random.random_range(0..STRATEGIES.len())],
            together: random.random_bool(0.7),
            fewest,
            most: random.random_bool(0.3).then(|| {
                random
                    .random_range(1..5)
                    .max(fewest)
                    .max(groups.unwrap_or(0))
            }),
            groups,
            skew: groups
                .filter(|_| random.random_bool(0.6))
                .map(|_| random.random_range(0..4)),
        }
    }

    pub fn manifests(&self, prefix: &str) -> Vec<Value> {
        let each = self.shapes.iter().enumerate();
        each.map(|(w, shape)| deployment(&format!("{prefix}{w}"), shape.replicas, shape.cpu))
            .collect()
    }

    pub fn clusters(&self) -> Vec<Value> {
        let document = |(c, member): (usize, &Member)| {
            let objects = member.nodes.iter().enumerate().flat_map(|(n, free)| {
                [
                    node(&format!("n{n}"), free + 2),
                    pod(&format!("other-{n}"), &format!("n{n}"), 2),
                ]
            });
            let mut document = cluster(&format!("c{c}"), objects);
            let tier = if member.fallback { "burst" } else { "main" };
            document["metadata"]["labels"] = json!({"tier": member.labelled.then_some(tier)});
            let taints = member
                .tainted
                .then(|| [json!({"key": "held", "effect": "NoSchedule"})]);
            document["spec"] = json!({"region": format!("r{}", member.region), "taints": taints});
            document["snapshot"]["ready"] = member.ready.into();
            document
        };
        self.members.iter().enumerate().map(document).collect()
    }

    fn policy(&self) -> Value {
        let preferences = Vec::from_iter(self.members.iter().enumerate().map(|(c, member)| {
            json!({"clusters": {"names": [format!("c{c}")]}, "weight": member.weight, "min": member.min, "max": member.max})
        }));
        let tier = |tier: &str| json!({"matchLabels": {"tier": tier}});
        let spread = self
            .groups
            .map(|groups| [json!({"key": "region", "minGroups": groups, "maxSkew": self.skew})]);
        json!({
            "clusters": {"selector": tier("main"), "count": {"min": self.fewest, "max": self.most}, "spread": spread},
            "fallbacks": [{"selector": tier("burst")}],
            "replicas": {"strategy": self.strategy, "preferences": preferences, "together": self.together},
        })
    }

    pub fn case(&self) -> Case {
        Case::new(&self.manifests("w"), &self.clusters()).policy(&self.policy().to_string())
    }

    pub fn counts(&self, target: &Target) -> Counts {
        let names = || (0..self.members.len()).map(|c| format!("c{c}").parse().unwrap());
        target
            .workloads
            .values()
            .map(|share| names().map(|name| share.replicas_in(&name)).collect())
            .collect()
    }
}
