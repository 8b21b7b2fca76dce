//! Scheduler profiles. A profile is a kube-scheduler Policy (v1): its predicates say which nodes
//! can take a pod, and its priorities score them. Skerry applies both to each member cluster's
//! nodes, to find how many replicas fit in the cluster and to rank the clusters.

mod parse;
mod registry;

use std::{collections::BTreeMap, sync::LazyLock};

pub use registry::{PREDICATES, PRIORITIES, Predicate, Priority};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// The predicates and priorities of one profile. It is stored as the document that it was read
/// from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Value", into = "Value")]
pub struct Profile {
    /// The predicates, by name.
    pub predicates: BTreeMap<String, Predicate>,
    /// The priorities, by name, each with its weight.
    pub priorities: BTreeMap<String, (Priority, u32)>,
    /// The kube-scheduler Policy that the other fields were read from.
    pub document: Value,
}

impl Profile {
    /// The name of the profile that a policy uses if it names none.
    pub const DEFAULT: &str = "default";

    /// The default profile, unless an operator has stored one under that name. It checks all that a
    /// member's scheduler would, and its priorities need no objects beyond nodes and pods.
    pub fn built_in() -> &'static Self {
        static BUILT_IN: LazyLock<Profile> = LazyLock::new(make_built_in);
        &BUILT_IN
    }

    /// Whether it has a `serviceAffinity` predicate, for which a Service's pods count in every
    /// cluster.
    pub fn uses_service_affinity(&self) -> bool {
        let mut predicates = self.predicates.values();
        predicates.any(|predicate| matches!(predicate, Predicate::ServiceAffinity { .. }))
    }
}

/// The priorities of the built-in profile. Each has a weight of 1.
const BUILT_IN_PRIORITIES: [Priority; 5] = [
    Priority::LeastRequested,
    Priority::Balanced,
    Priority::NodeAffinity,
    Priority::TaintToleration,
    Priority::InterPodAffinity,
];

fn make_built_in() -> Profile {
    let predicates: BTreeMap<String, Predicate> = PREDICATES
        .iter()
        .flat_map(|(_, predicates)| *predicates)
        .map(Predicate::with_canonical_name)
        .collect();
    let predicate_entries: Vec<Value> = predicates
        .keys()
        .map(|name| json!({"name": name}))
        .collect();

    let mut priorities = BTreeMap::new();
    let mut priority_entries = Vec::new();
    for (name, priority) in PRIORITIES {
        if BUILT_IN_PRIORITIES.contains(priority) {
            priorities.insert((*name).to_owned(), (priority.clone(), 1));
            priority_entries.push(json!({"name": name, "weight": 1}));
        }
    }

    let document = json!({
        "kind": "Policy",
        "apiVersion": "v1",
        "predicates": predicate_entries,
        "priorities": priority_entries,
    });
    Profile {
        predicates,
        priorities,
        document,
    }
}

impl From<Profile> for Value {
    fn from(profile: Profile) -> Self {
        profile.document
    }
}
