//! Fetches manifests from the planner. An application's clusters mostly need the same, so the latest are kept, and
//! those of a large application are shared by all the clusters that are being written to.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use quick_cache::{Weighter, sync::Cache};
use skerry_api::internal::GetManifestsRequest;
use skerry_model::AppId;
use skerry_runtime::{Component, Peers, ServiceError};

const BYTES_KEPT: u64 = 16 << 20;
const FEW: usize = 4;

type Json = Arc<Vec<u8>>;
/// By digest.
pub(crate) type Fetched = Arc<BTreeMap<String, Json>>;
/// A digest names its content, so nothing here can be out of date.
type Wanted = (AppId, Vec<String>);

#[derive(Clone)]
struct BySize;

impl Weighter<Wanted, Fetched> for BySize {
    fn weight(&self, _: &Wanted, fetched: &Fetched) -> u64 {
        fetched
            .values()
            .map(|json| json.len() as u64 + 256)
            .sum::<u64>()
            + 768
    }
}

/// One application's manifests that something still holds, by digest.
type InUse = Arc<tokio::sync::Mutex<HashMap<String, Weak<Vec<u8>>>>>;

#[derive(Clone)]
pub(crate) struct Manifests {
    latest: Arc<Cache<Wanted, Fetched, BySize>>,
    in_use: Arc<Mutex<HashMap<AppId, InUse>>>,
}

impl Default for Manifests {
    fn default() -> Self {
        Self {
            latest: Cache::with_weighter(1024, BYTES_KEPT, BySize).into(),
            in_use: Arc::default(),
        }
    }
}

impl Manifests {
    /// Those that the planner does not have are left out.
    pub async fn get(
        &self,
        peers: &Peers,
        application: &AppId,
        digests: Vec<String>,
    ) -> Result<Fetched, ServiceError> {
        if digests.is_empty() {
            return Ok(Fetched::default());
        }
        let wanted = (application.clone(), digests);
        let place = match self.latest.get_value_or_guard_async(&wanted).await {
            Ok(fetched) => return Ok(fetched),
            Err(place) => place,
        };
        let fetched = Arc::new(self.share_or_fetch(peers, application, &wanted.1).await?);
        if wanted.1.iter().all(|digest| fetched.contains_key(digest)) {
            _ = place.insert(fetched.clone());
        }
        Ok(fetched)
    }

    async fn share_or_fetch(
        &self,
        peers: &Peers,
        application: &AppId,
        digests: &[String],
    ) -> Result<BTreeMap<String, Json>, ServiceError> {
        let in_use = self.in_use_by(application);
        let mut held = in_use.lock().await;
        held.retain(|_, json| json.strong_count() > 0);
        let mut found = BTreeMap::new();
        let mut missing = Vec::new();
        for digest in digests {
            match held.get(digest).and_then(Weak::upgrade) {
                Some(json) => _ = found.insert(digest.clone(), json),
                None => missing.push(digest.clone()),
            }
        }
        if missing.is_empty() {
            return Ok(found);
        }
        // The other clusters wait for the first fetch, and for any of many objects, and then share it. A few more
        // objects are most likely this cluster's own variants, for which they need not wait.
        let is_shared = held.is_empty() || missing.len() > FEW;
        let turn = is_shared.then_some(held);
        let request = GetManifestsRequest {
            application: application.to_string(),
            digests: missing,
        };
        let reply = peers
            .any(Component::Planner)
            .await?
            .assignments()
            .get_manifests(request)
            .await?;
        let mut held = match turn {
            Some(held) => held,
            None => in_use.lock().await,
        };
        for (digest, json) in reply.into_inner().manifests {
            let json = Arc::new(json);
            held.insert(digest.clone(), Arc::downgrade(&json));
            found.insert(digest, json);
        }
        Ok(found)
    }

    fn in_use_by(&self, application: &AppId) -> InUse {
        let mut in_use = self.in_use.lock();
        // Sweeping only when the table is about to grow keeps the cost of a call constant.
        if in_use.len() == in_use.capacity() {
            in_use.retain(|_, held| Arc::strong_count(held) > 1 || holds_any(held));
            let kept = in_use.len();
            in_use.reserve(kept);
        }
        in_use.entry(application.clone()).or_default().clone()
    }
}

fn holds_any(in_use: &InUse) -> bool {
    in_use
        .try_lock()
        .is_ok_and(|held| held.values().any(|json| json.strong_count() > 0))
}
