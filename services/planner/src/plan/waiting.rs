//! The applications whose decision waits until a cluster has been listed.

use std::collections::{BTreeMap, HashMap};

use skerry_model::{AppId, ClusterName, inventory::InventoryKinds};

use super::queue::{Entry, Priority};

/// Each waits for one cluster at a time, and keeps the priority that it was queued at.
#[derive(Default)]
pub(super) struct WaitingForClusters {
    by_cluster: HashMap<(ClusterName, InventoryKinds), BTreeMap<AppId, Priority>>,
}

impl WaitingForClusters {
    pub fn add(&mut self, entry: Entry, cluster: ClusterName, topics: InventoryKinds) {
        let waiters = self.by_cluster.entry((cluster, topics)).or_default();
        let priority = waiters.entry(entry.id).or_insert(entry.priority);
        *priority = entry.priority.min(*priority);
    }

    /// Removes and returns, in the order of their names, those whose cluster is no longer awaited.
    pub fn take_released(
        &mut self,
        is_awaited: impl Fn(&ClusterName, InventoryKinds) -> bool,
    ) -> Vec<Entry> {
        let mut released = Vec::new();
        for (_, waiters) in self
            .by_cluster
            .extract_if(|(cluster, topics), _| !is_awaited(cluster, *topics))
        {
            for (id, priority) in waiters {
                released.push(Entry { id, priority });
            }
        }
        released.sort_by(|a, b| a.id.cmp(&b.id));
        released
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failover_waits_only_for_its_own_cluster_and_keeps_its_priority() {
        let entry = |name: &str, priority| Entry {
            id: name.parse().unwrap(),
            priority,
        };
        let mut waiting = WaitingForClusters::default();
        waiting.add(
            entry("n/web", Priority::Timer),
            "a".parse().unwrap(),
            InventoryKinds::new(),
        );
        waiting.add(
            entry("n/web", Priority::Resync),
            "a".parse().unwrap(),
            InventoryKinds::new(),
        );
        waiting.add(
            entry("n/api", Priority::Resync),
            "x".parse().unwrap(),
            InventoryKinds::new(),
        );

        assert_eq!(waiting.take_released(|_, _| true), []);
        assert_eq!(
            waiting.take_released(|cluster, _| cluster.as_str() == "x"),
            [entry("n/web", Priority::Timer)]
        );
        assert_eq!(
            waiting.take_released(|_, _| false),
            [entry("n/api", Priority::Resync)]
        );
    }
}
