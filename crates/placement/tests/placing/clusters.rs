//! Which clusters are eligible, and which are nearest.

use skerry_model::explanation::Rule;

use crate::case::*;

#[test]
fn each_rule_excludes_with_its_reason() {
    let good = "{provider: aws, region: east, zones: [p, q], networks: [10.1.0.0/16]}";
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
    for (rules, difference, rule, words) in cases {
        let fleet = |a| {
            [("a", a), ("b", "{}")].map(|(name, spec)| {
                roomy(name)
                    .with("spec", good)
                    .with("spec", spec)
                    .with("snapshot.applications", "7")
            })
        };
        let case =
            Case::new(&[web(2)], &fleet(difference)).policy(&format!("clusters: {{{rules}}}"));
        assert_eq!((case.shares(), case.why("a").0), ("b=2".into(), rule));
        assert_says(case.why("a").1, words);
    }
}

#[test]
fn a_taints_effect_says_what_happens_to_running_replicas() {
    let tainted = |effect: &str| {
        [
            roomy("a").with("spec.taints", &format!("[{{key: old, effect: {effect}}}]")),
            roomy("b"),
        ]
    };
    let case = Case::new(&[web(4)], &["a", "b"].map(roomy))
        .commit()
        .scaled(6);
    assert_eq!(
        ["PreferNoSchedule", "NoSchedule", "NoExecute"]
            .map(|it| case.clone().fleet(&tainted(it)).shares()),
        ["a=2 b=4", "a=2 b=4", "b=6"]
    );
    assert_eq!(
        case.fleet(&tainted("NoExecute"))
            .policy("clusters: {tolerations: [{operator: Exists}]}")
            .shares(),
        "a=3 b=3"
    );
}

#[test]
fn a_cluster_must_serve_every_kind_unless_the_application_brings_it() {
    let serves = |version: &str, kind: &str| {
        yaml(&format!(
            "{{apiVersion: v1, kind: APIResourceList, groupVersion: {version}, resources: [{{kind: {kind}}}]}}"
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
    let case = Case::new(&[web(2), widget.clone()], &fleet);
    assert_eq!(
        (case.shares(), case.why("a").0),
        ("b=2".into(), Rule::Kinds)
    );
    let definition = yaml(
        "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.example.com}}",
    );
    let definition = definition.with("spec", "{group: example.com, scope: Namespaced, names: {kind: Widget, plural: widgets}, versions: [{name: v1, served: true, storage: true}]}");
    assert_eq!(
        case.manifests(&[web(2), widget, definition]).shares(),
        "a=1 b=1"
    );
}

fn regional() -> Vec<serde_json::Value> {
    let places = [
        ("a", "aws", "eu-west-2", 5),
        ("b", "aws", "us-east-1", 3),
        ("c", "gcp", "eu-west-1", 1),
        ("d", "aws", "eu-west-3", 4),
    ];
    let each = |(name, provider, region, load): (_, _, _, u32)| {
        sized(name, 4)
            .with(
                "spec",
                &format!("{{provider: {provider}, region: {region}}}"),
            )
            .with("snapshot.applications", &load.to_string())
    };
    places.map(each).into()
}

#[test]
fn the_nearest_wins_and_then_the_least_loaded() {
    let near = |more: &str| {
        format!(
            "clusters: {{near: {{provider: aws, region: eu-west-1, strategy: MinimalDistance}}, {more}}}"
        )
    };
    let case = Case::new(&[web(1)], &regional()).policy(&near(""));
    assert_eq!(case.shares(), "d=1");
    assert_says(case.why("d").1, "distance 2 by the spelling");
    assert_eq!(case.clone().scaled(9).shares(), "a=4 b=1 d=4");
    assert_eq!(
        case.clone().policy(&near("providers: ['*']")).shares(),
        "c=1"
    );

    let table = yaml("{kind: RegionDistances, spec: {eu-west-1: {us-east-1: 10, eu-west-2: 20}}}");
    let case = case.fleet(&[regional(), vec![table]].concat());
    assert_eq!(case.shares(), "b=1");
    assert_says(case.why("b").1, "distance 10 in the table");
}

#[test]
fn the_selector_strategy_ignores_distance() {
    let policy = "clusters: {near: {provider: aws, region: eu-west-2, strategy: Selector}}";
    let mut fleet = regional();
    assert_eq!(Case::new(&[web(1)], &fleet).policy(policy).shares(), "b=1");
    fleet[0]["snapshot"]["applications"] = 3.into();
    assert_eq!(Case::new(&[web(1)], &fleet).policy(policy).shares(), "a=1");
}
