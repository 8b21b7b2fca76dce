//! Lets the clusters that serve the same kinds share one copy of that list.
//!
//! Every planner holds every cluster's API discovery, which has hundreds of kinds and is nearly the
//! same throughout a fleet.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use skerry_model::inventory::{InventoryObject, ServedApiVersion};

/// By the name of an API version, the different lists of kinds that clusters serve in it.
#[derive(Default)]
pub(super) struct ServedKinds(HashMap<String, Vec<Weak<ServedApiVersion>>>);

impl ServedKinds {
    /// If the object is the discovery of an API version, makes it share an equal one that is in use.
    pub fn share(&mut self, object: &mut Arc<InventoryObject>) {
        let InventoryObject::Served(served) = &**object else {
            return;
        };
        let known = self.0.entry(served.group_version.clone()).or_default();
        known.retain(|other| other.strong_count() > 0);
        let mut in_use = known.iter().filter_map(Weak::upgrade);
        match in_use.find(|other| other == served) {
            Some(equal) => *object = Arc::new(InventoryObject::Served(equal)),
            None => known.push(Arc::downgrade(served)),
        }
    }
}

#[cfg(test)]
mod tests {
    use skerry_model::inventory::ServedKind;

    use super::*;

    fn share(kinds: &mut ServedKinds, kind: &str) -> Arc<ServedApiVersion> {
        let served = ServedApiVersion {
            group_version: "apps/v1".into(),
            resources: vec![ServedKind {
                kind: kind.into(),
                ..ServedKind::default()
            }],
            stale: false,
        };
        let mut object = Arc::new(InventoryObject::Served(served.into()));
        kinds.share(&mut object);
        let InventoryObject::Served(shared) = &*object else {
            unreachable!()
        };
        assert_eq!(shared.resources[0].kind, kind);
        shared.clone()
    }

    #[test]
    fn only_equal_lists_are_shared_and_an_unused_one_is_forgotten() {
        let mut kinds = ServedKinds::default();
        let first = share(&mut kinds, "Deployment");
        drop(share(&mut kinds, "StatefulSet"));
        assert!(Arc::ptr_eq(&first, &share(&mut kinds, "Deployment")));
        assert_eq!(kinds.0["apps/v1"].len(), 1);
    }
}
