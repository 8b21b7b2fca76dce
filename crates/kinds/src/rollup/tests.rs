use jiff::SignedDuration;
use serde_json::json;
use skerry_model::{
    Digest, ObjectRef, RevisionNumber, Serial,
    application::{Revision, RevisionObject},
    assignment::{Assignment, Assignments, ReplicaCount},
    marker::{ContentMarker, Marker},
    outcome::{Problem, ProblemKind},
};

use super::*;

/// Three simulated members that each run three ready replicas.
struct Fleet {
    orders: DesiredState,
    members: BTreeMap<ClusterName, Seen>,
}

struct Seen {
    sight: WatchSync,
    objects: BTreeMap<ObjectKey, Arc<ObservedObject>>,
    outcome: SyncResult,
}

fn web() -> ObjectKey {
    ObjectKey::new("apps", "Deployment", "default", "web")
}

impl Fleet {
    fn new() -> Self {
        let (serial, number, digest) = (Serial(5), RevisionNumber(2), Digest("new".into()));
        let names = ["a", "b", "c"].map(|name| name.parse::<ClusterName>().unwrap());
        let workloads = [(
            web(),
            ReplicaCount {
                assigned: 3,
                target: 3,
            },
        )]
        .into_iter()
        .collect();
        let assignment = Assignment {
            serial,
            revision: Some(number),
            workloads,
            ..Assignment::default()
        };
        let objects = [RevisionObject::new(
            ObjectRef {
                key: web(),
                version: "v1".into(),
            },
            digest.clone(),
        )]
        .into();
        let clusters = names.clone().map(|name| (name, assignment.clone())).into();
        let orders = DesiredState {
            application: "default/web".parse().unwrap(),
            uid: String::new(),
            generation: Default::default(),
            revision: number,
            decision: Default::default(),
            deleting: false,
            shortfalls: Vec::new(),
            advice: String::new(),
            rejected: false,
            trace: Default::default(),
            unplaced: BTreeMap::new(),
            assignments: Assignments {
                serial,
                revisions: vec![Revision {
                    number,
                    objects,
                    ..Revision::default()
                }],
                clusters,
                ..Assignments::default()
            },
            rules: BTreeMap::new(),
        };
        let status = json!({"observedGeneration": 7, "replicas": 3, "updatedReplicas": 3, "availableReplicas": 3});
        let observed = ObservedObject {
            marker: Marker {
                application: orders.application.clone(),
                serial,
                content: ContentMarker::new(&digest, Some(3), None),
            },
            managed_fields_hash: 0,
            pod_problem: String::new(),
            unreadable: None,
            object:
                (&json!({"metadata": {"generation": 7}, "spec": {"replicas": 3}, "status": status}))
                    .into(),
        };
        let seen = || Seen {
            sight: WatchSync {
                time: Timestamp::default(),
                kinds: ["apps/Deployment".into()].into(),
            },
            objects: [(web(), Arc::new(observed.clone()))].into(),
            outcome: SyncResult {
                serial,
                written: [web()].into(),
                ..SyncResult::default()
            },
        };
        Self {
            orders,
            members: names.map(|name| (name, seen())).into(),
        }
    }

    fn c(&mut self) -> &mut Seen {
        self.members.values_mut().last().unwrap()
    }

    fn copy_in_c(&mut self) -> &mut ObservedObject {
        Arc::make_mut(self.c().objects.get_mut(&web()).unwrap())
    }

    fn status(&self) -> Status {
        self.status_after(None)
    }

    fn status_after(&self, previous: Option<&Status>) -> Status {
        let evidence = |name: &ClusterName| {
            let Seen {
                sight,
                objects,
                outcome,
            } = &self.members[name];
            let is_fresh =
                Timestamp::default().duration_since(sight.time) <= WatchSync::TRUSTED_FOR;
            ClusterObservation {
                observed: Some((sight, objects)),
                is_fresh,
                outcome: Some(outcome),
                not_ready_reason: None,
            }
        };
        roll_up(&self.orders, evidence, previous, Timestamp::default())
    }

    fn summary(&self) -> (State, u64, u64) {
        let status = self.status();
        (
            status.health.state,
            status.replicas.ready,
            status.replicas.unknown,
        )
    }
}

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
    fleet.c().sight.time -= SignedDuration::from_secs(21);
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
    fleet.copy_in_c().unreadable = Some("it is too deep".into());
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
    fleet.c().sight.time -= SignedDuration::from_secs(21);
    let cut = fleet
        .orders
        .assignments
        .clusters
        .values_mut()
        .last()
        .unwrap();
    (cut.serial, cut.leaving) = (Serial(6), true);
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
    *fleet
        .orders
        .assignments
        .clusters
        .values_mut()
        .last()
        .unwrap() = withdrawn;
    assert_eq!(unknown(&fleet), [3, 3]);

    fleet.c().sight.time = Timestamp::default();
    assert_eq!(unknown(&fleet), [0, 0]);
}

#[test]
fn an_expired_status_counts_the_replicas_that_were_leaving() {
    let mut fleet = Fleet::new();
    let leaving = fleet
        .orders
        .assignments
        .clusters
        .values_mut()
        .last()
        .unwrap();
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
    fleet.c().objects.clear();
    assert_eq!(fleet.summary(), (State::Progressing, 6, 0));
    fleet.c().sight.kinds.clear();
    assert_eq!(fleet.summary(), (State::Unknown, 6, 3));
}

