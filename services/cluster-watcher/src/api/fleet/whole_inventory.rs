//! Lists all of a cluster's inventory, which is the nodes, pods and other objects that scheduling
//! depends on. Planners otherwise follow only a summary of it.

use std::{collections::HashMap, sync::Arc, time::Duration};

use async_stream::stream;
use futures::Stream;
use skerry_api::convert::InventoryDelta;
use skerry_estimate::InventoryState;
use skerry_model::{
    ClusterName,
    inventory::{InventoryKinds, InventorySync},
};

use crate::cluster::Estimators;

/// One delta that has every object. `None` if this replica does not watch the cluster.
pub(super) async fn list(estimators: &Estimators, cluster: ClusterName) -> Option<InventoryDelta> {
    let estimator = estimators.get(&cluster)?;
    let state = &estimator.lock().await.state;
    let synced_kinds = match state.inventory_state() {
        InventoryState::Synced(kinds) => *kinds,
        InventoryState::Uncounted => InventoryKinds::new(),
    };
    let objects = state.inventory().objects();
    Some(InventoryDelta {
        cluster,
        epoch: 0,
        reset: true,
        more: false,
        age: Duration::ZERO,
        stream_time: None,
        header: InventorySync {
            synced_kinds,
            revision: 0,
        },
        changes: objects
            .map(|object| (object.key(), Some(Arc::new(object.clone()))))
            .collect(),
    })
}

/// Turns a stream of summaries into one that lists a cluster again whenever any object changes.
pub(super) fn watch(
    estimators: Estimators,
    summaries: impl Stream<Item = InventoryDelta> + Send,
) -> impl Stream<Item = InventoryDelta> + Send {
    stream! {
        let mut listed_revisions = HashMap::new();
        for await mut delta in summaries {
            let revision = delta.header.revision;
            let listed = listed_revisions.insert(delta.cluster.clone(), revision);
            delta.more = false;
            delta.changes.clear();
            if delta.reset || listed != Some(revision) {
                let Some(listing) = list(&estimators, delta.cluster.clone()).await else {
                    continue;
                };
                delta.reset = true;
                delta.header.synced_kinds &= listing.header.synced_kinds;
                delta.changes = listing.changes;
            }
            yield delta;
        }
    }
}
