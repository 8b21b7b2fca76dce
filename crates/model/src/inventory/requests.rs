//! Adds up the resource requests and limits of a pod, as kube-scheduler and ResourceQuotas do.

use super::{Pod, Requirements, Resources};
use crate::kubernetes::quantity::Quantity;

/// Adds `amounts` to `total`, `times` times over.
pub fn add(total: &mut Resources, amounts: &Resources, times: i64) {
    for (name, amount) in amounts {
        let sum = total.entry(name.clone()).or_default();
        sum.0 = sum.0.saturating_add(amount.0.saturating_mul(times));
    }
}

/// Gives each resource that has no amount its default.
pub fn fill_in(amounts: &mut Resources, defaults: &Resources) {
    for (name, default) in defaults {
        amounts.entry(name.clone()).or_insert(*default);
    }
}

/// A container's requests. A resource that has a limit and no request is requested at its limit;
/// the API server applies that default to a pod, but not to a template.
pub fn requested(resources: &Requirements) -> Resources {
    resources
        .limits
        .iter()
        .chain(&resources.requests)
        .map(|(name, amount)| (name.clone(), *amount))
        .collect()
}

/// The most of each resource that a pod's containers need at once, where `amounts_of` gives the
/// needs of one. An init container runs beside the sidecars that were started before it.
pub fn peak(pod: &Pod, amounts_of: impl Fn(&Requirements) -> Resources) -> Resources {
    let mut running = Resources::new();
    let mut init_steps = Vec::new();
    for container in &*pod.spec.init_containers {
        let mut with_container = running.clone();
        add(&mut with_container, &amounts_of(&container.resources), 1);
        if container.is_sidecar() {
            running = with_container;
        } else {
            init_steps.push(with_container);
        }
    }
    for container in &*pod.spec.containers {
        add(&mut running, &amounts_of(&container.resources), 1);
    }

    let mut peak = running;
    for (name, amount) in init_steps.into_iter().flatten() {
        let most = peak.entry(name).or_insert(amount);
        *most = amount.max(*most);
    }
    peak
}

/// All that a pod requests, with its overhead and one of the resource `pods`. A pod-level request
/// replaces the sum over the containers.
pub fn requests(pod: &Pod) -> Resources {
    let pod_level = &pod.spec.resources;
    let mut total = peak(pod, requested);
    fill_in(&mut total, &pod_level.limits);
    total.extend(pod_level.requests.clone());
    add(&mut total, &pod.spec.overhead, 1);
    total.retain(|_, amount| amount.0 > 0);
    total.insert("pods".into(), Quantity::units(1));
    total
}

/// A pod's limits. Its overhead is added only to the resources that have a limit.
pub fn limits(pod: &Pod) -> Resources {
    let mut total = peak(pod, |resources| resources.limits.clone());
    total.extend(pod.spec.resources.limits.clone());
    total.retain(|_, amount| amount.0 > 0);
    let mut overhead = pod.spec.overhead.clone();
    overhead.retain(|name, _| total.contains_key(name));
    add(&mut total, &overhead, 1);
    total
}

/// Whether a resource is an extended one, such as `nvidia.com/gpu`, whose name has a domain that is
/// not Kubernetes' own.
pub fn is_extended(name: &str) -> bool {
    name.contains('/') && !name.contains("kubernetes.io/")
}
