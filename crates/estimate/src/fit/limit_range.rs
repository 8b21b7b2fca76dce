//! Applies the LimitRanges of the workload's namespace. They give containers default requests and
//! limits, and refuse the pods and claims that are out of bounds.

use std::sync::Arc;

use skerry_model::inventory::{
    ClaimSpec, InventoryKind, InventoryObject, Limit, LimitRange, Pod, Requirements, Resources,
};

use super::{FitContext, storage_quota::claim_templates};
use crate::requests;

impl<'a> FitContext<'a> {
    fn limit_ranges(&self) -> impl Iterator<Item = &'a LimitRange> + use<'a> {
        self.list(InventoryKind::LimitRanges)
            .filter_map(|object| match object {
                InventoryObject::LimitRange(range) => Some(&**range),
                _ => None,
            })
    }

    /// Fills in the requests and limits that the pod's containers do not state.
    pub(super) fn apply_limit_range_defaults(&mut self) {
        for range in self.limit_ranges() {
            let pod = Arc::make_mut(&mut self.pod);
            default_requests_to_limits(pod);
            for limit in &range.spec.limits {
                if limit.r#type != "Container" {
                    continue;
                }
                for container in pod.spec.containers_mut() {
                    requests::fill_in(&mut container.resources.requests, &limit.default_request);
                    requests::fill_in(&mut container.resources.limits, &limit.default);
                }
            }
        }
    }

    /// Names the first LimitRange that refuses the pod or one of its claims, and says why.
    pub(super) fn limit_range_refusal(&self) -> Option<String> {
        for range in self.limit_ranges() {
            let mut limits = range.spec.limits.iter();
            let violation = limits
                .find_map(|limit| self.limit_violation(limit))
                .or_else(|| invalid_after_defaults(&self.pod));
            if let Some(violation) = violation {
                return Some(format!("LimitRange {}, {violation}", range.metadata.name));
            }
        }
        None
    }

    fn limit_violation(&self, limit: &Limit) -> Option<String> {
        match limit.r#type.as_str() {
            "Container" => self
                .pod
                .all_containers()
                .find_map(|container| out_of_bounds(limit, &container.resources)),
            "Pod" => out_of_bounds(limit, &pod_totals(&self.pod)),
            "PersistentVolumeClaim" => {
                let templates = claim_templates(&self.pod).map(|template| &template.spec);
                let mounted = self
                    .uncreated_claims()
                    .filter(|claim| self.mounts(claim))
                    .map(|claim| &claim.spec);
                templates
                    .chain(mounted)
                    .find_map(|claim| claim_out_of_bounds(limit, claim))
            }
            _ => None,
        }
    }
}

/// Makes each limit that has no request the request. The API server does this as it decodes a pod,
/// so these requests take precedence over a LimitRange's defaults.
fn default_requests_to_limits(pod: &mut Pod) {
    for container in pod.spec.containers_mut() {
        container.resources.requests = requests::requested(&container.resources);
    }
    if pod.spec.resources.limits.is_empty() {
        return;
    }
    let mut of_containers = requests::peak(pod, requests::requested);
    of_containers.retain(|name, _| name == "cpu" || name == "memory");
    let pod_level = &mut pod.spec.resources;
    requests::fill_in(&mut pod_level.requests, &of_containers);
    requests::fill_in(&mut pod_level.requests, &pod_level.limits);
}

/// The requests and limits that a limit of type Pod checks. They do not include overhead.
fn pod_totals(pod: &Pod) -> Requirements {
    let container_requests = requests::peak(pod, |resources| resources.requests.clone());
    let container_limits = requests::peak(pod, |resources| resources.limits.clone());
    let mut totals = pod.spec.resources.clone();
    requests::fill_in(&mut totals.requests, &container_requests);
    requests::fill_in(&mut totals.limits, &container_limits);
    totals
}

/// Says which bound the resources of a container or a pod break, if any.
fn out_of_bounds(bounds: &Limit, resources: &Requirements) -> Option<String> {
    let scope = &bounds.r#type;
    for (name, min) in &bounds.min {
        let request = resources.requests.get(name);
        let limit = resources.limits.get(name);
        if request.is_none_or(|request| request < min) || limit.is_some_and(|limit| limit < min) {
            return Some(format!(
                "which requires a {name} request of at least {min} per {scope}"
            ));
        }
    }
    for (name, max) in &bounds.max {
        let request = resources.requests.get(name);
        let limit = resources.limits.get(name);
        if limit.is_none_or(|limit| limit > max) || request.is_some_and(|request| request > max) {
            return Some(format!(
                "which requires a {name} limit of at most {max} per {scope}"
            ));
        }
    }
    for (name, ratio) in &bounds.max_limit_request_ratio {
        let amount =
            |amounts: &Resources| amounts.get(name).map_or(0, |amount| i128::from(amount.0));
        let request = amount(&resources.requests);
        let limit = amount(&resources.limits);
        // The ratio is in thousandths, like every quantity.
        if request == 0 || limit == 0 || limit * 1000 > request * i128::from(ratio.0) {
            return Some(format!(
                "which requires a {name} limit of at most {ratio} times the request per {scope}"
            ));
        }
    }
    None
}

/// Says which bound a claim breaks, if any. Both bounds apply to the claim's request.
fn claim_out_of_bounds(bounds: &Limit, claim: &ClaimSpec) -> Option<String> {
    let request = claim.resources.requests.get("storage")?;
    if let Some(min) = bounds.min.get("storage")
        && request < min
    {
        return Some(format!("which requires a claim to request at least {min}"));
    }
    if let Some(max) = bounds.max.get("storage")
        && request > max
    {
        return Some(format!("which allows a claim to request at most {max}"));
    }
    None
}

/// Says why the pod fails validation, if it does. Kubernetes does not check a LimitRange's defaults
/// against what the pod states, so they can make a valid pod invalid.
fn invalid_after_defaults(pod: &Pod) -> Option<String> {
    for container in pod.all_containers() {
        for (name, limit) in &container.resources.limits {
            let request = container.resources.requests.get(name);
            if request.is_some_and(|request| request > limit) {
                return Some(format!(
                    "under which a container requests more {name} than its limit of {limit}"
                ));
            }
        }
    }
    let pod_level = &pod.spec.resources;
    for container in &*pod.spec.containers {
        for (name, limit) in &container.resources.limits {
            let pod_limit = pod_level.limits.get(name);
            if pod_limit.is_some_and(|pod_limit| limit > pod_limit) {
                return Some(format!(
                    "under which a container's {name} limit is above the pod's"
                ));
            }
        }
    }
    for (name, total) in requests::peak(pod, requests::requested) {
        let pod_request = pod_level.requests.get(&name);
        if pod_request.is_some_and(|pod_request| total > *pod_request) {
            return Some(format!(
                "under which the containers request more {name} than the pod does"
            ));
        }
    }
    None
}
