//! Tests how each strategy divides replicas among clusters, and which changes move them.

use crate::scenario::*;

/// Returns `web` on the clusters a, b and c, which have 60, 30 and 10 CPUs.
fn web_on_three_clusters(replicas: u32) -> Scenario {
    Scenario::new(
        &[web(replicas)],
        &[
            cpu_cluster("a", 60),
            cpu_cluster("b", 30),
            cpu_cluster("c", 10),
        ],
    )
}

#[test]
fn each_strategy_divides_in_its_own_way() {
    let under = |strategy: &str, replicas| {
        web_on_three_clusters(replicas)
            .policy(&format!("replicas: {{strategy: {strategy}}}"))
            .replicas()
    };
    assert_eq!(under("Weighted", 60), "a=25 b=25 c=10");
    assert_eq!(under("Capacity", 20), "a=12 b=6 c=2");
    assert_eq!(under("Packed", 50), "a=50");
    assert_eq!(under("Packed", 80), "a=60 b=20");
    assert_eq!(under("Duplicate", 20), "a=20 b=20");
    assert_eq!(under("Weighted", 101), "a=60 b=30 c=10 +1");
}

#[test]
fn a_min_is_a_lower_bound_and_a_max_an_upper_bound() {
    let under = |entries: &[(&str, &str)]| {
        web_on_three_clusters(12).policy(&preferences_policy("Weighted", entries))
    };
    assert_eq!(
        under(&[("a", "min: 2"), ("b", "min: 0")]).replicas(),
        "a=6 b=6"
    );
    assert_eq!(
        under(&[("a", "min: 9"), ("b", "min: 0")]).replicas(),
        "a=9 b=3"
    );
    assert_eq!(
        under(&[
            ("a", "weight: 0, min: 1"),
            ("b", "max: 4"),
            ("c", "weight: 1")
        ])
        .replicas(),
        "a=1 b=4 c=7"
    );
    assert_eq!(under(&[("a", "max: 5")]).replicas(), "a=5 +7");
    assert_contains(
        under(&[("a", "max: 5")]).shortfalls(),
        "it is at its max in a",
    );
    assert_contains(
        under(&[("a", "min: 0"), ("c", "min: 11")]).shortfalls(),
        "is below its min in c",
    );
}

#[test]
fn a_cluster_that_joins_takes_replicas_only_under_rebalance() {
    let joined = |policy| {
        Scenario::new(&[web(6)], &["a", "b"].map(unlimited_cluster))
            .policy(policy)
            .commit()
            .fleet(&["a", "b", "c"].map(unlimited_cluster))
    };
    assert_eq!(joined("{}").replicas(), "a=3 b=3");
    assert_eq!(joined("{}").scaled(8).replicas(), "a=3 b=3 c=2");
    assert_eq!(
        joined("replicas: {rebalance: true}").replicas(),
        "a=2 b=2 c=2"
    );
    assert_eq!(
        joined("replicas: {strategy: Duplicate}").replicas(),
        "a=6 b=6 c=6"
    );
}

#[test]
fn new_weights_divide_afresh_and_equivalent_ones_do_not() {
    let weights = |a: &str, b: &str| preferences_policy("Weighted", &[("a", a), ("b", b)]);
    let scenario = web_on_three_clusters(9)
        .policy(&weights("weight: 2", "weight: 1"))
        .commit();
    assert_eq!(
        scenario
            .clone()
            .policy(&weights("weight: 20", "weight: 10"))
            .plan()
            .target,
        scenario.previous
    );
    assert_eq!(
        scenario
            .policy(&weights("weight: 1", "weight: 2"))
            .replicas(),
        "a=3 b=6"
    );
}

#[test]
fn a_cluster_that_is_down_or_full_keeps_what_it_has() {
    let scenario = Scenario::new(&[web(6)], &["a", "b"].map(unlimited_cluster)).commit();
    for a in [
        unlimited_cluster("a").with("snapshot.ready", "false"),
        unlimited_cluster("a").with("snapshot.room", "Unknown"),
        cpu_cluster("a", 1),
    ] {
        let scenario = scenario.clone().fleet(&[a, unlimited_cluster("b")]);
        assert_eq!(
            [scenario.replicas(), scenario.scaled(8).replicas()],
            ["a=3 b=3", "a=3 b=5"]
        );
    }
}

#[test]
fn what_was_unplaced_is_placed_when_there_is_room() {
    let scenario = Scenario::new(&[web(5)], &[cpu_cluster("a", 2)]).commit();
    assert!(scenario.plan().needs_room);
    assert_eq!(
        scenario
            .fleet(&[cpu_cluster("a", 2), cpu_cluster("b", 9)])
            .replicas(),
        "a=2 b=3"
    );
}

