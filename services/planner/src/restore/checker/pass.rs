//! One pass of the restore checker over the member clusters that are not yet checked in this
//! timeline.
//!
//! A *timeline* is the database's history from one start or restore of Postgres to the next, and
//! its epoch identifies it. A member's *mark* records how far that history had got when Skerry last
//! changed the member. A mark that the history does not contain shows *lost work*: the database was
//! restored from a backup that is older than the mark.
//!
//! The pass also moves the timeline through its phases. A timeline begins as `Unchecked`, and
//! becomes `Continuous` if no member's mark shows lost work. As soon as a mark does, the timeline
//! becomes `Restored`, and once the whole fleet has been compared with the database, `Compared`.

use std::collections::{BTreeMap, BTreeSet};

use skerry_model::{
    ClusterName,
    feed::timeline::{TimelineHistory, TimelinePhase},
    spec::cluster::Cluster,
};
use skerry_placement::restore_diff::FleetListing;
use skerry_runtime::ServiceError;
use skerry_store::planner::restores::MarkCheck;

use super::{
    Checker,
    members::{self, Marks},
};
use crate::restore::shows_lost_work;

type Clusters = BTreeMap<ClusterName, Cluster>;
/// The last check of each member, as the database has it.
type MarkChecks = BTreeMap<ClusterName, MarkCheck>;

/// The members whose marks are not enough to show that they are safe to write to, grouped by the
/// reason.
#[derive(Default)]
struct UnclearedMembers {
    /// Their marks are of work that the database has lost.
    with_lost_work: BTreeSet<ClusterName>,
    /// They have no mark, and were registered long enough ago to have seen lost work.
    unmarked: BTreeSet<ClusterName>,
    /// Their marks show no lost work, but they did not answer when the fleet was compared.
    late: BTreeSet<ClusterName>,
}

impl UnclearedMembers {
    fn among(
        marks: &Marks,
        history: &TimelineHistory,
        clusters: &Clusters,
        checks: &MarkChecks,
    ) -> Self {
        let mut uncleared = Self::default();
        for (name, mark) in marks {
            match mark {
                Some(mark) if shows_lost_work(*mark, history, checks.get(name)) => {
                    uncleared.with_lost_work.insert(name.clone());
                }
                Some(_) if history.present.phase == TimelinePhase::Compared => {
                    uncleared.late.insert(name.clone());
                }
                None if history.could_have_lost_work_in(clusters[name].create_time) => {
                    uncleared.unmarked.insert(name.clone());
                }
                Some(_) | None => {}
            }
        }
        uncleared
    }
}

impl Checker {
    /// Reads the marks of the unchecked members, and compares with the database as many members as
    /// those marks call for.
    pub(super) async fn check_members(
        &self,
        history: &TimelineHistory,
        clusters: &Clusters,
    ) -> Result<(), ServiceError> {
        let epoch = history.present.epoch;
        let phase = history.present.phase;
        if phase == TimelinePhase::Restored {
            return self.compare_whole_fleet(epoch, clusters).await;
        }
        let checks = self.lease.store.mark_checks(None).await?;
        self.forget_removed_clusters(&checks, clusters).await?;

        let unchecked = unchecked_members(history, clusters, &checks);
        if unchecked.is_empty() && phase.allows_writes() {
            return Ok(());
        }
        let marks = members::read_marks(&self.peers, &unchecked).await?;
        // The reconciler may have raised a mark since `history` was read. That mark would be ahead
        // of it, and look like lost work, so the marks are judged by a later reading.
        let history = &self.lease.store.timelines().await?;
        if history.present.epoch != epoch {
            return Ok(());
        }
        let uncleared = UnclearedMembers::among(&marks, history, clusters, &checks);
        if let Some(cluster) = uncleared.with_lost_work.first()
            && phase != TimelinePhase::Compared
        {
            tracing::warn!(
                %cluster,
                "a member has seen work that the database has lost; comparing the fleet"
            );
            self.store_progress(epoch, TimelinePhase::Restored, &Marks::new())
                .await?;
            return self.compare_whole_fleet(epoch, clusters).await;
        }
        self.compare_uncleared(history, marks, uncleared).await
    }

