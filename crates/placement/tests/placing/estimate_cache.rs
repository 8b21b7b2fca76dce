//! A fleet remembers how each pod shape fared. That must never show in a decision.

use std::sync::Arc;

use serde_json::Value;

use crate::case::*;

/// Each cluster but the first looks at something besides a pod's spec.
fn fleet() -> Vec<Value> {
    let quota = yaml(
        "{apiVersion: v1, kind: ResourceQuota, metadata: {name: q}, spec: {hard: {requests.cpu: 3}}}",
    );
    let term = "{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: api}}}";
    let shy = format!(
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
                pod("other-1", "n", 1).with("spec.affinity", &shy),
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
    let case =
        |workload: Value| Case::new(&[workload], &[]).policy("{replicas: {strategy: Capacity}}");
    let cases = [
        case(deployment("db", 40, 1)),
        case(deployment("api", 40, 1)),
        case(deployment("web", 40, 1)),
        case(deployment("db", 2, 1)),
        case(deployment("db", 40, 2)),
        case(deployment("db", 40, 1).with("metadata.namespace", "free")),
        case(deployment("db", 40, 1).pod("{tolerations: [{operator: Exists}]}")),
        case(deployment("db", 40, 1).pod("{nodeSelector: {kubernetes.io/hostname: m}}")),
        case(deployment("db", 40, 1))
            .profile("{kind: Policy, apiVersion: v1, priorities: [{name: MostRequestedPriority, weight: 1}]}"),
    ];
    let on = |case: &Case, other: &Case| Case {
        fleet: other.fleet.clone(),
        ..case.clone()
    };
    let decision = |case: Case| {
        let plan = case.plan();
        (plan.target, plan.explanation)
    };
    let (start, tenant) = (
        || Case::new(&[web(1)], &fleet()),
        case(deployment("tenant", 6, 1)).named("tenant"),
    );
    let used = start();
    for (i, case) in cases
        .iter()
        .enumerate()
        .chain(cases.iter().enumerate().rev())
    {
        assert_eq!(
            decision(on(case, &used)),
            decision(on(case, &start())),
            "case {i}"
        );
    }
    let (used, reserved) = (on(&tenant, &used).commit(), || {
        on(&tenant, &start()).commit()
    });
    for (i, case) in cases.iter().enumerate() {
        assert_eq!(
            decision(on(case, &used)),
            decision(on(case, &reserved())),
            "case {i}, with room reserved"
        );
    }
    assert_eq!(
        [&start(), &used].map(|it| on(&cases[0], it).plan().target.unplaced()),
        [21, 27]
    );
}

/// A cluster of 8 CPUs whose room has been counted once, with these applications reserved in it.
fn promised(replicas: &[(&str, &str, u32)]) -> Case {
    let mut case = Case::new(&[web(99)], &[sized("a", 8)]);
    assert_eq!(case.shares(), "a=8 +91");
    replicas.iter().for_each(|(application, workload, count)| {
        reserve(&mut case, application, workload, *count)
    });
    case
}

fn reserve(case: &mut Case, application: &str, workload: &str, replicas: u32) {
    let owner = Case::new(&[deployment(workload, replicas, 1)], &[]).named(application);
    let site = Arc::make_mut(case.fleet.snapshots.values_mut().next().unwrap());
    site.reserve(
        &owner.application,
        (replicas > 0).then_some(owner.contents.workloads),
    );
}

#[test]
fn room_that_is_given_up_is_free_at_once() {
    let mut case = promised(&[("db", "db", 3), ("api", "api", 2)]);
    assert_eq!(case.shares(), "a=3 +96");
    reserve(&mut case, "db", "db", 1);
    assert_eq!(case.shares(), "a=5 +94");
    reserve(&mut case, "api", "api", 0);
    assert_eq!(case.shares(), "a=7 +92");
}

#[test]
fn room_that_is_given_up_goes_first_to_a_promise_that_did_not_fit() {
    let mut case = promised(&[("db", "db", 6), ("api", "api", 5)]);
    reserve(&mut case, "db", "db", 0);
    assert_eq!(case.shares(), "a=3 +96");
}

#[test]
fn an_application_gives_up_no_room_of_another_with_the_same_workload() {
    let mut case = promised(&[("one", "db", 3), ("two", "db", 3)]);
    reserve(&mut case, "one", "db", 0);
    assert_eq!(case.shares(), "a=5 +94");
}
