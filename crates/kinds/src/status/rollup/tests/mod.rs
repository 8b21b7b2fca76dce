//! Checks the status that is rolled up for a Deployment in three simulated members.

mod fleet;
mod traffic;

use fleet::{Fleet, web};
use jiff::SignedDuration;
use serde_json::json;
use skerry_model::{
    Digest, ObjectRef, Serial,
    observed::{
        status::Health,
        sync_result::{Problem, ProblemKind},
    },
    plan::{
        assignment::{Assignment, ReplicaCount},
        marker::ContentMarker,
        operation::Operation,
    },
    spec::revision::RevisionObject,
};

use super::{detail_limits::MAX_COPIES, *};

#[test]
fn counts_are_merged_over_clusters() {
    let fleet = Fleet::new();
    assert_eq!(fleet.summary(), (State::Ready, 9, 0));
    assert_eq!(
        fleet.status().objects[0].merged.as_ref().unwrap()["availableReplicas"],
        9
    );
}

#[test]
fn a_silent_cluster_is_unknown_and_proves_nothing() {
    let mut fleet = Fleet::new();
    fleet.last_member().watch_sync.time -= SignedDuration::from_secs(21);
    assert_eq!(fleet.summary(), (State::Unknown, 6, 3));
    assert_eq!(
        fleet.status().health.message,
        "c: last seen 1969-12-31T23:59:39Z"
    );
    assert!(
        fleet
            .status()
            .clusters
            .values()
            .last()
            .unwrap()
            .progress
            .ready
            .is_empty()
    );
}

#[test]
fn an_unreadable_object_is_unknown_and_proves_nothing() {
    let mut fleet = Fleet::new();
    fleet.last_copy().unreadable = Some("it is too deep".into());
    assert_eq!(fleet.summary(), (State::Unknown, 6, 3));
    assert!(
        fleet
            .status()
            .health
            .message
            .contains("Skerry cannot read it, since it is too deep")
    );
    assert!(
        fleet
            .status()
            .clusters
            .values()
            .last()
            .unwrap()
            .progress
            .ready
            .is_empty()
    );
}

#[test]
fn a_silent_cluster_may_run_what_it_ran_whatever_it_is_assigned() {
    let mut fleet = Fleet::new();
    let mut status = fleet.status();
    let mut unknown = |fleet: &Fleet| {
        status = fleet.status_after(Some(&status));
        [
            status.replicas.unknown,
            status.clusters.values().last().unwrap().replicas.unknown,
        ]
    };
    fleet.last_member().watch_sync.time -= SignedDuration::from_secs(21);
    let cut = fleet.last_assignment();
    cut.serial = Serial(6);
    cut.leaving = true;
    cut.workloads.insert(
        web(),
        ReplicaCount {
            assigned: 1,
            target: 0,
        },
    );
    assert_eq!(unknown(&fleet), [3, 3]);

    let withdrawn = Assignment {
        serial: Serial(7),
        leaving: true,
        ..Assignment::default()
    };
    *fleet.last_assignment() = withdrawn;
    assert_eq!(unknown(&fleet), [3, 3]);

    fleet.last_member().watch_sync.time = Timestamp::default();
    assert_eq!(unknown(&fleet), [0, 0]);
}

#[test]
fn an_expired_status_counts_the_replicas_that_were_leaving() {
    let mut fleet = Fleet::new();
    let leaving = fleet.last_assignment();
    leaving.workloads.insert(
        web(),
        ReplicaCount {
            assigned: 3,
            target: 0,
        },
    );
    let mut status = fleet.status();
    status.expire();
    assert_eq!(
        status.replicas,
        Replicas {
            desired: 6,
            ready: 0,
            unknown: 9,
            unplaced: 0
        }
    );
}

#[test]
fn a_kind_that_is_not_listed_is_unknown_and_not_absent() {
    let mut fleet = Fleet::new();
    fleet.last_member().objects.clear();
    assert_eq!(fleet.summary(), (State::Progressing, 6, 0));
    fleet.last_member().watch_sync.kinds.clear();
    assert_eq!(fleet.summary(), (State::Unknown, 6, 3));
}

#[test]
fn a_healthy_copy_of_an_old_revision_is_not_ready() {
    let mut fleet = Fleet::new();
    fleet.last_copy().marker.content = ContentMarker("oldx3".into());
    assert_eq!(fleet.summary(), (State::Progressing, 9, 0));
}

#[test]
fn an_observation_from_before_the_last_write_is_not_ready_even_with_the_same_content() {
    let mut fleet = Fleet::new();
    fleet.last_copy().marker.serial = Serial(3);
    assert_eq!(fleet.summary().0, State::Progressing);
    fleet.last_member().outcome.written.clear();
    assert_eq!(fleet.summary().0, State::Ready);
}

#[test]
fn an_observation_from_before_the_last_write_proves_nothing_under_later_assignments_either() {
    let mut fleet = Fleet::new();
    fleet.last_member().outcome.written.insert(web(), Serial(4));
    fleet.last_copy().marker.serial = Serial(3);
    assert_eq!(fleet.last_proven_ready(), None);
    fleet.last_copy().marker.serial = Serial(4);
    assert_eq!(fleet.last_proven_ready(), Some(3));
}

#[test]
fn a_workload_that_is_not_to_be_created_before_a_hook_has_no_proven_replicas() {
    let mut fleet = Fleet::new();
    fleet.last_member().outcome.written.clear();
    fleet.last_copy().marker.serial = Serial(3);
    assert_eq!(fleet.last_proven_ready(), Some(3));

    fleet.last_assignment().operation = Some(Box::new(Operation {
        held: [(web(), None)].into(),
        ..Operation::default()
    }));
    assert_eq!(fleet.last_proven_ready(), None);
}

