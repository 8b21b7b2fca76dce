//! Has clusters take turns at their first listing. A thousand at once would all be slow, and all be in memory.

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

pub(crate) const AT_ONCE: usize = 24;
/// A listing that takes longer goes on outside the turns, so that a slow cluster holds up no other.
const LONGEST: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(crate) struct ListLimiter {
    places: Arc<Semaphore>,
    opened: Arc<Once>,
    hurried: watch::Sender<BTreeSet<ClusterName>>,
}

/// Dropping it lets the next cluster begin.
pub(crate) struct ListPermit {
    pub ends: Instant,
    _place: Option<OwnedSemaphorePermit>,
}

impl Default for ListLimiter {
    fn default() -> Self {
        Self {
            places: Semaphore::new(0).into(),
            opened: Once::new().into(),
            hurried: watch::Sender::default(),
        }
    }
}

impl ListLimiter {
    /// Until this is called, only the hurried begin.
    pub fn open(&self) {
        self.opened.call_once(|| self.places.add_permits(AT_ONCE));
    }

    pub async fn take(&self, cluster: &ClusterName) -> ListPermit {
        let mut hurried = self.hurried.subscribe();
        let place = tokio::select! {
            place = self.places.clone().acquire_owned() => place.ok(),
            _ = hurried.wait_for(|names| names.contains(cluster)) => None,
        };
        ListPermit {
            ends: Instant::now() + LONGEST,
            _place: place,
        }
    }

    /// These need not wait. So many that they would crowd each other are not let through.
    pub fn hurry(&self, clusters: BTreeSet<ClusterName>) {
        self.hurried
            .send_replace(clusters.into_iter().take(2 * AT_ONCE).collect());
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_cluster_waits_for_a_turn_to_end_unless_it_is_hurried() {
        let (turns, name) = (ListLimiter::default(), |i: usize| {
            format!("c{i}").parse::<ClusterName>().unwrap()
        });
        assert!(turns.take(&name(0)).now_or_never().is_none());
        turns.open();
        turns.open();
        let mut taken =
            Vec::from_iter((0..AT_ONCE).map(|i| turns.take(&name(i)).now_or_never().unwrap()));
        let (next, last) = (name(100), name(101));
        let [mut next_turn, mut last_turn] = [&next, &last].map(|it| turns.take(it).boxed());
        assert!(
            (&mut next_turn).now_or_never().is_none() && (&mut last_turn).now_or_never().is_none()
        );
        turns.hurry([last.clone()].into());
        assert!((&mut next_turn).now_or_never().is_none() && last_turn.now_or_never().is_some());
        taken.pop();
        assert!(next_turn.now_or_never().is_some());
    }
}
