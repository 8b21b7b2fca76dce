//! Tests of the planner's explanations, previews and settings.

use std::fs;

use serde_json::{Value, json};

use crate::harness::{manifests::*, *};

#[test]
fn every_cluster_has_its_reason_now_and_in_the_past() {
    let skerry = Skerry::start("why", &[]);
    skerry.join("a", "--label env=prod");
    skerry.join("b", "--label env=prod --taints held:NoSchedule");
    skerry.join("c", "");
    let rules =
        json!({"clusters": {"selector": {"matchLabels": {"env": "prod"}}, "exclude": ["cc"]}});
    let said = skerry.apply("web", &[deployment("web", 2), policy(rules)]);
    assert_says(
        said,
        "cluster cc, which is not in the fleet; the nearest name is c",
    );
    let first = [
        "it gets 2 replicas",
        "its taint held:NoSchedule is not tolerated",
        "its labels do not match",
    ];
    for reason in first {
        assert_says(skerry.ok("explain web"), reason);
    }
    assert_says(
        skerry.ok("explain web --cluster a"),
        "LeastRequestedPriority scores",
    );

    skerry.apply("web", &[only(&["c"])]);
    assert_says(
        skerry.ok("explain web --cluster a"),
        "it is not among the policy's names",
    );
    for reason in first {
        assert_says(skerry.ok("explain web --decision 1"), reason);
    }
    assert_says(
        skerry.run("explain web --decision 9", "").unwrap_err(),
        "decision 9",
    );
}

#[test]
fn a_preview_stores_nothing_and_is_the_same_live_offline_and_applied() {
    let skerry = Skerry::start("preview", &["a", "b"]);
    let web = [deployment("web", 9), two_to_one()];
    let live = skerry.plan("web", &web);
    assert_eq!(live["workloads"][0]["replicas"], json!({"a": 6, "b": 3}));
    assert_eq!(
        [skerry.ok("get applications"), skerry.ok("get policies")],
        ["no applications\n", "no policies\n"]
    );

    skerry.apply("web", &web);
    assert_eq!(skerry.target("web"), live["workloads"][0]["replicas"]);
    let export = skerry.ok("fleet export");
    let token = fs::read_to_string(
        skerry
            .member("a")
            .cluster
            .kubeconfig
            .with_extension("tokens"),
    )
    .unwrap();
    assert!(!export.contains(token.split(',').next().unwrap()));
    fs::write(skerry.home.join("fleet.yaml"), export).unwrap();
    fs::write(
        skerry.home.join("now.json"),
        skerry.json("plan web").to_string(),
    )
    .unwrap();

    let more = [deployment("web", 12), two_to_one()];
    let offline = skerry.plan("web --fleet fleet.yaml --current now.json", &more);
    assert_eq!(offline["workloads"], skerry.plan("web", &more)["workloads"]);
    assert_eq!(offline["workloads"][0]["replicas"], json!({"a": 8, "b": 4}));
}

#[test]
fn a_stored_profile_acts_on_what_is_in_the_members() {
    let skerry = Skerry::start("profile", &["a", "b"]);
    let spec = json!({"selector": {"tier": "front"}, "ports": [{"port": 80}]});
    let service =
        json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "front"}, "spec": spec});
    let front = |name: &str| {
        with(
            deployment(name, 1),
            "spec.template.metadata.labels.tier",
            "front",
        )
    };
    skerry.member("b").create(&[service, front("old")]);
    skerry.member("b").kubectl("rollout status deployment/old");
    for name in ["a", "b"] {
        skerry.ok(&format!("cluster update {name} --region in-{name}"));
    }

    let web = [
        with(front("web"), "spec.replicas", 2),
        policy(json!({"profile": "near"})),
    ];
    assert_says(
        skerry.try_apply("web", &web).unwrap_err(),
        "there is no profile near",
    );
    let misspelt = skerry
        .run(
            "profile apply near -f -",
            "predicates: [{name: PodFitsResource}]",
        )
        .unwrap_err();
    assert_says(
        misspelt,
        "predicates[0].name: unknown rule \"PodFitsResource\"; did you mean",
    );
    skerry
        .run(
            "profile apply near -f -",
            "predicates: [{name: PodFitsResources}]",
        )
        .unwrap();
    assert_eq!(skerry.plan("web", &web)["clusters"], json!(["a", "b"]));
    skerry
        .run(
            "profile apply near -f -",
            "predicates: [{name: One, argument: {serviceAffinity: {labels: [region]}}}]",
        )
        .unwrap();
    skerry.apply("web", &web);
    assert_eq!(skerry.target("web"), json!({"b": 2}));
    assert_says(
        skerry.run("profile delete near", "").unwrap_err(),
        "profile/rules",
    );
}

