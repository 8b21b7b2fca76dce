//! Imports Karmada's policies, and compares the result with what Karmada defines.

use serde_json::{Value, json};

use super::{import, karmada, lines, web};
use crate::harness::{manifests::*, *};

#[test]
fn karmadas_placements_give_the_counts_that_karmada_defines() {
    let field = |key: &str, operator: &str, values: &str| {
        format!(
            "clusterAffinity: {{fieldSelector: {{matchExpressions: [{{key: {key}, operator: {operator}, values: [{values}]}}]}}}}"
        )
    };
    let divided =
        |rest: &str| format!("replicaScheduling: {{replicaSchedulingType: Divided, {rest}}}");
    let weights = |list: &str| {
        divided(&format!(
            "replicaDivisionPreference: Weighted, weightPreference: {{staticWeightList: [{list}]}}"
        ))
    };
    let packed = divided("replicaDivisionPreference: Aggregated");
    let dynamic = divided("weightPreference: {dynamicWeight: AvailableReplicas}");
    let to = |name: &str, weight: u32| {
        format!("{{targetCluster: {{clusterNames: [{name}]}}, weight: {weight}}}")
    };
    let tiers = "clusterAffinities: [{affinityName: first, clusterNames: [c], overflowAffinities: [{affinityName: second, clusterNames: [b]}]}]";
    let groups = |first: &str| {
        format!(
            "clusterAffinities: [{{affinityName: first, {first}}}, {{affinityName: second, clusterNames: [b]}}]"
        )
    };
    let spread = |rules: &str| format!("spreadConstraints: [{rules}]");
    for (placement, replicas, expected) in [
        (String::new(), 2, "a=2 b=2 c=2"),
        ("replicaScheduling: {replicaSchedulingType: Duplicated}".into(), 2, "a=2 b=2 c=2"),
        ("clusterTolerations: [{key: spot, operator: Exists}]".into(), 2, "a=2 b=2 c=2 d=2"),
        ("clusterAffinity: {clusterNames: [a, b], exclude: [b]}".into(), 2, "a=2"),
        (
            "clusterAffinity: {labelSelector: {matchLabels: {env: test}}}, clusterTolerations: [{operator: Exists}]"
                .into(),
            2,
            "d=2",
        ),
        (field("provider", "In", "gcp"), 2, "c=2"),
        (field("region", "NotIn", "us"), 2, "a=2 b=2"),
        (field("zone", "In", "eu-b, us-a"), 2, "b=2 c=2"),
        (groups("clusterNames: [c]"), 2, "c=2"),
        (groups("clusterNames: [b, gone], exclude: [b]"), 2, "b=2"),
        (format!("{tiers}, {dynamic}"), 8, "c=8"),
        (format!("{tiers}, {dynamic}"), 14, "b=4 c=10"),
        (divided("replicaDivisionPreference: Weighted"), 6, "a=2 b=2 c=2"),
        (weights(&[to("a", 170), to("b", 110), to("c", 60)].join(",")), 5, "a=2 b=2 c=1"),
        (weights(&[to("a, b", 1), to("b", 3)].join(",")), 8, "a=2 b=6"),
        (weights("{targetCluster: {exclude: [a]}, weight: 1}"), 4, "b=2 c=2"),
        (
            format!("{}, {}", weights(&to("a, b, c", 1)), spread("{spreadByField: cluster, maxGroups: 1}")),
            3,
            "a=1 b=1 c=1",
        ),
        (dynamic.clone(), 12, "a=6 b=4 c=2"),
        (packed.clone(), 25, "a=25"),
        (packed.clone(), 45, "a=30 b=15"),
        (format!("{dynamic}, {}", spread("{spreadByField: cluster, minGroups: 2, maxGroups: 2}")), 45, "a=27 b=18"),
        (
            format!(
                "{dynamic}, {}",
                spread("{spreadByField: region, minGroups: 2, maxGroups: 2}, {spreadByField: cluster, maxGroups: 2}")
            ),
            36,
            "a=27 c=9",
        ),
        (
            format!(
                "{dynamic}, clusterTolerations: [{{operator: Exists}}], {}",
                spread("{spreadByLabel: env, minGroups: 2}, {maxGroups: 2}")
            ),
            63,
            "a=27 d=36",
        ),
    ] {
        let policy = karmada("PropagationPolicy", "web", &format!("placement: {{{placement}}}"));
        assert_eq!(import("placements", &[web(replicas), policy]).placed("web"), expected, "{placement}");
    }
}

