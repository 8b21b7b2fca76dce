//! Gives a call a copy of the planning loop's fleet, so that a preview costs no listing of its own.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use skerry_model::{ClusterName, inventory::InventoryKinds};
use skerry_placement::fleet::Fleet;
use skerry_runtime::ServiceError;
use tokio::{
    sync::{Mutex, mpsc, oneshot},
    time::Instant,
};

use super::Scheduler;

/// The topics that must have been listed before the copy is made.
#[derive(Clone)]
enum Needs {
    InEveryCluster(InventoryKinds),
    ByCluster(BTreeMap<ClusterName, InventoryKinds>),
}

pub(super) struct SnapshotRequest {
    needs: Needs,
    reply: oneshot::Sender<Fleet>,
}

#[derive(Clone)]
pub(crate) struct Snapshots {
    sender: mpsc::Sender<SnapshotRequest>,
    /// Each term's loop takes it in turn.
    pub(super) receiver: Arc<Mutex<mpsc::Receiver<SnapshotRequest>>>,
}

impl Default for Snapshots {
    fn default() -> Self {
        let (sender, receiver) = mpsc::channel(64);
        Self {
            sender,
            receiver: Arc::new(receiver.into()),
        }
    }
}

impl Snapshots {
    /// The fleet as it is now, with these topics gathered in every cluster.
    pub async fn fleet(
        &self,
        topics: InventoryKinds,
        patience: Duration,
    ) -> Result<Fleet, ServiceError> {
        self.request(Needs::InEveryCluster(topics), patience).await
    }

    /// The fleet as it is now, with these topics gathered in these clusters.
    pub async fn fleet_with(
        &self,
        needs: BTreeMap<ClusterName, InventoryKinds>,
        patience: Duration,
    ) -> Result<Fleet, ServiceError> {
        self.request(Needs::ByCluster(needs), patience).await
    }

    async fn request(&self, needs: Needs, patience: Duration) -> Result<Fleet, ServiceError> {
        let ask = async {
            // A loop that ends, or cannot read the reservations, drops the requests that it holds.
            loop {
                let (reply, answer) = oneshot::channel();
                _ = self
                    .sender
                    .send(SnapshotRequest {
                        needs: needs.clone(),
                        reply,
                    })
                    .await;
                if let Ok(fleet) = answer.await {
                    return fleet;
                }
                tokio::time::sleep(Duration::from_millis(250)).await;
            }
        };
        let late = |_| {
            ServiceError::Unavailable(
                "the planner cannot see the fleet at present; try again".into(),
            )
        };
        tokio::time::timeout(patience, ask).await.map_err(late)
    }
}

impl Needs {
    fn by_cluster<'a>(
        &'a self,
        fleet: &'a Fleet,
    ) -> Box<dyn Iterator<Item = (&'a ClusterName, InventoryKinds)> + 'a> {
        match self {
            Self::InEveryCluster(topics) if topics.is_empty() => Box::new(std::iter::empty()),
            Self::InEveryCluster(topics) => {
                Box::new(fleet.snapshots.keys().map(|name| (name, *topics)))
            }
            Self::ByCluster(needs) => Box::new(needs.iter().map(|(name, topics)| (name, *topics))),
        }
    }
}

impl Scheduler {
    pub(super) async fn on_snapshot_request(&mut self, request: SnapshotRequest) {
        self.cache.catch_up().await;
        let needs = Vec::from_iter(
            request
                .needs
                .by_cluster(&self.cache.fleet)
                .map(|(name, topics)| (name.clone(), topics)),
        );
        for (name, topics) in needs {
            if self.cache.follow(&[name], topics) {
                self.topics_reviewed = Instant::now();
            }
        }
        self.snapshot_requests.push(request);
    }

    pub(super) async fn answer_snapshot_requests(&mut self) {
        self.snapshot_requests
            .retain(|request| !request.reply.is_closed());
        let cache = &self.cache;
        let is_ready = |request: &mut SnapshotRequest| {
            !request
                .needs
                .by_cluster(&cache.fleet)
                .any(|(name, topics)| cache.is_awaited(name, topics))
        };
        let ready = Vec::from_iter(self.snapshot_requests.extract_if(.., is_ready));
        if ready.is_empty() {
            return;
        }
        if let Err(fault) = self.cache.refresh(&self.planner.store).await {
            self.term.report_error(&fault);
            return;
        }
        for request in ready {
            _ = request.reply.send(self.cache.fleet.clone());
        }
    }
}
