//! Tests the situations that other fleet schedulers are known to get wrong.

use jiff::SignedDuration;
use skerry_model::plan::explanation::Rule;

use crate::scenario::*;

#[test]
fn scaling_up_shrinks_no_cluster() {
    let weights = preferences_policy(
        "Weighted",
        &[
            ("a", "weight: 170"),
            ("b", "weight: 110"),
            ("c", "weight: 60"),
        ],
    );
    let scenario =
        Scenario::new(&[web(5)], &["a", "b", "c"].map(unlimited_cluster)).policy(&weights);
    assert_eq!(scenario.replicas(), "a=2 b=2 c=1");
    assert_eq!(scenario.commit().scaled(6).replicas(), "a=3 b=2 c=1");
}

#[test]
fn odd_replicas_of_many_applications_fall_evenly_and_stay() {
    let empty = Scenario::new(&[web(3)], &["a", "b"].map(unlimited_cluster));
    let mut on_a = 0;
    for i in 0..1000 {
        let scenario = empty.clone().named(&format!("app-{i}"));
        let first = scenario.replicas();
        assert_eq!(
            [scenario.replicas(), scenario.commit().replicas()],
            [first.as_str(); 2]
        );
        assert!(["a=2 b=1", "a=1 b=2"].contains(&first.as_str()));
        on_a += if first == "a=2 b=1" { 2 } else { 1 };
    }
    assert!((1425..=1575).contains(&on_a), "{on_a}");
}

#[test]
fn reordering_names_and_shifting_room_change_nothing() {
    for strategy in ["Weighted", "Capacity", "Packed", "Duplicate", "KubeFed"] {
        let policy = |names: &str| {
            format!(
                "{{clusters: {{names: [{names}]}}, replicas: {{strategy: {strategy}, \
                 rebalance: true}}}}"
            )
        };
        let scenario = Scenario::new(
            &[web(50)],
            &[
                cpu_cluster("a", 100),
                cpu_cluster("b", 105),
                cpu_cluster("c", 100),
            ],
        )
        .policy(&policy("a, b, c"))
        .commit();
        let shifted = scenario
            .clone()
            .fleet(&[
                cpu_cluster("a", 110),
                cpu_cluster("b", 95),
                cpu_cluster("c", 90),
            ])
            .policy(&policy("c, a, b"));
        assert_eq!(shifted.plan().target, scenario.previous, "{strategy}");
    }
}

#[test]
fn a_cluster_that_holds_nothing_is_not_spread() {
    let fleet = [
        cpu_cluster("a", 100).with("spec.region", "east"),
        cpu_cluster("b", 5).with("spec.region", "west"),
    ];
    for strategy in ["Weighted", "Capacity", "Packed", "KubeFed"] {
        let policy = format!(
            "{{clusters: {{spread: [{{key: region, minGroups: 2}}]}}, \
             replicas: {{strategy: {strategy}}}}}"
        );
        assert_eq!(
            Scenario::new(&[web(2)], &fleet).policy(&policy).replicas(),
            "a=1 b=1",
            "{strategy}"
        );
    }
}

#[test]
fn a_policy_that_allows_only_another_cluster_moves_everything() {
    let scenario = Scenario::new(&[web(2)], &["a", "b"].map(unlimited_cluster))
        .policy("clusters: {names: [a]}")
        .commit();
    assert_eq!(scenario.policy("clusters: {names: [b]}").replicas(), "b=2");
}