#[test]
fn a_healthy_copy_of_an_old_revision_is_not_ready() {
    let mut fleet = Fleet::new();
    fleet.copy_in_c().marker.content = ContentMarker("oldx3".into());
    assert_eq!(fleet.summary(), (State::Progressing, 9, 0));
}

#[test]
fn a_sighting_from_before_the_last_write_is_not_ready_even_with_the_same_content() {
    let mut fleet = Fleet::new();
    fleet.copy_in_c().marker.serial = Serial(3);
    assert_eq!(fleet.summary().0, State::Progressing);
    fleet.c().outcome.written.clear();
    assert_eq!(fleet.summary().0, State::Ready);
}

#[test]
fn a_count_that_an_autoscaler_in_the_member_may_set_is_not_degraded() {
    let mut fleet = Fleet::new();
    let mut object = fleet.copy_in_c().object.parse();
    object["spec"]["replicas"] = 0.into();
    fleet.copy_in_c().object = (&object).into();
    fleet.c().outcome.lowest_counts.insert(web(), 1);
    assert_eq!(fleet.summary().0, State::Degraded);
    fleet.c().outcome.lowest_counts.insert(web(), 0);
    assert!(fleet.summary().0 < State::Degraded);
}

#[test]
fn a_copy_scaled_down_by_hand_is_not_ready() {
    let mut fleet = Fleet::new();
    let mut object = fleet.copy_in_c().object.parse();
    object["spec"]["replicas"] = 0.into();
    fleet.copy_in_c().object = (&object).into();
    assert_eq!(fleet.summary(), (State::Degraded, 6, 0));
}

#[test]
fn a_rejection_fails_the_application_and_says_where() {
    let mut fleet = Fleet::new();
    fleet.c().outcome.problems.push(Problem {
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
fn a_huge_status_keeps_the_detail_of_what_is_in_trouble() {
    let mut fleet = Fleet::new();
    let (assignment, last) = (
        fleet
            .orders
            .assignments
            .clusters
            .values()
            .next()
            .unwrap()
            .clone(),
        "z".parse().unwrap(),
    );
    for name in (0..3000)
        .map(|i| format!("m{i}").parse().unwrap())
        .chain([ClusterName::clone(&last)])
    {
        let Seen {
            sight,
            objects,
            outcome,
        } = fleet.members.values().next().unwrap();
        let seen = Seen {
            sight: sight.clone(),
            objects: objects.clone(),
            outcome: outcome.clone(),
        };
        fleet.members.insert(name.clone(), seen);
        fleet
            .orders
            .assignments
            .clusters
            .insert(name, assignment.clone());
    }
    let copy = fleet.copy_in_c();
    let mut object = copy.object.parse();
    object["status"]["availableReplicas"] = 2.into();
    (copy.object, copy.pod_problem) = ((&object).into(), "a pod is unschedulable".into());
    let object = fleet.status().objects.remove(0);
    assert_eq!((object.clusters, object.copies.len()), (3004, COPIES_KEPT));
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
    fleet
        .orders
        .assignments
        .clusters
        .values_mut()
        .for_each(|assignment| assignment.serial = Serial(7));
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
    fleet.c().outcome = SyncResult {
        serial: Serial(7),
        ..SyncResult::default()
    };
    assert_eq!(proven(&fleet), Some(3));
}

impl Fleet {
    /// Gives every cluster one more object, which it is seen to hold like this.
    fn add(&mut self, entry: RevisionObject, live: serde_json::Value) {
        let key = entry.object.key.clone();
        for (name, seen) in &mut self.members {
            let assignment = &self.orders.assignments.clusters[name];
            let application = self.orders.application.clone();
            let marker = Marker {
                application,
                serial: assignment.serial,
                content: assignment.content_marker(&entry),
            };
            let observed = ObservedObject {
                marker,
                managed_fields_hash: 0,
                pod_problem: String::new(),
                unreadable: None,
                object: (&live).into(),
            };
            seen.objects.insert(key.clone(), Arc::new(observed));
            seen.sight.kinds.insert(key.group_and_kind().into());
        }
        let revision = &mut self.orders.assignments.revisions[0];
        revision.objects = revision.objects.iter().cloned().chain([entry]).collect();
    }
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
    let shape = skerry_model::kind_rule::WorkloadPaths {
        template: "spec.template".parse().ok(),
        ..Default::default()
    };
    for (shape, passes) in [(None, true), (Some(Arc::new(shape)), false)] {
        let mut fleet = Fleet::new();
        fleet.add(
            RevisionObject {
                workload_paths: shape,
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
            .orders
            .assignments
            .budgets
            .insert(budget.object.key.clone(), Default::default());
        for assignment in fleet.orders.assignments.clusters.values_mut() {
            assignment
                .divided_fields
                .insert(budget.object.key.clone(), Default::default());
        }
        let conditions = json!([{"type": "DisruptionAllowed", "reason": reason}]);
        let counts = json!({"observedGeneration": 1, "currentHealthy": 2, "desiredHealthy": 1, "conditions": conditions});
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
                .all(|it| it.progress.budgets.is_empty() == (state == State::Unknown))
        );
    }
}
