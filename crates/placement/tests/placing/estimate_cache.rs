//! Tests that a cluster's cache of room estimates never shows in a decision.

use std::sync::Arc;

use serde_json::Value;

use crate::scenario::*;

/// Returns four clusters. In all but the first, a pod's room depends on more than its spec.
fn fleet() -> Vec<Value> {
    let quota = yaml(
        "{apiVersion: v1, kind: ResourceQuota, metadata: {name: q}, \
         spec: {hard: {requests.cpu: 3}}}",
    );
    let term = "{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: api}}}";
    let anti_affinity = format!(
        "{{podAntiAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: [{term}]}}}}"
    );
    vec![
        cluster(
            "plain",
            [
                node("n", 5),
                node("m", 3).with("spec.taints", "[{key: held, effect: NoSchedule}]"),
            ],
        ),
        cluster("ruled", [node("n", 8), quota]),
        cluster(
            "shy",
            [
                node("n", 8),
                pod("other-1", "n", 1).with("spec.affinity", &anti_affinity),
            ],
        ),
        cluster(
            "running",
            [node("n", 8), pod("web-1", "n", 2), pod("web-2", "n", 2)],
        ),
    ]
}

#[test]
fn a_decision_is_the_same_whatever_was_asked_before_it() {
    let by_capacity = |workload: Value| {
        Scenario::new(&[workload], &[]).policy("{replicas: {strategy: Capacity}}")
    };
    let db = || deployment("db", 40, 1);
    let most_requested =
        "{kind: Policy, apiVersion: v1, priorities: [{name: MostRequestedPriority, weight: 1}]}";
    let scenarios = [
        by_capacity(db()),
        by_capacity(deployment("api", 40, 1)),
        by_capacity(deployment("web", 40, 1)),
        by_capacity(deployment("db", 2, 1)),
        by_capacity(deployment("db", 40, 2)),
        by_capacity(db().with("metadata.namespace", "free")),
        by_capacity(db().with_pod_spec("{tolerations: [{operator: Exists}]}")),
        by_capacity(db().with_pod_spec("{nodeSelector: {kubernetes.io/hostname: m}}")),
        by_capacity(db()).profile(most_requested),
    ];
    // Returns the application of `scenario` on the fleet of `other`, with whatever that fleet has
    // cached.
    let on_fleet_of = |scenario: &Scenario, other: &Scenario| Scenario {
        fleet: other.fleet.clone(),
        ..scenario.clone()
    };
    let decision = |scenario: Scenario| {
        let plan = scenario.plan();
        (plan.target, plan.explanation)
    };
    let fresh = || Scenario::new(&[web(1)], &fleet());
    let used = fresh();
    let forwards = scenarios.iter().enumerate();
    for (index, scenario) in forwards.clone().chain(forwards.rev()) {
        assert_eq!(
            decision(on_fleet_of(scenario, &used)),
            decision(on_fleet_of(scenario, &fresh())),
            "scenario {index}"
        );
    }

    let tenant = by_capacity(deployment("tenant", 6, 1)).named("tenant");
    let used = on_fleet_of(&tenant, &used).commit();
    for (index, scenario) in scenarios.iter().enumerate() {
        let reserved = on_fleet_of(&tenant, &fresh()).commit();
        assert_eq!(
            decision(on_fleet_of(scenario, &used)),
            decision(on_fleet_of(scenario, &reserved)),
            "scenario {index}, with room reserved"
        );
    }
    let unplaced_in = |other: &Scenario| on_fleet_of(&scenarios[0], other).plan().target.unplaced();
    assert_eq!(unplaced_in(&fresh()), 21);
    assert_eq!(unplaced_in(&used), 27);
}

/// Returns a cluster of 8 CPUs whose room has been estimated once. Each reservation is the name of
/// an application, the name of its workload and a number of replicas.
fn with_reservations(reservations: &[(&str, &str, u32)]) -> Scenario {
    let mut scenario = Scenario::new(&[web(99)], &[cpu_cluster("a", 8)]);
    assert_eq!(scenario.replicas(), "a=8 +91");
    for (application, workload, replicas) in reservations {
        reserve(&mut scenario, application, workload, *replicas);
    }
    scenario
}

/// Sets an application's reservation in the only cluster, or removes it if `replicas` is 0.
fn reserve(scenario: &mut Scenario, application: &str, workload: &str, replicas: u32) {
    let owner = Scenario::new(&[deployment(workload, replicas, 1)], &[]).named(application);
    let snapshot = Arc::make_mut(scenario.fleet.snapshots.values_mut().next().unwrap());
    snapshot.reserve(
        &owner.application,
        (replicas > 0).then_some(owner.contents.workloads),
    );
}

#[test]
fn room_that_is_given_up_is_free_at_once() {
    let mut scenario = with_reservations(&[("db", "db", 3), ("api", "api", 2)]);
    assert_eq!(scenario.replicas(), "a=3 +96");
    reserve(&mut scenario, "db", "db", 1);
    assert_eq!(scenario.replicas(), "a=5 +94");
    reserve(&mut scenario, "api", "api", 0);
    assert_eq!(scenario.replicas(), "a=7 +92");
}

#[test]
fn room_that_is_given_up_goes_first_to_a_reservation_that_did_not_fit() {
    let mut scenario = with_reservations(&[("db", "db", 6), ("api", "api", 5)]);
    reserve(&mut scenario, "db", "db", 0);
    assert_eq!(scenario.replicas(), "a=3 +96");
}

#[test]
fn an_application_gives_up_no_room_of_another_with_the_same_workload() {
    let mut scenario = with_reservations(&[("one", "db", 3), ("two", "db", 3)]);
    reserve(&mut scenario, "one", "db", 0);
    assert_eq!(scenario.replicas(), "a=5 +94");
}
