//! Tests how a pod's requests are counted, and what else limits the room in a cluster.

use std::sync::Arc;

use serde_json::Value;
use skerry_model::plan::explanation::Rule;

use crate::scenario::*;

/// Returns how many replicas of `workload` are placed in a cluster that contains `objects`.
fn placed_replicas(workload: Value, objects: impl IntoIterator<Item = Value>) -> u64 {
    let target = Scenario::new(&[workload], &[cluster("a", objects)])
        .plan()
        .target;
    target.workloads.values().next().unwrap().placed()
}

#[test]
fn requests_are_counted_as_the_scheduler_counts_them() {
    let init = |cpu: u32, more: &str| {
        format!("{{name: c{cpu}, image: i, resources: {{requests: {{cpu: {cpu}}}}}, {more}}}")
    };
    let class = yaml(
        "{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: vm}, \
         overhead: {podFixed: {cpu: 1}}}",
    );
    let cases = [
        (format!("initContainers: [{}]", init(4, "")), 6),
        (
            format!("initContainers: [{}]", init(2, "restartPolicy: Always")),
            8,
        ),
        (
            format!(
                "initContainers: [{}, {}]",
                init(2, "restartPolicy: Always"),
                init(4, "")
            ),
            4,
        ),
        (
            "containers: [{name: c, image: i, resources: {limits: {cpu: 8}}}]".into(),
            3,
        ),
        (
            "containers: [{name: c, image: i, resources: {limits: {example.com/gpu: 2}}}]".into(),
            2,
        ),
        ("resources: {requests: {cpu: 5}}".into(), 4),
        ("runtimeClassName: vm".into(), 12),
    ];
    for (spec, expected) in cases {
        let objects = [
            node("n", 24).with("status.allocatable", "{example.com/gpu: 5}"),
            class.clone(),
        ];
        assert_eq!(
            placed_replicas(web(99).with_pod_spec(&spec), objects),
            expected,
            "{spec}"
        );
    }
}

#[test]
fn a_pod_that_is_being_resized_holds_the_larger_amount_unless_the_resize_is_infeasible() {
    let resizing = |asked: u32, given: u32, reason: &str| {
        pod("other-1", "n", asked)
            .with(
                "status.containerStatuses",
                &format!("[{{name: main, resources: {{requests: {{cpu: {given}}}}}}}]"),
            )
            .with(
                "status.conditions",
                &format!("[{{type: PodResizePending, status: 'True', reason: {reason}}}]"),
            )
    };
    assert_eq!(
        placed_replicas(web(99), [node("n", 8), resizing(64, 2, "Infeasible")]),
        6
    );
    assert_eq!(
        placed_replicas(web(99), [node("n", 8), resizing(5, 2, "Deferred")]),
        3
    );
    assert_eq!(
        placed_replicas(web(99), [node("n", 8), resizing(1, 4, "Deferred")]),
        4
    );
    let allocated = resizing(1, 1, "Infeasible")
        .with("status.containerStatuses.0.allocatedResources", "{cpu: 3}");
    assert_eq!(placed_replicas(web(99), [node("n", 8), allocated]), 5);
}

#[test]
fn finished_pods_and_cordoned_nodes_do_not_count() {
    let done = pod("job-1", "n", 3).with("status.phase", "Succeeded");
    let down = node("down", 9).with("status.conditions", "[{type: Ready, status: Unknown}]");
    assert_eq!(
        placed_replicas(
            web(99),
            [
                node("n", 4),
                done,
                node("m", 9).with("spec.unschedulable", "true"),
                down
            ]
        ),
        4
    );
}

