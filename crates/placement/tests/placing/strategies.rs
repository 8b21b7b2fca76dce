//! How replicas divide, and what moves them.

use crate::case::*;

fn three(replicas: u32) -> Case {
    Case::new(
        &[web(replicas)],
        &[sized("a", 60), sized("b", 30), sized("c", 10)],
    )
}

#[test]
fn each_strategy_divides_in_its_own_way() {
    let under = |strategy: &str, replicas| {
        three(replicas)
            .policy(&format!("replicas: {{strategy: {strategy}}}"))
            .shares()
    };
    assert_eq!(under("Weighted", 60), "a=25 b=25 c=10");
    assert_eq!(under("Capacity", 20), "a=12 b=6 c=2");
    assert_eq!(under("Packed", 50), "a=50");
    assert_eq!(under("Packed", 80), "a=60 b=20");
    assert_eq!(under("Duplicate", 20), "a=20 b=20");
    assert_eq!(under("Weighted", 101), "a=60 b=30 c=10 +1");
}

#[test]
fn a_min_is_a_floor_and_a_max_a_ceiling() {
    let under = |entries: &[(&str, &str)]| three(12).policy(&prefer("Weighted", entries));
    assert_eq!(
        under(&[("a", "min: 2"), ("b", "min: 0")]).shares(),
        "a=6 b=6"
    );
    assert_eq!(
        under(&[("a", "min: 9"), ("b", "min: 0")]).shares(),
        "a=9 b=3"
    );
    assert_eq!(
        under(&[
            ("a", "weight: 0, min: 1"),
            ("b", "max: 4"),
            ("c", "weight: 1")
        ])
        .shares(),
        "a=1 b=4 c=7"
    );
    assert_eq!(under(&[("a", "max: 5")]).shares(), "a=5 +7");
    assert_says(
        under(&[("a", "max: 5")]).shortfalls(),
        "it is at its max in a",
    );
    assert_says(
        under(&[("a", "min: 0"), ("c", "min: 11")]).shortfalls(),
        "is below its min in c",
    );
}

#[test]
fn a_cluster_that_joins_takes_replicas_only_under_rebalance() {
    let joined = |policy| {
        Case::new(&[web(6)], &["a", "b"].map(roomy))
            .policy(policy)
            .commit()
            .fleet(&["a", "b", "c"].map(roomy))
    };
    assert_eq!(joined("{}").shares(), "a=3 b=3");
    assert_eq!(joined("{}").scaled(8).shares(), "a=3 b=3 c=2");
    assert_eq!(
        joined("replicas: {rebalance: true}").shares(),
        "a=2 b=2 c=2"
    );
    assert_eq!(
        joined("replicas: {strategy: Duplicate}").shares(),
        "a=6 b=6 c=6"
    );
}

#[test]
fn new_weights_divide_afresh_and_equivalent_ones_do_not() {
    let weights = |a: &str, b: &str| prefer("Weighted", &[("a", a), ("b", b)]);
    let case = three(9).policy(&weights("weight: 2", "weight: 1")).commit();
    assert_eq!(
        case.clone()
            .policy(&weights("weight: 20", "weight: 10"))
            .plan()
            .target,
        case.previous
    );
    assert_eq!(
        case.policy(&weights("weight: 1", "weight: 2")).shares(),
        "a=3 b=6"
    );
}

#[test]
fn a_cluster_that_is_down_or_full_keeps_what_it_has() {
    let case = Case::new(&[web(6)], &["a", "b"].map(roomy)).commit();
    for a in [
        roomy("a").with("snapshot.ready", "false"),
        roomy("a").with("snapshot.room", "Unknown"),
        sized("a", 1),
    ] {
        let case = case.clone().fleet(&[a, roomy("b")]);
        assert_eq!(
            [case.shares(), case.scaled(8).shares()],
            ["a=3 b=3", "a=3 b=5"]
        );
    }
}

#[test]
fn what_was_unplaced_is_placed_when_there_is_room() {
    let case = Case::new(&[web(5)], &[sized("a", 2)]).commit();
    assert!(case.plan().needs_room);
    assert_eq!(
        case.fleet(&[sized("a", 2), sized("b", 9)]).shares(),
        "a=2 b=3"
    );
}