#[test]
fn the_operators_distances_override_the_names_of_regions() {
    let skerry = Skerry::start("distances", &[]);
    skerry.join("a", "--region eu-west-2");
    skerry.join("b", "--region us-east-1");
    let near =
        json!({"clusters": {"near": {"region": "eu-west-1", "strategy": "MinimalDistance"}}});
    let web = [deployment("web", 4), policy(near)];
    assert_eq!(skerry.plan("web", &web)["clusters"], json!(["a"]));
    skerry
        .run(
            "distances apply -f -",
            "{kind: RegionDistances, spec: {eu-west-1: {eu-west-2: 9, us-east-1: 1}}}",
        )
        .unwrap();
    skerry.apply("web", &web);
    assert_eq!(skerry.target("web"), json!({"b": 4}));
}

#[test]
fn federations_annotation_and_preference_work_as_policies() {
    let skerry = Skerry::start("federated", &["a", "b"]);
    let clusters = json!({"a": {"weight": 1, "maxReplicas": 1}, "b": {"weight": 1}});
    let annotation = json!({"federation.kubernetes.io/replica-set-preferences": json!({"clusters": clusters}).to_string()});
    skerry.apply(
        "set",
        &[with(
            with(deployment("set", 4), "kind", "ReplicaSet"),
            "metadata.annotations",
            annotation,
        )],
    );
    assert_eq!(skerry.target("set"), json!({"a": 1, "b": 3}));

    let preference: Value = json!({
        "apiVersion": "scheduling.kubefed.io/v1alpha1", "kind": "ReplicaSchedulingPreference", "metadata": {"name": "web"},
        "spec": {"targetKind": "FederatedDeployment", "totalReplicas": 6, "clusters": clusters},
    });
    let namesake = with(deployment("web", 1), "metadata.namespace", "other");
    let plan = skerry.plan("web", &[deployment("web", 1), namesake, preference.clone()]);
    let planned = plan["workloads"]
        .as_array()
        .unwrap()
        .iter()
        .find(|workload| workload["namespace"] == "other")
        .unwrap();
    let counts = planned["replicas"].as_object().unwrap().values();
    assert_eq!(
        counts.map(|count| count.as_u64().unwrap()).sum::<u64>(),
        1,
        "a namesake keeps its own count"
    );

    skerry.apply("web", &[deployment("web", 1), preference]);
    assert_eq!(
        skerry.member("b").get("deployment/web")["status"]["readyReplicas"],
        5
    );
}

#[test]
fn an_apply_says_when_an_add_on_goes_to_only_some_clusters() {
    let skerry = Skerry::start("add-on", &["a", "b"]);
    let agent = with(
        with(deployment("agent", 1), "kind", "DaemonSet"),
        "spec.replicas",
        serde_json::Value::Null,
    );
    let said = skerry
        .try_apply("operator", &[deployment("operator", 1), agent])
        .unwrap();
    assert_says(&said, "only, of 2 clusters");
    assert_says(&said, "replicas: {strategy: Duplicate}");
    let cluster = skerry.json("get placement operator")["clusters"][0].take();
    assert_says(
        &said,
        &format!("it goes to {} only", cluster.as_str().unwrap()),
    );
}
