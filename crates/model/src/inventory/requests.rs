//! What a pod asks for, by today's rules.

use super::{Pod, Requirements, Resources};
use crate::quantity::Quantity;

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

/// A limit with no request is the request. A template does not show that default.
pub fn requested(resources: &Requirements) -> Resources {
    resources
        .limits
        .iter()
        .chain(&resources.requests)
        .map(|(name, amount)| (name.clone(), *amount))
        .collect()
}

/// The most that a pod needs at once. An init container runs beside the sidecars that were started before it.
pub fn peak(pod: &Pod, of: impl Fn(&Requirements) -> Resources) -> Resources {
    let (mut lasting, mut moments) = (Resources::new(), Vec::new());
    for container in &*pod.spec.init_containers {
        let mut moment = lasting.clone();
        add(&mut moment, &of(&container.resources), 1);
        if container.is_sidecar() {
            lasting = moment
        } else {
            moments.push(moment)
        }
    }
    pod.spec
        .containers
        .iter()
        .for_each(|container| add(&mut lasting, &of(&container.resources), 1));
    for (name, amount) in moments.into_iter().flatten() {
        lasting
            .entry(name)
            .and_modify(|most| *most = amount.max(*most))
            .or_insert(amount);
    }
    lasting
}

/// With one `pods`, for the pod itself.
pub fn requests(pod: &Pod) -> Resources {
    let (mut total, whole) = (peak(pod, requested), &pod.spec.resources);
    fill_in(&mut total, &whole.limits);
    total.extend(whole.requests.clone());
    add(&mut total, &pod.spec.overhead, 1);
    total.retain(|_, amount| amount.0 > 0);
    total.insert("pods".into(), Quantity::units(1));
    total
}

pub fn limits(pod: &Pod) -> Resources {
    let mut total = peak(pod, |resources| resources.limits.clone());
    total.extend(pod.spec.resources.limits.clone());
    total.retain(|_, amount| amount.0 > 0);
    let overhead = pod
        .spec
        .overhead
        .clone()
        .into_iter()
        .filter(|(name, _)| total.contains_key(name))
        .collect();
    add(&mut total, &overhead, 1);
    total
}

/// A resource such as `nvidia.com/gpu`, whose name has a domain that is not Kubernetes' own.
pub fn is_extended(name: &str) -> bool {
    name.contains('/') && !name.contains("kubernetes.io/")
}
