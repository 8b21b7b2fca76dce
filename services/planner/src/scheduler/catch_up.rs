//! Waits for changes to clusters that have been acknowledged to a user but have not arrived here.
//!
//! A user who adds a cluster and then applies or previews an application expects it to be placed
//! with that cluster in view. And a cluster that another planner replica has already placed an
//! application in must not be taken for one that was removed.

use std::time::Duration;

use skerry_model::feed::Cursor;
use tokio::time::Instant;

use super::{
    Request, Scheduler, StoredApplication, batch::Batch, machine::Activity,
    snapshots::SnapshotRequest,
};

const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_UNKNOWN_CLUSTER_BACKOFF: Duration = Duration::from_secs(10);

/// A wait for the watch of clusters to reach the head of its feed, which is the latest change in
/// the cluster-watchers' stream of changes.
pub(super) struct CatchUp {
    /// `None` until a cluster-watcher has said where the head is.
    pub head: Option<Cursor>,
    /// At this time the wait is given up, and the work goes on with the fleet as it was last seen.
    pub deadline: Instant,
    then: AfterCatchUp,
}

/// The work that waits for a catch-up.
pub(super) enum AfterCatchUp {
    /// A batch is to be planned, in which some application has been changed by a user, or is in a
    /// cluster that is not known here.
    Batch(Box<Batch>),
    /// An API call wants a copy of the cached fleet.
    Snapshot(SnapshotRequest),
}

impl Scheduler {
    pub(super) fn start_catch_up(&mut self, then: AfterCatchUp) -> Activity {
        let deadline = self.now.instant + CATCH_UP_TIMEOUT;
        self.request(Request::ReadFleetCursor { deadline });
        Activity::CatchingUp(CatchUp {
            head: None,
            deadline,
            then,
        })
    }

    pub(super) fn on_fleet_cursor(&mut self, catch_up: CatchUp, head: Option<Cursor>) -> Activity {
        self.continue_catch_up(CatchUp { head, ..catch_up })
    }

    /// Resumes the work if the watch has caught up or the time is over. It also resumes if no
    /// cluster-watcher gave a head, since there is then nothing to wait for.
    pub(super) fn continue_catch_up(&mut self, catch_up: CatchUp) -> Activity {
        let has_caught_up = catch_up
            .head
            .is_some_and(|head| self.cache.has_clusters_up_to(head));
        if catch_up.head.is_some() && !has_caught_up && self.now.instant < catch_up.deadline {
            return Activity::CatchingUp(catch_up);
        }
        match catch_up.then {
            AfterCatchUp::Batch(mut batch) => {
                if !has_caught_up {
                    self.postpone_those_in_unknown_clusters(&mut batch);
                }
                self.choose_applications_to_place(batch)
            }
            AfterCatchUp::Snapshot(request) => self.subscribe_for_snapshot(request),
        }
    }

    /// Whether the application is assigned to a cluster that is not in the cached fleet. That
    /// cluster has either been removed, or been added so recently that the news has not arrived.
    pub(super) fn is_in_unknown_cluster(&self, stored: &StoredApplication) -> bool {
        let Some(placement) = &stored.placement else {
            return false;
        };
        let mut clusters = placement.assignments.clusters.keys();
        clusters.any(|name| !self.cache.fleet.snapshots.contains_key(name))
    }

    /// Takes out of the batch, to be tried later, each application that is in an unknown cluster.
    /// Planning it now would forget that cluster, and leave its objects there for ever.
    fn postpone_those_in_unknown_clusters(&mut self, batch: &mut Batch) {
        for stored in std::mem::take(&mut batch.applications) {
            if !self.is_in_unknown_cluster(&stored) {
                batch.applications.push(stored);
                continue;
            }
            let id = stored.id();
            let app = self.apps.entry(id.clone()).or_default();
            app.is_settled = false;
            let delay = app
                .backoff
                .next_delay(MAX_UNKNOWN_CLUSTER_BACKOFF, id, self.now);
            self.queue
                .set_timer(id.clone(), self.now.timestamp + delay, batch.priorities[id]);
        }
    }
}