#[test]
fn room_is_reserved_once_and_not_counted_again_when_pods_appear() {
    let mut scenario = Scenario::new(&[web(1)], &[cpu_cluster("a", 2), cpu_cluster("b", 2)]);
    let mut outcomes = Vec::new();
    for name in (0..20).map(|i| format!("app{i}")) {
        scenario.previous = Default::default();
        scenario = scenario
            .named(&name)
            .manifests(&[deployment(&name, 1, 1)])
            .commit();
        outcomes.push(scenario.replicas());
    }
    let count = |wanted: &str| outcomes.iter().filter(|outcome| *outcome == wanted).count();
    assert_eq!([count("a=1"), count("b=1"), count("+1")], [2, 2, 16]);
    assert_contains(scenario.shortfalls(), "2 are full");

    let reserved = Scenario::new(&[deployment("first", 2, 1)], &[cpu_cluster("a", 3)])
        .named("first")
        .commit();
    let mut exported = reserved.fleet.write().next().unwrap();
    assert_eq!(
        Scenario::new(&[web(3)], &[exported.clone()]).replicas(),
        "a=1 +2"
    );
    exported["snapshot"]["objects"]
        .as_array_mut()
        .unwrap()
        .extend([pod("first-1", "n", 1), pod("first-2", "n", 1)]);
    assert_eq!(Scenario::new(&[web(3)], &[exported]).replicas(), "a=1 +2");
}

#[test]
fn a_large_pod_goes_where_one_node_can_hold_it() {
    let nodes = |count, cpu| (0..count).map(move |i| node(&format!("n{i}"), cpu));
    let scenario = Scenario::new(
        &[deployment("big", 1, 12)],
        &[cluster("a", nodes(10, 8)), cluster("b", nodes(2, 16))],
    );
    assert_eq!(scenario.replicas(), "b=1");
    assert_eq!(
        scenario.rule_and_message("a"),
        (
            Rule::Nodes,
            "a pod of Deployment/big needs 12 CPUs; the largest node has 8".into()
        )
    );
}

#[test]
fn a_pod_that_no_empty_node_could_hold_is_not_said_to_find_the_nodes_full() {
    let requesting =
        |resources: &str| web(1).with("spec.template.spec.containers.0.resources", resources);
    let shortfalls =
        |workload, nodes: Vec<_>| Scenario::new(&[workload], &[cluster("a", nodes)]).shortfalls();
    assert_contains(
        shortfalls(deployment("web", 1, 5), vec![node("n", 4)]),
        "1 has no suitable node (a: a pod of Deployment/web needs 5 CPUs; the largest node has 4)",
    );
    assert_contains(
        shortfalls(
            requesting("limits: {nvidia.com/gpu: 1}"),
            vec![node("n", 4)],
        ),
        "needs 1 nvidia.com/gpu; no node has any",
    );
    let lopsided = vec![
        node("fast", 16).with("status.allocatable.memory", "8Gi"),
        node("large", 2),
    ];
    assert_contains(
        shortfalls(requesting("requests: {cpu: 8, memory: 32Gi}"), lopsided),
        "needs 8 CPUs and 32Gi of memory; no one node has all of that",
    );
    assert_contains(
        shortfalls(
            deployment("web", 1, 3),
            vec![node("n", 4), pod("other-1", "n", 2)],
        ),
        "1 is full",
    );
}

#[test]
fn an_unschedulable_replica_moves_after_a_minute_and_does_not_bounce() {
    let scenario = Scenario::new(&[web(1)], &[cpu_cluster("a", 64), cpu_cluster("b", 2)])
        .policy(&preferences_policy(
            "Weighted",
            &[("a", "weight: 9"), ("b", "weight: 1")],
        ))
        .commit();
    let since = scenario.now;
    let condition = format!(
        "[{{type: PodScheduled, status: 'False', reason: Unschedulable, \
         lastTransitionTime: '{since}'}}]"
    );
    let stuck = scenario.fleet(&[
        cluster(
            "a",
            [
                node("n", 64),
                pod("web-1", "", 1).with("status.conditions", &condition),
            ],
        ),
        cpu_cluster("b", 2),
    ]);
    let after = |scenario: &Scenario, seconds| Scenario {
        now: since + SignedDuration::from_secs(seconds),
        ..scenario.clone()
    };
    assert_eq!(after(&stuck, 59).replicas(), "a=1");
    assert_eq!(
        after(&stuck, 59).plan().replan_time,
        Some(since + SignedDuration::from_secs(60))
    );
    assert_eq!(after(&stuck, 61).replicas(), "b=1");

    let moved = after(&stuck, 61)
        .commit()
        .fleet(&[cpu_cluster("a", 64), cpu_cluster("b", 2)]);
    assert_eq!(
        [62, 600, 86_400].map(|seconds| after(&moved, seconds).replicas()),
        ["b=1"; 3]
    );
    assert_eq!(after(&moved, 62).scaled(2).replicas(), "b=2");

    let alone = after(&stuck, 61).policy("clusters: {names: [a]}");
    assert_eq!(alone.replicas(), "a=1");
    assert_contains(
        alone.shortfalls(),
        "has unschedulable pods, with nowhere to go, in a",
    );
}