#[test]
fn a_quota_limits_the_room_and_is_named() {
    let quota = yaml(
        "{apiVersion: v1, kind: ResourceQuota, metadata: {name: team}, \
         spec: {hard: {requests.cpu: 5}}}",
    );
    let scenario = Scenario::new(
        &[web(9)],
        &[cluster(
            "a",
            [node("n", 64), pod("other-1", "n", 2), quota.clone()],
        )],
    );
    assert_eq!(
        (
            scenario.replicas(),
            scenario.verdict("a").workloads[0].limit.as_str()
        ),
        ("a=3 +6".into(), "ResourceQuota team (requests.cpu)")
    );

    let bare = web(9).with_pod_spec("containers: [{name: c, image: i}]");
    let range = yaml(
        "{apiVersion: v1, kind: LimitRange, metadata: {name: r}, \
         spec: {limits: [{type: Container, defaultRequest: {cpu: 2}}]}}",
    );
    assert_eq!(
        placed_replicas(bare.clone(), [node("n", 64), quota.clone()]),
        0
    );
    assert_eq!(placed_replicas(bare, [node("n", 64), quota, range]), 2);
}

#[test]
fn a_pods_own_topology_spread_limits_the_room() {
    let spread = "[{maxSkew: 1, topologyKey: kubernetes.io/hostname, \
        whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: web}}}]";
    assert_eq!(
        placed_replicas(
            web(99).with_pod_spec(&format!("topologySpreadConstraints: {spread}")),
            [node("small", 2), node("large", 50)]
        ),
        5
    );
}

#[test]
fn an_applications_workloads_share_the_room() {
    let scenario = Scenario::new(
        &[deployment("api", 4, 2), web(6)],
        &[cpu_cluster("a", 4), cpu_cluster("b", 10)],
    );
    let target = scenario.plan().target;
    let cpus_used = |cluster: &str| {
        target
            .workloads
            .values()
            .zip([2, 1])
            .map(|(workload, cpu)| cpu * workload.replicas_in(&cluster.parse().unwrap()))
            .sum::<u32>()
    };
    assert_eq!(
        [cpus_used("a"), cpus_used("b")],
        [4, 10],
        "{}",
        scenario.replicas()
    );
}

#[test]
fn an_exported_fleet_gives_the_same_plan() {
    let fleet = [
        cluster("a", [node("n", 8), pod("other-1", "n", 3)]),
        unlimited_cluster("b").with("snapshot.ready", "false"),
        cpu_cluster("c", 2),
    ];
    let scenario = Scenario::new(&[web(4)], &fleet).commit().scaled(9);
    let exported: Vec<Value> = scenario.fleet.clone().write().collect();
    let again = scenario.clone().fleet(&exported).plan();
    assert_eq!(
        (again.target, again.explanation),
        (scenario.plan().target, scenario.plan().explanation)
    );
}

#[test]
fn a_claim_template_replaces_the_volume_of_its_name_and_an_absent_claim_is_named() {
    let mounts =
        web(3).with_pod_spec("volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]");
    let (rule, message) =
        Scenario::new(std::slice::from_ref(&mounts), &[cpu_cluster("a", 8)]).rule_and_message("a");
    assert_eq!(rule, Rule::Nodes);
    assert_contains(
        message,
        "claim data, which is neither there nor among the manifests",
    );
    let set = mounts
        .with("kind", "StatefulSet")
        .with("spec.volumeClaimTemplates", "[{metadata: {name: data}}]");
    assert_eq!(
        Scenario::new(&[set], &[cpu_cluster("a", 8)]).replicas(),
        "a=3"
    );
}

#[test]
fn service_affinity_starts_where_the_policy_prefers() {
    let fleet = [
        cpu_cluster("a", 20).with("spec.region", "x"),
        cpu_cluster("b", 90).with("spec.region", "z"),
    ];
    let scenario = Scenario::new(&[web(6), service("web")], &fleet);
    let scenario = scenario.profile(
        "predicates: [{name: PodFitsResources}, {name: One, \
         argument: {serviceAffinity: {labels: [region]}}}]",
    );
    for policy in [
        &preferences_policy("Weighted", &[("a", "weight: 1")]),
        "{clusters: {names: [a]}, fallbacks: [{}]}",
        "clusters: {near: {region: x, strategy: MinimalDistance}}",
    ] {
        assert_eq!(
            scenario.clone().policy(policy).replicas(),
            "a=6",
            "{policy}"
        );
    }
}

