//! Counts how many replicas the ResourceQuotas of the workload's namespace allow.

use skerry_model::{
    inventory::{InventoryKind, InventoryObject, Pod, Quota, Requirements, Resources},
    kubernetes::{
        quantity::Quantity,
        selector::{Operator, Requirement},
    },
};

use super::FitContext;
use crate::{estimate::UNLIMITED, node_snapshot::NodeSnapshot, requests};

/// The resources whose limits a quota counts.
const COMPUTE_RESOURCES: [&str; 3] = ["cpu", "memory", "ephemeral-storage"];

/// How many of the workload's replicas one quota allows in all.
pub(super) struct QuotaLimit {
    pub replicas: u64,
    /// Names the quota, and the resource in it that decides the count.
    pub reason: String,
}

/// The amounts that decide how many replicas one quota allows, under the quota's resource names.
#[derive(Default)]
struct QuotaUsage {
    /// What the pods and claims in the inventory use.
    existing: Resources,
    /// The workload's own part of `existing`.
    own: Resources,
    /// The future usage of replicas that other workloads have been promised in this cluster, and
    /// whose pods do not exist yet.
    reserved: Resources,
    /// The future usage of the application's claims that do not exist yet.
    uncreated_claims: Resources,
    /// What one replica of the workload uses.
    per_replica: Resources,
}

/// What a pod uses, under every name that a quota may have for it.
fn pod_usage(pod: &Pod) -> Resources {
    let mut usage = Resources::from([("count/pods".into(), Quantity::units(1))]);
    for (name, amount) in requests::limits(pod) {
        if COMPUTE_RESOURCES.contains(&name.as_str()) {
            usage.insert(format!("limits.{name}"), amount);
        }
    }
    for (name, amount) in requests::requests(pod) {
        usage.insert(format!("requests.{name}"), amount);
        if !requests::is_extended(&name) {
            usage.insert(name, amount);
        }
    }
    usage
}

/// Whether a pod is in one scope of a quota. Only `PriorityClass` reads the operator and values.
fn is_in_scope(pod: &Pod, scope: &str, operator: Option<Operator>, values: &[String]) -> bool {
    match scope {
        "BestEffort" => requests::is_best_effort(pod),
        "NotBestEffort" => !requests::is_best_effort(pod),
        "Terminating" => pod.spec.active_deadline_seconds.is_some(),
        "NotTerminating" => pod.spec.active_deadline_seconds.is_none(),
        "PriorityClass" => {
            let requirement = Requirement {
                key: String::new(),
                operator: operator.unwrap_or(Operator::Exists),
                values: values.into(),
            };
            match pod.spec.priority_class_name.as_str() {
                "" => requirement.matches_value(None),
                class => requirement.matches_value(Some(class)),
            }
        }
        "CrossNamespacePodAffinity" => pod.spec.affinity.as_ref().is_some_and(|affinity| {
            let mut terms = affinity.pod_terms();
            terms.any(|term| !term.namespaces.is_empty() || term.namespace_selector.is_some())
        }),
        _ => false,
    }
}

/// Whether Skerry knows which priority class a pod has.
#[derive(Clone, Copy, PartialEq)]
enum PriorityClass {
    Known,
    /// The pod is taken to be in every scope that selects by class.
    Unknown,
}

/// Whether a pod is in all the scopes of a quota.
fn applies_to(quota: &Quota, pod: &Pod, class: PriorityClass) -> bool {
    let matches = |scope: &str, operator, values| {
        (class == PriorityClass::Unknown && scope == "PriorityClass")
            || is_in_scope(pod, scope, operator, values)
    };
    let mut scopes = quota.spec.scopes.iter();
    let mut expressions = quota.spec.scope_selector.match_expressions.iter();
    scopes.all(|scope| matches(scope, None, &[]))
        && expressions.all(|scope| matches(&scope.scope_name, scope.operator, &scope.values))
}

