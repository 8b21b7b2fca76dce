//! Garbage collection of applications' history: old decisions, revisions and manifests.
//!
//! [`HistoryGc`] says when to scan and what is left to prune, and does no I/O. [`history`] has the
//! transaction that prunes one application. Both run in the scheduler's loop, so the scheduler
//! cannot be storing a manifest while unused manifests are deleted.

pub(crate) mod history;

use std::time::Duration;

use skerry_model::AppId;
use tokio::time::Instant;

const SCAN_INTERVAL: Duration = Duration::from_secs(600);
/// No more histories than this are pruned in one tick of the scheduler, so that planning goes on.
pub(crate) const MAX_PRUNED_PER_TICK: usize = 32;

/// The progress of garbage collection. Whatever fails is left for the next scan.
#[derive(Default)]
pub(crate) struct HistoryGc {
    /// `None` if a scan is due at once.
    next_scan: Option<Instant>,
    /// The applications in which the last scan found expired history that is not pruned yet.
    pub expired: Vec<AppId>,
}

impl HistoryGc {
    /// Makes a scan due, as when the retention may have changed.
    pub fn scan_soon(&mut self) {
        self.next_scan = None;
    }

    /// Returns whether a scan is due, and if so schedules the next.
    pub fn start_scan_if_due(&mut self, now: Instant) -> bool {
        let is_due = self.next_scan.is_none_or(|time| time <= now);
        if is_due {
            self.next_scan = Some(now + SCAN_INTERVAL);
        }
        is_due
    }
}
