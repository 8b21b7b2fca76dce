//! A pod's own topology spread constraints. No Policy names them, but every member's scheduler enforces them.

use std::collections::{BTreeMap, VecDeque};

use skerry_model::inventory::{Pod, TopologySpread};

use super::{Fit, FitContext, NodeInfo, NodeSnapshot, nodes};

/// Bounds the work of `cap_jointly`, and so the room that it finds.
const MOST_PODS: u64 = 50_000;

/// One constraint, and the pods that it counts in one cluster.
struct Spread<'a> {
    constraint: &'a TopologySpread,
    /// By node, the index of its domain. `None` if the constraint leaves the node out.
    domain_of: Vec<Option<usize>>,
    /// By domain.
    pods: Vec<u64>,
    /// The lowest of `pods`.
    fewest: u64,
    /// How many domains hold that few.
    emptiest_domains: usize,
    /// The constraint selects the workload's own pods.
    counts_own: bool,
}

impl Spread<'_> {
    /// The most pods that a domain may hold, given how many the emptiest does.
    fn ceiling(&self, emptiest: u64) -> u64 {
        let has_enough_domains = self.pods.len() >= self.constraint.min_domains as usize;
        let minimum = if has_enough_domains { emptiest } else { 0 };
        minimum + u64::from(self.constraint.max_skew)
    }

    fn allows(&self, node: usize) -> bool {
        let Some(domain) = self.domain_of[node] else {
            return false;
        };
        self.pods[domain] + u64::from(self.counts_own) <= self.ceiling(self.fewest)
    }

    fn add(&mut self, node: usize) {
        let Some(domain) = self.domain_of[node] else {
            return;
        };
        if self.pods[domain] == self.fewest {
            self.emptiest_domains -= 1;
        }
        self.pods[domain] += 1;
        if self.emptiest_domains == 0 {
            self.find_fewest();
        }
    }

    fn find_fewest(&mut self) {
        self.fewest = self.pods.iter().copied().min().unwrap_or(0);
        self.emptiest_domains = self
            .pods
            .iter()
            .filter(|pods| **pods == self.fewest)
            .count();
    }

    /// No domain may end more than the skew above the emptiest, even if that one can take no pods.
    fn cap(&self, slots: &mut [u64]) {
        let mut when_full = self.pods.clone();
        for (domain, slots) in self.domain_of.iter().zip(&*slots) {
            if let Some(domain) = domain {
                when_full[*domain] += slots;
            }
        }
        let ceiling = self.ceiling(when_full.into_iter().min().unwrap_or(0));
        let mut pods = self.pods.clone();
        for (domain, slots) in self.domain_of.iter().zip(slots) {
            if let Some(domain) = *domain {
                *slots = ceiling.saturating_sub(pods[domain]).min(*slots);
                pods[domain] += *slots;
            }
        }
    }
}

/// Constraints hold one another back: a zone that is at its skew leaves nodes empty, and those cap every other node.
/// So pods are added as a scheduler would add them, one at a time, until no node may take another.
fn cap_jointly(spreads: &mut [Spread<'_>], slots: &mut [u64]) {
    // The nodes of a zone wait in one queue, so that a zone that is at its skew is passed over in one step.
    let Some(widest) = (0..spreads.len()).min_by_key(|&i| spreads[i].pods.len()) else {
        return;
    };
    let mut queues = vec![VecDeque::new(); spreads[widest].pods.len()];
    for (node, domain) in spreads[widest].domain_of.iter().enumerate() {
        if let Some(domain) = *domain
            && slots[node] > 0
        {
            queues[domain].push_back(node);
        }
    }
    let mut added = vec![0; slots.len()];
    let mut total = 0;
    while total < MOST_PODS {
        let before = total;
        for queue in &mut queues {
            if !queue
                .front()
                .is_some_and(|&node| spreads[widest].allows(node))
            {
                continue;
            }
            let position = queue
                .iter()
                .position(|&node| spreads.iter().all(|spread| spread.allows(node)));
            let Some(node) = position.and_then(|position| queue.remove(position)) else {
                continue;
            };
            for spread in &mut *spreads {
                spread.add(node);
            }
            added[node] += 1;
            total += 1;
            if added[node] < slots[node] {
                queue.push_back(node);
            }
        }
        if total == before {
            break;
        }
    }
    slots.copy_from_slice(&added);
}

impl FitContext<'_> {
    fn hard_constraints(&self) -> impl Iterator<Item = &TopologySpread> {
        let constraints = self.pod.spec.topology_spread_constraints.iter();
        constraints.filter(|constraint| constraint.when_unsatisfiable == "DoNotSchedule")
    }

    pub(super) fn cap_by_topology_spread(&self, floor: &NodeSnapshot, fit: &mut Fit) {
        if self.hard_constraints().next().is_none() {
            return;
        }
        let before: u64 = fit.slots.iter().sum();
        let mut spreads = Vec::from_iter(
            self.hard_constraints()
                .map(|constraint| self.spread(constraint, floor)),
        );
        for spread in &spreads {
            for (node, slots) in fit.slots.iter_mut().enumerate() {
                // The counts of a constraint that selects only other pods never change.
                if spread.domain_of[node].is_none() || !spread.counts_own && !spread.allows(node) {
                    *slots = 0;
                }
            }
        }
        spreads.retain(|spread| spread.counts_own);
        match spreads.as_mut_slice() {
            [] => {}
            [only] => only.cap(&mut fit.slots),
            several => cap_jointly(several, &mut fit.slots),
        }
        if fit.slots.iter().sum::<u64>() < before {
            let keys = Vec::from_iter(
                self.hard_constraints()
                    .map(|constraint| constraint.topology_key.as_str()),
            );
            fit.limit = format!("the pods' spread over {}", keys.join(" and "));
        }
    }

    fn spread<'s>(&self, constraint: &'s TopologySpread, floor: &NodeSnapshot) -> Spread<'s> {
        // kube-scheduler counts no pod for an empty selector.
        let selector = constraint
            .label_selector
            .as_ref()
            .filter(|selector| !selector.is_empty());
        let is_counted = |pod: &Pod| selector.is_some_and(|selector| self.is_peer(selector, pod));
        let mut indexes = BTreeMap::new();
        let mut pods = Vec::new();
        let mut domain_of = vec![None; floor.nodes.len()];
        for (node, host) in floor.nodes.iter().enumerate() {
            if !self.is_included(constraint, host) {
                continue;
            }
            let domain = *indexes
                .entry(host.domain(&constraint.topology_key))
                .or_insert(pods.len());
            if domain == pods.len() {
                pods.push(0);
            }
            pods[domain] += host.count(is_counted);
            domain_of[node] = Some(domain);
        }
        let counts_own = is_counted(&self.pod);
        let mut spread = Spread {
            constraint,
            domain_of,
            pods,
            fewest: 0,
            emptiest_domains: 0,
            counts_own,
        };
        spread.find_fewest();
        spread
    }

    /// A node that lacks the key of any constraint is left out of them all.
    fn is_included(&self, constraint: &TopologySpread, host: &NodeInfo) -> bool {
        self.hard_constraints()
            .all(|other| host.domain(&other.topology_key).is_some())
            && (constraint.node_affinity_policy == "Ignore"
                || nodes::is_selected(&self.pod, host.node()))
            && (constraint.node_taints_policy != "Honor"
                || nodes::is_tolerated(&self.pod, host.node()))
    }
}
