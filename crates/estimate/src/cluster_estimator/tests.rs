//! Tests of how a cluster-watcher follows a ledger and grants holds, on one node of four CPUs.

use std::sync::Arc;

use serde_json::{Value, json};
use skerry_model::{
    inventory::{InventoryKind, InventoryKinds, InventoryObject},
    plan::workload::Workload,
};

use super::*;
use crate::{Claim, Inventory, InventoryState, Reply, RoomCheck, Start, Step, Subject};

fn version(number: i64, stamp: i64) -> LedgerVersion {
    LedgerVersion { number, stamp }
}

fn id(name: &str) -> AppId {
    format!("shop/{name}").parse().unwrap()
}

fn object(document: Value) -> InventoryObject {
    InventoryObject::read(document).unwrap().unwrap()
}

/// Its ledger is empty, at version 1.
fn estimator() -> ClusterEstimator {
    let mut estimator = ClusterEstimator::new("a".parse().unwrap());
    estimator
        .state
        .set_inventory_state(InventoryState::Synced(InventoryKinds::all()));
    estimator.state.inventory_mut().insert(object(json!({
        "kind": "Node", "metadata": {"name": "node"}, "status": {"allocatable": {"cpu": 4}},
    })));
    let ledger = Ledger {
        version: version(1, 1),
        ..Ledger::default()
    };
    estimator.load_ledger(ledger, version(1, 1));
    estimator
}

fn pod_spec() -> Value {
    json!({"containers": [{"resources": {"requests": {"cpu": 1}}}]})
}

/// An application of one Deployment, whose pods take a CPU each.
fn subject(name: &str, replicas: u32) -> Arc<Subject> {
    let workload: Workload = serde_json::from_value(json!({
        "key": skerry_model::ObjectKey::new("apps", "Deployment", "shop", name),
        "replicas": replicas,
        "nature": "Stateless",
        "pod": {"metadata": {"namespace": "shop"}, "spec": pod_spec()},
    }))
    .unwrap();
    Arc::new(Subject {
        application: id(name),
        workloads: vec![workload],
        bundled_objects: Inventory::default(),
        profile: None,
        required_kinds: InventoryKind::ALWAYS.into(),
    })
}

fn start() -> Start {
    Start {
        access: Default::default(),
        previous: vec![0],
        ..Start::default()
    }
}

fn claim(name: &str, replicas: u32) -> Claim {
    let subject = subject(name, replicas);
    Claim {
        application: id(name),
        reservation: Some(subject.workloads.clone()),
        check: Some(RoomCheck {
            subject,
            start: start(),
            steps: Vec::new(),
            is_elastic: false,
        }),
    }
}

fn hold(from: LedgerVersion, to: LedgerVersion, claims: Vec<Claim>) -> Hold {
    Hold {
        cluster: "a".parse().unwrap(),
        from,
        to,
        claims,
    }
}

fn question(ledger: LedgerVersion) -> Question {
    Question {
        cluster: "a".parse().unwrap(),
        ledger,
        supposed: Vec::new(),
        subject: subject("other", 1),
        start: start(),
        steps: vec![Step::Estimate {
            workload: 0,
            service: None,
        }],
    }
}

/// The room that a question finds, or `None` if it needs the ledger.
fn room_for(estimator: &mut ClusterEstimator, question: &Question) -> Option<u64> {
    match estimator.answer(question, &question.subject.prepare()) {
        Answer::NeedsLedger => None,
        Answer::Replies { replies, .. } => match &replies[..] {
            [Reply::Estimate(estimate)] => Some(estimate.room.replicas),
            other => panic!("{other:?}"),
        },
        other => panic!("{other:?}"),
    }
}

fn room(estimator: &mut ClusterEstimator, ledger: LedgerVersion) -> Option<u64> {
    room_for(estimator, &question(ledger))
}

#[test]
fn claims_take_room_in_order_and_one_that_does_not_fit_takes_none() {
    let claims = vec![claim("first", 3), claim("second", 2), claim("third", 1)];
    let refused = estimator().hold(hold(version(1, 1), version(2, 2), claims));
    assert_eq!(refused, Some([id("second")].into()));
}

