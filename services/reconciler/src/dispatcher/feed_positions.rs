//! Remembers where in the planner's feed each application's desired state arrived. A desired state
//! says what the application's clusters must hold, and the feed is the ordered stream of changes to
//! those states. A position is an epoch, which changes when the database restarts or is restored,
//! and a revision, which orders the changes.
//!
//! Each member cluster stores one such position in a Lease, which is called its mark. Before a sync
//! writes an application to the cluster, it raises the mark to at least the position of that
//! application's desired state. If the database is later restored to an earlier position, the mark
//! shows that the database has lost work.

use std::collections::HashMap;

use skerry_model::{
    AppId,
    feed::{Cursor, timeline::Mark},
};

/// The positions in the feed of desired states that decide which mark a sync needs.
#[derive(Default)]
pub(super) struct FeedPositions {
    /// How far the feed has been read.
    latest: Mark,
    /// The revision at which the first listing of this epoch ended.
    listing_revision: i64,
    /// The revision of each desired state that has changed since that listing.
    changed_at: HashMap<AppId, i64>,
}

/// The mark that a member must have before one sync may write to it.
#[derive(Clone, Copy)]
pub struct SyncMarks {
    /// Where in the feed the sync's desired state arrived. The member's mark must cover this.
    pub needed: Mark,
    /// How far the feed has been read. A mark that is too low is raised to this, so that one write
    /// covers every desired state that has arrived.
    pub latest: Mark,
}

impl FeedPositions {
    /// Records that these applications have changed, and that the feed is read up to `cursor`.
    pub fn record<'a>(&mut self, cursor: Option<Cursor>, changed: impl Iterator<Item = &'a AppId>) {
        let Some(cursor) = cursor else { return };
        if cursor.epoch == self.latest.epoch {
            self.changed_at
                .extend(changed.map(|id| (id.clone(), cursor.revision)));
        } else {
            self.listing_revision = cursor.revision;
            self.changed_at.clear();
        }
        self.latest = cursor.into();
    }

    /// Drops the positions of the applications that no longer exist.
    pub fn retain(&mut self, exists: impl Fn(&AppId) -> bool) {
        self.changed_at.retain(|id, _| exists(id));
    }

    pub fn marks_for(&self, id: &AppId) -> SyncMarks {
        let changed_at = self.changed_at.get(id).copied();
        SyncMarks {
            needed: Mark {
                epoch: self.latest.epoch,
                revision: changed_at.unwrap_or(self.listing_revision),
            },
            latest: self.latest,
        }
    }
}