#[test]
fn many_small_clusters_are_left_out_to_meet_a_skew() {
    let mut fleet: Vec<Value> = (0..40)
        .map(|index| cpu_cluster(&format!("small-{index}"), 1))
        .collect();
    fleet.extend([cpu_cluster("a", 100), cpu_cluster("b", 100)]);
    let scenario = Scenario::new(&[web(120)], &fleet)
        .policy("clusters: {spread: [{key: cluster, maxSkew: 1}]}");
    assert_eq!(scenario.replicas(), "a=60 b=60");
}

#[test]
fn the_ranking_step_that_decided_is_named() {
    let scenario = Scenario::new(&[web(1)], &[cpu_cluster("a", 100), cpu_cluster("b", 1)]);
    assert_eq!(
        scenario.verdict("b").message,
        "the replicas went to clusters that score higher"
    );
    assert_contains(
        scenario.policy("clusters: {count: {min: 2}}").shortfalls(),
        "Deployment/web has 1 replica",
    );
}

#[test]
fn a_cluster_whose_pods_cannot_be_read_takes_nothing_new() {
    let scenario = Scenario::new(
        &[web(2)],
        &[
            cpu_cluster("a", 9).with("snapshot.unread", "[Pods]"),
            cpu_cluster("b", 9),
        ],
    );
    assert_eq!(scenario.replicas(), "b=2");
    assert_eq!(
        scenario.rule_and_message("a"),
        (
            Rule::Unknown,
            "Skerry cannot read these there at present: Pods".into()
        )
    );
}

/// Commits `workloads` to an empty cluster, beside an application that reserves `reserved` CPUs.
/// Only then do the `pods` of an earlier, higher count appear, and fill the cluster's one node.
fn with_late_pods(workloads: &[Value], reserved: u32, pods: &[(&str, u32)]) -> Scenario {
    let cpu = pods.iter().map(|(_, count)| count).sum();
    let other = Scenario::new(
        &[deployment("other", reserved, 1)],
        &[cpu_cluster("a", cpu)],
    );
    let mut scenario = Scenario::new(workloads, &[]);
    scenario.fleet = other.named("other").commit().fleet;
    let scenario = scenario.commit();
    let name = "a".parse().unwrap();
    let reservations = scenario.fleet.snapshots[&name].reservations().clone();

    let mut objects = vec![node("n", cpu)];
    for (workload, count) in pods {
        for i in 0..*count {
            objects.push(pod(&format!("{workload}-{i}"), "n", 1));
        }
    }
    let mut scenario = scenario.fleet(&[cluster("a", objects)]);
    let snapshot = scenario.fleet.snapshots.get_mut(&name).unwrap();
    Arc::make_mut(snapshot).set_reservations(reservations);
    scenario
}

#[test]
fn pods_above_the_target_are_no_room_once_another_application_has_reserved_their_place() {
    let scaled_up = |reserved| with_late_pods(&[web(5)], reserved, &[("web", 8)]).scaled(7);
    assert_eq!(scaled_up(0).replicas(), "a=7");
    assert_eq!(scaled_up(2).replicas(), "a=6 +1");
    assert_eq!(scaled_up(3).replicas(), "a=5 +2");

    let both = |replicas| [deployment("api", replicas, 1), web(replicas)];
    let scenario = with_late_pods(&both(1), 2, &[("api", 3), ("web", 3)]).manifests(&both(3));
    let workloads = scenario.plan().target.workloads;
    let placed: u64 = workloads.values().map(|workload| workload.placed()).sum();
    assert_eq!(placed, 4);
}
