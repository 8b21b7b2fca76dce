//! Applies a pod's own topology spread constraints, by lowering each node's *capacity*, which is
//! how many of the workload's pods the node can take. Every cluster's scheduler enforces these
//! constraints, so they apply whichever predicates the scheduler profile lists.

use std::collections::{BTreeMap, VecDeque};

use skerry_model::inventory::{Pod, TopologySpread};

use super::{FitContext, predicates};
use crate::{node_info::NodeInfo, node_snapshot::NodeSnapshot};

/// The most pods that [`cap_jointly`] simulates, and so the most that it can find room for.
const MAX_SIMULATED_PODS: u64 = 50_000;

/// One constraint, and the pods that it counts in each topology domain of one cluster.
struct SpreadState<'a> {
    constraint: &'a TopologySpread,
    /// By node, the index of its domain. `None` if the constraint leaves the node out.
    domain_of: Vec<Option<usize>>,
    /// By domain, how many pods the constraint selects.
    pods: Vec<u64>,
    /// The lowest of `pods`.
    min_pods: u64,
    /// How many domains hold exactly `min_pods`.
    domains_at_min: usize,
    /// Whether the constraint selects the workload's own pods.
    selects_own_pods: bool,
}

impl SpreadState<'_> {
    /// The most pods that a domain may hold, given how many the emptiest domain holds.
    fn max_per_domain(&self, min_pods: u64) -> u64 {
        let has_enough_domains = self.pods.len() >= self.constraint.min_domains as usize;
        let global_minimum = if has_enough_domains { min_pods } else { 0 };
        global_minimum + u64::from(self.constraint.max_skew)
    }

    /// Whether one more of the workload's pods may go to a node.
    fn allows(&self, node: usize) -> bool {
        let Some(domain) = self.domain_of[node] else {
            return false;
        };
        let mut pods_after = self.pods[domain];
        if self.selects_own_pods {
            pods_after += 1;
        }
        pods_after <= self.max_per_domain(self.min_pods)
    }

    fn add_pod(&mut self, node: usize) {
        let Some(domain) = self.domain_of[node] else {
            return;
        };
        if self.pods[domain] == self.min_pods {
            self.domains_at_min -= 1;
        }
        self.pods[domain] += 1;
        if self.domains_at_min == 0 {
            self.update_minimum();
        }
    }

    fn update_minimum(&mut self) {
        let min_pods = self.pods.iter().copied().min().unwrap_or(0);
        self.min_pods = min_pods;
        self.domains_at_min = self.pods.iter().filter(|pods| **pods == min_pods).count();
    }

    /// Lowers the nodes' capacities for this constraint alone. No domain may end more than the skew
    /// above the emptiest, even if that one can take no pods.
    fn cap(&self, capacities: &mut [u64]) {
        let mut pods_when_full = self.pods.clone();
        for (domain, capacity) in self.domain_of.iter().zip(&*capacities) {
            if let Some(domain) = *domain {
                pods_when_full[domain] += capacity;
            }
        }
        let max_pods = self.max_per_domain(pods_when_full.into_iter().min().unwrap_or(0));
        let mut pods = self.pods.clone();
        for (domain, capacity) in self.domain_of.iter().zip(capacities) {
            if let Some(domain) = *domain {
                *capacity = max_pods.saturating_sub(pods[domain]).min(*capacity);
                pods[domain] += *capacity;
            }
        }
    }
}

