//! Autoscalers, Jobs and budgets: the numbers that divide along with replicas.

use serde_json::{Value, json};
use skerry_model::{ClusterName, decision::WorkloadTarget};

use crate::case::*;

fn autoscaler(min: u32, max: u32) -> Value {
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let spec = json!({"scaleTargetRef": target, "minReplicas": min, "maxReplicas": max});
    json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "web"}, "spec": spec})
}

fn three() -> [Value; 3] {
    ["a", "b", "c"].map(roomy)
}

fn share(case: &Case) -> WorkloadTarget {
    case.plan().target.workloads.into_values().next().unwrap()
}

fn bounds(case: &Case) -> String {
    let each = share(case)
        .autoscaler
        .unwrap()
        .bounds
        .into_iter()
        .map(|(name, it)| format!("{name}={}..{}", it.min, it.max));
    Vec::from_iter(each).join(" ")
}

fn observe(case: &mut Case, cluster: &str, count: u32) {
    let share = case.previous.workloads.values_mut().next().unwrap();
    share
        .replicas
        .insert(cluster.parse::<ClusterName>().unwrap(), count);
}

#[test]
fn bounds_sum_to_the_users_over_at_most_min_replicas_clusters() {
    let weights = prefer(
        "Weighted",
        &[("a", "weight: 3"), ("b", "weight: 2"), ("c", "weight: 1")],
    );
    let with = |min, max| Case::new(&[web(9), autoscaler(min, max)], &three()).policy(&weights);
    assert_eq!(bounds(&with(2, 10)), "a=1..6 b=1..4");
    assert_eq!(bounds(&with(6, 12)), "a=3..6 b=2..4 c=1..2");
    assert_says(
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
    let mut case = Case::new(&[web(1), autoscaler(2, 12)], &three())
        .policy("clusters: {names: [a, b]}")
        .commit();
    observe(&mut case, "a", 5);
    assert_eq!(
        (case.shares(), bounds(&case)),
        ("a=5 b=1".into(), "a=1..6 b=1..6".into())
    );
    assert_eq!(
        case.clone().policy("clusters: {names: [c]}").shares(),
        "c=6"
    );
    let cramped = case
        .fleet(&[roomy("a"), roomy("b"), sized("c", 4)])
        .policy("clusters: {names: [c]}");
    assert_eq!(cramped.shares(), "c=4 +2");
}

#[test]
fn metrics_are_divided_only_for_a_manifest_that_names_them_as_shared() {
    let queue = "{metric: {name: queue}, target: {type: AverageValue, averageValue: 30}}";
    let on_queue = autoscaler(3, 9).with(
        "spec.metrics",
        &format!("[{{type: External, external: {queue}}}]"),
    );
    let divides = |case: &Case| share(case).autoscaler.unwrap().divides_metrics;
    let case = Case::new(&[web(3), on_queue], &three());
    assert!(divides(&case));
    assert!(!divides(&case.policy("replicas: {strategy: Duplicate}")));
    assert!(!divides(&Case::new(&[web(3), autoscaler(3, 9)], &three())));
}

#[test]
fn adding_an_autoscaler_keeps_the_total() {
    let case = Case::new(&[web(12)], &three())
        .commit()
        .manifests(&[web(1), autoscaler(2, 20)]);
    assert_eq!(Vec::from_iter(share(&case).replicas.into_values()), [6, 6]);
}

#[test]
fn a_job_is_divided_once_and_an_indexed_one_never() {
    let job = web(0).with("", "{apiVersion: batch/v1, kind: Job}");
    let job = job.with(
        "spec",
        "{replicas: null, selector: null, parallelism: 4, completions: 9}",
    );
    let divide = "{workloads: [{kind: Job, divide: true}], replicas: {rebalance: true}}";
    let case = Case::new(std::slice::from_ref(&job), &three()[..2])
        .policy(divide)
        .commit();
    assert_eq!(case.shares(), "a=2 b=2");
    assert_eq!(
        Vec::from_iter(share(&case).completions.unwrap().into_values()),
        [5, 4]
    );
    assert_eq!(case.fleet(&three()).shares(), "a=2 b=2");

    let indexed = Case::new(&[job.with("spec.completionMode", "Indexed")], &three()).policy(divide);
    assert_eq!(share(&indexed).replicas.len(), 1);
    assert_says(indexed.shortfalls(), "an Indexed Job cannot be divided");
}

#[test]
fn a_budget_holds_for_the_fleet_unless_each_copy_stands_alone() {
    let budget = yaml("{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: web}}");
    let budget = budget.with(
        "spec",
        "{maxUnavailable: 1, selector: {matchLabels: {app: web}}}",
    );
    let lent = |policy| {
        Case::new(&[web(6), budget.clone()], &three())
            .policy(policy)
            .plan()
            .target
            .budgets
            .len()
    };
    assert_eq!([lent("{}"), lent("disruptions: {scope: Cluster}")], [1, 0]);
    let copied = [
        "replicas: {strategy: Duplicate}",
        "{replicas: {strategy: Duplicate}, disruptions: {scope: Fleet}}",
    ];
    assert_eq!(copied.map(lent), [0, 1]);
}

#[test]
fn what_new_bounds_cut_off_in_one_cluster_goes_to_the_others() {
    let mut case = Case::new(&[web(12)], &three()).commit();
    [("a", 8), ("b", 2), ("c", 2)]
        .into_iter()
        .for_each(|(cluster, count)| observe(&mut case, cluster, count));
    assert_eq!(
        case.manifests(&[web(1), autoscaler(3, 15)]).shares(),
        "a=5 b=4 c=3"
    );
}
