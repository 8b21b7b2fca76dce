//! Tests that a decision's claims on room are checked by the rules that they were placed by.

use skerry_estimate::Step;

use crate::scenario::*;

const ONE_REGION: &str = "predicates: [{name: PodFitsResources}, \
    {name: One, argument: {serviceAffinity: {labels: [region]}}}]";

#[test]
fn a_claim_counts_on_a_node_autoscaler_only_if_the_decision_did() {
    let fleet = [cpu_cluster("a", 4).with("spec.elastic", "true")];
    let is_elastic = |replicas| {
        let scenario = Scenario::new(&[web(replicas)], &fleet);
        assert_eq!(scenario.replicas(), format!("a={replicas}"));
        scenario.room_check("a").unwrap().is_elastic
    };
    assert!(!is_elastic(4));
    assert!(is_elastic(5));
}

#[test]
fn a_replica_that_joins_its_application_in_a_full_and_cordoned_cluster_is_not_checked() {
    let placed = Scenario::new(&[web(2)], &[cpu_cluster("a", 2)]).commit();
    let cordoned = cpu_cluster("a", 2).with("spec.taints", "[{key: x, effect: NoSchedule}]");
    let scenario = placed
        .fleet(&[cordoned])
        .manifests(&[web(2), deployment("worker", 1, 1)]);
    assert_eq!(scenario.replicas(), "a=2 | a=1");
    assert!(scenario.room_check("a").is_none());
}

#[test]
fn a_claim_is_checked_on_the_nodes_that_service_affinity_allows() {
    let fleet = [cpu_cluster("a", 4).with("spec.region", "x")];
    let scenario = Scenario::new(&[web(2), service("web")], &fleet).profile(ONE_REGION);
    let expected = Step::RequireLabels {
        workload: 0,
        labels: [("region".into(), "x".into())].into(),
    };
    assert!(scenario.room_check("a").unwrap().steps == [expected]);
}

#[test]
fn service_affinity_holds_to_the_region_of_a_cluster_whose_pods_cannot_be_seen() {
    let in_region = |name, cpus, region| cpu_cluster(name, cpus).with("spec.region", region);
    let placed = Scenario::new(&[web(2), service("web")], &[in_region("a", 4, "x")])
        .profile(ONE_REGION)
        .commit();
    let fleet = [
        in_region("a", 4, "x").with("snapshot.ready", "false"),
        in_region("b", 8, "x"),
        in_region("c", 90, "z"),
    ];
    assert_eq!(placed.fleet(&fleet).scaled(5).replicas(), "a=2 b=3");
}
