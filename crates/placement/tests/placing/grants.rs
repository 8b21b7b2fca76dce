//! Tests what a namespace's grant, or the lack of one, lets a policy do.

use serde_json::Value;
use skerry_model::{plan::explanation::Rule, spec::namespace_grant::NamespaceGrant};

use crate::scenario::*;

const TOLERATES_ALL: &str = "clusters: {tolerations: [{operator: Exists}]}";

fn with_grant(mut scenario: Scenario, fields: &str) -> Scenario {
    let grant = yaml("namespace: default").with("", fields);
    scenario.tenancy.grant = Some(serde_json::from_value::<NamespaceGrant>(grant).unwrap());
    scenario
}

fn tainted(name: &str, key: &str, effect: &str) -> Value {
    unlimited_cluster(name).with(
        "spec",
        &format!("taints: [{{key: {key}, effect: {effect}}}]"),
    )
}

#[test]
fn no_policy_reaches_a_cluster_outside_the_grant_and_a_narrower_grant_moves_replicas_out() {
    let fleet = ["a", "b"].map(unlimited_cluster);
    let placed = Scenario::new(&[web(4)], &fleet)
        .policy("fallbacks: [{names: [b]}]")
        .commit();
    assert_eq!(placed.replicas(), "a=2 b=2");

    let narrowed = with_grant(placed, "clusters: {names: [a]}");
    assert_eq!(narrowed.replicas(), "a=4");
    let message = "the grant of namespace default does not include it";
    assert_eq!(
        narrowed.rule_and_message("b"),
        (Rule::Grant, message.into())
    );
}

#[test]
fn a_toleration_counts_only_by_an_admins_word_and_a_grant_binds_an_admin_too() {
    let fleet = [
        unlimited_cluster("a"),
        tainted("b", "gpu", "NoSchedule"),
        tainted("c", "skerry.dev/drained", "NoExecute"),
    ];
    let admins = Scenario::new(&[web(6)], &fleet).policy(TOLERATES_ALL);
    assert_eq!(admins.replicas(), "a=2 b=2 c=2");

    let mut editors = admins.clone();
    editors.tenancy.lacks_approval = true;
    assert_eq!(editors.replicas(), "a=6");
    assert_contains(
        editors.verdict("c").message,
        "no grant lets namespace default tolerate",
    );

    for scenario in [admins, editors] {
        let granted = with_grant(scenario, "tolerations: [{key: gpu, operator: Exists}]");
        assert_eq!(granted.replicas(), "a=3 b=3");
    }
}

#[test]
fn what_is_placed_stays_without_the_right_but_a_later_drain_moves_it() {
    let drained = |name| tainted(name, "skerry.dev/drained", "NoExecute");
    let fleet = [unlimited_cluster("a"), unlimited_cluster("b"), drained("c")];
    let mut scenario = Scenario::new(&[web(6)], &fleet)
        .policy(TOLERATES_ALL)
        .commit();
    scenario.tenancy.lacks_approval = true;
    let scenario = scenario.commit();
    assert_eq!(scenario.replicas(), "a=2 b=2 c=2");
    assert_eq!(scenario.clone().scaled(8).replicas(), "a=3 b=3 c=2");

    let later = scenario.fleet(&[unlimited_cluster("a"), drained("b"), drained("c")]);
    assert_eq!(later.replicas(), "a=4 c=2");
}

#[test]
fn a_revision_with_an_ungranted_priority_class_reaches_no_cluster() {
    let urgent = web(4).with_pod_spec("priorityClassName: urgent");
    let placed = with_grant(Scenario::new(&[web(2)], &[unlimited_cluster("a")]), "{}").commit();
    let refused = placed.manifests(std::slice::from_ref(&urgent));
    assert!(refused.plan().target.is_revision_blocked);
    assert_eq!(refused.replicas(), "a=2");
    assert_contains(
        refused.shortfalls(),
        "names the PriorityClass urgent, which the grant",
    );

    let granted = with_grant(refused.commit(), "priorityClasses: [urgent]");
    assert!(!granted.plan().target.is_revision_blocked);
    assert_eq!(granted.replicas(), "a=4");
}

#[test]
fn an_ungranted_reserve_keeps_no_room_and_says_so() {
    let scenario = Scenario::new(&[web(2)], &["a", "b"].map(unlimited_cluster));
    let target = with_grant(scenario.policy("failover: {reserve: cluster}"), "{}")
        .plan()
        .target;
    assert_eq!(target.reserves, []);
    assert_contains(target.advice, "its failover.reserve has no effect");
}
