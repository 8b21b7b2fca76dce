//! Tests of decisions in fleets so large that only a sample of the clusters is evaluated, and of how
//! many rounds of questions a decision takes.

use std::collections::BTreeSet;

use serde_json::Value;
use skerry_model::plan::explanation::Rule;

use crate::scenario::*;

/// Clusters `c0` and on, each with one node of this many CPUs.
fn clusters(count: usize, cpus: impl Fn(usize) -> u32) -> Vec<Value> {
    (0..count)
        .map(|i| cluster(&format!("c{i}"), [node("n", cpus(i))]))
        .collect()
}

fn unevaluated(scenario: &Scenario) -> usize {
    let counts = scenario.plan().explanation.count_by_rule();
    assert_eq!(
        counts.values().sum::<usize>(),
        scenario.fleet.snapshots.len()
    );
    counts.get(&Rule::NotEvaluated).copied().unwrap_or(0)
}

fn rounds(scenario: &Scenario) -> usize {
    let mut rounds = 0;
    scenario.plan_by_asking(|request| {
        rounds += 1;
        scenario.answer(request)
    });
    rounds
}

#[test]
fn a_hundred_clusters_are_all_evaluated_and_of_more_only_a_hundred() {
    let web = [deployment("web", 5, 1)];
    assert_eq!(unevaluated(&Scenario::new(&web, &clusters(100, |_| 8))), 0);
    assert_eq!(
        unevaluated(&Scenario::new(&web, &clusters(250, |_| 8))),
        150
    );
}

#[test]
fn a_decision_that_compares_or_reaches_every_cluster_evaluates_them_all() {
    let fleet = clusters(150, |_| 8);
    for strategy in ["Duplicate", "Capacity", "Packed", "KubeFed"] {
        let scenario = Scenario::new(&[deployment("web", 5, 1)], &fleet)
            .policy(&format!("{{replicas: {{strategy: {strategy}}}}}"));
        assert_eq!(unevaluated(&scenario), 0, "{strategy}");
    }
    let everywhere = Scenario::new(&[deployment("web", 150, 1)], &fleet);
    assert_eq!(everywhere.plan().target.clusters.len(), 150);
}

#[test]
fn the_only_cluster_with_room_is_found_wherever_it_is_in_the_order() {
    for roomy in [0, 111, 299] {
        let fleet = clusters(300, |i| if i == roomy { 8 } else { 1 });
        let scenario = Scenario::new(&[deployment("web", 2, 4)], &fleet);
        assert_eq!(scenario.replicas(), format!("c{roomy}=2"));
    }
}

#[test]
fn what_is_placed_stays_when_the_fleet_outgrows_the_sample() {
    let small = Scenario::new(&[deployment("web", 5, 1)], &clusters(5, |_| 8)).commit();
    let before = small.replicas();
    let large = small.fleet(&clusters(400, |i| if i < 5 { 8 } else { 64 }));
    assert_eq!(large.replicas(), before);
    assert!(unevaluated(&large) >= 295);
}

#[test]
fn the_sample_has_the_heaviest_clusters_the_promised_ones_and_every_region() {
    let mut fleet = clusters(400, |_| 8);
    for (i, cluster) in fleet.iter_mut().enumerate() {
        let region = if i == 333 { "rare" } else { "common" };
        *cluster = cluster.clone().with("spec.region", region);
    }
    let chosen = |policy: &str| -> BTreeSet<String> {
        let scenario = Scenario::new(&[deployment("web", 3, 1)], &fleet).policy(policy);
        assert!(unevaluated(&scenario) > 250);
        let target = scenario.plan().target;
        target.clusters.iter().map(ToString::to_string).collect()
    };
    let heavy = "{replicas: {preferences: [{clusters: {names: [c77]}, weight: 100}, {weight: 1}]}}";
    assert!(chosen(heavy).contains("c77"));
    let promised =
        "{replicas: {preferences: [{clusters: {names: [c88]}, weight: 0, min: 1}, {weight: 1}]}}";
    assert!(chosen(promised).contains("c88"));
    assert!(chosen("{clusters: {spread: [{key: region}]}}").contains("c333"));
}

#[test]
fn a_decision_takes_few_rounds_however_many_workloads_it_has() {
    let fleet = clusters(3, |_| 1000);
    assert_eq!(
        rounds(&Scenario::new(&[deployment("web", 5, 1)], &fleet)),
        1
    );
    let many: Vec<Value> = (0..30)
        .map(|i| deployment(&format!("web{i}"), 3, 1))
        .collect();
    assert_eq!(rounds(&Scenario::new(&many, &fleet)), 1);
    let apart = Scenario::new(&many, &fleet).policy("{replicas: {together: false}}");
    assert_eq!(rounds(&apart), 1);
}
