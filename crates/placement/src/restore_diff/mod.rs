//! Finds the differences between one application in a restored database and what the members hold.
//!
//! An object that only needs updating is no difference, as long as the database knows the
//! assignment that wrote it. Anything that Skerry would create, run or remove is a difference,
//! because the members may have been through that, and beyond it, since the backup was taken.
//!
//! A *member* is a cluster of the fleet, and an *assignment* is what one member must hold. *Lost
//! work* is what Skerry did after the backup. Differences *suspend* an application: nothing is
//! written for it until a user chooses between the database and the members.

mod member;
#[cfg(test)]
mod tests;
mod unassigned;

use std::collections::{BTreeMap, BTreeSet};

use member::ListedMember;
use skerry_kinds::table;
use skerry_model::{
    AppId, ClusterName, ObjectRef,
    observed::member_listing::MemberListing,
    plan::placement::{Assignments, Placement},
    spec::{
        application::Application,
        restore::{Difference, DifferenceKind},
        revision::{Revision, RevisionObject},
    },
};
pub use unassigned::not_yet_assigned;

/// The objects that Skerry manages in the members, as the members listed them.
#[derive(Default)]
pub struct FleetListing {
    /// The listing of each cluster that answered.
    pub listings: BTreeMap<ClusterName, MemberListing>,
    /// The listed clusters that answered late and show no sign of lost work. What they lack may
    /// have been assigned since the restore, so they suspend no application. They only add to the
    /// differences of an application that is suspended already.
    pub merely_late: BTreeSet<ClusterName>,
    /// If the whole fleet is being compared, the clusters that did not answer. If this is `None`,
    /// only the listed clusters are compared.
    pub unseen: Option<BTreeSet<ClusterName>>,
}

/// An application as the restored database has it.
#[derive(Clone, Copy)]
pub struct StoredApplication<'a> {
    pub application: &'a Application,
    /// The application's latest revision.
    pub revision: &'a Revision,
    /// `None` if the application had not been planned when the backup was taken.
    pub placement: Option<&'a Placement>,
}

/// Returns the differences for the application `id`. `stored` is `None` if the database does not
/// know the application.
pub fn differences(
    id: &AppId,
    stored: Option<StoredApplication<'_>>,
    fleet: &FleetListing,
) -> BTreeSet<Difference> {
    let empty = Assignments::default();
    let placement = stored.and_then(|stored| stored.placement);
    let assignments = placement.map_or(&empty, |placement| &placement.assignments);
    let is_suspended =
        stored.is_some_and(|stored| stored.application.restore_state.suspended.is_some());

    let mut differences = BTreeSet::new();
    for (cluster, listing) in &fleet.listings {
        if fleet.merely_late.contains(cluster) && !is_suspended {
            continue;
        }
        let member = ListedMember::new(id, cluster, listing, assignments);
        member.compare_listed_objects(&mut differences);
        member.compare_missing_objects(&mut differences);
    }
    if let Some(unseen) = &fleet.unseen {
        for cluster in unseen {
            member::compare_unlisted(cluster, assignments, fleet, &mut differences);
        }
        if let Some(stored) = stored {
            differences.extend(not_yet_assigned(stored));
        }
    }
    differences
}

/// Says whether a plain restart, with no restore, could leave this difference too. Such a
/// difference suspends nothing unless there is another sign of lost work.
pub fn is_usual_after_a_restart(
    difference: &Difference,
    assignments: &Assignments,
    fleet: &FleetListing,
) -> bool {
    let Some(cluster) = &difference.cluster else {
        return false;
    };
    match difference.kind {
        // A cluster that was unreachable during a failover still holds what was replaced elsewhere.
        DifferenceKind::WouldRemove => {
            let assignment = assignments.clusters.get(cluster);
            assignment.is_some_and(|assignment| assignment.leaving)
        }
        // An object only seems to be missing if its API group could not be listed.
        DifferenceKind::WouldCreate => {
            let group = difference.object.key.group();
            let listing = fleet.listings.get(cluster);
            listing.is_some_and(|listing| listing.unlisted_groups.contains(group))
        }
        _ => false,
    }
}

fn difference(
    cluster: Option<&ClusterName>,
    object: &ObjectRef,
    kind: DifferenceKind,
) -> Difference {
    Difference {
        cluster: cluster.cloned(),
        object: object.clone(),
        kind,
    }
}

/// Says whether the object is a Job or a Pod.
fn runs_once(entry: &RevisionObject) -> bool {
    table::of(&entry.object.key).runs_once
}
