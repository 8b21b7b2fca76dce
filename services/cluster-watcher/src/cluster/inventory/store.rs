//! Puts what the watches of one cluster report into that cluster's state, and publishes its
//! *summary*: the few objects that planners watch.

use skerry_estimate::ClusterState;
use skerry_model::inventory::{InventoryKind, InventoryObject, InventorySync};
use skerry_runtime::watch::ClusterWriter;

use crate::cluster::estimators::Registration;

/// The two places that one cluster's inventory goes to.
pub(in crate::cluster) struct InventoryStore {
    /// The handle to the cluster's estimator. Callers lock it, and pass its state to the methods.
    pub registration: Registration,
    /// Publishes the summary, and a header that says which kinds are fully listed.
    pub summary: ClusterWriter<String, InventoryObject, InventorySync>,
}

impl InventoryStore {
    /// Sets the object with this key, or removes it. Returns whether that changed anything.
    pub fn set(
        &self,
        state: &mut ClusterState,
        key: String,
        object: Option<InventoryObject>,
    ) -> bool {
        let Some(identity @ (kind, _, name)) = InventoryObject::identify(&key) else {
            return false;
        };
        let is_cordoned_node = |state: &ClusterState| {
            kind == InventoryKind::Nodes && state.inventory().is_cordoned(name)
        };
        let was_cordoned = is_cordoned_node(state);
        if !state.set_object(identity, object.clone()) {
            return false;
        }
        // Cordoning a node puts its pods in the summary too, and uncordoning takes them out.
        if was_cordoned != is_cordoned_node(state) {
            self.publish_summary(state);
        } else {
            let followed = object.filter(|object| state.inventory().is_in_summary(object));
            self.summary.set(key, followed);
        }
        true
    }

    /// Replaces all the objects of a kind. Returns whether that changed anything.
    pub fn replace_kind(
        &self,
        state: &mut ClusterState,
        kind: InventoryKind,
        objects: Vec<InventoryObject>,
    ) -> bool {
        let has_changed = state.replace_kind(kind, objects);
        if has_changed {
            self.publish_summary(state);
        }
        has_changed
    }

    fn publish_summary(&self, state: &ClusterState) {
        let objects = state.inventory().summary();
        let entries = objects.map(|object| (object.key(), object.clone()));
        self.summary.replace(|_| true, entries.collect());
    }
}
