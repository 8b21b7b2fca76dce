//! Tests the fields that are divided along with replicas: an autoscaler's bounds, a Job's
//! completions and a disruption budget.

use serde_json::{Value, json};
use skerry_model::{ClusterName, plan::decision::WorkloadTarget};

use crate::scenario::*;

/// Returns a HorizontalPodAutoscaler for `web`.
fn autoscaler(min: u32, max: u32) -> Value {
    json!({
        "apiVersion": "autoscaling/v2",
        "kind": "HorizontalPodAutoscaler",
        "metadata": {"name": "web"},
        "spec": {
            "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"},
            "minReplicas": min,
            "maxReplicas": max,
        },
    })
}

fn three_clusters() -> [Value; 3] {
    ["a", "b", "c"].map(unlimited_cluster)
}

fn planned_workload(scenario: &Scenario) -> WorkloadTarget {
    scenario
        .plan()
        .target
        .workloads
        .into_values()
        .next()
        .unwrap()
}

/// Describes the autoscaler's planned bounds in each cluster, as in "a=1..6 b=1..4".
fn bounds(scenario: &Scenario) -> String {
    let autoscaler = planned_workload(scenario).autoscaler.unwrap();
    let parts: Vec<String> = autoscaler
        .bounds
        .iter()
        .map(|(name, bounds)| format!("{name}={}..{}", bounds.min, bounds.max))
        .collect();
    parts.join(" ")
}

/// Records that the cluster's autoscaler has set this count.
fn set_observed_replicas(scenario: &mut Scenario, cluster: &str, count: u32) {
    let workload = scenario.previous.workloads.values_mut().next().unwrap();
    workload
        .replicas
        .insert(cluster.parse::<ClusterName>().unwrap(), count);
}

#[test]
fn bounds_sum_to_the_users_over_at_most_min_replicas_clusters() {
    let weights = preferences_policy(
        "Weighted",
        &[("a", "weight: 3"), ("b", "weight: 2"), ("c", "weight: 1")],
    );
    let with = |min, max| {
        Scenario::new(&[web(9), autoscaler(min, max)], &three_clusters()).policy(&weights)
    };
    assert_eq!(bounds(&with(2, 10)), "a=1..6 b=1..4");
    assert_eq!(bounds(&with(6, 12)), "a=3..6 b=2..4 c=1..2");
    assert_contains(
        with(2, 10).plan().explanation.notes.join(""),
        "raise its minReplicas",
    );
    assert_eq!(
        bounds(&with(2, 5).policy("replicas: {strategy: Duplicate}")),
        "a=2..5 b=2..5 c=2..5"
    );
}

#[test]
fn the_counts_follow_the_members_and_a_move_carries_them() {
    let mut scenario = Scenario::new(&[web(1), autoscaler(2, 12)], &three_clusters())
        .policy("clusters: {names: [a, b]}")
        .commit();
    set_observed_replicas(&mut scenario, "a", 5);
    assert_eq!(
        (scenario.replicas(), bounds(&scenario)),
        ("a=5 b=1".into(), "a=1..6 b=1..6".into())
    );
    assert_eq!(
        scenario.clone().policy("clusters: {names: [c]}").replicas(),
        "c=6"
    );
    let cramped = scenario
        .fleet(&[
            unlimited_cluster("a"),
            unlimited_cluster("b"),
            cpu_cluster("c", 4),
        ])
        .policy("clusters: {names: [c]}");
    assert_eq!(cramped.replicas(), "c=4 +2");
}

#[test]
fn metrics_are_divided_only_for_a_manifest_that_names_them_as_shared() {
    let queue = "{metric: {name: queue}, target: {type: AverageValue, averageValue: 30}}";
    let on_queue = autoscaler(3, 9).with(
        "spec.metrics",
        &format!("[{{type: External, external: {queue}}}]"),
    );
    let divides = |scenario: &Scenario| {
        planned_workload(scenario)
            .autoscaler
            .unwrap()
            .divides_metrics
    };
    let scenario = Scenario::new(&[web(3), on_queue], &three_clusters());
    assert!(divides(&scenario));
    assert!(!divides(
        &scenario.policy("replicas: {strategy: Duplicate}")
    ));
    assert!(!divides(&Scenario::new(
        &[web(3), autoscaler(3, 9)],
        &three_clusters()
    )));
}

#[test]
fn adding_an_autoscaler_keeps_the_total() {
    let scenario = Scenario::new(&[web(12)], &three_clusters())
        .commit()
        .manifests(&[web(1), autoscaler(2, 20)]);
    let replicas: Vec<u32> = planned_workload(&scenario).replicas.into_values().collect();
    assert_eq!(replicas, [6, 6]);
}

#[test]
fn a_job_is_divided_once_and_an_indexed_one_never() {
    let job = web(0).with("", "{apiVersion: batch/v1, kind: Job}");
    let job = job.with(
        "spec",
        "{replicas: null, selector: null, parallelism: 4, completions: 9}",
    );
    let divide = "{workloads: [{kind: Job, divide: true}], replicas: {rebalance: true}}";
    let scenario = Scenario::new(std::slice::from_ref(&job), &three_clusters()[..2])
        .policy(divide)
        .commit();
    assert_eq!(scenario.replicas(), "a=2 b=2");
    let completions: Vec<u32> = planned_workload(&scenario)
        .completions
        .unwrap()
        .into_values()
        .collect();
    assert_eq!(completions, [5, 4]);
    assert_eq!(scenario.fleet(&three_clusters()).replicas(), "a=2 b=2");

    let indexed = Scenario::new(
        &[job.with("spec.completionMode", "Indexed")],
        &three_clusters(),
    )
    .policy(divide);
    assert_eq!(planned_workload(&indexed).replicas.len(), 1);
    assert_contains(indexed.shortfalls(), "an Indexed Job cannot be divided");
}

#[test]
fn a_budget_holds_for_the_fleet_unless_each_copy_stands_alone() {
    let budget = yaml("{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: web}}");
    let budget = budget.with(
        "spec",
        "{maxUnavailable: 1, selector: {matchLabels: {app: web}}}",
    );
    let fleet_budgets = |policy| {
        Scenario::new(&[web(6), budget.clone()], &three_clusters())
            .policy(policy)
            .plan()
            .target
            .budgets
            .len()
    };
    assert_eq!(
        [
            fleet_budgets("{}"),
            fleet_budgets("disruptions: {scope: Cluster}")
        ],
        [1, 0]
    );
    let copied = [
        "replicas: {strategy: Duplicate}",
        "{replicas: {strategy: Duplicate}, disruptions: {scope: Fleet}}",
    ];
    assert_eq!(copied.map(fleet_budgets), [0, 1]);
}

#[test]
fn what_new_bounds_cut_off_in_one_cluster_goes_to_the_others() {
    let mut scenario = Scenario::new(&[web(12)], &three_clusters()).commit();
    for (cluster, count) in [("a", 8), ("b", 2), ("c", 2)] {
        set_observed_replicas(&mut scenario, cluster, count);
    }
    assert_eq!(
        scenario.manifests(&[web(1), autoscaler(3, 15)]).replicas(),
        "a=5 b=4 c=3"
    );
}
