//! Tests which differences from the members are no sign of a database restore.

use skerry_model::{ObjectKey, plan::assignment::Assignment};

use super::*;

#[test]
fn what_a_failover_left_and_what_could_not_be_listed_are_no_sign_of_a_restore() {
    let left: ClusterName = "left".parse().unwrap();
    let kept: ClusterName = "kept".parse().unwrap();
    let leaving = Assignment {
        leaving: true,
        ..Assignment::default()
    };
    let mut assignments = Assignments::default();
    assignments.clusters.insert(left.clone(), leaving);
    assignments
        .clusters
        .insert(kept.clone(), Assignment::default());
    let listing = MemberListing {
        unlisted_groups: ["example.com".into()].into(),
        ..MemberListing::default()
    };
    let fleet = FleetListing {
        listings: [(kept.clone(), listing)].into(),
        ..FleetListing::default()
    };
    let is_usual = |cluster, group, kind| {
        let object = ObjectRef {
            key: ObjectKey::new(group, "Thing", "shop", "web"),
            version: "v1".into(),
        };
        is_usual_after_a_restart(
            &difference(Some(cluster), &object, kind),
            &assignments,
            &fleet,
        )
    };
    assert!(is_usual(&left, "apps", DifferenceKind::WouldRemove));
    assert!(!is_usual(&left, "apps", DifferenceKind::Later));
    assert!(!is_usual(&kept, "apps", DifferenceKind::WouldRemove));
    assert!(is_usual(&kept, "example.com", DifferenceKind::WouldCreate));
    assert!(!is_usual(&kept, "apps", DifferenceKind::WouldCreate));
}