#[test]
fn a_hold_takes_effect_only_once_its_version_is_known_to_be_stored() {
    let mut estimator = estimator();
    let granted = estimator.hold(hold(version(1, 1), version(2, 2), vec![claim("web", 3)]));
    assert_eq!(granted, Some([].into()));
    assert_eq!(room(&mut estimator, version(1, 1)), Some(4));
    assert_eq!(room(&mut estimator, version(2, 2)), Some(1));
    assert_eq!(
        room(&mut estimator, version(1, 1)),
        Some(1),
        "a planner that lags gets the later state"
    );
}

#[test]
fn the_room_of_a_hold_that_never_commits_goes_to_the_next() {
    let mut estimator = estimator();
    estimator.hold(hold(version(1, 1), version(2, 2), vec![claim("lost", 4)]));
    let granted = estimator.hold(hold(version(1, 1), version(2, 3), vec![claim("web", 3)]));
    assert_eq!(granted, Some([].into()));
    assert_eq!(room(&mut estimator, version(2, 3)), Some(1));
}

#[test]
fn a_commit_that_it_was_not_told_of_stops_it_until_the_ledger_is_loaded() {
    let mut estimator = estimator();
    estimator.hold(hold(version(1, 1), version(2, 2), vec![claim("lost", 1)]));
    let unheard_of = version(2, 9);
    assert_eq!(room(&mut estimator, unheard_of), None);
    let next = hold(unheard_of, version(3, 3), vec![claim("web", 1)]);
    assert_eq!(estimator.hold(next), None);

    let ledger = Ledger {
        version: unheard_of,
        reservations: [(id("db"), subject("db", 2).workloads.clone())].into(),
    };
    estimator.load_ledger(ledger, unheard_of);
    assert_eq!(room(&mut estimator, unheard_of), Some(2));
}

#[test]
fn a_ledger_that_arrives_late_undoes_no_later_commit() {
    let mut estimator = estimator();
    estimator.hold(hold(version(1, 1), version(2, 2), vec![claim("web", 3)]));
    assert_eq!(room(&mut estimator, version(2, 2)), Some(1));
    let late = Ledger {
        version: version(1, 1),
        ..Ledger::default()
    };
    estimator.load_ledger(late, version(1, 1));
    assert_eq!(room(&mut estimator, version(2, 2)), Some(1));
}

#[test]
fn an_elastic_cluster_takes_more_than_fits_but_no_more_than_its_quota() {
    let mut estimator = estimator();
    estimator.state.inventory_mut().insert(object(json!({
        "kind": "ResourceQuota", "metadata": {"name": "quota", "namespace": "shop"},
        "spec": {"hard": {"pods": 10}}, "status": {"hard": {"pods": 10}, "used": {"pods": 0}},
    })));
    let mut claims = vec![claim("first", 7), claim("second", 4), claim("third", 3)];
    for claim in &mut claims {
        claim.check.as_mut().unwrap().is_elastic = true;
    }
    let refused = estimator.hold(hold(version(1, 1), version(2, 2), claims));
    assert_eq!(refused, Some([id("second")].into()));
}

#[test]
fn what_a_forecast_supposes_is_seen_by_it_alone() {
    let mut estimator = estimator();
    let mut forecast = question(version(1, 1));
    forecast.supposed = vec![(id("web"), claim("web", 3).reservation)];
    assert_eq!(room_for(&mut estimator, &forecast), Some(1));
    assert_eq!(room(&mut estimator, version(1, 1)), Some(4));
}

#[test]
fn the_pods_of_others_take_room_and_give_it_back_beside_a_reservation() {
    let mut estimator = estimator();
    estimator.hold(hold(version(1, 1), version(2, 2), vec![claim("web", 2)]));
    let mut rooms = vec![room(&mut estimator, version(2, 2))];
    let mut spec = pod_spec();
    spec["nodeName"] = "node".into();
    for (name, exists) in [
        ("x", true),
        ("y", true),
        ("z", true),
        ("x", false),
        ("y", false),
    ] {
        let pod =
            json!({"kind": "Pod", "metadata": {"name": name, "namespace": "n"}, "spec": spec});
        let identity = (InventoryKind::Pods, "n", name);
        assert!(
            estimator
                .state
                .set_object(identity, exists.then(|| object(pod)))
        );
        rooms.push(room(&mut estimator, version(2, 2)));
    }
    assert_eq!(rooms, [2, 1, 0, 0, 0, 1].map(Some));
}
