//! The namespace's LimitRanges, which give containers defaults and refuse the pods and claims that are out of bounds.

use std::sync::Arc;

use skerry_model::inventory::{
    ClaimSpec, InventoryKind, InventoryObject, Limit, LimitRange, Pod, Requirements,
};

use super::{FitContext, requests, storage_quota::claim_templates};

impl<'a> FitContext<'a> {
    fn limit_ranges(&self) -> impl Iterator<Item = &'a LimitRange> + use<'a> {
        self.list(InventoryKind::LimitRanges)
            .filter_map(|fact| match fact {
                InventoryObject::LimitRange(range) => Some(&**range),
                _ => None,
            })
    }

    pub(super) fn apply_limit_range_defaults(&mut self) {
        for range in self.limit_ranges() {
            let pod = Arc::make_mut(&mut self.pod);
            default_requests_to_limits(pod);
            for limit in range
                .spec
                .limits
                .iter()
                .filter(|limit| limit.r#type == "Container")
            {
                for container in pod.spec.containers_mut() {
                    requests::fill_in(&mut container.resources.requests, &limit.default_request);
                    requests::fill_in(&mut container.resources.limits, &limit.default);
                }
            }
        }
    }

    pub(super) fn limit_range_refusal(&self) -> Option<String> {
        for range in self.limit_ranges() {
            let violation = range
                .spec
                .limits
                .iter()
                .find_map(|limit| self.violation(limit));
            if let Some(violation) = violation.or_else(|| invalid_default(&self.pod)) {
                return Some(format!("LimitRange {}, {violation}", range.metadata.name));
            }
        }
        None
    }

    fn violation(&self, limit: &Limit) -> Option<String> {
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

/// The API server does this as it decodes a pod, so these requests come before a LimitRange's.
fn default_requests_to_limits(pod: &mut Pod) {
    for container in pod.spec.containers_mut() {
        container.resources.requests = requests::requested(&container.resources);
    }
    if pod.spec.resources.limits.is_empty() {
        return;
    }
    let mut of_containers = requests::peak(pod, requests::requested);
    of_containers.retain(|name, _| name == "cpu" || name == "memory");
    let whole = &mut pod.spec.resources;
    requests::fill_in(&mut whole.requests, &of_containers);
    requests::fill_in(&mut whole.requests, &whole.limits);
}

/// A limit of type Pod does not count overhead.
fn pod_totals(pod: &Pod) -> Requirements {
    let mut totals = pod.spec.resources.clone();
    requests::fill_in(
        &mut totals.requests,
        &requests::peak(pod, |resources| resources.requests.clone()),
    );
    requests::fill_in(
        &mut totals.limits,
        &requests::peak(pod, |resources| resources.limits.clone()),
    );
    totals
}

fn out_of_bounds(bounds: &Limit, resources: &Requirements) -> Option<String> {
    let per = &bounds.r#type;
    for (name, min) in &bounds.min {
        let request = resources.requests.get(name);
        let limit = resources.limits.get(name);
        if request.is_none_or(|request| request < min) || limit.is_some_and(|limit| limit < min) {
            return Some(format!(
                "which requires a {name} request of at least {min} per {per}"
            ));
        }
    }
    for (name, max) in &bounds.max {
        let request = resources.requests.get(name);
        let limit = resources.limits.get(name);
        if limit.is_none_or(|limit| limit > max) || request.is_some_and(|request| request > max) {
            return Some(format!(
                "which requires a {name} limit of at most {max} per {per}"
            ));
        }
    }
    for (name, ratio) in &bounds.max_limit_request_ratio {
        let request = resources
            .requests
            .get(name)
            .map_or(0, |amount| i128::from(amount.0));
        let limit = resources
            .limits
            .get(name)
            .map_or(0, |amount| i128::from(amount.0));
        // The ratio is in thousandths, like every quantity.
        if request == 0 || limit == 0 || limit * 1000 > request * i128::from(ratio.0) {
            return Some(format!(
                "which requires a {name} limit of at most {ratio} times the request per {per}"
            ));
        }
    }
    None
}

/// Both bounds apply to a claim's request.
fn claim_out_of_bounds(bounds: &Limit, claim: &ClaimSpec) -> Option<String> {
    let request = claim.resources.requests.get("storage")?;
    if let Some(min) = bounds.min.get("storage").filter(|min| request < min) {
        return Some(format!("which requires a claim to request at least {min}"));
    }
    let max = bounds.max.get("storage").filter(|max| request > max)?;
    Some(format!("which allows a claim to request at most {max}"))
}

/// Defaults are not checked against what the pod states, so they can make a pod that fails validation.
fn invalid_default(pod: &Pod) -> Option<String> {
    let whole = &pod.spec.resources;
    for container in pod.all_containers() {
        for (name, limit) in &container.resources.limits {
            if container
                .resources
                .requests
                .get(name)
                .is_some_and(|request| request > limit)
            {
                return Some(format!(
                    "under which a container requests more {name} than its limit of {limit}"
                ));
            }
        }
    }
    for container in &*pod.spec.containers {
        for (name, limit) in &container.resources.limits {
            if whole.limits.get(name).is_some_and(|of_pod| limit > of_pod) {
                return Some(format!(
                    "under which a container's {name} limit is above the pod's"
                ));
            }
        }
    }
    for (name, total) in requests::peak(pod, requests::requested) {
        if whole
            .requests
            .get(&name)
            .is_some_and(|of_pod| total > *of_pod)
        {
            return Some(format!(
                "under which the containers request more {name} than the pod does"
            ));
        }
    }
    None
}
