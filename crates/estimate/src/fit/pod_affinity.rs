//! Implements required inter-pod affinity and anti-affinity: toward the pods that are on the nodes
//! already, and among the workload's own replicas.
//!
//! A node's *capacity* is how many of the workload's pods it can take. These rules lower it.

use std::collections::{BTreeMap, BTreeSet};

use skerry_model::inventory::{InventoryKind, InventoryObject, Pod, PodTerm};

use super::{
    FitContext,
    predicates::{NodeCapacityFn, all_or_none},
};
use crate::{node_info::NodeInfo, node_snapshot::NodeSnapshot};

/// Topology domains: the values of one node label, such as the names of zones.
type Domains<'a> = BTreeSet<&'a str>;

fn required_affinity(pod: &Pod) -> &[PodTerm] {
    match &pod.spec.affinity {
        Some(affinity) => &affinity.pod_affinity.required,
        None => &[],
    }
}

fn required_anti_affinity(pod: &Pod) -> &[PodTerm] {
    match &pod.spec.affinity {
        Some(affinity) => &affinity.pod_anti_affinity.required,
        None => &[],
    }
}

impl FitContext<'_> {
    /// Whether a term of the pod `owner` selects `pod`.
    pub(crate) fn term_selects(&self, owner: &Pod, term: &PodTerm, pod: &Pod) -> bool {
        let Some(selector) = &term.label_selector else {
            return false;
        };
        selector.matches(&pod.metadata.labels)
            && self.term_covers_namespace(owner, term, &pod.metadata.namespace)
    }

    fn term_covers_namespace(&self, owner: &Pod, term: &PodTerm, namespace: &String) -> bool {
        if term.namespaces.contains(namespace) {
            return true;
        }
        let Some(selector) = &term.namespace_selector else {
            return term.namespaces.is_empty() && *namespace == owner.metadata.namespace;
        };
        selector.matches_by(|key: &str| {
            if key == "kubernetes.io/metadata.name" {
                return Some(namespace.as_str());
            }
            match self.find(InventoryKind::Namespaces, "", namespace) {
                Some(InventoryObject::Namespace(found)) => found.metadata.labels.get(key),
                _ => None,
            }
        })
    }

    /// Whether each of these terms of the workload's pod selects `pod`.
    fn all_terms_select(&self, terms: &[PodTerm], pod: &Pod) -> bool {
        terms
            .iter()
            .all(|term| self.term_selects(&self.pod, term, pod))
    }

    /// The domains under `topology_key` that have a pod which all of the terms select.
    fn domains_with_match<'s>(
        &self,
        snapshot: &'s NodeSnapshot,
        terms: &[PodTerm],
        topology_key: &str,
    ) -> Domains<'s> {
        snapshot
            .nodes
            .iter()
            .filter(|node| node.count_pods(|pod| self.all_terms_select(terms, pod)) > 0)
            .filter_map(|node| node.domain(topology_key))
            .collect()
    }

    /// For each required affinity term, the domains that meet it. kube-scheduler counts a pod
    /// toward a term only if every term selects that pod.
    fn affinity_domains<'s>(&self, snapshot: &'s NodeSnapshot) -> Vec<Domains<'s>> {
        let terms = required_affinity(&self.pod);
        terms
            .iter()
            .map(|term| self.domains_with_match(snapshot, terms, &term.topology_key))
            .collect()
    }

    /// By topology key, the domains that are closed by the anti-affinity of the pods that are
    /// there, or by that of the workload's pod.
    fn forbidden_domains<'s>(
        &'s self,
        snapshot: &'s NodeSnapshot,
    ) -> BTreeMap<&'s str, Domains<'s>> {
        let mut forbidden = BTreeMap::<&str, Domains<'_>>::new();
        for node in &snapshot.nodes {
            if node.pods_with_affinity <= 0 {
                continue;
            }
            for (existing, _) in node.pods() {
                for term in required_anti_affinity(existing) {
                    let key = &term.topology_key;
                    if self.term_selects(existing, term, &self.pod)
                        && let Some(domain) = node.domain(key)
                    {
                        forbidden.entry(key).or_default().insert(domain);
                    }
                }
            }
        }
        for term in required_anti_affinity(&self.pod) {
            let key = &term.topology_key;
            let domains = self.domains_with_match(snapshot, std::slice::from_ref(term), key);
            forbidden.entry(key).or_default().extend(domains);
        }
        forbidden
    }

    /// Whether the workload's own pods, or those of another workload in its application, will meet
    /// these affinity terms.
    fn is_met_by_application(&self, terms: &[PodTerm]) -> bool {
        self.all_terms_select(terms, &self.pod)
            || self.info.siblings.iter().any(|sibling| {
                sibling.key != self.workload().key && self.all_terms_select(terms, &sibling.pod)
            })
    }

    /// The predicate that checks a node against the pods that are in its domains already.
    pub(super) fn prepare_pod_affinity<'s>(
        &'s self,
        snapshot: &'s NodeSnapshot,
    ) -> NodeCapacityFn<'s> {
        let terms = required_affinity(&self.pod);
        let forbidden = self.forbidden_domains(snapshot);
        let allowed = self.affinity_domains(snapshot);
        // If no pod matches yet and the application will supply one, it may start in any domain.
        let any_domain_will_do =
            allowed.iter().all(Domains::is_empty) && self.is_met_by_application(terms);
        Box::new(move |node| {
            let is_forbidden = forbidden.iter().any(|(key, domains)| {
                node.domain(key)
                    .is_some_and(|domain| domains.contains(domain))
            });
            let meets_affinity = terms.iter().zip(&allowed).all(|(term, domains)| {
                node.domain(&term.topology_key)
                    .is_some_and(|domain| any_domain_will_do || domains.contains(domain))
            });
            all_or_none(!is_forbidden && meets_affinity)
        })
    }

    /// Lowers the nodes' capacities for the terms that select the workload's own replicas.
    /// `own_pods` says how many of them run on each node, and is empty if none do.
    pub(super) fn cap_by_own_affinity(
        &self,
        snapshot: &NodeSnapshot,
        own_pods: &[u64],
        capacities: &mut [u64],
    ) {
        for term in required_anti_affinity(&self.pod) {
            if self.term_selects(&self.pod, term, &self.pod) {
                allow_one_per_domain(&snapshot.nodes, &term.topology_key, own_pods, capacities);
            }
        }
        // Replicas that require each other, and find no other match, all follow the first one.
        let terms = required_affinity(&self.pod);
        if self.all_terms_select(terms, &self.pod)
            && self
                .affinity_domains(snapshot)
                .iter()
                .all(Domains::is_empty)
        {
            for term in terms {
                allow_only_best_domain(&snapshot.nodes, &term.topology_key, own_pods, capacities);
            }
        }
    }
}

