//! Tests of which changes in the fleet requeue an application.

use std::sync::Arc;

use serde_json::{Value, json};
use skerry_model::{
    inventory::{InventoryKind, InventoryObject},
    spec::{cluster::Cluster, policy::PolicySpec},
};
use skerry_placement::{LabelKeys, fleet::InventoryState};

use super::*;
use crate::scheduler::app_state::Dependencies;

const RESYNC: Option<Requeue> = Some(Requeue::Decide(Priority::Resync));

fn cluster(name: &str, labels: Value) -> Cluster {
    let time = "2026-01-01T00:00:00Z";
    let stored = json!({
        "name": name, "labels": labels, "spec": {}, "server": "", "generation": 1,
        "createTime": time, "updateTime": time,
        "health": {"ready": true, "message": "", "since": time, "kubernetesVersion": ""},
    });
    serde_json::from_value(stored).unwrap()
}

/// `a` and `b` are in production, and `x` is not.
fn fleet() -> Fleet {
    let mut fleet = Fleet::default();
    for (name, env) in [("a", "prod"), ("b", "prod"), ("x", "test")] {
        let mut snapshot = ClusterSnapshot::new(cluster(name, json!({"env": env})));
        snapshot
            .state
            .set_inventory_state(InventoryState::Synced(InventoryKind::ALWAYS.into()));
        fleet
            .snapshots
            .insert(name.parse().unwrap(), snapshot.into());
    }
    fleet
}

fn snapshot(name: &str) -> Arc<ClusterSnapshot> {
    fleet().snapshots[&name.parse::<ClusterName>().unwrap()].clone()
}

/// It runs in `a`, and may use any cluster in production.
fn app() -> AppState {
    let policy =
        PolicySpec::parse(json!({"clusters": {"selector": {"matchLabels": {"env": "prod"}}}}))
            .unwrap();
    let mut labels = LabelKeys::default();
    labels.add_policy(&policy);
    let dependencies = Dependencies {
        policy: Some(policy),
        labels,
        settings: ["profiles/default".into()].into(),
        api_groups: ["apps".into()].into(),
        inventory_kinds: InventoryKind::ALWAYS.into(),
        ..Dependencies::default()
    };
    AppState {
        dependencies: dependencies.into(),
        clusters: vec!["a".parse().unwrap()],
        ..AppState::default()
    }
}

fn requeue(changes: &FleetChanges, app: &AppState) -> Option<Requeue> {
    RequeueFilter::new(changes, &fleet()).requeue(&"shop/web".parse().unwrap(), app)
}

fn edit(name: &str, change: impl FnOnce(&mut Cluster)) -> FleetChanges {
    let before = snapshot(name).cluster.clone();
    let mut after = before.clone();
    change(&mut after);
    let mut changes = FleetChanges::default();
    changes.on_cluster_changed(Some(&before), Some(&after));
    changes
}

fn relabel(name: &str, labels: Value) -> FleetChanges {
    edit(name, |edited| edited.labels = cluster(name, labels).labels)
}

fn object_added(name: &str, object: Value) -> FleetChanges {
    let mut changes = FleetChanges::default();
    changes.on_object_changed(
        &snapshot(name),
        None,
        InventoryObject::read(object).unwrap().as_ref(),
    );
    changes
}

#[test]
fn a_label_requeues_only_those_that_read_it() {
    assert_eq!(
        requeue(
            &relabel("a", json!({"env": "prod", "team": "blue"})),
            &app()
        ),
        None
    );
    assert_eq!(
        requeue(&relabel("x", json!({"env": "staging"})), &app()),
        None
    );
    assert_eq!(
        requeue(&relabel("x", json!({"env": "prod"})), &app()),
        RESYNC
    );
    assert_eq!(requeue(&relabel("a", json!({})), &app()), RESYNC);
}

#[test]
fn a_watch_that_fails_is_no_event() {
    let changes = edit("a", |cluster| {
        cluster
            .health
            .failed_watches
            .insert("Pod".into(), "forbidden".into());
    });
    assert!(changes.is_empty());
}

#[test]
fn a_lost_cluster_requeues_its_own_applications_first_and_leaves_the_contented() {
    let lost = |name| edit(name, |cluster| cluster.health.ready = false);
    assert_eq!(
        requeue(&lost("a"), &app()),
        Some(Requeue::Decide(Priority::Timer))
    );
    assert_eq!(requeue(&lost("b"), &app()), None);

    let rebalancing = AppState {
        rebalances: true,
        ..app()
    };
    assert_eq!(requeue(&lost("b"), &rebalancing), RESYNC);
    assert_eq!(requeue(&lost("x"), &rebalancing), None);
}

#[test]
fn a_cluster_that_is_listed_again_requeues_only_those_that_were_decided_without_it() {
    let listed = |name: &str| FleetChanges {
        became_available: [name.parse().unwrap()].into(),
        ..FleetChanges::default()
    };
    let missed = AppState {
        missed_clusters: Some(Arc::new(
            ["b", "x"].map(|name| name.parse().unwrap()).into(),
        )),
        ..app()
    };
    assert_eq!(requeue(&listed("b"), &app()), None);
    assert_eq!(requeue(&listed("b"), &missed), RESYNC);
    assert_eq!(requeue(&listed("x"), &missed), None, "it may not use x");
    assert_eq!(requeue(&listed("a"), &missed), None, "it considered a");
}

#[test]
fn a_cluster_that_joins_or_leaves_requeues_only_those_that_may_use_it() {
    let between = |before: Option<Cluster>, after: Option<Cluster>| {
        let mut changes = FleetChanges::default();
        changes.on_cluster_changed(before.as_ref(), after.as_ref());
        requeue(&changes, &app())
    };
    assert_eq!(
        between(None, Some(cluster("c", json!({"env": "prod"})))),
        RESYNC
    );
    assert_eq!(between(None, Some(cluster("c", json!({})))), None);
    assert_eq!(between(Some(cluster("a", json!({}))), None), RESYNC);
}

#[test]
fn new_room_requeues_only_those_that_lack_it_and_may_use_it() {
    let room_in = |name: &str| FleetChanges {
        room_changed: [name.parse().unwrap()].into(),
        ..FleetChanges::default()
    };
    let lacking = AppState {
        lacks_room: true,
        ..app()
    };
    assert_eq!(requeue(&room_in("b"), &app()), None);
    assert_eq!(requeue(&room_in("b"), &lacking), RESYNC);
    assert_eq!(requeue(&room_in("x"), &lacking), None);
}

#[test]
fn a_new_api_requeues_only_those_with_objects_in_its_group() {
    let api =
        |version| json!({"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": version});
    assert_eq!(
        requeue(&object_added("b", api("example.com/v1")), &app()),
        None
    );
    assert_eq!(requeue(&object_added("b", api("apps/v2")), &app()), RESYNC);
    assert_eq!(requeue(&object_added("x", api("apps/v2")), &app()), None);
}

#[test]
fn a_setting_requeues_only_its_users_and_a_freeze_places_nothing_again() {
    let changed = |key: &str| FleetChanges {
        settings: [key.into()].into(),
        ..FleetChanges::default()
    };
    assert_eq!(requeue(&changed("profiles/default"), &app()), RESYNC);
    assert_eq!(requeue(&changed("profiles/packed"), &app()), None);
    assert_eq!(requeue(&changed("distances"), &app()), None);

    let freeze = FleetChanges {
        freeze_changed: true,
        ..FleetChanges::default()
    };
    assert_eq!(
        requeue(&freeze, &app()),
        Some(Requeue::Advance(Priority::Resync))
    );
}
