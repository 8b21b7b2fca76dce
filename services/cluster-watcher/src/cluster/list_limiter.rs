//! Limits how many clusters list all their inventory at once, as they do at first and after an
//! outage. If a thousand did, every listing would be slow, and all would be in memory together.

use std::{
    collections::BTreeSet,
    sync::{Arc, Once},
    time::Duration,
};

use skerry_model::ClusterName;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, watch},
    time::Instant,
};

pub(crate) const MAX_CONCURRENT_LISTINGS: usize = 24;
/// How many clusters may skip the queue. More than this would slow each other down.
const MAX_PRIORITIZED: usize = 2 * MAX_CONCURRENT_LISTINGS;
/// A listing that takes longer goes on without its permit, so that a slow cluster delays no other.
const PERMIT_LIFETIME: Duration = Duration::from_secs(1);

/// Hands out permits for listings. Clones share the permits.
#[derive(Clone)]
pub(crate) struct ListLimiter {
    /// It has no permits until `open` is called.
    semaphore: Arc<Semaphore>,
    opened: Arc<Once>,
    /// The clusters that need not wait, because a user's change is waiting for them.
    prioritized: watch::Sender<BTreeSet<ClusterName>>,
}

/// The right to list a cluster. Dropping it lets the next cluster begin.
pub(crate) struct ListPermit {
    /// When the holder must drop it, even if the listing is not complete.
    pub expires: Instant,
    /// `None` for a cluster that skipped the queue.
    _permit: Option<OwnedSemaphorePermit>,
}

impl Default for ListLimiter {
    fn default() -> Self {
        Self {
            semaphore: Arc::new(Semaphore::new(0)),
            opened: Arc::new(Once::new()),
            prioritized: watch::Sender::default(),
        }
    }
}

impl ListLimiter {
    /// Starts handing out permits. Until the first call, only prioritized clusters get one.
    pub fn open(&self) {
        self.opened
            .call_once(|| self.semaphore.add_permits(MAX_CONCURRENT_LISTINGS));
    }

    /// Waits until a permit is free, or until the cluster is prioritized.
    pub async fn acquire(&self, cluster: &ClusterName) -> ListPermit {
        let mut prioritized = self.prioritized.subscribe();
        let permit = tokio::select! {
            permit = self.semaphore.clone().acquire_owned() => permit.ok(),
            _ = prioritized.wait_for(|names| names.contains(cluster)) => None,
        };
        ListPermit {
            expires: Instant::now() + PERMIT_LIFETIME,
            _permit: permit,
        }
    }

    /// Lets these clusters skip the queue, in place of those from the last call.
    pub fn prioritize(&self, clusters: BTreeSet<ClusterName>) {
        self.prioritized
            .send_replace(clusters.into_iter().take(MAX_PRIORITIZED).collect());
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    fn cluster(number: usize) -> ClusterName {
        format!("c{number}").parse().unwrap()
    }

    #[tokio::test]
    async fn a_cluster_waits_for_a_free_permit_unless_it_is_prioritized() {
        let limiter = ListLimiter::default();
        assert!(limiter.acquire(&cluster(0)).now_or_never().is_none());

        limiter.open();
        limiter.open();
        let mut permits = Vec::new();
        for number in 0..MAX_CONCURRENT_LISTINGS {
            permits.push(limiter.acquire(&cluster(number)).now_or_never().unwrap());
        }

        let next = cluster(100);
        let last = cluster(101);
        let mut next_permit = limiter.acquire(&next).boxed();
        let mut last_permit = limiter.acquire(&last).boxed();
        assert!((&mut next_permit).now_or_never().is_none());
        assert!((&mut last_permit).now_or_never().is_none());

        limiter.prioritize([last.clone()].into());
        assert!((&mut next_permit).now_or_never().is_none());
        assert!(last_permit.now_or_never().is_some());

        permits.pop();
        assert!(next_permit.now_or_never().is_some());
    }
}