impl FitContext<'_> {
    /// The quotas that will be in the workload's namespace.
    pub(super) fn quotas(&self) -> impl Iterator<Item = &Quota> {
        self.list(InventoryKind::Quotas)
            .filter_map(|object| match object {
                InventoryObject::Quota(quota) => Some(&**quota),
                _ => None,
            })
    }

    pub(crate) fn has_quota(&self) -> bool {
        self.quotas().next().is_some()
    }

    /// How many replicas one quota allows, which is decided by its tightest resource. The count is
    /// unlimited if the pod is outside the quota's scopes.
    pub(super) fn quota_limit(&self, quota: &Quota, snapshot: &NodeSnapshot) -> QuotaLimit {
        let mut tightest = QuotaLimit {
            replicas: UNLIMITED,
            reason: String::new(),
        };
        let class = if quota.is_scoped_by_priority_class() && self.is_priority_class_unknown() {
            PriorityClass::Unknown
        } else {
            PriorityClass::Known
        };
        if !applies_to(quota, &self.pod, class) {
            return tightest;
        }
        let name = &quota.metadata.name;
        let usage = self.quota_usage(quota, snapshot);
        let hard = if quota.spec.hard.is_empty() {
            &quota.status.hard
        } else {
            &quota.spec.hard
        };
        for (resource, limit) in hard {
            if self.omits_required_resource(resource) {
                return QuotaLimit {
                    replicas: 0,
                    reason: format!(
                        "ResourceQuota {name}, which requires every container to state {resource}"
                    ),
                };
            }
            let replicas = self.replicas_within(quota, &usage, resource, *limit);
            if replicas < tightest.replicas {
                let reason = format!("ResourceQuota {name} ({resource})");
                tightest = QuotaLimit { replicas, reason };
            }
        }
        if class == PriorityClass::Unknown {
            tightest.reason += ", which may apply: Skerry cannot read the PriorityClasses there";
        }
        tightest
    }

    /// How many replicas fit within a quota's limit on one resource.
    fn replicas_within(
        &self,
        quota: &Quota,
        usage: &QuotaUsage,
        resource: &str,
        limit: Quantity,
    ) -> u64 {
        let amount = |amounts: &Resources| amounts.get(resource).map_or(0, |amount| amount.0);
        // The quota's status and the objects come on separate watches, so either may be behind.
        let existing = amount(&quota.status.used).max(amount(&usage.existing));
        let uncreated_claims = amount(&usage.uncreated_claims);
        let committed = existing
            .saturating_add(amount(&usage.reserved))
            .saturating_add(uncreated_claims);
        // If the quota refuses a claim that the pods mount, none of them can start.
        if uncreated_claims > 0
            && committed > limit.0
            && self.uncreated_claims().any(|claim| self.mounts(claim))
        {
            return 0;
        }
        let used_by_others = committed.saturating_sub(amount(&usage.own));
        let free = Quantity(limit.0.saturating_sub(used_by_others));
        requests::times_that_fit(free, Quantity(amount(&usage.per_replica)))
    }

    fn quota_usage(&self, quota: &Quota, snapshot: &NodeSnapshot) -> QuotaUsage {
        let workload = self.workload();
        let mut usage = QuotaUsage {
            per_replica: pod_usage(&self.pod),
            ..QuotaUsage::default()
        };
        for pod in self.cluster.inventory.pods(self.namespace(), "") {
            if !applies_to(quota, &pod.template, PriorityClass::Known) {
                continue;
            }
            let used = pod_usage(&pod.template);
            requests::add(&mut usage.existing, &used, 1);
            if workload.owns(pod) {
                requests::add(&mut usage.own, &used, 1);
            }
        }
        // A quota with a scope that matches pods matches no claim.
        let counts_claims =
            !self.pod.spec.volumes.is_empty() && quota.scope_names().next().is_none();
        for (key, uncreated) in &snapshot.uncreated_pods {
            let pod = &uncreated.pod;
            if *key == workload.key
                || key.namespace() != self.namespace()
                || !applies_to(quota, pod, PriorityClass::Known)
            {
                continue;
            }
            let count = uncreated.count as i64;
            requests::add(&mut usage.reserved, &pod_usage(pod), count);
            if counts_claims {
                requests::add(&mut usage.reserved, &self.claim_templates_usage(pod), count);
            }
        }
        if counts_claims {
            usage.existing.extend(self.existing_claims_usage());
            usage.own.extend(self.own_claims_usage());
            usage.uncreated_claims = self.uncreated_claims_usage();
            usage
                .per_replica
                .extend(self.claim_templates_usage(&self.pod));
        }
        usage
    }

    /// Whether a quota on this resource refuses the pod. A quota on CPU or memory requires every
    /// container to state it, unless the pod has pod-level resources.
    fn omits_required_resource(&self, quota_resource: &str) -> bool {
        let (prefix, resource) = quota_resource
            .split_once('.')
            .unwrap_or(("requests", quota_resource));
        if !["cpu", "memory"].contains(&resource)
            || self.pod.spec.resources != Requirements::default()
        {
            return false;
        }
        let is_stated = |resources: &Requirements| {
            resources.limits.contains_key(resource)
                || (prefix == "requests" && resources.requests.contains_key(resource))
        };
        self.pod
            .all_containers()
            .any(|container| !is_stated(&container.resources))
    }
}
