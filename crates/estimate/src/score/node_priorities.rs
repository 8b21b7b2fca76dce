//! Implements the priorities that look at one node alone. Each returns a score from 0 to 10, unless
//! its comment says that the value is scaled later.
//!
//! A priority is a score plugin, in kube-scheduler's terms.

use serde_json::Value;
use skerry_model::{
    inventory::{AVOID_PODS, InventoryKind, InventoryObject},
    kubernetes::{quantity::Quantity, taint::TaintEffect},
};

use super::normalize::MAX_SCORE;
use crate::{
    fit::FitContext,
    node_info::NodeInfo,
    requests::{CPU, MEMORY},
};

/// Makes up for floating-point rounding, which must not cost a point at an exact boundary.
const ROUNDING_TOLERANCE: f64 = 1e-10;

const MIB: i64 = 1 << 20;
/// ImageLocality scores the total size of the images that a node has between these two bounds.
const MIN_IMAGE_BYTES: i64 = 23 * MIB;
const MAX_IMAGE_BYTES: i64 = 1000 * MIB;

/// The fractions of a node's CPU and memory that would be requested with one more pod. A fraction
/// is infinite if the node has none of the resource.
struct Utilization {
    cpu: f64,
    memory: f64,
}

impl Utilization {
    fn with_one_more_pod(context: &FitContext<'_>, node: &NodeInfo) -> Self {
        fn fraction(on_node: i64, of_pod: i64, allocatable: Quantity) -> f64 {
            if allocatable.0 <= 0 {
                return f64::INFINITY;
            }
            (on_node as f64 + of_pod as f64) / allocatable.0 as f64
        }
        let on_node = node.requested.non_zero;
        let of_pod = context.requests.common.non_zero;
        Self {
            cpu: fraction(on_node.cpu, of_pod.cpu, node.allocatable[CPU]),
            memory: fraction(on_node.memory, of_pod.memory, node.allocatable[MEMORY]),
        }
    }

    /// The mean of the scores for CPU and memory. A resource that is overcommitted scores 0.
    fn mean_score(&self, merit: impl Fn(f64) -> f64) -> i64 {
        let score = |used: f64| if used > 1.0 { 0 } else { to_score(merit(used)) };
        (score(self.cpu) + score(self.memory)) / 2
    }
}

/// Turns a fraction from 0 to 1 into a score, rounding down.
fn to_score(fraction: f64) -> i64 {
    (MAX_SCORE as f64 * fraction + ROUNDING_TOLERANCE) as i64
}

/// Prefers nodes that would have much CPU and memory left.
pub(super) fn least_requested(context: &FitContext<'_>, node: &NodeInfo) -> i64 {
    Utilization::with_one_more_pod(context, node).mean_score(|used| 1.0 - used)
}

/// Prefers nodes that would be nearly full.
pub(super) fn most_requested(context: &FitContext<'_>, node: &NodeInfo) -> i64 {
    Utilization::with_one_more_pod(context, node).mean_score(|used| used)
}

/// Prefers nodes whose CPU and memory would be equally full.
pub(super) fn balanced_allocation(context: &FitContext<'_>, node: &NodeInfo) -> i64 {
    let Utilization { cpu, memory } = Utilization::with_one_more_pod(context, node);
    if cpu >= 1.0 || memory >= 1.0 {
        return 0;
    }
    to_score(1.0 - (cpu - memory).abs())
}

/// Prefers nodes that have pulled the pod's images already.
pub(super) fn image_locality(context: &FitContext<'_>, node: &NodeInfo) -> i64 {
    let containers = context.pod.spec.containers.iter();
    let total = containers
        .filter_map(|container| pulled_image_size(node, &container.image))
        .fold(0, i64::saturating_add);
    if total < MIN_IMAGE_BYTES {
        0
    } else if total >= MAX_IMAGE_BYTES {
        MAX_SCORE
    } else {
        MAX_SCORE * (total - MIN_IMAGE_BYTES) / (MAX_IMAGE_BYTES - MIN_IMAGE_BYTES) + 1
    }
}

fn pulled_image_size(node: &NodeInfo, wanted: &str) -> Option<i64> {
    let wanted = short_image_name(wanted);
    for image in node.node().status.images.iter() {
        if image
            .names
            .iter()
            .any(|name| short_image_name(name) == wanted)
        {
            return Some(image.size_bytes);
        }
    }
    None
}

/// Shortens `docker.io/library/nginx:latest` to `nginx`, because both name the same image.
fn short_image_name(image: &str) -> &str {
    let image = image.strip_prefix("docker.io/").unwrap_or(image);
    let image = image.strip_prefix("library/").unwrap_or(image);
    image.trim_end_matches(":latest")
}

/// Scores 0 if the node's annotation asks to avoid the pods of the controller that the workload has
/// in this cluster.
pub(super) fn prefer_avoid_pods(context: &FitContext<'_>, node: &NodeInfo) -> i64 {
    let Some(annotation) = node.node().metadata.annotations.get(AVOID_PODS) else {
        return MAX_SCORE;
    };
    let annotation: Value = serde_json::from_str(annotation).unwrap_or_default();
    let Some(entries) = annotation["preferAvoidPods"].as_array() else {
        return MAX_SCORE;
    };
    let replica_sets = context.list(InventoryKind::ReplicaSets);
    for object in replica_sets.chain(context.list(InventoryKind::ReplicationControllers)) {
        let (kind, metadata) = match object {
            InventoryObject::ReplicaSet(replica_set) => ("ReplicaSet", &replica_set.metadata),
            InventoryObject::ReplicationController(controller) => {
                ("ReplicationController", &controller.metadata)
            }
            _ => continue,
        };
        let names_controller = |entry: &Value| {
            let controller = &entry["podSignature"]["podController"];
            controller["kind"] == kind && controller["uid"] == metadata.uid
        };
        if context.workload().is_controller(kind, &metadata.name)
            && entries.iter().any(names_controller)
        {
            return 0;
        }
    }
    MAX_SCORE
}

/// Prefers nodes that have a label, or nodes that lack it.
pub(super) fn label_preference(
    context: &FitContext<'_>,
    node: &NodeInfo,
    label: &str,
    wants_present: bool,
) -> i64 {
    let is_present = context.node_label(node.node(), label).is_some();
    if is_present == wants_present {
        MAX_SCORE
    } else {
        0
    }
}

/// The total weight of the preferred node affinity terms that a node meets. It is scaled later.
pub(super) fn preferred_node_affinity(context: &FitContext<'_>, node: &NodeInfo) -> i64 {
    let Some(affinity) = &context.pod.spec.affinity else {
        return 0;
    };
    let terms = affinity.node_affinity.preferred.iter();
    terms
        .filter(|term| term.preference.matches(node.node()))
        .map(|term| i64::from(term.weight))
        .sum()
}

/// How many `PreferNoSchedule` taints of a node the pod does not tolerate. It is scaled later.
pub(super) fn count_soft_taints(context: &FitContext<'_>, node: &NodeInfo) -> i64 {
    if !node.flags.tainted {
        return 0;
    }
    node.node()
        .untolerated(&context.pod.spec.tolerations)
        .filter(|effect| *effect == TaintEffect::PreferNoSchedule)
        .count() as i64
}
