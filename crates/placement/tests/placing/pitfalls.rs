//! Cases that other fleet schedulers are known to get wrong.

use jiff::SignedDuration;
use skerry_model::explanation::Rule;

use crate::case::*;

#[test]
fn scaling_up_shrinks_no_cluster() {
    let weights = prefer(
        "Weighted",
        &[
            ("a", "weight: 170"),
            ("b", "weight: 110"),
            ("c", "weight: 60"),
        ],
    );
    let case = Case::new(&[web(5)], &["a", "b", "c"].map(roomy)).policy(&weights);
    assert_eq!(case.shares(), "a=2 b=2 c=1");
    assert_eq!(case.commit().scaled(6).shares(), "a=3 b=2 c=1");
}

#[test]
fn odd_replicas_of_many_applications_fall_evenly_and_stay() {
    let (empty, mut on_a) = (Case::new(&[web(3)], &["a", "b"].map(roomy)), 0);
    for i in 0..1000 {
        let case = empty.clone().named(&format!("app-{i}"));
        let first = case.shares();
        assert_eq!([case.shares(), case.commit().shares()], [first.as_str(); 2]);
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
                "{{clusters: {{names: [{names}]}}, replicas: {{strategy: {strategy}, rebalance: true}}}}"
            )
        };
        let case = Case::new(
            &[web(50)],
            &[sized("a", 100), sized("b", 105), sized("c", 100)],
        )
        .policy(&policy("a, b, c"))
        .commit();
        let shifted = case
            .clone()
            .fleet(&[sized("a", 110), sized("b", 95), sized("c", 90)])
            .policy(&policy("c, a, b"));
        assert_eq!(shifted.plan().target, case.previous, "{strategy}");
    }
}

#[test]
fn a_cluster_that_holds_nothing_is_not_spread() {
    let fleet = [
        sized("a", 100).with("spec.region", "east"),
        sized("b", 5).with("spec.region", "west"),
    ];
    for strategy in ["Weighted", "Capacity", "Packed", "KubeFed"] {
        let policy = format!(
            "{{clusters: {{spread: [{{key: region, minGroups: 2}}]}}, replicas: {{strategy: {strategy}}}}}"
        );
        assert_eq!(
            Case::new(&[web(2)], &fleet).policy(&policy).shares(),
            "a=1 b=1",
            "{strategy}"
        );
    }
}

#[test]
fn a_policy_that_allows_only_another_cluster_moves_everything() {
    let case = Case::new(&[web(2)], &["a", "b"].map(roomy))
        .policy("clusters: {names: [a]}")
        .commit();
    assert_eq!(case.policy("clusters: {names: [b]}").shares(), "b=2");
}

#[test]
fn room_is_promised_once_and_not_counted_again_when_pods_appear() {
    let mut case = Case::new(&[web(1)], &[sized("a", 2), sized("b", 2)]);
    let mut outcomes = Vec::new();
    for name in (0..20).map(|i| format!("app{i}")) {
        case = Case {
            previous: Default::default(),
            ..case
        }
        .named(&name)
        .manifests(&[deployment(&name, 1, 1)])
        .commit();
        outcomes.push(case.shares());
    }
    assert_eq!(
        ["a=1", "b=1", "+1"].map(|outcome| outcomes.iter().filter(|it| *it == outcome).count()),
        [2, 2, 16]
    );
    assert_says(case.shortfalls(), "2 are full");

    let promised = Case::new(&[deployment("first", 2, 1)], &[sized("a", 3)])
        .named("first")
        .commit();
    let mut exported = promised.fleet.write().next().unwrap();
    assert_eq!(Case::new(&[web(3)], &[exported.clone()]).shares(), "a=1 +2");
    exported["snapshot"]["objects"]
        .as_array_mut()
        .unwrap()
        .extend([pod("first-1", "n", 1), pod("first-2", "n", 1)]);
    assert_eq!(Case::new(&[web(3)], &[exported]).shares(), "a=1 +2");
}

