//! Watches the summaries of the members' inventories, and subscribes to the costly kinds only in
//! the clusters where they are needed.
//!
//! A member cluster's inventory is its nodes, pods and other objects that placement depends on. The
//! cluster-watcher service reads them, and sends deltas of the few that a planner keeps: a listing
//! of a cluster, and then its changes. The wire protocol calls a kind a topic.

use std::{collections::BTreeMap, time::Duration};

use futures::{StreamExt, stream::BoxStream};
use skerry_api::{
    client::Client,
    convert::InventoryDelta,
    internal::{
        GatherTopicsRequest, InventorySubscription, WatchInventorySummariesRequest,
        WatchInventorySummariesResponse,
    },
};
use skerry_model::{
    ClusterName,
    inventory::{InventoryKind, InventoryKinds, InventoryObject, InventorySync},
};
use tokio::{sync::watch, task::JoinSet, time::timeout};
use tonic::{Response, Status};

use super::{DeltaStream, StreamHandle, read_ahead::ReadAhead};
use crate::{Backoff, Component, Now, Peers, Reply};

/// A cluster-watcher watches a kind for 30 seconds after it was last asked to.
const RENEWAL_INTERVAL: Duration = Duration::from_secs(8);

/// The kinds that are needed in each cluster, beyond those that are always watched.
type Requests = BTreeMap<ClusterName, InventoryKinds>;

/// The inventory deltas of every cluster-watcher.
pub struct InventoryStream {
    deltas: ReadAhead<String, InventoryObject, InventorySync>,
    requests: watch::Sender<Requests>,
}

impl InventoryStream {
    pub fn new(peers: &Peers) -> Self {
        let (requests, receiver) = watch::channel(Requests::new());
        let deltas = DeltaStream::new(peers, Component::ClusterWatcher, move |client| {
            open(client, receiver.clone())
        });
        Self {
            deltas: ReadAhead::start(deltas),
            requests,
        }
    }

    /// Replaces the kinds that the cluster-watchers are asked to watch in each cluster.
    pub fn set_requests(&mut self, mut requests: BTreeMap<ClusterName, InventoryKinds>) {
        requests.retain(|_, kinds| {
            *kinds -= InventoryKinds::from(InventoryKind::ALWAYS);
            !kinds.is_empty()
        });
        if *self.requests.borrow() != requests {
            self.requests.send_replace(requests);
        }
    }

    /// How many deltas have arrived, and have not been taken yet.
    pub fn buffered(&self) -> usize {
        self.deltas.buffered()
    }

    /// Waits for the next delta. Cancelling this loses nothing.
    pub async fn next(&mut self) -> (InventoryDelta, StreamHandle) {
        self.deltas.next().await
    }
}

fn names(kinds: InventoryKinds) -> Vec<String> {
    kinds.iter().map(InventoryKind::name).collect()
}

/// Opens the stream to one cluster-watcher, with a task that keeps it told of the requests while
/// the stream lasts.
async fn open(
    client: Client,
    mut requests: watch::Receiver<Requests>,
) -> Reply<BoxStream<'static, Result<WatchInventorySummariesResponse, Status>>> {
    subscribe(&client, &mut requests).await?;
    let mut task = JoinSet::new();
    task.spawn(renew_subscriptions(client.clone(), requests));
    let request = WatchInventorySummariesRequest {};
    let messages = client
        .fleet()
        .watch_inventory_summaries(request)
        .await?
        .into_inner();
    Ok(Response::new(
        messages
            .take_until(async move { task.join_next().await })
            .boxed(),
    ))
}

/// Sends the requests whenever they change, and often enough between that they do not expire.
async fn renew_subscriptions(client: Client, mut requests: watch::Receiver<Requests>) {
    let mut backoff = Backoff::default();
    let mut delay = RENEWAL_INTERVAL;
    loop {
        if let Ok(Err(_closed)) = timeout(delay, requests.changed()).await {
            return;
        }
        if subscribe(&client, &mut requests).await.is_ok() {
            backoff = Backoff::default();
            delay = RENEWAL_INTERVAL;
        } else {
            delay = backoff.next_delay(RENEWAL_INTERVAL, "inventory", Now::read());
        }
    }
}

/// Tells one cluster-watcher all the present requests.
async fn subscribe(
    client: &Client,
    requests: &mut watch::Receiver<Requests>,
) -> Result<(), Status> {
    let mut clusters_by_kinds = BTreeMap::<InventoryKinds, Vec<String>>::new();
    for (cluster, kinds) in requests.borrow_and_update().iter() {
        clusters_by_kinds
            .entry(*kinds)
            .or_default()
            .push(cluster.to_string());
    }
    let subscriptions =
        clusters_by_kinds
            .into_iter()
            .map(|(kinds, clusters)| InventorySubscription {
                topics: names(kinds),
                clusters,
            });
    let request = GatherTopicsRequest {
        demands: subscriptions.collect(),
    };
    match timeout(RENEWAL_INTERVAL, client.fleet().gather_topics(request)).await {
        Ok(answer) => answer.map(drop),
        Err(_) => Err(Status::deadline_exceeded(
            "the cluster-watcher did not answer",
        )),
    }
}
