//! Fetches manifests from the planner. An application's clusters mostly need the same, so the latest are kept.

use std::{collections::BTreeMap, sync::Arc};

use quick_cache::{Weighter, sync::Cache};
use skerry_api::internal::GetManifestsRequest;
use skerry_model::AppId;
use skerry_runtime::{Fault, Peers, Role};

const BYTES_KEPT: u64 = 16 << 20;

/// JSON, by digest.
pub(crate) type Fetched = Arc<BTreeMap<String, Vec<u8>>>;
/// A digest names its content, so nothing here can be out of date.
type Wanted = (AppId, Vec<String>);

#[derive(Clone)]
struct BySize;

impl Weighter<Wanted, Fetched> for BySize {
    fn weight(&self, _: &Wanted, fetched: &Fetched) -> u64 {
        fetched.values().map(|json| json.len() as u64 + 256).sum::<u64>() + 768
    }
}

#[derive(Clone)]
pub(crate) struct Manifests(Arc<Cache<Wanted, Fetched, BySize>>);

impl Default for Manifests {
    fn default() -> Self {
        Self(Cache::with_weighter(1024, BYTES_KEPT, BySize).into())
    }
}

impl Manifests {
    /// Those that the planner does not have are left out.
    pub async fn get(&self, peers: &Peers, application: &AppId, digests: Vec<String>) -> Result<Fetched, Fault> {
        if digests.is_empty() {
            return Ok(Fetched::default());
        }
        let wanted = (application.clone(), digests.clone());
        let place = match self.0.get_value_or_guard_async(&wanted).await {
            Ok(fetched) => return Ok(fetched),
            Err(place) => place,
        };
        let request = GetManifestsRequest { application: application.to_string(), digests };
        let reply = peers.any(Role::Planner).await?.assignments().get_manifests(request).await?;
        let fetched = Arc::new(reply.into_inner().manifests);
        if wanted.1.iter().all(|digest| fetched.contains_key(digest)) {
            _ = place.insert(fetched.clone());
        }
        Ok(fetched)
    }
}