/// Lowers the nodes' capacities for several constraints at once.
///
/// Constraints hold one another back: a zone that is at its skew leaves nodes empty, and those cap
/// every other node. So pods are added one at a time, as a scheduler would add them, until no node
/// may take another.
fn cap_jointly(states: &mut [SpreadState<'_>], capacities: &mut [u64]) {
    // The nodes are queued by their domain under the constraint with the fewest domains, such as
    // zones. A zone that is at its skew is then skipped in one step.
    let Some(coarsest) = (0..states.len()).min_by_key(|&index| states[index].pods.len()) else {
        return;
    };
    let mut queues = vec![VecDeque::new(); states[coarsest].pods.len()];
    for (node, domain) in states[coarsest].domain_of.iter().enumerate() {
        if let Some(domain) = *domain
            && capacities[node] > 0
        {
            queues[domain].push_back(node);
        }
    }
    let mut added = vec![0; capacities.len()];
    let mut total = 0;
    while total < MAX_SIMULATED_PODS {
        let total_before = total;
        for queue in &mut queues {
            let Some(node) = pop_allowed_node(queue, states, coarsest) else {
                continue;
            };
            for state in &mut *states {
                state.add_pod(node);
            }
            added[node] += 1;
            total += 1;
            if added[node] < capacities[node] {
                queue.push_back(node);
            }
        }
        if total == total_before {
            break;
        }
    }
    capacities.copy_from_slice(&added);
}

/// Takes the first node that every constraint allows. The queue's nodes share a domain under the
/// constraint `coarsest`, so if that refuses the first of them, it refuses all.
fn pop_allowed_node(
    queue: &mut VecDeque<usize>,
    states: &[SpreadState<'_>],
    coarsest: usize,
) -> Option<usize> {
    if !states[coarsest].allows(*queue.front()?) {
        return None;
    }
    let is_allowed = |&node: &usize| states.iter().all(|state| state.allows(node));
    let position = queue.iter().position(is_allowed)?;
    queue.remove(position)
}

impl FitContext<'_> {
    pub(super) fn hard_constraints(&self) -> impl Iterator<Item = &TopologySpread> {
        let constraints = self.pod.spec.topology_spread_constraints.iter();
        constraints.filter(|constraint| constraint.when_unsatisfiable == "DoNotSchedule")
    }

    /// Lowers the nodes' capacities to what the pod's constraints allow. If that lowers any,
    /// returns the reason to give to the user.
    pub(super) fn cap_by_topology_spread(
        &self,
        snapshot: &NodeSnapshot,
        capacities: &mut [u64],
    ) -> Option<String> {
        let mut states: Vec<SpreadState<'_>> = self
            .hard_constraints()
            .map(|constraint| self.spread_state(constraint, snapshot))
            .collect();
        if states.is_empty() {
            return None;
        }
        let total_before: u64 = capacities.iter().sum();
        for state in &states {
            for (node, capacity) in capacities.iter_mut().enumerate() {
                // If a constraint selects only other pods, its counts never change, so a node that
                // it refuses now is refused for good.
                let is_refused = !state.selects_own_pods && !state.allows(node);
                if state.domain_of[node].is_none() || is_refused {
                    *capacity = 0;
                }
            }
        }
        states.retain(|state| state.selects_own_pods);
        match states.as_mut_slice() {
            [] => {}
            [only] => only.cap(capacities),
            several => cap_jointly(several, capacities),
        }
        if capacities.iter().sum::<u64>() >= total_before {
            return None;
        }
        let keys: Vec<&str> = self
            .hard_constraints()
            .map(|constraint| constraint.topology_key.as_str())
            .collect();
        Some(format!("the pods' spread over {}", keys.join(" and ")))
    }

    fn spread_state<'c>(
        &self,
        constraint: &'c TopologySpread,
        snapshot: &NodeSnapshot,
    ) -> SpreadState<'c> {
        let is_selected = |pod: &Pod| match &constraint.label_selector {
            // kube-scheduler counts no pod for an empty selector.
            Some(selector) => !selector.is_empty() && self.is_peer(selector, pod),
            None => false,
        };
        let mut domain_indexes = BTreeMap::new();
        let mut pods = Vec::new();
        let mut domain_of = vec![None; snapshot.nodes.len()];
        for (index, node) in snapshot.nodes.iter().enumerate() {
            if !self.includes_node(constraint, node) {
                continue;
            }
            let domain = *domain_indexes
                .entry(node.domain(&constraint.topology_key))
                .or_insert(pods.len());
            if domain == pods.len() {
                pods.push(0);
            }
            pods[domain] += node.count_pods(is_selected);
            domain_of[index] = Some(domain);
        }
        let mut state = SpreadState {
            constraint,
            domain_of,
            pods,
            min_pods: 0,
            domains_at_min: 0,
            selects_own_pods: is_selected(&self.pod),
        };
        state.update_minimum();
        state
    }

    /// Whether a constraint counts a node. One that lacks the topology key of any constraint is
    /// left out of them all.
    fn includes_node(&self, constraint: &TopologySpread, node: &NodeInfo) -> bool {
        let mut constraints = self.hard_constraints();
        if !constraints.all(|other| node.domain(&other.topology_key).is_some()) {
            return false;
        }
        if constraint.node_affinity_policy != "Ignore"
            && !predicates::matches_node_affinity(&self.pod, node.node())
        {
            return false;
        }
        constraint.node_taints_policy != "Honor"
            || predicates::tolerates_taints(&self.pod, node.node())
    }
}