#[test]
fn fallbacks_and_elastic_clusters_take_only_what_does_not_fit() {
    let scenario = web_on_three_clusters(20)
        .policy("{clusters: {names: [c]}, fallbacks: [{names: [b]}, {names: [a]}]}");
    assert_eq!(
        [5, 20, 45].map(|count| scenario.clone().scaled(count).replicas()),
        ["c=5", "b=10 c=10", "a=5 b=30 c=10"]
    );
    assert_eq!(scenario.commit().scaled(12).replicas(), "b=2 c=10");
    let scenario = Scenario::new(
        &[web(4)],
        &[
            cpu_cluster("a", 4),
            cpu_cluster("b", 0).with("spec.elastic", "true"),
        ],
    );
    assert_eq!(
        [scenario.replicas(), scenario.scaled(7).replicas()],
        ["a=4", "a=4 b=3"]
    );
}

#[test]
fn count_and_spread_come_before_weights() {
    assert_eq!(
        web_on_three_clusters(70)
            .policy("clusters: {count: {max: 1}}")
            .replicas(),
        "a=60 +10"
    );
    let packed = web_on_three_clusters(4)
        .policy("{clusters: {count: {min: 3}}, replicas: {strategy: Packed}}");
    assert_eq!(packed.plan().target.clusters.len(), 3);
    assert_contains(
        packed.scaled(2).shortfalls(),
        "count.min is 3, and it is in 2 clusters",
    );

    let fleet = [("a", "east"), ("b", "east"), ("c", "west")]
        .map(|(name, region)| unlimited_cluster(name).with("spec.region", region));
    assert_eq!(
        Scenario::new(&[web(12)], &fleet)
            .policy("clusters: {spread: [{key: region, maxSkew: 0}]}")
            .replicas(),
        "a=3 b=3 c=6"
    );
    let short = Scenario::new(&[web(12)], &fleet)
        .policy("clusters: {spread: [{key: region, minGroups: 3}]}");
    assert_eq!(short.replicas(), "a=4 b=4 c=4");
    assert_contains(short.shortfalls(), "covers 2 of the 3 groups by region");
}

#[test]
fn one_cluster_can_cover_several_zones() {
    let fleet = [
        unlimited_cluster("a").with("spec.zones", "[p]"),
        unlimited_cluster("b").with("spec.zones", "[p, q, r]"),
    ];
    assert_eq!(
        Scenario::new(&[web(3)], &fleet)
            .policy("clusters: {count: {max: 1}, spread: [{key: zone, minGroups: 3}]}")
            .replicas(),
        "b=3"
    );
}

#[test]
fn workloads_have_rules_of_their_own() {
    let scenario = Scenario::new(
        &[deployment("cache", 1, 1), web(6)],
        &["a", "b"].map(unlimited_cluster),
    );
    assert_eq!(scenario.plan().target.clusters.len(), 1);
    assert_eq!(
        scenario
            .clone()
            .policy("workloads: [{name: cache, replicas: {strategy: Duplicate}}]")
            .replicas(),
        "a=1 b=1 | a=3 b=3"
    );
    assert_contains(
        scenario.policy("replicas: {together: false}").replicas(),
        "=1 | a=3 b=3",
    );
}

#[test]
fn an_application_with_no_workload_goes_to_every_selected_cluster() {
    let scenario = Scenario::new(&[service("web")], &["a", "b", "c"].map(unlimited_cluster))
        .policy("clusters: {exclude: [b]}");
    let target = scenario.plan().target;
    let clusters: Vec<&str> = target.clusters.iter().map(|name| name.as_str()).collect();
    assert_eq!(clusters, ["a", "c"]);
}

#[test]
fn a_workload_that_is_placed_by_itself_reports_its_own_miss_of_count_min() {
    let scenario = Scenario::new(
        &[deployment("big", 2, 2), web(2)],
        &[cpu_cluster("a", 2), cpu_cluster("b", 4)],
    );
    let scenario = scenario.policy("{clusters: {count: {min: 2}}, replicas: {together: false}}");
    assert_eq!(scenario.replicas(), "a=1 b=1 | b=2");
    assert_eq!(
        scenario.shortfalls(),
        "count.min is 2, and Deployment/web is in 1 cluster"
    );
}

#[test]
fn policy_lines_that_can_have_no_effect_get_a_warning() {
    let warnings = |spec: &str| {
        let scenario = Scenario::new(&[web(2)], &[]).policy(spec);
        scenario
            .policy
            .unwrap()
            .warnings(&scenario.contents.workloads)
            .join("; ")
    };
    let entry =
        |name: &str| format!("workloads: [{{name: {name}, replicas: {{strategy: Duplicate}}}}]");
    assert_eq!(
        warnings(&entry("wbe")),
        "the policy's entry for wbe matches no workload; did you mean web?"
    );
    assert_eq!(warnings(&entry("web")), "");
    assert_eq!(
        warnings(&entry("database")),
        "",
        "a policy is shared, so this may be another application's"
    );

    let all = "{weight: 1}";
    let one = "{clusters: {names: [a]}, weight: 2}";
    assert_contains(
        warnings(&format!("replicas: {{preferences: [{all}, {one}]}}")),
        "preferences[0] matches every cluster",
    );
    assert_eq!(
        warnings(&format!("replicas: {{preferences: [{one}, {all}]}}")),
        ""
    );
}