#[test]
fn every_cluster_has_its_reason() {
    let mut fleet = Vec::new();
    for index in 0..50 {
        let full = cluster(&format!("c{index}"), [node("n", 1), pod("other-1", "n", 1)])
            .with("metadata.labels.env", "prod");
        fleet.push(match index {
            0..30 => full.with("metadata.labels.env", "dev"),
            30..45 => full.with("spec.taints", "[{key: gpu, effect: NoSchedule}]"),
            _ => full,
        });
    }
    let scenario =
        Scenario::new(&[web(1)], &fleet).policy("clusters: {selector: {matchLabels: {env: prod}}}");
    assert_eq!(
        scenario.plan().explanation.summary(),
        "of 50 clusters, 30 fail the selector, 15 are tainted, 5 are full"
    );
    assert_eq!(
        scenario.rule_and_message("c0"),
        (
            Rule::Selector,
            "its labels do not match the selector env=prod".into()
        )
    );
    assert_eq!(
        scenario.rule_and_message("c30"),
        (
            Rule::Taints,
            "its taint gpu:NoSchedule is not tolerated".into()
        )
    );
    assert_contains(scenario.verdict("c49").message, "1 fails PodFitsResources");
}

#[test]
fn a_stateful_set_runs_whole_and_stays() {
    let database = deployment("db", 5, 1).with("kind", "StatefulSet");
    let scenario = Scenario::new(
        &[database],
        &[
            cpu_cluster("a", 4),
            cpu_cluster("b", 5),
            cpu_cluster("c", 4),
        ],
    );
    assert_eq!(scenario.replicas(), "b=5");
    assert_eq!(
        scenario
            .clone()
            .policy("workloads: [{name: db, divide: true}]")
            .plan()
            .target
            .clusters
            .len(),
        3
    );

    let placed = scenario
        .commit()
        .fleet(&[cpu_cluster("a", 9), cpu_cluster("b", 5)]);
    assert_eq!(placed.clone().scaled(7).replicas(), "b=5 +2");
    assert_eq!(
        placed.clone().scaled(0).commit().scaled(5).replicas(),
        "b=5"
    );
    let excluded = placed.clone().policy("clusters: {exclude: [b]}");
    assert_eq!(excluded.replicas(), "b=5");
    assert_contains(excluded.shortfalls(), "mark it movable");
    assert_eq!(
        placed
            .policy("{clusters: {exclude: [b]}, workloads: [{name: db, movable: true}]}")
            .replicas(),
        "a=5"
    );
}

#[test]
fn single_replicas_that_call_each_other_share_a_cluster() {
    let shop: Vec<_> = (0..12)
        .map(|index| deployment(&format!("part{index}"), 1, 1).with("spec", "{replicas: null}"))
        .collect();
    let scenario = Scenario::new(
        &shop,
        &[
            cpu_cluster("a", 11),
            cpu_cluster("b", 12),
            cpu_cluster("c", 8),
        ],
    );
    assert_eq!(scenario.replicas(), ["b=1"; 12].join(" | "));
    assert_eq!(
        scenario.verdict("a").message,
        "it has room for each workload, but not for all together"
    );
    let scenario = scenario.fleet(&["a", "b", "c"].map(unlimited_cluster));
    assert_eq!(scenario.plan().target.clusters.len(), 1);
    assert_contains(
        scenario.plan().explanation.notes.concat(),
        "set replicas.together to false",
    );
}
