//! A pod's own topology spread constraints. No Policy names them, but every member's scheduler enforces them.

use std::collections::BTreeMap;

use skerry_model::inventory::{Pod, TopologySpread};

use super::{Fit, Floor, Host, Trial, nodes};

impl Trial<'_> {
    pub(super) fn cap_by_topology_spread(&self, floor: &Floor, fit: &mut Fit) {
        let constraints = self.pod.spec.topology_spread_constraints.iter();
        for constraint in constraints.filter(|constraint| constraint.when_unsatisfiable == "DoNotSchedule") {
            let before: u64 = fit.slots.iter().sum();
            self.cap(constraint, floor, &mut fit.slots);
            if fit.slots.iter().sum::<u64>() < before {
                fit.limit = format!("the pods' spread over {}", constraint.topology_key);
            }
        }
    }

    /// No domain may end more than the skew above the emptiest, even if that one can take no pods.
    fn cap(&self, constraint: &TopologySpread, floor: &Floor, slots: &mut [u64]) {
        let matches = |pod: &Pod| {
            let selected =
                constraint.label_selector.as_ref().is_some_and(|selector| selector.matches(&pod.metadata.labels));
            selected && pod.metadata.namespace == self.namespace() && !pod.is_terminating()
        };
        let counts = |host: &Host| {
            (constraint.node_affinity_policy == "Ignore" || nodes::is_selected(&self.pod, host.node()))
                && (constraint.node_taints_policy != "Honor" || nodes::is_tolerated(&self.pod, host.node()))
        };
        let (adds, mut domains) = (u64::from(matches(&self.pod)), BTreeMap::<&str, (u64, u64)>::new());
        for (host, slots) in floor.hosts.iter().zip(&*slots).filter(|(host, _)| counts(host)) {
            if let Some(domain) = host.domain(&constraint.topology_key) {
                let (present, free) = domains.entry(domain).or_default();
                (*present, *free) = (*present + host.count(matches), *free + slots);
            }
        }
        let emptiest = domains.values().map(|(present, free)| present + free * adds).min();
        let enough = domains.len() >= constraint.min_domains as usize;
        let ceiling = emptiest.filter(|_| enough).unwrap_or(0) + u64::from(constraint.max_skew);
        for (host, slots) in floor.hosts.iter().zip(slots) {
            match host.domain(&constraint.topology_key).and_then(|domain| domains.get_mut(domain)) {
                Some((present, _)) if adds == 1 => {
                    *slots = (*slots).min(ceiling.saturating_sub(*present));
                    *present += *slots;
                }
                Some((present, _)) if *present <= ceiling => {}
                _ => *slots = 0,
            }
        }
    }
}
