//! Imports KubeFed's objects, and compares the result with what KubeFed defines.

use serde_json::{Value, json};

use super::{import, web, yaml};
use crate::harness::{manifests::*, *};

#[test]
fn kubefeds_objects_give_the_counts_and_manifests_that_kubefed_defines() {
    let federated = |kind: &str, name: &str, spec: &str| {
        object(
            "types.kubefed.io/v1beta1",
            &format!("Federated{kind}"),
            name,
            yaml(spec),
        )
    };
    let workload = |spec: &str| {
        with(
            federated("Deployment", "web", spec),
            "spec.template",
            json!({"spec": web(3)["spec"]}),
        )
    };
    let home =
        |placement: &str| federated("Namespace", "default", &format!("placement: {placement}"));
    let preference = |spec: &str| {
        let spec = yaml(&format!("{{targetKind: FederatedDeployment, {spec}}}"));
        object(
            "scheduling.kubefed.io/v1alpha1",
            "ReplicaSchedulingPreference",
            "web",
            spec,
        )
    };
    let everywhere = home("{clusterSelector: {}}");
    let listed = "placement: {clusters: [{name: a}, {name: b}], clusterSelector: {matchLabels: {env: none}}}";
    let overridden = format!(
        "{listed}\noverrides: [{{clusterName: b, clusterOverrides: [{{path: /spec/replicas, value: 5}}, {{path: /spec/template/spec/containers/0/image, value: other}}]}}]"
    );
    for (objects, expected) in [
        (vec![workload(listed), everywhere.clone()], "a=3 b=3"),
        (
            vec![
                workload("placement: {clusterSelector: {matchLabels: {env: prod}}}"),
                home("{clusters: [{name: c}]}"),
            ],
            "c=3",
        ),
        (vec![workload(&overridden), everywhere.clone()], "a=3 b=5"),
        // A minimum comes on top of the share, and the list and the override are only the
        // preference's last result.
        (
            vec![
                workload(&overridden),
                everywhere.clone(),
                preference(
                    "totalReplicas: 10, clusters: {a: {weight: 1, minReplicas: 4}, c: {weight: 1}}",
                ),
            ],
            "a=7 c=3",
        ),
    ] {
        assert_eq!(import("kubefed", &objects).placed("web"), expected);
    }
    let imported = import(
        "kubefed",
        &[
            with(workload(&overridden), "spec.retainReplicas", true),
            everywhere,
            federated(
                "ConfigMap",
                "web",
                "{template: {data: {key: value}}, placement: {clusterSelector: {}}}",
            ),
            federated("Secret", "nowhere", "{template: {}, placement: {}}"),
        ],
    );
    let images = imported
        .rendered("web")
        .into_iter()
        .map(|manifest| manifest["spec"]["template"]["spec"]["containers"][0]["image"].clone());
    assert_eq!(
        images.collect::<Value>(),
        json!(["example:1", "other", "example:1", "example:1"])
    );
    assert_eq!(
        imported.read("web-configmap", "manifests"),
        [with(
            config_map("web", "value"),
            "metadata.namespace",
            "default"
        )]
    );
    assert_says(imported.warnings(), "spec.retainReplicas: not carried over");
    assert_says(
        imported.warnings(),
        "FederatedSecret/nowhere: spec.placement: left out, since it is placed in no cluster",
    );
}
