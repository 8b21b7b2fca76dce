//! Stores the room of this replica's clusters, all that have changed in one write.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use skerry_model::{ClusterName, inventory::Room, shard::Shard};
use skerry_runtime::ShardLease;

/// Those that are not stored yet.
#[derive(Clone, Default)]
pub(crate) struct Rooms(Arc<Mutex<BTreeMap<ClusterName, Room>>>);

impl Rooms {
    pub fn set(&self, cluster: ClusterName, room: Room) {
        self.0.lock().insert(cluster, room);
    }

    /// What cannot be stored now is kept for the next time.
    pub async fn store(&self, term: &ShardLease) {
        let mut due = std::mem::take(&mut *self.0.lock());
        due.retain(|cluster, _| term.shards.has(cluster));
        if due.is_empty() {
            return;
        }
        let stored = async {
            let mut tx = term.store.begin().await?;
            tx.fence(&term.leases, due.keys().map(Shard::from).collect())
                .await?;
            tx.put_rooms(&due).await?;
            tx.commit().await
        };
        if let Err(error) = stored.await {
            tracing::debug!(%error, "cannot store the clusters' room");
            let mut newer = self.0.lock();
            due.append(&mut newer);
            *newer = due;
        }
    }
}