    async fn forget_removed_clusters(
        &self,
        checks: &MarkChecks,
        clusters: &Clusters,
    ) -> Result<(), ServiceError> {
        let removed: Vec<ClusterName> = checks
            .keys()
            .filter(|name| !clusters.contains_key(*name))
            .cloned()
            .collect();
        if !removed.is_empty() {
            self.lease.store.forget_mark_checks(&removed).await?;
        }
        Ok(())
    }

    /// Compares the objects in the uncleared members with the database. Then records as checked
    /// each member in `marks`, except those whose objects were needed and could not be listed.
    async fn compare_uncleared(
        &self,
        history: &TimelineHistory,
        mut marks: Marks,
        uncleared: UnclearedMembers,
    ) -> Result<(), ServiceError> {
        let phase = history.present.phase;
        // Unless its mark shows lost work, a member is listed only if the database makes use of it.
        let unmarked_or_late = &uncleared.unmarked | &uncleared.late;
        let mut to_list = self.lease.store.clusters_in_use(&unmarked_or_late).await?;
        to_list.extend(uncleared.with_lost_work);

        let listed = members::list_objects(&self.peers, &to_list).await?;
        marks.retain(|name, _| !to_list.contains(name));
        marks.extend(listed.marks);
        if marks.is_empty() && phase.allows_writes() {
            return Ok(());
        }

        let listing = FleetListing {
            listings: listed.listings,
            merely_late: uncleared.late,
            unseen: None,
        };
        let trust_edits_since = match phase {
            TimelinePhase::Compared => None,
            _ => Some(history.present.began),
        };
        self.compare_applications(&listing, &marks, trust_edits_since)
            .await?;
        let next_phase = match phase {
            TimelinePhase::Unchecked => TimelinePhase::Continuous,
            unchanged => unchanged,
        };
        self.store_progress(history.present.epoch, next_phase, &marks)
            .await
    }

    /// Compares every member that answers with the database, which is known to have lost work.
    async fn compare_whole_fleet(
        &self,
        epoch: u64,
        clusters: &Clusters,
    ) -> Result<(), ServiceError> {
        let all: BTreeSet<ClusterName> = clusters.keys().cloned().collect();
        // The marks are read first, so that a member that hangs costs only the timeout of that
        // read, and not the longer one of a listing.
        let answering = members::read_marks(&self.peers, &all)
            .await?
            .into_keys()
            .collect();
        let listed = members::list_objects(&self.peers, &answering).await?;

        let mut unlisted = all;
        unlisted.retain(|name| !listed.listings.contains_key(name));
        let to_check_later: Vec<ClusterName> = unlisted.iter().cloned().collect();
        self.lease.store.forget_mark_checks(&to_check_later).await?;

        let listing = FleetListing {
            listings: listed.listings,
            unseen: Some(unlisted),
            ..FleetListing::default()
        };
        self.compare_applications(&listing, &listed.marks, None)
            .await?;
        self.store_progress(epoch, TimelinePhase::Compared, &listed.marks)
            .await
    }

    /// Stores the timeline's phase, and that the members in `marks` have been checked. It stores
    /// nothing if another timeline has begun meanwhile.
    async fn store_progress(
        &self,
        epoch: u64,
        phase: TimelinePhase,
        marks: &Marks,
    ) -> Result<(), ServiceError> {
        let mut tx = self.begin_as_leader().await?;
        if tx.set_timeline_phase(epoch, phase).await? {
            tx.put_mark_checks(epoch, marks).await?;
        }
        tx.commit().await?;
        Ok(())
    }
}

/// The members that have not been checked in the present timeline, and that may answer.
fn unchecked_members(
    history: &TimelineHistory,
    clusters: &Clusters,
    checks: &MarkChecks,
) -> BTreeSet<ClusterName> {
    let timeline = &history.present;
    let mut unchecked = BTreeSet::new();
    for (name, cluster) in clusters {
        // In a timeline's first pass, a cluster's stored health may be as old as the backup.
        let may_answer = cluster.health.ready || timeline.phase == TimelinePhase::Unchecked;
        let is_checked = checks
            .get(name)
            .is_some_and(|check| check.epoch == timeline.epoch);
        if may_answer && !is_checked {
            unchecked.insert(name.clone());
        }
    }
    unchecked
}
