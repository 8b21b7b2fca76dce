//! Shares each cluster's estimator between the cluster's task, which keeps its inventory current,
//! and the calls in which planners ask about room.
//!
//! An estimator holds one cluster's nodes, pods and reservations. Each has a lock of its own, so a
//! long estimate holds up no other cluster.

use std::{collections::HashMap, sync::Arc};

use skerry_estimate::ClusterEstimator;
use skerry_model::ClusterName;
use tokio::sync::Mutex;

pub(crate) type SharedEstimator = Arc<Mutex<ClusterEstimator>>;

/// The estimators of the clusters that this replica watches. Clones share them.
#[derive(Clone, Default)]
pub(crate) struct Estimators(Arc<parking_lot::Mutex<HashMap<ClusterName, SharedEstimator>>>);

impl Estimators {
    pub fn get(&self, cluster: &ClusterName) -> Option<SharedEstimator> {
        self.0.lock().get(cluster).cloned()
    }

    /// Starts a cluster afresh, with an empty estimator that takes the place of any earlier one.
    pub(super) fn open(&self, cluster: ClusterName) -> Registration {
        let estimator = Arc::new(Mutex::new(ClusterEstimator::new(cluster.clone())));
        self.0.lock().insert(cluster.clone(), estimator.clone());
        Registration {
            estimator,
            cluster,
            all: self.clone(),
        }
    }
}

/// Keeps one estimator in [`Estimators`], until this is dropped.
pub(super) struct Registration {
    pub estimator: SharedEstimator,
    cluster: ClusterName,
    all: Estimators,
}

impl Drop for Registration {
    fn drop(&mut self) {
        let mut all = self.all.0.lock();
        let present = all.get(&self.cluster);
        if present.is_some_and(|present| Arc::ptr_eq(present, &self.estimator)) {
            all.remove(&self.cluster);
        }
    }
}
