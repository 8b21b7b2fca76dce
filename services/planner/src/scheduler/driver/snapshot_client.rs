//! How an API call asks the running scheduler for a copy of its cached fleet: the clusters, and
//! their inventory of nodes, pods and other objects.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use skerry_model::{ClusterName, inventory::InventoryKinds};
use skerry_placement::fleet::Fleet;
use skerry_runtime::ServiceError;
use tokio::sync::{Mutex, mpsc, oneshot};

use crate::scheduler::InventoryNeeds;

const MAX_QUEUED_CALLS: usize = 64;
const RETRY_DELAY: Duration = Duration::from_millis(250);

/// One request for a copy of the fleet, on its way to the scheduler.
pub(super) struct SnapshotCall {
    pub needs: InventoryNeeds,
    pub reply: oneshot::Sender<Fleet>,
}

/// A channel to whichever scheduler is running in this process.
#[derive(Clone)]
pub(crate) struct SnapshotClient {
    sender: mpsc::Sender<SnapshotCall>,
    /// A new scheduler starts after each lapse of the leases, and locks this while it runs.
    pub(super) receiver: Arc<Mutex<mpsc::Receiver<SnapshotCall>>>,
}

impl Default for SnapshotClient {
    fn default() -> Self {
        let (sender, receiver) = mpsc::channel(MAX_QUEUED_CALLS);
        Self {
            sender,
            receiver: Arc::new(Mutex::new(receiver)),
        }
    }
}

impl SnapshotClient {
    /// The fleet as it is now, with these kinds of inventory gathered in every cluster.
    pub async fn fleet(
        &self,
        kinds: InventoryKinds,
        timeout: Duration,
    ) -> Result<Fleet, ServiceError> {
        self.request(InventoryNeeds::InEveryCluster(kinds), timeout)
            .await
    }

    /// The fleet as it is now, with these kinds of inventory gathered in these clusters.
    pub async fn fleet_with(
        &self,
        needs: BTreeMap<ClusterName, InventoryKinds>,
        timeout: Duration,
    ) -> Result<Fleet, ServiceError> {
        self.request(InventoryNeeds::ByCluster(needs), timeout)
            .await
    }

    async fn request(
        &self,
        needs: InventoryNeeds,
        timeout: Duration,
    ) -> Result<Fleet, ServiceError> {
        match tokio::time::timeout(timeout, self.ask_until_answered(needs)).await {
            Ok(fleet) => Ok(fleet),
            Err(_elapsed) => Err(ServiceError::Unavailable(
                "the planner cannot see the fleet at present; try again".into(),
            )),
        }
    }

    /// Asks again whenever the call is dropped. A scheduler drops the calls that it holds when it
    /// stops, or cannot read from the database what capacity is reserved in the clusters.
    async fn ask_until_answered(&self, needs: InventoryNeeds) -> Fleet {
        loop {
            let (reply, answer) = oneshot::channel();
            let needs = needs.clone();
            _ = self.sender.send(SnapshotCall { needs, reply }).await;
            if let Ok(fleet) = answer.await {
                return fleet;
            }
            tokio::time::sleep(RETRY_DELAY).await;
        }
    }
}
