//! Tells a pod that is too large for every node from one that finds the nodes full.

use skerry_model::quantity::Quantity;

use super::{Load, NodeInfo, requests::COMMON};

/// One resource that a pod requests.
struct Need<'a> {
    resource: &'a str,
    amount: Quantity,
}

impl Need<'_> {
    fn allocatable(&self, host: &NodeInfo) -> Quantity {
        match COMMON.iter().position(|name| *name == self.resource) {
            Some(index) => host.allocatable[index],
            None => host
                .node()
                .status
                .allocatable
                .get(self.resource)
                .copied()
                .unwrap_or_default(),
        }
    }

    fn describe(&self) -> String {
        match self.resource {
            "cpu" if self.amount == Quantity::units(1) => "1 CPU".into(),
            "cpu" => format!("{} CPUs", self.amount),
            "memory" => format!("{} of memory", self.amount),
            resource => format!("{} {resource}", self.amount),
        }
    }
}

/// What the pod needs that none of these nodes could give even if it were empty. `None` if one of them could.
pub(super) fn unmet_need(load: &Load, hosts: &[&NodeInfo]) -> Option<String> {
    let mut needs = Vec::new();
    for (resource, amount) in COMMON.into_iter().zip(load.totals.common) {
        needs.push(Need { resource, amount });
    }
    for (resource, amount) in &load.others {
        needs.push(Need {
            resource,
            amount: *amount,
        });
    }
    if hosts.is_empty()
        || hosts.iter().any(|host| {
            needs
                .iter()
                .all(|need| need.amount <= need.allocatable(host))
        })
    {
        return None;
    }
    for need in &needs {
        let largest = hosts
            .iter()
            .map(|host| need.allocatable(host))
            .max()
            .unwrap_or_default();
        if largest == Quantity(0) && need.amount > largest {
            return Some(format!("needs {}; no node has any", need.describe()));
        }
        if need.amount > largest {
            return Some(format!(
                "needs {}; the largest node has {largest}",
                need.describe()
            ));
        }
    }
    needs.retain(|need| {
        hosts
            .iter()
            .any(|host| need.amount > need.allocatable(host))
    });
    let together = Vec::from_iter(needs.iter().map(Need::describe)).join(" and ");
    Some(format!("needs {together}; no one node has all of that"))
}
