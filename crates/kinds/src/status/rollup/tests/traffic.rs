//! Checks the weights of a load balancer in front of the Deployment.

use std::sync::Arc;

use jiff::SignedDuration;
use serde_json::json;
use skerry_model::{
    ObjectKey, Serial,
    kubernetes::duration::Duration,
    observed::status::Status,
    plan::{
        assignment::ReplicaCount,
        route::{Route, Withdrawal},
    },
};

use super::{
    entry,
    fleet::{Fleet, web},
};

fn service() -> ObjectKey {
    entry("", "Service").object.key
}

fn behind_a_load_balancer() -> Fleet {
    let mut fleet = Fleet::new();
    let status = json!({"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}});
    let live = json!({"metadata": {}, "spec": {"type": "LoadBalancer"}, "status": status});
    fleet.add(entry("", "Service"), live);
    let route = Route {
        ports: vec![80],
        backends: [("x".into(), [web()].into())].into(),
        ..Route::default()
    };
    fleet.desired.routes.insert(service(), route);
    fleet
}

fn weights(status: &Status) -> Vec<u32> {
    let clusters = status.traffic.routes[0].clusters.iter();
    clusters.map(|entry| entry.weight).collect()
}

fn set_ready_in_last(fleet: &mut Fleet, ready: u32) {
    let mut object = fleet.last_copy().object.parse();
    object["status"]["availableReplicas"] = ready.into();
    object["status"]["readyReplicas"] = ready.into();
    fleet.last_copy().object = (&object).into();
}

fn withdraw_from_last(fleet: &mut Fleet) {
    fleet.last_assignment().leaving = true;
    fleet.last_assignment().withdrawal = Some(Box::new(Withdrawal {
        serving: [(web(), 0)].into(),
        is_complete: true,
        stamp: Serial(6),
        ack_timeout: Duration::seconds(30),
        remove_time: None,
    }));
}

fn cut_off(fleet: &mut Fleet, clusters: &[&str]) {
    for name in clusters {
        let member = fleet.members.get_mut(&name.parse().unwrap()).unwrap();
        member.watch_sync.time -= SignedDuration::from_secs(600);
        member.is_unreachable = true;
    }
}

#[test]
fn a_weight_is_the_ready_replicas_but_never_more_than_are_assigned() {
    let mut fleet = behind_a_load_balancer();
    let all_ready = fleet.status();
    assert_eq!(weights(&all_ready), [3, 3, 3]);
    assert_eq!(
        fleet.status_after(Some(&all_ready)).traffic,
        all_ready.traffic
    );

    set_ready_in_last(&mut fleet, 1);
    let one_ready = fleet.status_after(Some(&all_ready));
    assert_eq!(weights(&one_ready), [3, 3, 1]);
    assert!(one_ready.traffic.version > all_ready.traffic.version);
    set_ready_in_last(&mut fleet, 4);
    assert_eq!(weights(&fleet.status()), [3, 3, 3]);
}

#[test]
fn a_cluster_with_no_address_has_no_weight_and_replaces_no_replica() {
    let mut fleet = behind_a_load_balancer();
    fleet.last_member().objects.remove(&service());
    let status = fleet.status();
    assert_eq!(weights(&status), [3, 3, 0]);
    let clusters = status.clusters.values();
    let lacking: Vec<_> = clusters
        .map(|cluster| cluster.progress.lacks_address)
        .collect();
    assert_eq!(lacking, [false, false, true]);
}

#[test]
fn a_withdrawal_lowers_the_weight_while_the_replicas_still_run() {
    let mut fleet = behind_a_load_balancer();
    for (is_complete, weight) in [(false, 1), (true, 0)] {
        fleet.last_assignment().withdrawal = Some(Box::new(Withdrawal {
            serving: [(web(), 1)].into(),
            is_complete,
            stamp: Serial(6),
            ack_timeout: Duration::seconds(30),
            remove_time: None,
        }));
        let status = fleet.status();
        assert_eq!(weights(&status), [3, 3, weight]);
        assert_eq!(status.replicas.ready, 9);
    }
}

#[test]
fn an_unreachable_cluster_keeps_its_weight_and_its_addresses_until_it_fails_over() {
    let mut fleet = behind_a_load_balancer();
    let before = fleet.status();
    cut_off(&mut fleet, &["c"]);
    let unreachable = fleet.status_after(Some(&before));
    assert_eq!(weights(&unreachable), [3, 3, 3]);
    assert_eq!(unreachable.traffic.routes[0].clusters[2].addresses.len(), 1);

    fleet.last_assignment().leaving = true;
    assert_eq!(
        weights(&fleet.status_after(Some(&unreachable))),
        [3, 3, 3],
        "a move is no failover"
    );
    fleet.desired.lost.insert("c".parse().unwrap());
    assert_eq!(weights(&fleet.status_after(Some(&unreachable))), [3, 3, 0]);
}

#[test]
fn a_route_is_not_emptied_for_lack_of_news() {
    let mut fleet = behind_a_load_balancer();
    let before = fleet.status();
    cut_off(&mut fleet, &["a", "b", "c"]);
    fleet.desired.lost = fleet.members.keys().cloned().collect();
    let mut status = fleet.status_after(Some(&before));
    status.expire();
    assert_eq!(weights(&status), [3, 3, 3]);
}

#[test]
fn the_last_cluster_to_be_diverted_keeps_its_traffic() {
    let mut fleet = behind_a_load_balancer();
    let mut status = fleet.status();
    for (name, expected) in [("a", [0, 3, 3]), ("c", [0, 3, 0]), ("b", [0, 3, 0])] {
        fleet
            .members
            .get_mut(&name.parse().unwrap())
            .unwrap()
            .is_diverted = true;
        status = fleet.status_after(Some(&status));
        assert_eq!(weights(&status), expected);
    }
}

#[test]
fn a_service_that_selects_no_workload_gives_each_cluster_the_same_weight() {
    let mut fleet = behind_a_load_balancer();
    fleet
        .desired
        .routes
        .get_mut(&service())
        .unwrap()
        .backends
        .clear();
    assert_eq!(weights(&fleet.status()), [1, 1, 1]);
}

#[test]
fn a_service_that_is_down_empties_a_cluster_only_if_the_others_can_take_its_traffic() {
    let mut fleet = behind_a_load_balancer();
    let admin = entry("apps", "Deployment").object.key;
    let route = fleet.desired.routes.get_mut(&service()).unwrap();
    route
        .backends
        .insert("admin".into(), [admin.clone()].into());
    for assignment in fleet.desired.assignments.clusters.values_mut() {
        assignment.workloads.insert(
            admin.clone(),
            ReplicaCount {
                assigned: 3,
                target: 3,
            },
        );
    }
    let ready = fleet.last_copy().object.parse();
    fleet.add(entry("apps", "Deployment"), ready);

    for (absent_from, expected) in [("a", [0, 6, 6]), ("b", [0, 0, 6]), ("c", [3, 3, 3])] {
        fleet
            .members
            .get_mut(&absent_from.parse().unwrap())
            .unwrap()
            .objects
            .remove(&admin);
        assert_eq!(weights(&fleet.status()), expected);
    }
}

#[test]
fn a_service_that_an_override_has_given_another_type_is_not_waited_for() {
    let mut fleet = behind_a_load_balancer();
    let copy = fleet.last_member().objects.get_mut(&service()).unwrap();
    Arc::make_mut(copy).object = (&json!({"metadata": {}, "spec": {"type": "NodePort"}})).into();
    let status = fleet.status();
    assert_eq!(weights(&status), [3, 3, 0]);
    assert!(
        status
            .clusters
            .values()
            .all(|cluster| !cluster.progress.lacks_address)
    );
}

#[test]
fn a_lost_cluster_keeps_its_weight_through_a_withdrawal_while_no_other_serves() {
    let mut fleet = behind_a_load_balancer();
    for name in ["a", "b"] {
        let member = fleet.members.get_mut(&name.parse().unwrap()).unwrap();
        member.objects.remove(&service());
    }
    let before = fleet.status();
    cut_off(&mut fleet, &["c"]);
    fleet.desired.lost.insert("c".parse().unwrap());
    withdraw_from_last(&mut fleet);
    assert_eq!(weights(&fleet.status_after(Some(&before))), [0, 0, 3]);
}

#[test]
fn a_withdrawal_takes_effect_only_once_another_cluster_serves() {
    let mut fleet = behind_a_load_balancer();
    let services = ["a", "b"].map(|name| {
        let member = fleet.members.get_mut(&name.parse().unwrap()).unwrap();
        member.objects.remove(&service()).unwrap()
    });
    let before = fleet.status();
    withdraw_from_last(&mut fleet);
    let kept = fleet.status_after(Some(&before));
    assert_eq!(weights(&kept), [0, 0, 3]);
    assert!(kept.traffic.awaits_successor(&"c".parse().unwrap()));

    let first = fleet.members.values_mut().next().unwrap();
    first.objects.insert(service(), services[0].clone());
    assert_eq!(weights(&fleet.status_after(Some(&kept))), [3, 0, 0]);
}
