//! Affinity and anti-affinity between pods.

use std::collections::{BTreeMap, BTreeSet};

use skerry_model::inventory::{Fact, Pod, PodTerm, Topic};

use super::{Floor, Host, Trial, gate, nodes::Slots};

impl Host {
    pub fn domain(&self, key: &str) -> Option<&str> {
        self.node().metadata.labels.get(key)
    }
}

/// The required terms of affinity, and of anti-affinity.
fn required(pod: &Pod) -> [&[PodTerm]; 2] {
    pod.spec.affinity.as_ref().map_or([&[], &[]], |a| [&a.pod_affinity.required, &a.pod_anti_affinity.required])
}

impl Trial<'_> {
    /// Whether a term of `owner` selects `pod`.
    pub fn selects(&self, owner: &Pod, term: &PodTerm, pod: &Pod) -> bool {
        let namespace = &pod.metadata.namespace;
        let label = |key: &str| match self.find(Topic::Namespaces, "", namespace) {
            _ if key == "kubernetes.io/metadata.name" => Some(namespace.as_str()),
            Some(Fact::Namespace(found)) => found.metadata.labels.get(key),
            _ => None,
        };
        let in_scope = || match &term.namespace_selector {
            None if term.namespaces.is_empty() => *namespace == owner.metadata.namespace,
            selector => term.namespaces.contains(namespace) || selector.as_ref().is_some_and(|s| s.matches_by(label)),
        };
        term.label_selector.as_ref().is_some_and(|selector| selector.matches(&pod.metadata.labels)) && in_scope()
    }

    /// The domains that have a pod which one of this pod's terms selects.
    fn matching<'f>(&self, floor: &'f Floor, term: &PodTerm) -> BTreeSet<&'f str> {
        let hosts = floor.hosts.iter().filter(|host| host.count(|pod| self.selects(&self.pod, term, pod)) > 0);
        hosts.filter_map(|host| host.domain(&term.topology_key)).collect()
    }

    pub(super) fn by_other_pods<'s>(&'s self, floor: &'s Floor) -> Slots<'s> {
        let ([wanted, shunned], mut closed) = (required(&self.pod), BTreeMap::<&str, BTreeSet<&str>>::new());
        for host in floor.hosts.iter().filter(|host| host.opinionated > 0) {
            for (resident, _) in host.residents() {
                for term in required(resident)[1].iter().filter(|term| self.selects(resident, term, &self.pod)) {
                    closed.entry(&term.topology_key).or_default().extend(host.domain(&term.topology_key));
                }
            }
        }
        shunned
            .iter()
            .for_each(|term| closed.entry(&term.topology_key).or_default().extend(self.matching(floor, term)));
        // A term that nothing meets yet is waived if the application's own pods will meet it.
        let waived = |term| self.subject.siblings.iter().any(|sibling| self.selects(&self.pod, term, &sibling.pod));
        let open = Vec::from_iter(wanted.iter().map(|term| {
            (
                &term.topology_key,
                Some(self.matching(floor, term)).filter(|domains| !domains.is_empty() || !waived(term)),
            )
        }));
        Box::new(move |host| {
            let barred = closed.iter().any(|(key, domains)| host.domain(key).is_some_and(|d| domains.contains(d)));
            let meets = |key, domains: &Option<BTreeSet<_>>| {
                host.domain(key).is_some_and(|domain| domains.as_ref().is_none_or(|domains| domains.contains(domain)))
            };
            gate(!barred && open.iter().all(|(key, domains)| meets(key, domains)))
        })
    }

    /// Replicas that shun each other go one to a domain. Those that want each other all follow the first.
    pub(super) fn cap_by_own_terms(&self, floor: &Floor, own: &[u64], slots: &mut [u64]) {
        let [wanted, shunned] =
            required(&self.pod).map(|terms| terms.iter().filter(|term| self.selects(&self.pod, term, &self.pod)));
        let own = |i: usize| own.get(i).copied().unwrap_or(0);
        for term in shunned {
            let held = floor.hosts.iter().enumerate().filter(|(i, _)| own(*i) > 0);
            let held = BTreeSet::from_iter(held.filter_map(|(_, host)| host.domain(&term.topology_key)));
            let mut spare = BTreeMap::new();
            for (i, host) in floor.hosts.iter().enumerate() {
                let Some(domain) = host.domain(&term.topology_key) else { continue };
                let spare = spare.entry(domain).or_insert(1);
                slots[i] = if held.contains(domain) && own(i) == 0 { 0 } else { slots[i].min(*spare) };
                *spare -= slots[i];
            }
        }
        for term in wanted.filter(|term| self.matching(floor, term).is_empty()) {
            let mut totals = BTreeMap::<_, (u64, u64)>::new();
            for (i, host) in floor.hosts.iter().enumerate() {
                let total = totals.entry(host.domain(&term.topology_key)).or_default();
                *total = (total.0 + own(i), total.1 + slots[i]);
            }
            let best = totals.into_iter().max_by_key(|(_, total)| *total).and_then(|(domain, _)| domain);
            let elsewhere =
                floor.hosts.iter().zip(&mut *slots).filter(|(host, _)| host.domain(&term.topology_key) != best);
            elsewhere.for_each(|(_, slots)| *slots = 0);
        }
    }
}
