//! The namespace's ResourceQuotas.

use skerry_model::{
    inventory::{InventoryKind, InventoryObject, Pod, Quota, Requirements, Resources},
    quantity::Quantity,
    selector::{Operator, Requirement},
};

use super::{FitContext, NodeSnapshot, UNLIMITED, requests};

/// The resources whose limits a quota counts, and whose requests it also knows by their plain names.
const COMPUTE: [&str; 3] = ["cpu", "memory", "ephemeral-storage"];

/// What a pod costs, under every name that a quota may use for it.
fn pod_charge(pod: &Pod) -> Resources {
    let mut charge = Resources::from([("count/pods".into(), Quantity::units(1))]);
    for (name, amount) in requests::limits(pod) {
        if COMPUTE.contains(&name.as_str()) {
            charge.insert(format!("limits.{name}"), amount);
        }
    }
    for (name, amount) in requests::requests(pod) {
        charge.insert(format!("requests.{name}"), amount);
        if !requests::is_extended(&name) {
            charge.insert(name, amount);
        }
    }
    charge
}

fn is_in_scope(pod: &Pod, scope: &str, operator: Option<Operator>, values: &[String]) -> bool {
    match scope {
        "BestEffort" => requests::is_best_effort(pod),
        "NotBestEffort" => !requests::is_best_effort(pod),
        "Terminating" => pod.spec.active_deadline_seconds.is_some(),
        "NotTerminating" => pod.spec.active_deadline_seconds.is_none(),
        "PriorityClass" => {
            let class = Some(pod.spec.priority_class_name.as_str()).filter(|name| !name.is_empty());
            Requirement {
                key: String::new(),
                operator: operator.unwrap_or(Operator::Exists),
                values: values.into(),
            }
            .matches_value(class)
        }
        "CrossNamespacePodAffinity" => {
            let mut terms = pod
                .spec
                .affinity
                .iter()
                .flat_map(|affinity| affinity.pod_terms());
            terms.any(|term| !term.namespaces.is_empty() || term.namespace_selector.is_some())
        }
        _ => false,
    }
}

/// A pod whose priority class is not known is taken to be in every scope by class.
fn covers(quota: &Quota, pod: &Pod, is_class_unknown: bool) -> bool {
    let matches = |scope: &str, operator, values| {
        is_class_unknown && scope == "PriorityClass" || is_in_scope(pod, scope, operator, values)
    };
    let mut selected = quota.spec.scope_selector.match_expressions.iter();
    quota
        .spec
        .scopes
        .iter()
        .all(|scope| matches(scope, None, &[]))
        && selected.all(|scope| matches(&scope.scope_name, scope.operator, &scope.values))
}

fn amount(amounts: &Resources, line: &str) -> i64 {
    amounts.get(line).map_or(0, |amount| amount.0)
}

/// The amounts that decide how many replicas one quota allows, each by the quota's lines.
#[derive(Default)]
struct Usage {
    /// By the pods and claims that are in the inventory.
    visible: Resources,
    /// The workload's own part of that.
    own: Resources,
    /// By the replicas that other workloads have been promised, and that do not exist yet.
    promised: Resources,
    /// By the claims among the manifests that do not exist yet.
    uncreated: Resources,
    per_replica: Resources,
}

impl FitContext<'_> {
    pub(super) fn quotas(&self) -> impl Iterator<Item = &Quota> {
        self.list(InventoryKind::Quotas).filter_map(|fact| {
            if let InventoryObject::Quota(quota) = fact {
                Some(&**quota)
            } else {
                None
            }
        })
    }

    /// How many of the workload's replicas a quota allows in all, and the line of it that decides that.
    pub(super) fn quota_room(&self, quota: &Quota, floor: &NodeSnapshot) -> (u64, String) {
        let is_class_unknown =
            quota.is_scoped_by_priority_class() && self.is_priority_class_unknown();
        if !covers(quota, &self.pod, is_class_unknown) {
            return (UNLIMITED, String::new());
        }
        let name = &quota.metadata.name;
        let usage = self.usage(quota, floor);
        let hard = if quota.spec.hard.is_empty() {
            &quota.status.hard
        } else {
            &quota.spec.hard
        };
        let mut tightest = (UNLIMITED, String::new());
        for (line, limit) in hard {
            if self.omits(line) {
                return (
                    0,
                    format!("ResourceQuota {name}, which requires every container to state {line}"),
                );
            }
            let room = self.line_room(quota, &usage, line, *limit);
            if room < tightest.0 {
                tightest = (room, format!("ResourceQuota {name} ({line})"));
            }
        }
        if is_class_unknown {
            tightest.1 += ", which may apply: Skerry cannot read the PriorityClasses there";
        }
        tightest
    }

    fn line_room(&self, quota: &Quota, usage: &Usage, line: &str, limit: Quantity) -> u64 {
        // The quota's own count and the objects come on separate watches, so either may be behind.
        let existing = amount(&quota.status.used, line).max(amount(&usage.visible, line));
        let uncreated = amount(&usage.uncreated, line);
        let committed = existing
            .saturating_add(amount(&usage.promised, line))
            .saturating_add(uncreated);
        if uncreated > 0
            && committed > limit.0
            && self.uncreated_claims().any(|claim| self.mounts(claim))
        {
            return 0;
        }
        let by_others = committed.saturating_sub(amount(&usage.own, line));
        requests::times(
            limit,
            Quantity(by_others),
            Quantity(amount(&usage.per_replica, line)),
        )
    }

    fn usage(&self, quota: &Quota, floor: &NodeSnapshot) -> Usage {
        let workload = self.workload_info.workload;
        let mut usage = Usage {
            per_replica: pod_charge(&self.pod),
            ..Usage::default()
        };
        for pod in self.cluster.inventory().pods(self.namespace(), "") {
            if !covers(quota, &pod.template, false) {
                continue;
            }
            let charge = pod_charge(&pod.template);
            requests::add(&mut usage.visible, &charge, 1);
            if workload.owns(pod) {
                requests::add(&mut usage.own, &charge, 1);
            }
        }
        // A quota with a scope that matches pods matches no claim.
        let counts_claims =
            !self.pod.spec.volumes.is_empty() && quota.scope_names().next().is_none();
        for (key, (pod, count)) in &floor.unborn {
            if *key == workload.key
                || key.namespace() != self.namespace()
                || !covers(quota, pod, false)
            {
                continue;
            }
            requests::add(&mut usage.promised, &pod_charge(pod), *count as i64);
            if counts_claims {
                requests::add(
                    &mut usage.promised,
                    &self.template_charge(pod),
                    *count as i64,
                );
            }
        }
        if counts_claims {
            usage.visible.extend(self.existing_claims_charge());
            usage.own.extend(self.own_claims_charge());
            usage.uncreated = self.uncreated_claims_charge();
            usage.per_replica.extend(self.template_charge(&self.pod));
        }
        usage
    }

    /// A quota on CPU or memory refuses a container that does not state it, unless the pod has resources of its own.
    fn omits(&self, line: &str) -> bool {
        let (side, resource) = line.split_once('.').unwrap_or(("requests", line));
        if !["cpu", "memory"].contains(&resource)
            || self.pod.spec.resources != Requirements::default()
        {
            return false;
        }
        let states = |resources: &Requirements| {
            resources.limits.contains_key(resource)
                || side == "requests" && resources.requests.contains_key(resource)
        };
        self.pod
            .all_containers()
            .any(|container| !states(&container.resources))
    }
}