#[test]
fn fallbacks_and_elastic_clusters_take_only_what_does_not_fit() {
    let case =
        three(20).policy("{clusters: {names: [c]}, fallbacks: [{names: [b]}, {names: [a]}]}");
    assert_eq!(
        [5, 20, 45].map(|count| case.clone().scaled(count).shares()),
        ["c=5", "b=10 c=10", "a=5 b=30 c=10"]
    );
    assert_eq!(case.commit().scaled(12).shares(), "b=2 c=10");
    let case = Case::new(
        &[web(4)],
        &[sized("a", 4), sized("b", 0).with("spec.elastic", "true")],
    );
    assert_eq!([case.shares(), case.scaled(7).shares()], ["a=4", "a=4 b=3"]);
}

#[test]
fn count_and_spread_come_before_weights() {
    assert_eq!(
        three(70).policy("clusters: {count: {max: 1}}").shares(),
        "a=60 +10"
    );
    let packed = three(4).policy("{clusters: {count: {min: 3}}, replicas: {strategy: Packed}}");
    assert_eq!(packed.plan().target.clusters.len(), 3);
    assert_says(
        packed.scaled(2).shortfalls(),
        "count.min is 3, and it is in 2 clusters",
    );

    let fleet = [("a", "east"), ("b", "east"), ("c", "west")]
        .map(|(name, region)| roomy(name).with("spec.region", region));
    assert_eq!(
        Case::new(&[web(12)], &fleet)
            .policy("clusters: {spread: [{key: region, maxSkew: 0}]}")
            .shares(),
        "a=3 b=3 c=6"
    );
    let short =
        Case::new(&[web(12)], &fleet).policy("clusters: {spread: [{key: region, minGroups: 3}]}");
    assert_eq!(short.shares(), "a=4 b=4 c=4");
    assert_says(short.shortfalls(), "covers 2 of the 3 groups by region");
}

#[test]
fn one_cluster_can_cover_several_zones() {
    let fleet = [
        roomy("a").with("spec.zones", "[p]"),
        roomy("b").with("spec.zones", "[p, q, r]"),
    ];
    assert_eq!(
        Case::new(&[web(3)], &fleet)
            .policy("clusters: {count: {max: 1}, spread: [{key: zone, minGroups: 3}]}")
            .shares(),
        "b=3"
    );
}

#[test]
fn workloads_have_rules_of_their_own() {
    let case = Case::new(&[deployment("cache", 1, 1), web(6)], &["a", "b"].map(roomy));
    assert_eq!(case.plan().target.clusters.len(), 1);
    assert_eq!(
        case.clone()
            .policy("workloads: [{name: cache, replicas: {strategy: Duplicate}}]")
            .shares(),
        "a=1 b=1 | a=3 b=3"
    );
    assert_says(
        case.policy("replicas: {together: false}").shares(),
        "=1 | a=3 b=3",
    );
}

#[test]
fn an_application_with_no_workload_goes_to_every_selected_cluster() {
    let case = Case::new(&[service("web")], &["a", "b", "c"].map(roomy))
        .policy("clusters: {exclude: [b]}");
    assert_eq!(
        Vec::from_iter(case.plan().target.clusters.iter().map(|name| name.as_str())),
        ["a", "c"]
    );
}

#[test]
fn a_workload_that_is_placed_by_itself_reports_its_own_miss_of_count_min() {
    let case = Case::new(
        &[deployment("big", 2, 2), web(2)],
        &[sized("a", 2), sized("b", 4)],
    );
    let case = case.policy("{clusters: {count: {min: 2}}, replicas: {together: false}}");
    assert_eq!(case.shares(), "a=1 b=1 | b=2");
    assert_eq!(
        case.shortfalls(),
        "count.min is 2, and Deployment/web is in 1 cluster"
    );
}

#[test]
fn policy_lines_that_can_have_no_effect_are_doubted() {
    let doubts = |spec: &str| {
        let case = Case::new(&[web(2)], &[]).policy(spec);
        case.policy
            .unwrap()
            .warnings(&case.contents.workloads)
            .join("; ")
    };
    let entry =
        |name: &str| format!("workloads: [{{name: {name}, replicas: {{strategy: Duplicate}}}}]");
    assert_eq!(
        doubts(&entry("wbe")),
        "the policy's entry for wbe matches no workload; did you mean web?"
    );
    assert_eq!(doubts(&entry("web")), "");
    assert_eq!(
        doubts(&entry("database")),
        "",
        "a policy is shared, so this may be another application's"
    );

    let (all, one) = ("{weight: 1}", "{clusters: {names: [a]}, weight: 2}");
    assert_says(
        doubts(&format!("replicas: {{preferences: [{all}, {one}]}}")),
        "preferences[0] matches every cluster",
    );
    assert_eq!(
        doubts(&format!("replicas: {{preferences: [{one}, {all}]}}")),
        ""
    );
}
