//! Distinguishes a pod that is too large for every node from a pod that does not fit only because
//! the nodes are full, and says which resource the large pod needs too much of.

use skerry_model::kubernetes::quantity::Quantity;

use crate::{
    node_info::NodeInfo,
    requests::{COMMON_RESOURCES, PodRequests},
};

/// A pod's request for one resource.
struct Request<'a> {
    resource: &'a str,
    amount: Quantity,
}

impl Request<'_> {
    /// How much of the resource a node has when it is empty.
    fn allocatable_on(&self, node: &NodeInfo) -> Quantity {
        let mut common = COMMON_RESOURCES.iter();
        if let Some(index) = common.position(|name| *name == self.resource) {
            return node.allocatable[index];
        }
        let allocatable = &node.node().status.allocatable;
        allocatable.get(self.resource).copied().unwrap_or_default()
    }

    fn fits_on(&self, node: &NodeInfo) -> bool {
        self.amount <= self.allocatable_on(node)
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

/// What the pod needs that none of these nodes could give, even if it were empty. `None` if one of
/// them could, or if there are no nodes.
pub(super) fn unmet_need(pod: &PodRequests, nodes: &[&NodeInfo]) -> Option<String> {
    let mut requests = Vec::new();
    for (resource, amount) in COMMON_RESOURCES.into_iter().zip(pod.common.amounts) {
        requests.push(Request { resource, amount });
    }
    for (resource, &amount) in &pod.others {
        requests.push(Request { resource, amount });
    }
    let holds_pod = |node: &&NodeInfo| requests.iter().all(|request| request.fits_on(node));
    if nodes.is_empty() || nodes.iter().any(holds_pod) {
        return None;
    }
    for request in &requests {
        let allocatable = nodes.iter().map(|node| request.allocatable_on(node));
        let largest = allocatable.max().unwrap_or_default();
        if request.amount <= largest {
            continue;
        }
        let need = request.describe();
        if largest == Quantity(0) {
            return Some(format!("needs {need}; no node has any"));
        }
        return Some(format!("needs {need}; the largest node has {largest}"));
    }
    // Each request fits on some node, so it is their combination that does not.
    let scarce: Vec<String> = requests
        .iter()
        .filter(|request| !nodes.iter().all(|node| request.fits_on(node)))
        .map(Request::describe)
        .collect();
    let together = scarce.join(" and ");
    Some(format!("needs {together}; no one node has all of that"))
}
