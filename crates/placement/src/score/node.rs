//! The priorities that look at one node alone.

use serde_json::Value;
use skerry_model::{
    cluster::TaintEffect,
    inventory::{AVOID_PODS, InventoryKind, InventoryObject},
};

use crate::fit::{FitContext, NodeInfo};

/// Makes up for rounding, which must not cost a point at an exact boundary.
const SLACK: f64 = 1e-10;

/// For CPU and for memory: the share that would be requested with one more pod. Infinite where there is none.
fn shares(trial: &FitContext<'_>, host: &NodeInfo) -> [f64; 2] {
    [0, 1].map(|i| match host.allocatable[i].0 {
        all if all > 0 => {
            (host.load.scored[i] as f64 + trial.load.totals.scored[i] as f64) / all as f64
        }
        _ => f64::INFINITY,
    })
}

fn points(share: f64) -> i64 {
    (10.0 * share + SLACK) as i64
}

pub(super) fn by_load(trial: &FitContext<'_>, host: &NodeInfo, part: impl Fn(f64) -> f64) -> i64 {
    let [cpu, memory] =
        shares(trial, host).map(|used| if used > 1.0 { 0 } else { points(part(used)) });
    (cpu + memory) / 2
}

pub(super) fn by_balance(trial: &FitContext<'_>, host: &NodeInfo) -> i64 {
    let [cpu, memory] = shares(trial, host);
    if cpu >= 1.0 || memory >= 1.0 {
        0
    } else {
        points(1.0 - (cpu - memory).abs())
    }
}

/// `nginx` and `docker.io/library/nginx:latest` are one image.
fn canonical(image: &str) -> &str {
    let short = image.strip_prefix("docker.io/").unwrap_or(image);
    short
        .strip_prefix("library/")
        .unwrap_or(short)
        .trim_end_matches(":latest")
}

pub(super) fn by_images(trial: &FitContext<'_>, host: &NodeInfo) -> i64 {
    const MIB: i64 = 1 << 20;
    let size = |wanted: &str| {
        let mut images = host.node().status.images.iter();
        images
            .find(|image| {
                image
                    .names
                    .iter()
                    .any(|name| canonical(name) == canonical(wanted))
            })
            .map(|image| image.size_bytes)
    };
    match trial
        .pod
        .spec
        .containers
        .iter()
        .filter_map(|container| size(&container.image))
        .fold(0, i64::saturating_add)
    {
        total if total < 23 * MIB => 0,
        total if total >= 1000 * MIB => 10,
        total => 10 * (total - 23 * MIB) / (977 * MIB) + 1,
    }
}

/// Whether the node asks to be spared the pods of this member's own controller for the workload.
pub(super) fn avoids(trial: &FitContext<'_>, host: &NodeInfo) -> bool {
    let Some(annotation) = host.node().metadata.annotations.get(AVOID_PODS) else {
        return false;
    };
    let annotation: Value = serde_json::from_str(annotation).unwrap_or_default();
    let controllers = trial
        .list(InventoryKind::ReplicaSets)
        .chain(trial.list(InventoryKind::ReplicationControllers));
    let mut controllers = controllers.filter_map(|fact| match fact {
        InventoryObject::ReplicaSet(it) => Some(("ReplicaSet", &it.metadata)),
        InventoryObject::ReplicationController(it) => Some(("ReplicationController", &it.metadata)),
        _ => None,
    });
    controllers.any(|(kind, metadata)| {
        let named = |entry: &Value| {
            let controller = &entry["podSignature"]["podController"];
            controller["kind"] == kind && controller["uid"] == metadata.uid
        };
        trial
            .workload_info
            .workload
            .is_controller(kind, &metadata.name)
            && annotation["preferAvoidPods"]
                .as_array()
                .is_some_and(|entries| entries.iter().any(named))
    })
}

pub(super) fn preferred_weight(trial: &FitContext<'_>, host: &NodeInfo) -> i64 {
    let preferred = trial
        .pod
        .spec
        .affinity
        .iter()
        .flat_map(|affinity| &affinity.node_affinity.preferred);
    preferred
        .filter(|term| term.preference.matches(host.node()))
        .map(|term| i64::from(term.weight))
        .sum()
}

pub(super) fn soft_taints(trial: &FitContext<'_>, host: &NodeInfo) -> i64 {
    if !host.traits.tainted {
        return 0;
    }
    host.node()
        .untolerated(&trial.pod.spec.tolerations)
        .filter(|effect| *effect == TaintEffect::PreferNoSchedule)
        .count() as i64
}