fn own_pods_on(own_pods: &[u64], node: usize) -> u64 {
    own_pods.get(node).copied().unwrap_or(0)
}

/// Leaves room for one pod in each domain. If a replica runs in a domain, that room is on its node.
fn allow_one_per_domain(
    nodes: &[NodeInfo],
    topology_key: &str,
    own_pods: &[u64],
    capacities: &mut [u64],
) {
    let mut occupied = Domains::new();
    for (index, node) in nodes.iter().enumerate() {
        if own_pods_on(own_pods, index) > 0
            && let Some(domain) = node.domain(topology_key)
        {
            occupied.insert(domain);
        }
    }
    let mut left_by_domain = BTreeMap::new();
    for (index, node) in nodes.iter().enumerate() {
        let Some(domain) = node.domain(topology_key) else {
            continue;
        };
        let left = left_by_domain.entry(domain).or_insert(1);
        if occupied.contains(domain) && own_pods_on(own_pods, index) == 0 {
            capacities[index] = 0;
        } else {
            capacities[index] = capacities[index].min(*left);
        }
        *left -= capacities[index];
    }
}

/// How good a domain is for replicas that must stay together. Greater is better.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct DomainTotals {
    own_pods: u64,
    capacity: u64,
}

/// Leaves room only in the domain that has the most replicas, or else the most capacity.
fn allow_only_best_domain(
    nodes: &[NodeInfo],
    topology_key: &str,
    own_pods: &[u64],
    capacities: &mut [u64],
) {
    let mut by_domain = BTreeMap::<Option<&str>, DomainTotals>::new();
    for (index, node) in nodes.iter().enumerate() {
        let totals = by_domain.entry(node.domain(topology_key)).or_default();
        totals.own_pods += own_pods_on(own_pods, index);
        totals.capacity += capacities[index];
    }
    let best = by_domain
        .into_iter()
        .max_by_key(|(_, totals)| *totals)
        .and_then(|(domain, _)| domain);
    for (node, capacity) in nodes.iter().zip(capacities) {
        if node.domain(topology_key) != best {
            *capacity = 0;
        }
    }
}
