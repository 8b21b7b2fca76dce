//! Which of the costly topics the planners want at present, in which clusters.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use skerry_model::{
    ClusterName,
    inventory::{Topic, Topics},
};
use tokio::{sync::watch, time::Instant};

/// How long a request stands. It outlasts a planner's restart, so that restarts no watch.
const LINGER: Duration = Duration::from_secs(30);

#[derive(Clone, Default)]
pub(crate) struct Demand {
    requests: Arc<Mutex<Requests>>,
    grown: watch::Sender<()>,
}

/// When each topic was last asked for.
type Asked = BTreeMap<Topic, Instant>;

#[derive(Default)]
struct Requests {
    everywhere: Asked,
    by_cluster: HashMap<ClusterName, Asked>,
}

fn standing(asked: &Asked) -> Topics {
    asked.iter().filter(|(_, time)| time.elapsed() < LINGER).map(|(topic, _)| *topic).collect()
}

/// Says whether any of the topics is new.
fn renew(asked: &mut Asked, topics: Topics) -> bool {
    let is_new = !standing(asked).is_superset(topics);
    asked.extend(topics.iter().map(|topic| (topic, Instant::now())));
    is_new
}

impl Demand {
    pub fn request(&self, clusters: Vec<ClusterName>, topics: Topics) {
        let mut requests = self.requests.lock();
        requests.by_cluster.retain(|_, asked| !standing(asked).is_empty());
        let mut is_new = false;
        for cluster in clusters {
            is_new |= renew(requests.by_cluster.entry(cluster).or_default(), topics);
        }
        if is_new {
            self.grown.send_replace(());
        }
    }

    /// Keeps topics wanted in every cluster until it is dropped, and a little longer.
    pub async fn hold_everywhere(self, topics: Topics) {
        loop {
            if renew(&mut self.requests.lock().everywhere, topics) {
                self.grown.send_replace(());
            }
            tokio::time::sleep(LINGER / 4).await;
        }
    }

    pub fn of(&self, cluster: &ClusterName) -> Topics {
        let requests = self.requests.lock();
        let own = requests.by_cluster.get(cluster).map(standing).unwrap_or_default();
        own | standing(&requests.everywhere) | Topics::from(Topic::ALWAYS)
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
        let demand = Demand::default();
        let [a, b] = ["a", "b"].map(|name| name.parse::<ClusterName>().unwrap());
        demand.request(vec![a.clone()], Topic::Claims | Topic::Volumes);
        assert!(demand.of(&a).contains(Topic::Volumes));
        assert_eq!(demand.of(&b), Topics::from(Topic::ALWAYS));

        let grown = demand.subscribe();
        tokio::time::advance(Duration::from_secs(20)).await;
        demand.request(vec![a.clone()], Topic::Claims.into());
        assert!(!grown.has_changed().unwrap());
        tokio::time::advance(Duration::from_secs(20)).await;
        assert_eq!(demand.of(&a), Topics::from(Topic::ALWAYS) | Topic::Claims);
    }
}
