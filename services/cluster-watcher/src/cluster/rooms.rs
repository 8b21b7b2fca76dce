//! Collects the room, or free capacity, that the clusters' tasks count, and stores all of it in one
//! write.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use skerry_model::{ClusterName, inventory::Room, names::shard::Shard};
use skerry_runtime::ShardLease;

/// Each cluster's latest room, if it has not been stored yet. Clones share the map.
#[derive(Clone, Default)]
pub(crate) struct PendingRooms(Arc<Mutex<BTreeMap<ClusterName, Room>>>);

impl PendingRooms {
    pub fn set(&self, cluster: ClusterName, room: Room) {
        self.0.lock().insert(cluster, room);
    }

    /// Stores the room of the clusters that this replica has leased, and forgets the room of any
    /// other cluster. If the write fails, the rooms are kept for the next call.
    pub async fn store(&self, lease: &ShardLease) {
        let mut rooms = std::mem::take(&mut *self.0.lock());
        rooms.retain(|cluster, _| lease.shards.has(cluster));
        if rooms.is_empty() {
            return;
        }
        if let Err(error) = write_rooms(lease, &rooms).await {
            tracing::debug!(%error, "cannot store the clusters' room");
            // A room that was counted during the write is newer, so it replaces the unwritten one.
            let mut pending = self.0.lock();
            rooms.append(&mut pending);
            *pending = rooms;
        }
    }
}

async fn write_rooms(
    lease: &ShardLease,
    rooms: &BTreeMap<ClusterName, Room>,
) -> skerry_store::Result<()> {
    let mut tx = lease.store.begin().await?;
    let shards = rooms.keys().map(Shard::from).collect();
    tx.fence(&lease.leases, shards).await?;
    tx.put_rooms(rooms).await?;
    tx.commit().await
}
