//! Finds the Services and controllers that select a workload's pods, and the other pods that they
//! select. The rules that spread or gather a Service's pods build on this.

use skerry_model::{
    inventory::{InventoryKind, InventoryObject, Pod},
    kubernetes::selector::Selector,
};

use super::FitContext;

impl FitContext<'_> {
    /// The name and selector of each object of a kind that selects the workload's pods.
    pub(crate) fn selectors_of(
        &self,
        kind: InventoryKind,
    ) -> impl Iterator<Item = (&str, Selector)> {
        self.list(kind).filter_map(|object| {
            let selector = match object {
                InventoryObject::Service(service) => service.selector(),
                InventoryObject::ReplicationController(controller) => controller.selector(),
                InventoryObject::ReplicaSet(replica_set) => replica_set.spec.selector.clone(),
                _ => return None,
            };
            if selector.is_empty() || !selector.matches(&self.pod.metadata.labels) {
                return None;
            }
            let (_, _, name) = object.identity();
            Some((name, selector))
        })
    }

    /// Whether a pod is in the workload's namespace, matches the selector and is not terminating.
    pub(crate) fn is_peer(&self, selector: &Selector, pod: &Pod) -> bool {
        pod.metadata.namespace == self.namespace()
            && !pod.is_terminating()
            && selector.matches(&pod.metadata.labels)
    }
}
