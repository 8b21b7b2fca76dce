//! Tells the reconciler whether it may write to the member clusters. It may not while the database
//! could be a restored one whose contents would undo later work.
//!
//! A *timeline* is the database's history from one start or restore of Postgres to the next. A
//! member's *mark* records how far that history had got when Skerry last changed the member, so a
//! mark beyond the history shows lost work. An application that differs between the members and the
//! database is *suspended*, and nothing is written for it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use skerry_api::{convert, resource, v1};
use skerry_model::{AppId, ClusterName, Generation, feed::timeline::Mark};
use skerry_runtime::{Component, Peers, ServiceError};
use skerry_store::Store;

use super::shows_lost_work;

/// Answers the reconciler's questions from what the restore checker has stored.
pub(crate) struct Clearances {
    pub store: Store,
    /// Asks the cluster-watcher when a cluster was registered.
    pub peers: Peers,
}

/// What the reconciler may write in the fleet as a whole.
pub(crate) struct FleetClearance {
    /// Identifies the database's present timeline.
    pub epoch: u64,
    /// This is false until the members have been checked for lost work in that timeline.
    pub allows_writes: bool,
    /// The applications that have differences, each with the generation that suspended it.
    pub suspensions: BTreeMap<AppId, Generation>,
}

impl Clearances {
    pub async fn fleet(&self) -> Result<FleetClearance, ServiceError> {
        // The checker stores the suspensions before the phase that allows writes. Reading them in
        // the opposite order ensures that no suspension is missed.
        let timeline = self.store.timelines().await?.present;
        let mut suspensions = BTreeMap::new();
        for (id, generation) in self.store.suspensions().await? {
            if let Some(generation) = generation {
                suspensions.insert(id, generation);
            }
        }
        Ok(FleetClearance {
            epoch: timeline.epoch,
            allows_writes: timeline.phase.allows_writes(),
            suspensions,
        })
    }

    /// Whether the reconciler may write to a member in which it has found this mark, or no mark.
    pub async fn is_member_cleared(
        &self,
        cluster: &ClusterName,
        mark: Option<Mark>,
    ) -> Result<bool, ServiceError> {
        let history = self.store.timelines().await?;
        let check = self.store.mark_checks(Some(cluster)).await?.remove(cluster);
        let is_checked = check.is_some_and(|check| check.epoch == history.present.epoch);

        let Some(mark) = mark else {
            if is_checked || history.earlier.is_empty() {
                return Ok(true);
            }
            let create_time = self.cluster_create_time(cluster).await?;
            return Ok(!history.could_have_lost_work_in(create_time));
        };
        if !shows_lost_work(mark, &history, check.as_ref()) {
            return Ok(true);
        }
        if is_checked {
            // A reconciler that outlived the former database has written to the member since it
            // was checked, so the checker must look at it again.
            self.store
                .forget_mark_checks(std::slice::from_ref(cluster))
                .await?;
        }
        Ok(false)
    }

    async fn cluster_create_time(&self, cluster: &ClusterName) -> Result<Timestamp, ServiceError> {
        let request = v1::GetClusterRequest {
            name: resource::cluster(cluster),
        };
        let mut watcher = self.peers.any(Component::ClusterWatcher).await?.clusters();
        let registered = watcher.get_cluster(request).await?.into_inner();
        Ok(convert::time(registered.create_time))
    }
}
