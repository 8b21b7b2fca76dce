//! Fetches manifests from the planner. An application's clusters mostly need the same manifests, so
//! recent answers are cached. Syncs that run at the same time also share one copy of each manifest,
//! even if the application is too large for the cache.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use quick_cache::{Weighter, sync::Cache};
use skerry_api::internal::GetManifestsRequest;
use skerry_model::AppId;
use skerry_runtime::{Component, Peers, ServiceError};

const MAX_CACHED_BYTES: u64 = 16 << 20;
const EXPECTED_CACHE_ENTRIES: usize = 1024;
/// What a manifest and an entry are taken to cost in the cache, besides the manifests' text.
const MANIFEST_OVERHEAD_BYTES: u64 = 256;
const ENTRY_OVERHEAD_BYTES: u64 = 768;
/// A fetch of up to this many further manifests is most likely for one cluster's own overrides.
const MAX_UNSHARED_FETCH: usize = 4;

/// The JSON text of manifests, by their digests.
pub(super) type ManifestsByDigest = BTreeMap<String, Arc<Vec<u8>>>;

/// One application's manifests that a sync or the cache still holds, by their digests.
type ManifestsInUse = Arc<tokio::sync::Mutex<HashMap<String, Weak<Vec<u8>>>>>;

/// The manifests that one sync asks for. A digest names its content, so no entry can be stale.
#[derive(Clone, PartialEq, Eq, Hash)]
struct CacheKey {
    application: AppId,
    digests: Vec<String>,
}

/// Weighs a cache entry by the memory that it takes.
#[derive(Clone)]
struct BySize;

impl Weighter<CacheKey, Arc<ManifestsByDigest>> for BySize {
    fn weight(&self, _: &CacheKey, manifests: &Arc<ManifestsByDigest>) -> u64 {
        let sizes = manifests
            .values()
            .map(|json| json.len() as u64 + MANIFEST_OVERHEAD_BYTES);
        sizes.sum::<u64>() + ENTRY_OVERHEAD_BYTES
    }
}

/// The manifests that this process has fetched lately, or is using now.
pub(crate) struct ManifestCache {
    recent: Cache<CacheKey, Arc<ManifestsByDigest>, BySize>,
    in_use: Mutex<HashMap<AppId, ManifestsInUse>>,
}

impl Default for ManifestCache {
    fn default() -> Self {
        Self {
            recent: Cache::with_weighter(EXPECTED_CACHE_ENTRIES, MAX_CACHED_BYTES, BySize),
            in_use: Mutex::default(),
        }
    }
}

impl ManifestCache {
    /// The manifests with these digests. Any that the planner does not have is left out.
    pub async fn get(
        &self,
        peers: &Peers,
        application: &AppId,
        digests: Vec<String>,
    ) -> Result<Arc<ManifestsByDigest>, ServiceError> {
        if digests.is_empty() {
            return Ok(Arc::default());
        }
        let key = CacheKey {
            application: application.clone(),
            digests,
        };
        let placeholder = match self.recent.get_value_or_guard_async(&key).await {
            Ok(cached) => return Ok(cached),
            Err(placeholder) => placeholder,
        };
        let manifests = Arc::new(
            self.share_or_fetch(peers, application, &key.digests)
                .await?,
        );
        if key
            .digests
            .iter()
            .all(|digest| manifests.contains_key(digest))
        {
            _ = placeholder.insert(manifests.clone());
        }
        Ok(manifests)
    }

    /// Takes what other syncs of the application hold already, and fetches the rest.
    async fn share_or_fetch(
        &self,
        peers: &Peers,
        application: &AppId,
        digests: &[String],
    ) -> Result<ManifestsByDigest, ServiceError> {
        let lock = self.in_use_by(application);
        let mut in_use = lock.lock().await;
        in_use.retain(|_, json| json.strong_count() > 0);
        let mut manifests = BTreeMap::new();
        let mut missing = Vec::new();
        for digest in digests {
            if let Some(json) = in_use.get(digest).and_then(Weak::upgrade) {
                manifests.insert(digest.clone(), json);
            } else {
                missing.push(digest.clone());
            }
        }
        if missing.is_empty() {
            return Ok(manifests);
        }

        // During the first fetch and any large one, the lock stays held. The syncs in other
        // clusters then wait, and share what it returns. They need not wait for a small one.
        let request = GetManifestsRequest {
            application: application.to_string(),
            digests: missing,
        };
        let fetched;
        if in_use.is_empty() || request.digests.len() > MAX_UNSHARED_FETCH {
            fetched = fetch(peers, request).await?;
        } else {
            drop(in_use);
            fetched = fetch(peers, request).await?;
            in_use = lock.lock().await;
        }
        for (digest, json) in fetched {
            let json = Arc::new(json);
            in_use.insert(digest.clone(), Arc::downgrade(&json));
            manifests.insert(digest, json);
        }
        Ok(manifests)
    }

    fn in_use_by(&self, application: &AppId) -> ManifestsInUse {
        let mut by_application = self.in_use.lock();
        // Dropping unused entries only when the table is about to grow keeps the average cost of a
        // call constant.
        if by_application.len() == by_application.capacity() {
            by_application.retain(|_, in_use| Arc::strong_count(in_use) > 1 || holds_any(in_use));
            let remaining = by_application.len();
            by_application.reserve(remaining);
        }
        by_application
            .entry(application.clone())
            .or_default()
            .clone()
    }
}

/// Returns each manifest's digest and JSON text.
async fn fetch(
    peers: &Peers,
    request: GetManifestsRequest,
) -> Result<impl IntoIterator<Item = (String, Vec<u8>)> + use<>, ServiceError> {
    let planner = peers.any(Component::Planner).await?;
    let response = planner.assignments().get_manifests(request).await?;
    Ok(response.into_inner().manifests)
}

fn holds_any(in_use: &ManifestsInUse) -> bool {
    in_use
        .try_lock()
        .is_ok_and(|manifests| manifests.values().any(|json| json.strong_count() > 0))
}
