//! Which of the costly topics the planners want at present, in which clusters.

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
use tokio::{sync::watch, time::Instant};

/// How long a request stands. It outlasts a planner's restart, so that restarts no watch.
const LINGER: Duration = Duration::from_secs(30);

#[derive(Clone, Default)]
pub(crate) struct Subscriptions {
    requests: Arc<Mutex<Requests>>,
    grown: watch::Sender<()>,
}

/// When each topic was last asked for.
type Asked = BTreeMap<InventoryKind, Instant>;

#[derive(Default)]
struct Requests {
    everywhere: Asked,
    by_cluster: HashMap<ClusterName, Asked>,
}

fn standing(asked: &Asked) -> InventoryKinds {
    asked
        .iter()
        .filter(|(_, time)| time.elapsed() < LINGER)
        .map(|(topic, _)| *topic)
        .collect()
}

/// Says whether any of the topics is new.
fn renew(asked: &mut Asked, topics: InventoryKinds) -> bool {
    let is_new = !standing(asked).is_superset(topics);
    asked.extend(topics.iter().map(|topic| (topic, Instant::now())));
    is_new
}

impl Subscriptions {
    pub fn request(&self, clusters: Vec<ClusterName>, topics: InventoryKinds) {
        let mut requests = self.requests.lock();
        requests
            .by_cluster
            .retain(|_, asked| !standing(asked).is_empty());
        let mut is_new = false;
        for cluster in clusters {
            is_new |= renew(requests.by_cluster.entry(cluster).or_default(), topics);
        }
        if is_new {
            self.grown.send_replace(());
        }
    }

    /// Keeps topics wanted in every cluster until it is dropped, and a little longer.
    pub async fn hold_everywhere(self, topics: InventoryKinds) {
        loop {
            if renew(&mut self.requests.lock().everywhere, topics) {
                self.grown.send_replace(());
            }
            tokio::time::sleep(LINGER / 4).await;
        }
    }

    pub fn of(&self, cluster: &ClusterName) -> InventoryKinds {
        let requests = self.requests.lock();
        let own = requests
            .by_cluster
            .get(cluster)
            .map(standing)
            .unwrap_or_default();
        own | standing(&requests.everywhere) | InventoryKinds::from(InventoryKind::ALWAYS)
    }

    /// Wakes when some cluster needs more. A request that lapses wakes nobody, and is noticed at the next probe.
    pub fn subscribe(&self) -> watch::Receiver<()> {
        self.grown.subscribe()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_topic_is_wanted_only_where_it_was_asked_for_and_only_while_that_is_renewed() {
        let demand = Subscriptions::default();
        let [a, b] = ["a", "b"].map(|name| name.parse::<ClusterName>().unwrap());
        demand.request(
            vec![a.clone()],
            InventoryKind::Claims | InventoryKind::Volumes,
        );
        assert!(demand.of(&a).contains(InventoryKind::Volumes));
        assert_eq!(demand.of(&b), InventoryKinds::from(InventoryKind::ALWAYS));

        let grown = demand.subscribe();
        tokio::time::advance(Duration::from_secs(20)).await;
        demand.request(vec![a.clone()], InventoryKind::Claims.into());
        assert!(!grown.has_changed().unwrap());
        tokio::time::advance(Duration::from_secs(20)).await;
        assert_eq!(
            demand.of(&a),
            InventoryKinds::from(InventoryKind::ALWAYS) | InventoryKind::Claims
        );
    }
}
