//! Tracks which kinds of inventory the planners want at present, and in which clusters. Most kinds
//! are costly to watch, so they are watched only while a planner keeps asking for them.
//!
//! The inventory is the objects that scheduling depends on, such as nodes, pods and quotas.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use skerry_model::{
    ClusterName,
    inventory::{InventoryKind, InventoryKinds},
};
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};

/// How long a request lasts. It is longer than a planner's restart, so that no watch has to start
/// again when a planner does.
const REQUEST_LIFETIME: Duration = Duration::from_secs(30);

/// The planners' requests for inventory. Clones share them.
#[derive(Clone, Default)]
pub(crate) struct Subscriptions {
    requests: Arc<Mutex<Requests>>,
    /// Signals that some cluster must watch a kind that it did not have to before.
    on_growth: watch::Sender<()>,
}

/// The requests for all clusters, and those for single ones.
#[derive(Default)]
struct Requests {
    everywhere: RequestTimes,
    by_cluster: HashMap<ClusterName, RequestTimes>,
}

/// When each kind was last asked for.
#[derive(Default)]
struct RequestTimes(BTreeMap<InventoryKind, Instant>);

impl RequestTimes {
    /// The kinds whose requests have not expired.
    fn active(&self) -> InventoryKinds {
        self.0
            .iter()
            .filter(|(_, time)| time.elapsed() < REQUEST_LIFETIME)
            .map(|(kind, _)| *kind)
            .collect()
    }

    /// Records a request for these kinds, and says whether any of them was not active.
    fn renew(&mut self, kinds: InventoryKinds) -> bool {
        let has_new_kind = !self.active().is_superset(kinds);
        for kind in kinds {
            self.0.insert(kind, Instant::now());
        }
        has_new_kind
    }
}

impl Subscriptions {
    /// Requests that these kinds be watched in these clusters, until the request expires.
    pub fn request(&self, clusters: Vec<ClusterName>, kinds: InventoryKinds) {
        let by_cluster = &mut self.requests.lock().by_cluster;
        by_cluster.retain(|_, times| !times.active().is_empty());
        let mut has_grown = false;
        for cluster in clusters {
            if by_cluster.entry(cluster).or_default().renew(kinds) {
                has_grown = true;
            }
        }
        if has_grown {
            self.on_growth.send_replace(());
        }
    }

    /// Keeps renewing a request for these kinds in every cluster, until the future is dropped.
    pub async fn keep_requesting_everywhere(self, kinds: InventoryKinds) {
        loop {
            if self.requests.lock().everywhere.renew(kinds) {
                self.on_growth.send_replace(());
            }
            sleep(REQUEST_LIFETIME / 4).await;
        }
    }

    /// The kinds to watch in the cluster: those that are requested, and those that always are.
    pub fn wanted_in(&self, cluster: &ClusterName) -> InventoryKinds {
        let requests = self.requests.lock();
        let mut kinds = InventoryKinds::from(InventoryKind::ALWAYS) | requests.everywhere.active();
        if let Some(times) = requests.by_cluster.get(cluster) {
            kinds |= times.active();
        }
        kinds
    }

    /// Wakes when some cluster must watch more kinds. A request that expires wakes nobody, and a
    /// cluster's task notices it at its next probe.
    pub fn watch_growth(&self) -> watch::Receiver<()> {
        self.on_growth.subscribe()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_kind_is_wanted_only_where_it_was_asked_for_and_only_while_that_is_renewed() {
        let subscriptions = Subscriptions::default();
        let asked: ClusterName = "a".parse().unwrap();
        let other: ClusterName = "b".parse().unwrap();
        let always = InventoryKinds::from(InventoryKind::ALWAYS);
        subscriptions.request(
            vec![asked.clone()],
            InventoryKind::Claims | InventoryKind::Volumes,
        );
        let wanted = subscriptions.wanted_in(&asked);
        assert!(wanted.contains(InventoryKind::Volumes));
        assert_eq!(subscriptions.wanted_in(&other), always);

        let growth = subscriptions.watch_growth();
        tokio::time::advance(Duration::from_secs(20)).await;
        subscriptions.request(vec![asked.clone()], InventoryKind::Claims.into());
        assert!(!growth.has_changed().unwrap());
        tokio::time::advance(Duration::from_secs(20)).await;
        assert_eq!(
            subscriptions.wanted_in(&asked),
            always | InventoryKind::Claims
        );
    }
}
