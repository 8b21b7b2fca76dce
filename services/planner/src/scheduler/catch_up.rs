//! Waits for changes to clusters that have been acknowledged to a user but have not arrived here.
//!
//! A user who adds a cluster and then applies or previews an application expects it to be placed
//! with that cluster in view.

use std::time::Duration;

use skerry_model::feed::Cursor;
use tokio::time::Instant;

use super::{Request, Scheduler, batch::Batch, machine::Activity, snapshots::SnapshotRequest};

const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(3);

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
    /// A batch of applications, of which a user has changed at least one, is to be planned.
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
    /// cluster-watcher gave a head, since without a cluster-watcher no cluster can have been
    /// changed.
    pub(super) fn continue_catch_up(&mut self, catch_up: CatchUp) -> Activity {
        let is_behind = catch_up
            .head
            .is_some_and(|head| !self.cache.has_clusters_up_to(head));
        if is_behind && self.now.instant < catch_up.deadline {
            return Activity::CatchingUp(catch_up);
        }
        match catch_up.then {
            AfterCatchUp::Batch(batch) => self.choose_applications_to_place(batch),
            AfterCatchUp::Snapshot(request) => self.subscribe_for_snapshot(request),
        }
    }
}
