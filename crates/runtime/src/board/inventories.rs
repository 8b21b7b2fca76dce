//! Follows the members' inventories, and asks for the costly topics cluster by cluster.

use std::{collections::BTreeMap, time::Duration};

use futures::{StreamExt, stream::BoxStream};
use skerry_api::{
    client::Client,
    internal::{
        GatherTopicsRequest, InventorySubscription, WatchInventoryRequest, WatchInventoryResponse,
    },
};
use skerry_model::{
    ClusterName,
    inventory::{InventoryKind, InventoryKinds, InventoryObject, InventorySync},
};
use tokio::{sync::watch, task::JoinSet, time::timeout};
use tonic::{Code, Response, Status};

use super::{ClusterReflector, ClusterView, ReceivedDelta};
use crate::{Component, Peers, Reply, follow::Backoff};

/// A cluster-watcher gathers a topic for 30 seconds after it was last asked to.
const RENEW_EVERY: Duration = Duration::from_secs(8);

type Requests = BTreeMap<ClusterName, InventoryKinds>;

/// Its streams carry every topic that is gathered in a cluster, whoever asked, so asking for more never reopens them.
/// It holds only headers: the caller keeps the facts.
pub struct InventoryReflector {
    views: ClusterReflector<String, InventoryObject, InventorySync>,
    /// Without the topics that are always gathered.
    requests: watch::Sender<Requests>,
}

impl InventoryReflector {
    pub fn new(peers: &Peers) -> Self {
        let (requests, receiver) = watch::channel(Requests::new());
        let views = ClusterReflector::new(peers, Component::ClusterWatcher, move |client| {
            open(client, receiver.clone())
        });
        Self { views, requests }
    }

    /// These clusters also need these topics from now on.
    pub fn request<'a>(
        &mut self,
        clusters: impl IntoIterator<Item = &'a ClusterName>,
        topics: InventoryKinds,
    ) {
        let topics = topics - InventoryKinds::from(InventoryKind::ALWAYS);
        self.requests.send_if_modified(|requests| {
            let mut is_new = false;
            for cluster in clusters {
                let former = requests.get(cluster).copied().unwrap_or_default();
                if !former.is_superset(topics) {
                    requests.insert(cluster.clone(), former | topics);
                    is_new = true;
                }
            }
            is_new
        });
    }

    /// Replaces all requests.
    pub fn set_requests(&mut self, mut requests: BTreeMap<ClusterName, InventoryKinds>) {
        requests.retain(|_, topics| {
            *topics -= InventoryKinds::from(InventoryKind::ALWAYS);
            !topics.is_empty()
        });
        if *self.requests.borrow() != requests {
            self.requests.send_replace(requests);
        }
    }

    pub fn requested(&self, cluster: &ClusterName) -> InventoryKinds {
        self.requests
            .borrow()
            .get(cluster)
            .copied()
            .unwrap_or_default()
            | InventoryKinds::from(InventoryKind::ALWAYS)
    }

    /// Waits for news of one cluster. Cancelling this loses nothing.
    pub async fn next_delta(&mut self) -> ReceivedDelta<String, InventoryObject, InventorySync> {
        self.views.next_delta().await
    }

    /// The next delta, for a driver whose state machine holds the views. Cancelling this loses nothing.
    pub async fn next(&mut self) -> (skerry_api::convert::InventoryDelta, super::StreamHandle) {
        self.views.next_unapplied().await
    }

    pub fn has_view(&self, cluster: &ClusterName) -> bool {
        self.views.clusters.contains_key(cluster)
    }

    pub fn is_fresh(&self, cluster: &ClusterName) -> bool {
        self.views.is_fresh(cluster)
    }

    pub fn is_any_fresh(&self) -> bool {
        self.views.clusters.values().any(ClusterView::is_fresh)
    }

    /// The topics that are fully listed and watched. There are none in a cluster that is not fresh.
    pub fn known(&self, cluster: &ClusterName) -> InventoryKinds {
        match self.views.clusters.get(cluster) {
            Some(view) if view.is_fresh() => view.header.synced_kinds,
            _ => InventoryKinds::new(),
        }
    }

    /// Drops a cluster's view and requests. If news of it goes on, it is listed again.
    pub fn forget(&mut self, cluster: &ClusterName) {
        self.views.clusters.remove(cluster);
        self.requests
            .send_if_modified(|requests| requests.remove(cluster).is_some());
    }
}

fn names(topics: InventoryKinds) -> Vec<String> {
    topics.iter().map(InventoryKind::name).collect()
}

fn union(requests: &Requests) -> InventoryKinds {
    requests.values().copied().flatten().collect()
}

/// Opens the stream to one cluster-watcher, with a task that keeps it told of the requests while the stream lasts.
async fn open(
    client: Client,
    mut requests: watch::Receiver<Requests>,
) -> Reply<BoxStream<'static, Result<WatchInventoryResponse, Status>>> {
    let mut everywhere = InventoryKinds::from(InventoryKind::ALWAYS);
    let mut task = JoinSet::new();
    match send(&client, &mut requests).await {
        Ok(()) => task.spawn(keep_sending(client.clone(), requests)),
        // During an upgrade, a replica of release 0.1.0 takes topics only for all its clusters, and only as a stream
        // opens. The task ends when more are needed, and the stream ends with it.
        Err(status) if status.code() == Code::Unimplemented => {
            everywhere |= union(&requests.borrow());
            task.spawn(async move {
                _ = requests
                    .wait_for(|requests| !union(requests).is_subset(everywhere))
                    .await
            })
        }
        Err(status) => return Err(status),
    };
    let request = WatchInventoryRequest {
        topics: names(everywhere),
        optional_topics: names(InventoryKinds::all()),
    };
    let messages = client.fleet().watch_inventory(request).await?.into_inner();
    Ok(Response::new(
        messages
            .take_until(async move { task.join_next().await })
            .boxed(),
    ))
}

async fn keep_sending(client: Client, mut requests: watch::Receiver<Requests>) {
    let mut backoff = Backoff::default();
    let mut pause = RENEW_EVERY;
    loop {
        if let Ok(Err(_closed)) = timeout(pause, requests.changed()).await {
            return;
        }
        if send(&client, &mut requests).await.is_ok() {
            backoff = Backoff::default();
            pause = RENEW_EVERY;
        } else {
            pause = backoff.pause_for(RENEW_EVERY);
        }
    }
}

async fn send(client: &Client, requests: &mut watch::Receiver<Requests>) -> Result<(), Status> {
    let mut groups = BTreeMap::<InventoryKinds, Vec<String>>::new();
    for (cluster, topics) in requests.borrow_and_update().iter() {
        groups.entry(*topics).or_default().push(cluster.to_string());
    }
    let demands = groups
        .into_iter()
        .map(|(topics, clusters)| InventorySubscription {
            topics: names(topics),
            clusters,
        });
    let request = GatherTopicsRequest {
        demands: demands.collect(),
    };
    match timeout(RENEW_EVERY, client.fleet().gather_topics(request)).await {
        Ok(answer) => answer.map(drop),
        Err(_) => Err(Status::deadline_exceeded(
            "the cluster-watcher did not answer",
        )),
    }
}
