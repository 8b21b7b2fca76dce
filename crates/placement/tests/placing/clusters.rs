//! Tests which clusters a policy makes eligible, and which of them are nearest.

use skerry_model::plan::explanation::Rule;

use crate::scenario::*;

#[test]
fn each_rule_excludes_with_its_reason() {
    let eligible_spec = "{provider: aws, region: east, zones: [p, q], networks: [10.1.0.0/16]}";
    let cases = [
        ("names: [b]", "{}", Rule::Names, "not among"),
        ("exclude: [a]", "{}", Rule::Exclude, "excludes"),
        (
            "providers: [aws]",
            "{provider: gcp}",
            Rule::Providers,
            "its provider is gcp",
        ),
        (
            "near: {provider: aws, region: east}",
            "{region: west}",
            Rule::Near,
            "its region is west",
        ),
        (
            "near: {provider: aws, strategy: MinimalDistance}",
            "{provider: gcp}",
            Rule::Providers,
            "gcp",
        ),
        (
            "minZones: 2",
            "{zones: [p]}",
            Rule::MinZones,
            "it has 1 zone",
        ),
        (
            "networks: [10.2.3.0/24]",
            "{networks: [10.2.0.0/16]}",
            Rule::Networks,
            "10.2.0.0/16 overlaps",
        ),
        (
            "tolerations: [{key: team, value: red}]",
            "{taints: [{key: team, value: blue}]}",
            Rule::Taints,
            "team=blue",
        ),
        (
            "",
            "{maxApplications: 7}",
            Rule::MaxApplications,
            "limit of 7",
        ),
    ];
    for (rules, difference, rule, message) in cases {
        let member = |name, spec_changes| {
            unlimited_cluster(name)
                .with("spec", eligible_spec)
                .with("spec", spec_changes)
                .with("snapshot.applications", "7")
        };
        let fleet = [member("a", difference), member("b", "{}")];
        let scenario = Scenario::new(&[web(2)], &fleet).policy(&format!("clusters: {{{rules}}}"));
        assert_eq!(
            (scenario.replicas(), scenario.verdict("a").rule),
            ("b=2".into(), rule)
        );
        assert_contains(scenario.verdict("a").message, message);
    }
}

#[test]
fn a_taints_effect_says_what_happens_to_running_replicas() {
    let tainted = |effect: &str| {
        [
            unlimited_cluster("a")
                .with("spec.taints", &format!("[{{key: old, effect: {effect}}}]")),
            unlimited_cluster("b"),
        ]
    };
    let scenario = Scenario::new(&[web(4)], &["a", "b"].map(unlimited_cluster))
        .commit()
        .scaled(6);
    let under = |effect| scenario.clone().fleet(&tainted(effect)).replicas();
    assert_eq!(under("PreferNoSchedule"), "a=2 b=4");
    assert_eq!(under("NoSchedule"), "a=2 b=4");
    assert_eq!(under("NoExecute"), "b=6");
    assert_eq!(
        scenario
            .fleet(&tainted("NoExecute"))
            .policy("clusters: {tolerations: [{operator: Exists}]}")
            .replicas(),
        "a=3 b=3"
    );
}

#[test]
fn a_cluster_must_serve_every_kind_unless_the_application_brings_it() {
    let serves = |version: &str, kind: &str| {
        yaml(&format!(
            "{{apiVersion: v1, kind: APIResourceList, groupVersion: {version}, \
             resources: [{{kind: {kind}}}]}}"
        ))
    };
    let basics = || {
        vec![
            serves("apps/v1", "Deployment"),
            serves("apiextensions.k8s.io/v1", "CustomResourceDefinition"),
        ]
    };
    let fleet = [
        cluster("a", basics()),
        cluster(
            "b",
            basics()
                .into_iter()
                .chain([serves("example.com/v1", "Widget")]),
        ),
    ];
    let widget = yaml("{apiVersion: example.com/v1, kind: Widget, metadata: {name: w}}");
    let scenario = Scenario::new(&[web(2), widget.clone()], &fleet);
    assert_eq!(
        (scenario.replicas(), scenario.verdict("a").rule),
        ("b=2".into(), Rule::Kinds)
    );
    let definition = yaml(
        "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, \
         metadata: {name: widgets.example.com}}",
    );
    let definition = definition.with(
        "spec",
        "{group: example.com, scope: Namespaced, \
        names: {kind: Widget, plural: widgets}, versions: [{name: v1, served: true, \
        storage: true}]}",
    );
    assert_eq!(
        scenario.manifests(&[web(2), widget, definition]).replicas(),
        "a=1 b=1"
    );
}

/// Returns four clusters of 4 CPUs, which differ in provider, region and number of applications.
fn regional_fleet() -> Vec<serde_json::Value> {
    let member = |name: &str, provider: &str, region: &str, applications: u32| {
        cpu_cluster(name, 4)
            .with(
                "spec",
                &format!("{{provider: {provider}, region: {region}}}"),
            )
            .with("snapshot.applications", &applications.to_string())
    };
    vec![
        member("a", "aws", "eu-west-2", 5),
        member("b", "aws", "us-east-1", 3),
        member("c", "gcp", "eu-west-1", 1),
        member("d", "aws", "eu-west-3", 4),
    ]
}

#[test]
fn the_nearest_wins_and_then_the_least_loaded() {
    let near = |more: &str| {
        format!(
            "clusters: {{near: {{provider: aws, region: eu-west-1, strategy: MinimalDistance}}, \
             {more}}}"
        )
    };
    let scenario = Scenario::new(&[web(1)], &regional_fleet()).policy(&near(""));
    assert_eq!(scenario.replicas(), "d=1");
    assert_contains(scenario.verdict("d").message, "distance 2 by the spelling");
    assert_eq!(scenario.clone().scaled(9).replicas(), "a=4 b=1 d=4");
    assert_eq!(
        scenario
            .clone()
            .policy(&near("providers: ['*']"))
            .replicas(),
        "c=1"
    );

    let table = yaml("{kind: RegionDistances, spec: {eu-west-1: {us-east-1: 10, eu-west-2: 20}}}");
    let scenario = scenario.fleet(&[regional_fleet(), vec![table]].concat());
    assert_eq!(scenario.replicas(), "b=1");
    assert_contains(scenario.verdict("b").message, "distance 10 in the table");
}

#[test]
fn the_selector_strategy_ignores_distance() {
    let policy = "clusters: {near: {provider: aws, region: eu-west-2, strategy: Selector}}";
    let mut fleet = regional_fleet();
    assert_eq!(
        Scenario::new(&[web(1)], &fleet).policy(policy).replicas(),
        "b=1"
    );
    fleet[0]["snapshot"]["applications"] = 3.into();
    assert_eq!(
        Scenario::new(&[web(1)], &fleet).policy(policy).replicas(),
        "a=1"
    );
}
