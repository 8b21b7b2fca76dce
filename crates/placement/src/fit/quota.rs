//! The namespace's ResourceQuotas.

use skerry_model::{
    inventory::{Fact, Pod, Quota, Resources, Topic},
    quantity::Quantity,
    selector::{Operator, Requirement},
};

use super::{Floor, Trial, UNLIMITED, requests};

/// What a pod costs, under every name that a quota may use for it.
fn charge(pod: &Pod) -> Resources {
    let mut charge = Resources::from([("count/pods".into(), Quantity::units(1))]);
    charge.extend(requests::limits(pod).into_iter().map(|(name, amount)| (format!("limits.{name}"), amount)));
    charge.extend(
        requests::requests(pod)
            .into_iter()
            .flat_map(|(name, amount)| [(format!("requests.{name}"), amount), (name, amount)]),
    );
    charge
}

fn covers(quota: &Quota, pod: &Pod) -> bool {
    let in_scope = |name: &str, operator: Option<Operator>, values: &[String]| match name {
        "BestEffort" => requests::is_best_effort(pod),
        "NotBestEffort" => !requests::is_best_effort(pod),
        "Terminating" => pod.spec.active_deadline_seconds.is_some(),
        "NotTerminating" => pod.spec.active_deadline_seconds.is_none(),
        "PriorityClass" => {
            let class = Some(pod.spec.priority_class_name.as_str()).filter(|name| !name.is_empty());
            Requirement { key: String::new(), operator: operator.unwrap_or(Operator::Exists), values: values.into() }
                .admits(class)
        }
        _ => false,
    };
    let mut selected = quota.spec.scope_selector.match_expressions.iter();
    quota.spec.scopes.iter().all(|name| in_scope(name, None, &[]))
        && selected.all(|scope| in_scope(&scope.scope_name, scope.operator, &scope.values))
}

impl Trial<'_> {
    pub(super) fn quotas(&self) -> impl Iterator<Item = &Quota> {
        self.list(Topic::Quotas).filter_map(|fact| if let Fact::Quota(quota) = fact { Some(&**quota) } else { None })
    }

    /// How many of the workload's replicas a quota allows in all, and the line of it that decides that.
    pub(super) fn quota_room(&self, quota: &Quota, floor: &Floor) -> (u64, String) {
        let workload = self.subject.workload;
        let (mut visible, mut own, mut promised) = (Resources::new(), Resources::new(), Resources::new());
        for pod in self.site.inventory().pods(self.namespace(), "").filter(|pod| covers(quota, &pod.form)) {
            let charge = charge(&pod.form);
            requests::add(&mut visible, &charge, 1);
            requests::add(&mut own, &charge, workload.owns(pod).into());
        }
        let others =
            floor.unborn.iter().filter(|(key, _)| **key != workload.key && key.namespace() == self.namespace());
        for (pod, count) in others.map(|(_, unborn)| unborn).filter(|(pod, _)| covers(quota, pod)) {
            requests::add(&mut promised, &charge(pod), *count as i64);
        }
        let (wanted, hard) =
            (charge(&self.pod), if quota.spec.hard.is_empty() { &quota.status.hard } else { &quota.spec.hard });
        let lines = hard.iter().filter(|_| covers(quota, &self.pod)).map(|(name, limit)| {
            let [counted, visible, own, promised, wanted] = [&quota.status.used, &visible, &own, &promised, &wanted]
                .map(|all| all.get(name).map_or(0, |amount| amount.0));
            // The quota's own count and the pods come on separate watches, so either may be behind.
            let used = Quantity((counted.max(visible) - own).saturating_add(promised));
            let quota = format!("ResourceQuota {}", quota.metadata.name);
            match self.omits(name) {
                true => (0, format!("{quota}, which requires every container to state {name}")),
                false => (requests::times(*limit, used, Quantity(wanted)), format!("{quota} ({name})")),
            }
        });
        lines.min().unwrap_or((UNLIMITED, String::new()))
    }

    /// A quota on CPU or memory refuses a pod that does not state it.
    fn omits(&self, line: &str) -> bool {
        let (side, resource) = line.split_once('.').unwrap_or(("requests", line));
        let spec = &self.pod.spec;
        let states = |resources: &skerry_model::inventory::Requirements| {
            resources.limits.contains_key(resource) || side == "requests" && resources.requests.contains_key(resource)
        };
        let mut containers = spec.containers.iter().chain(&*spec.init_containers);
        ["cpu", "memory"].contains(&resource) && !states(&spec.resources) && containers.any(|c| !states(&c.resources))
    }
}
