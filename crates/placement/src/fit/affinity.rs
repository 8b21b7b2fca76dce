//! Affinity and anti-affinity between pods.

use std::collections::{BTreeMap, BTreeSet};

use skerry_model::inventory::{InventoryKind, InventoryObject, Pod, PodTerm};

use super::{FitContext, NodeInfo, NodeSnapshot, gate, nodes::Slots};

impl NodeInfo {
    pub fn domain(&self, key: &str) -> Option<&str> {
        self.node().metadata.labels.get(key)
    }
}

/// The required terms of affinity, and of anti-affinity.
fn required(pod: &Pod) -> [&[PodTerm]; 2] {
    pod.spec.affinity.as_ref().map_or([&[], &[]], |a| {
        [&a.pod_affinity.required, &a.pod_anti_affinity.required]
    })
}

impl FitContext<'_> {
    /// Whether a term of `owner` selects `pod`.
    pub fn selects(&self, owner: &Pod, term: &PodTerm, pod: &Pod) -> bool {
        let namespace = &pod.metadata.namespace;
        let label = |key: &str| match self.find(InventoryKind::Namespaces, "", namespace) {
            _ if key == "kubernetes.io/metadata.name" => Some(namespace.as_str()),
            Some(InventoryObject::Namespace(found)) => found.metadata.labels.get(key),
            _ => None,
        };
        let in_scope = || match &term.namespace_selector {
            None if term.namespaces.is_empty() => *namespace == owner.metadata.namespace,
            selector => {
                term.namespaces.contains(namespace)
                    || selector.as_ref().is_some_and(|s| s.matches_by(label))
            }
        };
        term.label_selector
            .as_ref()
            .is_some_and(|selector| selector.matches(&pod.metadata.labels))
            && in_scope()
    }

    /// Whether every one of this pod's terms selects `pod`.
    fn selects_by_all(&self, terms: &[PodTerm], pod: &Pod) -> bool {
        terms.iter().all(|term| self.selects(&self.pod, term, pod))
    }

    /// The domains under `key` that have a pod which all of the terms select.
    fn domains_with<'f>(
        &self,
        floor: &'f NodeSnapshot,
        terms: &[PodTerm],
        key: &str,
    ) -> BTreeSet<&'f str> {
        let hosts = floor
            .nodes
            .iter()
            .filter(|host| host.count(|pod| self.selects_by_all(terms, pod)) > 0);
        hosts.filter_map(|host| host.domain(key)).collect()
    }

    /// For each required affinity term, the domains that meet it. kube-scheduler counts a pod toward a term only if
    /// every term selects that pod.
    fn wanted_domains<'f>(&self, floor: &'f NodeSnapshot) -> Vec<BTreeSet<&'f str>> {
        let [wanted, _] = required(&self.pod);
        wanted
            .iter()
            .map(|term| self.domains_with(floor, wanted, &term.topology_key))
            .collect()
    }

    /// By topology key, the domains that anti-affinity closes: this pod's, and that of the pods which are there.
    fn closed_domains<'s>(
        &'s self,
        floor: &'s NodeSnapshot,
    ) -> BTreeMap<&'s str, BTreeSet<&'s str>> {
        let mut closed = BTreeMap::<&str, BTreeSet<&str>>::new();
        for host in floor
            .nodes
            .iter()
            .filter(|host| host.pods_with_affinity > 0)
        {
            for (resident, _) in host.pods() {
                for term in required(resident)[1]
                    .iter()
                    .filter(|term| self.selects(resident, term, &self.pod))
                {
                    closed
                        .entry(&term.topology_key)
                        .or_default()
                        .extend(host.domain(&term.topology_key));
                }
            }
        }
        for term in required(&self.pod)[1] {
            let domains = self.domains_with(floor, std::slice::from_ref(term), &term.topology_key);
            closed
                .entry(&term.topology_key)
                .or_default()
                .extend(domains);
        }
        closed
    }

    /// Whether the workload's own pods, or those of another in its application, will meet its affinity.
    fn is_met_by_application(&self, wanted: &[PodTerm]) -> bool {
        let mut others = self
            .workload_info
            .siblings
            .iter()
            .filter(|sibling| sibling.key != self.workload_info.workload.key);
        self.selects_by_all(wanted, &self.pod)
            || others.any(|sibling| self.selects_by_all(wanted, &sibling.pod))
    }

    pub(super) fn by_other_pods<'s>(&'s self, floor: &'s NodeSnapshot) -> Slots<'s> {
        let [wanted, _] = required(&self.pod);
        let closed = self.closed_domains(floor);
        let open = self.wanted_domains(floor);
        let is_waived = open.iter().all(BTreeSet::is_empty) && self.is_met_by_application(wanted);
        Box::new(move |host| {
            let barred = closed
                .iter()
                .any(|(key, domains)| host.domain(key).is_some_and(|d| domains.contains(d)));
            let meets = wanted.iter().zip(&open).all(|(term, domains)| {
                host.domain(&term.topology_key)
                    .is_some_and(|domain| is_waived || domains.contains(domain))
            });
            gate(!barred && meets)
        })
    }

    /// Replicas that shun each other go one to a domain. Those that want each other all follow the first.
    pub(super) fn cap_by_own_terms(&self, floor: &NodeSnapshot, own: &[u64], slots: &mut [u64]) {
        let [wanted, shunned] = required(&self.pod);
        let own = |i: usize| own.get(i).copied().unwrap_or(0);
        for term in shunned
            .iter()
            .filter(|term| self.selects(&self.pod, term, &self.pod))
        {
            let held = floor.nodes.iter().enumerate().filter(|(i, _)| own(*i) > 0);
            let held =
                BTreeSet::from_iter(held.filter_map(|(_, host)| host.domain(&term.topology_key)));
            let mut spare = BTreeMap::new();
            for (i, host) in floor.nodes.iter().enumerate() {
                let Some(domain) = host.domain(&term.topology_key) else {
                    continue;
                };
                let spare = spare.entry(domain).or_insert(1);
                slots[i] = if held.contains(domain) && own(i) == 0 {
                    0
                } else {
                    slots[i].min(*spare)
                };
                *spare -= slots[i];
            }
        }
        if !self.selects_by_all(wanted, &self.pod)
            || !self.wanted_domains(floor).iter().all(BTreeSet::is_empty)
        {
            return;
        }
        for term in wanted {
            let mut totals = BTreeMap::<_, (u64, u64)>::new();
            for (i, host) in floor.nodes.iter().enumerate() {
                let total = totals.entry(host.domain(&term.topology_key)).or_default();
                *total = (total.0 + own(i), total.1 + slots[i]);
            }
            let best = totals
                .into_iter()
                .max_by_key(|(_, total)| *total)
                .and_then(|(domain, _)| domain);
            let elsewhere = floor
                .nodes
                .iter()
                .zip(&mut *slots)
                .filter(|(host, _)| host.domain(&term.topology_key) != best);
            elsewhere.for_each(|(_, slots)| *slots = 0);
        }
    }
}