#[test]
fn a_count_that_an_autoscaler_in_the_member_may_set_is_not_degraded() {
    let mut fleet = Fleet::new();
    let mut object = fleet.last_copy().object.parse();
    object["spec"]["replicas"] = 0.into();
    fleet.last_copy().object = (&object).into();
    fleet.last_member().outcome.lowest_counts.insert(web(), 1);
    assert_eq!(fleet.summary().0, State::Degraded);
    fleet.last_member().outcome.lowest_counts.insert(web(), 0);
    assert!(fleet.summary().0 < State::Degraded);
}

#[test]
fn a_copy_scaled_down_by_hand_is_not_ready() {
    let mut fleet = Fleet::new();
    let mut object = fleet.last_copy().object.parse();
    object["spec"]["replicas"] = 0.into();
    fleet.last_copy().object = (&object).into();
    assert_eq!(fleet.summary(), (State::Degraded, 6, 0));
}

#[test]
fn a_rejection_fails_the_application_and_says_where() {
    let mut fleet = Fleet::new();
    fleet.last_member().outcome.problems.push(Problem {
        object: web(),
        kind: ProblemKind::Rejected,
        message: "immutable".into(),
    });
    assert_eq!(
        fleet.status().health,
        Health::new(State::Failed, "c: Deployment/web: immutable")
    );
}

#[test]
fn a_huge_status_keeps_the_detail_of_what_is_unhealthy() {
    let mut fleet = Fleet::new();
    let assignment = fleet.last_assignment().clone();
    let reports = fleet.last_member().clone();
    let last: ClusterName = "z".parse().unwrap();
    let names = (0..3000).map(|i| format!("m{i}").parse().unwrap());
    for name in names.chain([last.clone()]) {
        fleet.members.insert(name.clone(), reports.clone());
        fleet
            .desired
            .assignments
            .clusters
            .insert(name, assignment.clone());
    }
    let copy = fleet.last_copy();
    let mut object = copy.object.parse();
    object["status"]["availableReplicas"] = 2.into();
    copy.object = (&object).into();
    copy.pod_problem = "a pod is unschedulable".into();
    let object = fleet.status().objects.remove(0);
    assert_eq!((object.clusters, object.copies.len()), (3004, MAX_COPIES));
    let worst = object
        .copies
        .iter()
        .find(|copy| copy.cluster == last)
        .unwrap();
    assert_eq!(
        worst.health,
        Health::new(State::Degraded, "2 of 3 available; a pod is unschedulable")
    );
}

#[test]
fn an_old_observation_proves_nothing_until_the_reconciler_has_been_there() {
    let mut fleet = Fleet::new();
    for assignment in fleet.desired.assignments.clusters.values_mut() {
        assignment.serial = Serial(7);
    }
    let proven = |fleet: &Fleet| {
        fleet
            .status()
            .clusters
            .values()
            .last()
            .unwrap()
            .progress
            .ready
            .get(&web())
            .copied()
    };
    assert_eq!(proven(&fleet), None);
    fleet.last_member().outcome = SyncResult {
        serial: Serial(7),
        ..SyncResult::default()
    };
    assert_eq!(proven(&fleet), Some(3));
}

fn entry(group: &str, kind: &str) -> RevisionObject {
    let object = ObjectRef {
        key: ObjectKey::new(group, kind, "default", "x"),
        version: "v1".into(),
    };
    RevisionObject::new(object, Digest("d".into()))
}

#[test]
fn an_object_that_is_only_applied_holds_up_a_stage_only_if_it_runs_pods() {
    let paths = skerry_model::spec::kind_rule::WorkloadPaths {
        template: "spec.template".parse().ok(),
        ..Default::default()
    };
    for (paths, passes) in [(None, true), (Some(Arc::new(paths)), false)] {
        let mut fleet = Fleet::new();
        fleet.add(
            RevisionObject {
                workload_paths: paths,
                ..entry("example.com", "Widget")
            },
            json!({"metadata": {}}),
        );
        let status = fleet.status();
        assert_eq!(status.health.state, State::Applied);
        assert!(
            status.health.message.starts_with("a: Widget/x: "),
            "{}",
            status.health.message
        );
        assert!(
            status
                .clusters
                .values()
                .all(|cluster| cluster.progress.healthy == passes)
        );
    }
}

#[test]
fn the_counts_of_a_budget_that_cannot_count_its_pods_are_unknown() {
    for (reason, state) in [
        ("SufficientPods", State::Ready),
        ("SyncFailed", State::Unknown),
    ] {
        let mut fleet = Fleet::new();
        let budget = entry("policy", "PodDisruptionBudget");
        fleet
            .desired
            .assignments
            .budgets
            .insert(budget.object.key.clone(), Default::default());
        for assignment in fleet.desired.assignments.clusters.values_mut() {
            assignment
                .divided_fields
                .insert(budget.object.key.clone(), Default::default());
        }
        let conditions = json!([{"type": "DisruptionAllowed", "reason": reason}]);
        let counts = json!({
            "observedGeneration": 1,
            "currentHealthy": 2,
            "desiredHealthy": 1,
            "conditions": conditions,
        });
        fleet.add(
            budget,
            json!({"metadata": {"generation": 1}, "status": counts}),
        );
        let status = fleet.status();
        assert_eq!(status.health.state, state);
        assert!(
            status
                .clusters
                .values()
                .all(|cluster| cluster.progress.budgets.is_empty() == (state == State::Unknown))
        );
    }
}
