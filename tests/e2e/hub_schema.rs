//! Tests of the schema of the partial Deployment spec in a FleetDeployment, on a real API server.

use serde_json::{Value, json};

use crate::harness::{hub::Hub, manifests::*, *};

/// Checks that each list and map in `ours` merges as it does in Kubernetes' own schema. Returns the
/// number of fields compared.
fn compare(ours: &Value, theirs: &Value, all: &Value, path: &str) -> usize {
    let reference = theirs["$ref"]
        .as_str()
        .or(theirs["allOf"][0]["$ref"].as_str());
    let target = reference.map_or(theirs, |pointer| &all[pointer.rsplit('/').next().unwrap()]);
    for key in [
        "x-kubernetes-list-type",
        "x-kubernetes-list-map-keys",
        "x-kubernetes-map-type",
    ] {
        let expected = theirs
            .get(key)
            .or(target.get(key))
            .filter(|value| key != "x-kubernetes-list-type" || *value != "atomic");
        assert_eq!(ours.get(key), expected, "{key} of {path}");
    }
    let mut fields: Vec<_> = target["properties"]
        .as_object()
        .into_iter()
        .flatten()
        .map(|(name, _)| name.as_str())
        .collect();
    fields.retain(|field| match path.ends_with(".metadata") {
        true => ["labels", "annotations"].contains(field),
        false => !["replicas", "ephemeralContainers"].contains(field),
    });
    assert_eq!(
        ours["properties"]
            .as_object()
            .into_iter()
            .flatten()
            .map(|(name, _)| name)
            .collect::<Vec<_>>(),
        fields,
        "{path}"
    );
    let items = ours
        .get("items")
        .map_or(0, |items| compare(items, &target["items"], all, path));
    items
        + fields
            .iter()
            .map(|field| {
                1 + compare(
                    &ours["properties"][field],
                    &target["properties"][field],
                    all,
                    &format!("{path}.{field}"),
                )
            })
            .sum::<usize>()
}

#[test]
fn the_template_is_described_checked_shared_by_managers_and_arrives_as_written() {
    let skerry = Skerry::start("partial", &["a"]);
    let hub = Hub::start(&skerry, "");
    let schema = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/deployment";
    let ours = hub.api.field("crd/fleetdeployments.skerry.dev", schema);
    let served: Value =
        serde_json::from_str(&hub.api.kubectl("get --raw /openapi/v3/apis/apps/v1")).unwrap();
    let all = &served["components"]["schemas"];
    assert!(compare(&ours, &all["io.k8s.api.apps.v1.DeploymentSpec"], all, "") > 800);
    eventually(true, || {
        let explained = hub.api.attempt(
            "explain fleetdeployment.spec.deployment.template.spec.hostNetwork",
            "",
        );
        explained.is_ok_and(|text| text.contains("Host networking requested for this pod"))
    });

    let part = |spec: Value| {
        object(
            "skerry.dev/v1",
            "FleetDeployment",
            "web",
            json!({"deployment": spec}),
        )
    };
    let apply = |manager: &str, spec: Value| {
        hub.api.attempt(
            &format!("apply --server-side --field-manager {manager} -f -"),
            &part(spec).to_string(),
        )
    };
    let misspelt = json!({"template": {"spec": {"containers": [{"name": "side", "imag": "x"}]}}});
    assert_says(
        apply("team", misspelt.clone()).unwrap_err(),
        "imag: field not declared in schema",
    );
    assert_says(
        hub.api
            .attempt("apply -f -", &part(misspelt).to_string())
            .unwrap_err(),
        "unknown field",
    );

    let side = |image: &str| json!({"template": {"spec": {"containers": [{"name": "side", "image": image}]}}});
    apply("platform", side("side:1")).unwrap();
    hub.await_reason("fleetdeployment/web", "Refused", "spec.deployment.selector");
    let main = json!({"name": "main", "image": "example:1", "ports": [{"containerPort": 80}], "resources": {"requests": {"cpu": 0.5}}});
    let pod =
        json!({"hostNetwork": false, "terminationGracePeriodSeconds": 0, "containers": [main]});
    let labels = json!({"app": "web"});
    apply(
        "team",
        json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}),
    )
    .unwrap();
    assert_says(
        apply("team", side("side:2")).unwrap_err(),
        "conflict with \"platform\"",
    );
    hub.await_ready("fleetdeployment/web");

    let containers = json!({
        r#"k:{"name":"main"}"#: {
            ".": {}, "f:name": {}, "f:image": {}, "f:resources": {"f:requests": {"f:cpu": {}}},
            "f:ports": {r#"k:{"containerPort":80,"protocol":"TCP"}"#: {".": {}, "f:containerPort": {}}},
        },
        r#"k:{"name":"side"}"#: {".": {}, "f:name": {}, "f:image": {}},
    });
    let pod = json!({"f:hostNetwork": {}, "f:terminationGracePeriodSeconds": {}, "f:containers": containers});
    let template = json!({"f:metadata": {"f:labels": {"f:app": {}}}, "f:spec": pod});
    let member = skerry.member("a");
    assert_eq!(
        member.applied_by("skerry", "deployment/web")["f:spec"],
        json!({"f:replicas": {}, "f:selector": {}, "f:template": template})
    );
    assert_eq!(
        member.field(
            "deployment/web",
            "/spec/template/spec/terminationGracePeriodSeconds"
        ),
        0
    );
}