#[test]
fn karmadas_overriders_give_the_manifests_that_karmada_defines() {
    let container =
        json!({"name": "main", "image": "nginx:1", "command": ["run", "--debug"], "args": ["-v"]});
    let metadata = json!({"name": "web", "labels": {"tier": "web", "old": "1", "karmada.io/managed": "true"}, "annotations": {"conf": r#"{"port":1}"#}});
    let workload = with(
        with(web(2), "spec.template.spec.containers.0", container),
        "metadata",
        metadata,
    );
    let rules = "overrideRules:
  - targetCluster: {fieldSelector: {matchExpressions: [{key: region, operator: In, values: [eu]}]}}
    overriders:
      imageOverrider: [{component: Registry, operator: replace, value: eu.example}]
      commandOverrider: [{containerName: main, operator: remove, value: [--debug]}]
      labelsOverrider: [{operator: replace, value: {tier: eu, absent: x}}, {operator: remove, value: {old: ''}}]
  - targetCluster: {clusterNames: [b, c]}
    overriders:
      imageOverrider: [{component: Tag, operator: add, value: -slim}]
      argsOverrider: [{containerName: main, operator: add, value: ['${cluster.name}']}]
      annotationsOverrider: [{operator: add, value: {example.com/note: here}}]
      fieldOverrider: [{fieldPath: /metadata/annotations/conf, json: [{subPath: /port, operator: replace, value: 2}]}]
      plaintext: [{path: /spec/replicas, operator: replace, value: 5}, {path: /spec/minReadySeconds, operator: add, value: 9}]";
    let earlier = "overrideRules: [{overriders: {argsOverrider: [{containerName: main, operator: add, value: [all]}]}}]";
    let policies = [
        karmada("PropagationPolicy", "web", "{}"),
        karmada("OverridePolicy", "a", rules),
        karmada("ClusterOverridePolicy", "z", earlier),
    ];
    let imported = import("overriders", &[&[workload], &policies[..]].concat());

    let rendered = imported.rendered("web");
    let each = |pointer: &str| {
        rendered
            .iter()
            .map(|manifest| manifest.pointer(pointer).cloned().unwrap_or_default())
            .collect::<Value>()
    };
    let of_container = |field: &str| each(&format!("/spec/template/spec/containers/0/{field}"));
    assert_eq!(
        of_container("image"),
        json!([
            "eu.example/nginx:1",
            "eu.example/nginx:1-slim",
            "nginx:1-slim",
            "nginx:1"
        ])
    );
    assert_eq!(
        of_container("command"),
        json!([["run"], ["run"], ["run", "--debug"], ["run", "--debug"]])
    );
    let plain = json!(["-v", "all"]);
    let more = json!(["-v", "all", "${cluster.name}"]);
    assert_eq!(of_container("args"), json!([plain, more, more, plain]));
    let eu = json!({"tier": "eu"});
    let rest = json!({"tier": "web", "old": "1"});
    assert_eq!(each("/metadata/labels"), json!([eu, eu, rest, rest]));
    let plain = json!({"conf": r#"{"port":1}"#});
    let more = json!({"conf": r#"{"port":2}"#, "example.com/note": "here"});
    assert_eq!(
        each("/metadata/annotations"),
        json!([plain, more, more, plain])
    );
    assert_eq!(each("/spec/minReadySeconds"), json!([null, 9, 9, null]));
    assert_eq!(imported.placed("web"), "a=2 b=5 c=5");
    assert_says(
        imported.warnings(),
        "the override holds all of /spec/template/spec/containers/0/image",
    );
}

#[test]
fn what_karmada_does_with_pods_digests_added_containers_and_autoscalers_is_kept_or_named() {
    let pod = object(
        "v1",
        "Pod",
        "web",
        web(1)["spec"]["template"]["spec"].clone(),
    );
    let divided = |kinds: &str| {
        karmada(
            "PropagationPolicy",
            "web",
            &format!("{{resourceSelectors: [{kinds}], placement: {{replicaScheduling: {{}}}}}}"),
        )
    };
    assert_eq!(
        import("odd", &[pod, divided("{apiVersion: v1, kind: Pod}")])
            .placed("web")
            .matches('=')
            .count(),
        1
    );

    let rules = "overrideRules:
  - overriders:
      imageOverrider: [{component: Registry, operator: replace, value: eu.example}]
      plaintext: [{path: /spec/template/spec/containers/-, operator: add, value: {name: side, image: side}}]
  - overriders: {argsOverrider: [{containerName: side, operator: add, value: [x]}]}";
    let imported = import(
        "odd",
        &[
            image(web(1), "nginx:1@sha256:abc"),
            budget("maxUnavailable", 1),
            divided(
                "{apiVersion: apps/v1, kind: Deployment}, {apiVersion: policy/v1, kind: PodDisruptionBudget}",
            ),
            karmada("OverridePolicy", "web", rules),
        ],
    );
    assert_eq!(
        imported.rendered("web")[0]["spec"]["template"]["spec"]["containers"][0]["image"],
        "eu.example/nginx:1"
    );
    assert_says(
        imported.warnings(),
        "argsOverrider[0]: for Deployment/web, not carried over",
    );
    assert_says(
        imported.warnings(),
        "the numbers in PodDisruptionBudget/web held in each cluster",
    );
}

#[test]
fn each_object_goes_to_the_policy_that_karmada_would_give_it_and_what_is_lost_is_named() {
    let volumes = json!([{"name": "v", "configMap": {"name": "settings"}}]);
    let database = with(
        with(deployment("db", 3), "kind", "StatefulSet"),
        "spec.serviceName",
        "db",
    );
    let lossy = "{resourceSelectors: [{apiVersion: apps/v1, kind: Deployment, name: web}], propagateDeps: true, activationPreference: Lazy,
        conflictResolution: Overwrite, preserveResourcesOnDeletion: true, suspension: {dispatchingOnClusters: {clusterNames: [b]}},
        failover: {application: {decisionConditions: {tolerationSeconds: 60}, statePreservation: {rules: []}}},
        placement: {workloadAffinity: {}, clusterAffinity: {clusterName: [a]},
          clusterTolerations: [{key: cluster.karmada.io/unreachable, operator: Exists, tolerationSeconds: 90}]}}";
    let every = "resourceSelectors: [{apiVersion: apps/v1, kind: Deployment}, {apiVersion: apps/v1, kind: StatefulSet}]";
    let rename = "overrideRules: [{overriders: {plaintext: [{path: /metadata/name, operator: replace, value: x}]}}]";
    let imported = import(
        "claims",
        &[
            with(web(1), "spec.template.spec.volumes", volumes),
            database,
            config_map("settings", "1"),
            config_map("stray", "1"),
            config_map("kube-root-ca.crt", "1"),
            karmada("PropagationPolicy", "all", every),
            karmada("PropagationPolicy", "exact", lossy),
            karmada("OverridePolicy", "rename", rename),
        ],
    );

    let names = |app| {
        imported
            .read(app, "manifests")
            .iter()
            .map(|manifest| manifest["metadata"]["name"].clone())
            .collect::<Vec<_>>()
    };
    assert_eq!(
        [names("all"), names("exact")],
        [vec!["db"], vec!["web", "settings"]]
    );
    assert_eq!(imported.placed("all"), "a=3 b=3 c=3");
    assert_eq!(
        imported.read("all", "policy")[0]["spec"]["failover"],
        json!({"enabled": false})
    );
    assert_eq!(
        imported.read("exact", "policy")[0]["spec"]["failover"],
        json!({"after": "90s", "unhealthyAfter": "60s"})
    );
    let commands = [
        "skerry apply exact -n default -f out/default/exact --adopt",
        "skerry pause exact -n default --cluster b",
    ];
    assert_eq!(
        imported.printed["applications"][1]["commands"],
        json!(commands)
    );
    let lost = [
        "ConfigMap/stray: left out",
        "PropagationPolicy/exact: spec.activationPreference: not carried over",
        "spec.failover.application.statePreservation: not carried over",
        "spec.placement.clusterAffinity.clusterName: not carried over",
        "spec.placement.workloadAffinity: not carried over",
        "spec.failover: replicas now leave a lost cluster",
        "spec.suspension: it is adopted before it can be paused",
        "spec.preserveResourcesOnDeletion: no policy holds this; delete it with --orphan",
        "OverridePolicy/rename: spec.overrideRules[0].overriders.plaintext[0]: not carried over",
    ];
    for warning in &lost {
        assert_says(imported.warnings(), warning);
    }
    assert_eq!(imported.warnings().lines().count(), lost.len());

    let again = |flags: &str, objects: &[Value]| {
        finish(
            program()
                .current_dir(&imported.home)
                .args(format!("import -f - {flags}").split(' ')),
            &lines(objects),
        )
        .unwrap_err()
    };
    let objects = [
        web(1),
        karmada("PropagationPolicy", "web", "activationPreference: Lazy"),
    ];
    assert_says(again("--out out", &objects), "out has other files");
    assert_says(
        again("--out new --strict", &objects),
        "1 thing could not be carried over",
    );
    assert_says(
        again(
            "--out new",
            &[karmada("PropagationPolicy", "web", "priority: high")],
        ),
        "PropagationPolicy/web: spec.priority: invalid type",
    );
    assert!(!imported.home.join("new").exists());
}