#[test]
fn a_large_pod_goes_where_one_node_can_hold_it() {
    let nodes = |count, cpu| (0..count).map(move |i| node(&format!("n{i}"), cpu));
    let case = Case::new(
        &[deployment("big", 1, 12)],
        &[cluster("a", nodes(10, 8)), cluster("b", nodes(2, 16))],
    );
    assert_eq!(case.shares(), "b=1");
    assert_eq!(
        case.why("a"),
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
    let why = |workload, nodes: Vec<_>| Case::new(&[workload], &[cluster("a", nodes)]).shortfalls();
    assert_says(
        why(deployment("web", 1, 5), vec![node("n", 4)]),
        "1 has no suitable node (a: a pod of Deployment/web needs 5 CPUs; the largest node has 4)",
    );
    assert_says(
        why(
            requesting("limits: {nvidia.com/gpu: 1}"),
            vec![node("n", 4)],
        ),
        "needs 1 nvidia.com/gpu; no node has any",
    );
    let lopsided = vec![
        node("fast", 16).with("status.allocatable.memory", "8Gi"),
        node("large", 2),
    ];
    assert_says(
        why(requesting("requests: {cpu: 8, memory: 32Gi}"), lopsided),
        "needs 8 CPUs and 32Gi of memory; no one node has all of that",
    );
    assert_says(
        why(
            deployment("web", 1, 3),
            vec![node("n", 4), pod("other-1", "n", 2)],
        ),
        "1 is full",
    );
}

#[test]
fn an_unschedulable_replica_moves_after_a_minute_and_does_not_bounce() {
    let case = Case::new(&[web(1)], &[sized("a", 64), sized("b", 2)])
        .policy(&prefer(
            "Weighted",
            &[("a", "weight: 9"), ("b", "weight: 1")],
        ))
        .commit();
    let since = case.now;
    let condition = format!(
        "[{{type: PodScheduled, status: 'False', reason: Unschedulable, lastTransitionTime: '{since}'}}]"
    );
    let stuck = case.fleet(&[
        cluster(
            "a",
            [
                node("n", 64),
                pod("web-1", "", 1).with("status.conditions", &condition),
            ],
        ),
        sized("b", 2),
    ]);
    let after = |case: &Case, seconds| Case {
        now: since + SignedDuration::from_secs(seconds),
        ..case.clone()
    };
    assert_eq!(after(&stuck, 59).shares(), "a=1");
    assert_eq!(
        after(&stuck, 59).plan().replan_time,
        Some(since + SignedDuration::from_secs(60))
    );
    assert_eq!(after(&stuck, 61).shares(), "b=1");

    let moved = after(&stuck, 61)
        .commit()
        .fleet(&[sized("a", 64), sized("b", 2)]);
    assert_eq!(
        [62, 600, 86_400].map(|seconds| after(&moved, seconds).shares()),
        ["b=1"; 3]
    );
    assert_eq!(after(&moved, 62).scaled(2).shares(), "b=2");

    let alone = after(&stuck, 61).policy("clusters: {names: [a]}");
    assert_eq!(alone.shares(), "a=1");
    assert_says(
        alone.shortfalls(),
        "has unschedulable pods, with nowhere to go, in a",
    );
}

#[test]
fn every_cluster_has_its_reason() {
    let fleet = Vec::from_iter((0..50).map(|i| {
        let prod = cluster(&format!("c{i}"), [node("n", 1), pod("other-1", "n", 1)])
            .with("metadata.labels.env", "prod");
        match i {
            0..30 => prod.with("metadata.labels.env", "dev"),
            30..45 => prod.with("spec.taints", "[{key: gpu, effect: NoSchedule}]"),
            _ => prod,
        }
    }));
    let case =
        Case::new(&[web(1)], &fleet).policy("clusters: {selector: {matchLabels: {env: prod}}}");
    assert_eq!(
        case.plan().explanation.summary(),
        "of 50 clusters, 30 fail the selector, 15 are tainted, 5 are full"
    );
    assert_eq!(
        case.why("c0"),
        (
            Rule::Selector,
            "its labels do not match the selector env=prod".into()
        )
    );
    assert_eq!(
        case.why("c30"),
        (
            Rule::Taints,
            "its taint gpu:NoSchedule is not tolerated".into()
        )
    );
    assert_says(case.why("c49").1, "1 fails PodFitsResources");
}

#[test]
fn a_stateful_set_runs_whole_and_stays() {
    let database = deployment("db", 5, 1).with("kind", "StatefulSet");
    let case = Case::new(&[database], &[sized("a", 4), sized("b", 5), sized("c", 4)]);
    assert_eq!(case.shares(), "b=5");
    assert_eq!(
        case.clone()
            .policy("workloads: [{name: db, divide: true}]")
            .plan()
            .target
            .clusters
            .len(),
        3
    );

    let placed = case.commit().fleet(&[sized("a", 9), sized("b", 5)]);
    assert_eq!(placed.clone().scaled(7).shares(), "b=5 +2");
    assert_eq!(placed.clone().scaled(0).commit().scaled(5).shares(), "b=5");
    let excluded = placed.clone().policy("clusters: {exclude: [b]}");
    assert_eq!(excluded.shares(), "b=5");
    assert_says(excluded.shortfalls(), "mark it movable");
    assert_eq!(
        placed
            .policy("{clusters: {exclude: [b]}, workloads: [{name: db, movable: true}]}")
            .shares(),
        "a=5"
    );
}

#[test]
fn single_replicas_that_call_each_other_share_a_cluster() {
    let shop = Vec::from_iter(
        (0..12).map(|i| deployment(&format!("part{i}"), 1, 1).with("spec", "{replicas: null}")),
    );
    let case = Case::new(&shop, &[sized("a", 11), sized("b", 12), sized("c", 8)]);
    assert_eq!(case.shares(), ["b=1"; 12].join(" | "));
    assert_eq!(
        case.why("a").1,
        "it has room for each workload, but not for all together"
    );
    let case = case.fleet(&["a", "b", "c"].map(roomy));
    assert_eq!(case.plan().target.clusters.len(), 1);
    assert_says(
        case.plan().explanation.notes.concat(),
        "set replicas.together to false",
    );
}
