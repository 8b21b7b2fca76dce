//! The planner's copy of the fleet.

use std::{collections::BTreeMap, time::Duration};

use skerry_api::{convert::parse, internal::GetFleetCursorRequest};
use skerry_model::{ClusterName, cluster::Cluster, feed::Cursor};
use skerry_runtime::{
    Fault, Peers, Role,
    follow::{self, Mirror},
};

pub(super) struct Fleet {
    peers: Peers,
    pub clusters: Mirror<ClusterName, Cluster>,
    /// Rises with each change that could alter a decision.
    pub version: u64,
    /// The last thing that happened to each cluster, for the causes of decisions.
    pub news: BTreeMap<ClusterName, &'static str>,
}

impl Fleet {
    pub fn new(peers: &Peers) -> Self {
        Self { peers: peers.clone(), clusters: follow::clusters(peers), version: 0, news: BTreeMap::new() }
    }

    /// Until the first listing is complete, an empty fleet would only mean an unknown one.
    pub fn is_known(&self) -> bool {
        self.clusters.cursor.is_some()
    }

    pub async fn changed(&mut self) {
        let known = self.is_known();
        for (name, former) in self.clusters.changed().await.into_iter().filter(|_| known) {
            let news = match (former, self.clusters.items.get(&name)) {
                (_, None) => "was removed",
                (None, Some(_)) => "joined",
                (Some(former), Some(present)) => match (former.health.ready, present.health.ready) {
                    (true, false) => "stopped answering",
                    (false, true) => "recovered",
                    _ => "was changed",
                },
            };
            self.news.insert(name, news);
            self.version += 1;
        }
    }

    /// Waits for changes that have been acknowledged but have not arrived here. Decisions are stable, so one made a
    /// moment before news of a new cluster would ignore that cluster for good.
    pub async fn catch_up(&mut self) {
        let caught_up = async {
            let head =
                self.peers.any(Role::ClusterWatcher).await?.fleet().get_fleet_cursor(GetFleetCursorRequest {}).await?;
            let head: Cursor = parse("cursor", &head.into_inner().cursor)?;
            while self.clusters.cursor.is_none_or(|seen| seen.epoch != head.epoch || seen.revision < head.revision) {
                self.changed().await;
            }
            Ok::<_, Fault>(())
        };
        // With no cluster-watcher there can be no change, and planning goes on with the fleet as last seen.
        _ = tokio::time::timeout(Duration::from_secs(3), caught_up).await;
    }
}
