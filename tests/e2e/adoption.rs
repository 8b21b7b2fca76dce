//! Taking over what already runs, and letting go of it.

use serde_json::{Value, json};

use crate::harness::{manifests::*, *};

fn running(name: &str) -> (Skerry, Vec<Vec<Value>>) {
    let skerry = Skerry::start(name, &["a", "b", "c"]);
    let pods = [("a", 5), ("b", 2)].map(|(cluster, count)| {
        let member = skerry.member(cluster);
        member.create(&[with(deployment("web", count), "spec.minReadySeconds", 1), config_map("settings", "1")]);
        member.kubectl("rollout status deployment/web");
        member.pods()
    });
    (skerry, pods.into())
}

fn pods(skerry: &Skerry) -> Vec<Vec<Value>> {
    ["a", "b"].map(|name| skerry.member(name).pods()).into()
}

#[test]
fn adoption_keeps_the_distribution_and_every_pod_and_so_does_letting_go() {
    let (skerry, before) = running("adopt");
    let objects = [with(deployment("web", 3), "spec.minReadySeconds", 1), config_map("settings", "1")];
    assert_eq!(skerry.plan("web --adopt", &objects)["workloads"][0]["replicas"], json!({"a": 5, "b": 2}));
    assert_says(skerry.try_apply("web --adopt --wait", &objects).unwrap(), "Deployment/web keeps the 7 that it runs");
    assert_says(skerry.apply("web", &objects), "unchanged");
    assert_eq!((skerry.target("web"), pods(&skerry)), (json!({"a": 5, "b": 2}), before.clone()));

    // Had the former manager kept its claim on this field, it would stay.
    skerry.apply("web", &[deployment("web", 3), config_map("settings", "1")]);
    assert_eq!(skerry.fields("deployment/web", "/spec/minReadySeconds"), json!([null, null, null]));

    skerry.ok("delete web --orphan --wait");
    assert_eq!(pods(&skerry), before);
    for object in ["deployment/web", "configmap/settings"] {
        let mut metadata = skerry.member("a").field(object, "/metadata");
        metadata["managedFields"].take();
        assert!(metadata["uid"].is_string() && !metadata.to_string().contains("skerry"), "{metadata}");
    }
    skerry.try_apply("web", &[config_map("settings", "2")]).unwrap();
    skerry.await_status("web", "DEGRADED", "is not Skerry's");
}

#[test]
fn replicas_started_before_adopting_do_not_add_to_the_total() {
    let (skerry, before) = running("adopt-late");
    skerry.try_apply("web", &[deployment("web", 7)]).unwrap();
    eventually(false, || skerry.member("c").pods().is_empty());
    skerry
        .try_apply("web --adopt --wait", &[deployment("web", 7), config_map("settings", "2"), only(&["a", "b", "c"])])
        .unwrap();
    assert_eq!((skerry.target("web"), pods(&skerry)), (json!({"a": 5, "b": 2}), before));
    assert_says(skerry.ok("status web"), "since undone: data.key was changed by kubectl-create");
}

#[test]
fn an_adoption_that_would_disturb_a_pod_is_refused() {
    let (skerry, before) = running("adopt-refused");
    let refusal =
        skerry.try_apply("web --adopt", &[deployment("web", 7), policy(json!({"clusters": {"count": {"max": 1}}}))]);
    assert_says(
        refusal.unwrap_err(),
        "adopting would stop pods: Deployment/web runs as a=5, b=2, and the policy gives ",
    );
    let refusal = skerry.try_apply("web --adopt --wait", &[image(deployment("web", 7), "example:2")]);
    assert_says(refusal.unwrap_err(), "would restart its pods, since spec.template.spec.containers[0].image differs");

    skerry.try_apply("web", &[deployment("web", 7), config_map("settings", "2")]).unwrap();
    skerry.await_status("web", "DEGRADED", "ConfigMap/settings: it exists and is not Skerry's");

    skerry.try_apply("web --adopt --wait", &[deployment("web", 7)]).unwrap();
    assert_eq!(pods(&skerry), before);
    assert_says(skerry.try_apply("thief --adopt", &[deployment("web", 7)]).unwrap_err(), "belongs to the application");
}
