//! Remembers the latest estimates for one snapshot of a cluster's nodes. Most decisions leave most
//! clusters unchanged, and many workloads have pods that are alike, so estimates are often reused.
//!
//! An estimate says how many replicas of one workload fit on the nodes, and how those nodes score.

use std::{collections::VecDeque, sync::Arc};

use parking_lot::Mutex;
use skerry_model::hash;

use crate::estimate::Estimate;

const MAX_ENTRIES: usize = 32;

/// A description of everything that an estimate depends on, apart from the cluster.
#[derive(Clone, PartialEq)]
pub(crate) struct CacheKey {
    /// This is compared first, so that different keys are told apart without reading their text.
    hash: u64,
    text: Arc<str>,
}

impl CacheKey {
    pub fn new(text: String) -> Self {
        Self {
            hash: hash::stable([text.as_str()]),
            text: text.into(),
        }
    }
}

/// The estimates that were last computed on one node snapshot, newest first.
#[derive(Default)]
pub(crate) struct EstimateCache(Mutex<VecDeque<(CacheKey, Arc<Estimate>)>>);

impl Clone for EstimateCache {
    /// A clone starts empty, because a snapshot is only cloned in order to be changed.
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl EstimateCache {
    /// Returns the estimate under `key`. If there is none, computes it and evicts the oldest.
    pub fn get_or_insert_with(
        &self,
        key: &CacheKey,
        compute: impl FnOnce() -> Arc<Estimate>,
    ) -> Arc<Estimate> {
        let mut entries = self.0.lock();
        if let Some((_, cached)) = entries.iter().find(|(cached_key, _)| cached_key == key) {
            return cached.clone();
        }
        let estimate = compute();
        entries.truncate(MAX_ENTRIES - 1);
        entries.push_front((key.clone(), estimate.clone()));
        estimate
    }
}
