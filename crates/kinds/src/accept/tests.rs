//! Checks which manifests are accepted, what is changed in them, and how mistakes are reported.

use serde_json::json;
use skerry_model::limits;

use super::{size_limits::within_limits, *};

fn accepted(bodies: &[Value]) -> Result<Vec<Manifest>, String> {
    let json: Vec<_> = bodies.iter().map(Value::to_string).collect();
    accept(&"shop".parse().unwrap(), &json, false)
        .map(|accepted| accepted.manifests)
        .map_err(|invalid| invalid.to_string())
}

fn deployment() -> Value {
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"},
        "spec": {
            "paused": false,
            "selector": {"matchLabels": {"app": "web"}},
            "template": {
                "metadata": {"labels": {"app": "web"}},
                "spec": {
                    "containers": [
                        {"name": "web", "image": "web:1", "resources": {"requests": {"cpu": 0.5}}},
                    ],
                },
            },
        },
    })
}

/// The body with the field at a dotted path set to `value`. A number in the path is an index.
fn with(mut body: Value, path: &str, value: Value) -> Value {
    let mut field = &mut body;
    for step in path.split('.') {
        field = match step.parse::<usize>() {
            Ok(index) => &mut field[index],
            Err(_) => &mut field[step],
        };
    }
    *field = value;
    body
}

#[test]
fn only_the_namespace_is_added_and_only_nulls_and_the_count_are_taken() {
    let written = with(
        with(deployment(), "spec.replicas", json!(0)),
        "spec.minReadySeconds",
        Value::Null,
    );
    let manifests = accepted(&[written]).unwrap();
    assert_eq!(
        manifests[0].body,
        with(deployment(), "metadata.namespace", json!("shop"))
    );
    assert_eq!(manifests[0].replicas, Some(0));
    assert_eq!(accepted(&[deployment()]).unwrap()[0].replicas, Some(1));
}

#[test]
fn an_export_is_the_same_as_its_source() {
    let source = json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": "web"},
        "spec": {"type": "ClusterIP"},
    });
    let mut export = with(source.clone(), "status", json!({"loadBalancer": {}}));
    export["spec"]["clusterIP"] = json!("10.0.0.9");
    export["metadata"] = json!({
        "name": "web",
        "namespace": "shop",
        "uid": "1",
        "resourceVersion": "7",
        "managedFields": [{}],
        "annotations": {
            "kubectl.kubernetes.io/last-applied-configuration": "{}",
            "skerry.dev/content": "x",
        },
    });
    assert_eq!(accepted(&[export]), accepted(std::slice::from_ref(&source)));
    let chosen = accepted(&[with(source, "spec.clusterIP", json!("10.0.0.10"))]).unwrap();
    assert_eq!(chosen[0].body["spec"]["clusterIP"], "10.0.0.10");
}

#[test]
fn a_mistake_is_named_by_its_field() {
    let container = |field: &str| format!("spec.template.spec.containers.0.{field}");
    let cases = [
        (
            "spec.replcas".into(),
            json!(3),
            "spec.replcas: unknown field; did you mean replicas?",
        ),
        (
            "spec.replicas".into(),
            json!("3"),
            "spec.replicas: expected an integer, found a string",
        ),
        (
            "spec.replicas".into(),
            json!(-1),
            "spec.replicas: expected a whole number from 0",
        ),
        (
            "spec.replicas".into(),
            json!(1_000_001),
            "the limit of 1,000,000",
        ),
        (
            "spec.selector.matchLabels.app".into(),
            json!("other"),
            "spec.selector: it does not match",
        ),
        (
            "metadata.name".into(),
            json!("../../secrets/x"),
            "metadata.name: \"../../secrets/x\" is not valid",
        ),
        (
            "metadata.namespace".into(),
            json!("a?b"),
            "metadata.namespace: \"a?b\" is not a valid namespace",
        ),
        ("apiVersion".into(), json!("apps/v1/../x"), "apiVersion: "),
        (
            "kind".into(),
            json!("deployment"),
            "did you mean Deployment?",
        ),
        (
            container("env"),
            json!([{"name": "PORT", "value": 80}]),
            "env[0].value: expected a string, found a number; put",
        ),
        (
            container("resources.requests.memory"),
            json!("1GB"),
            "requests.memory: \"1GB\" is not a quantity",
        ),
        (
            container("image"),
            Value::Null,
            "containers[0].image: required",
        ),
    ];
    for (path, value, expected) in cases {
        let error = accepted(&[with(deployment(), &path, value)]).unwrap_err();
        assert!(
            error.starts_with("[0].") && error.contains(expected),
            "{path}: {error}"
        );
    }
}

#[test]
fn an_object_may_repeat_only_if_identical() {
    assert_eq!(accepted(&[deployment(), deployment()]).unwrap().len(), 1);
    let error =
        accepted(&[deployment(), with(deployment(), "spec.replicas", json!(2))]).unwrap_err();
    assert_eq!(error, "[1]: it is given twice, with different contents");
}

#[test]
fn what_others_need_comes_first_and_a_definition_gives_its_scope() {
    let object =
        |version, kind| json!({"apiVersion": version, "kind": kind, "metadata": {"name": "x"}});
    let spec = json!({"group": "example.com", "scope": "Cluster", "names": {"kind": "Widget"}});
    let definition = with(
        object("apiextensions.k8s.io/v1", "CustomResourceDefinition"),
        "spec",
        spec,
    );
    let manifests = accepted(&[
        object("example.com/v1", "Widget"),
        deployment(),
        object("v1", "ConfigMap"),
        definition,
    ]);
    let keys: Vec<_> = manifests
        .unwrap()
        .iter()
        .map(|manifest| manifest.object.key.to_string())
        .collect();
    let definition = "apiextensions.k8s.io/CustomResourceDefinition//x";
    assert_eq!(
        keys,
        [
            definition,
            "/ConfigMap/shop/x",
            "apps/Deployment/shop/web",
            "example.com/Widget//x"
        ]
    );
}

#[test]
fn an_error_in_a_secret_does_not_show_its_value() {
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}});
    for (path, value) in [
        ("data.password", json!("hunter2!")),
        ("stringData.pin", json!(271_828)),
        ("data", json!("hunter2")),
    ] {
        let error = accepted(&[with(secret.clone(), path, value)]).unwrap_err();
        assert!(
            error.contains(path) && !error.contains("hunter2") && !error.contains("271828"),
            "{error}"
        );
    }
}

#[test]
fn too_many_objects_are_refused_unread() {
    let error = accept(&"shop".parse().unwrap(), &vec!["not JSON"; 5001], false).unwrap_err();
    assert!(error.to_string().contains("5,000"));
}

#[test]
fn a_federation_annotation_with_no_effect_draws_a_warning() {
    let warnings = |mut body: Value| {
        body["metadata"]["annotations"] =
            json!({"federation.alpha.kubernetes.io/cluster-selector": "[]"});
        format!(
            "{:?}",
            accept(&"shop".parse().unwrap(), &[body.to_string()], false)
                .unwrap()
                .warnings
        )
    };
    let config = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "web"}});
    assert!(warnings(config).contains("its Federation annotation has no effect"));
    assert_eq!(warnings(deployment()), "[]");
}

fn widget(name: usize, spec: Value) -> String {
    json!({
        "apiVersion": "example.com/v1",
        "kind": "Widget",
        "metadata": {"name": format!("w{name}")},
        "spec": spec,
    })
    .to_string()
}

#[test]
fn input_is_limited_by_its_values_and_not_only_by_its_bytes() {
    let refusal = |json: &[String]| {
        accept(&"shop".parse().unwrap(), json, false)
            .unwrap_err()
            .to_string()
    };
    let maps = |count| json!(vec![json!({"a": 1}); count]);
    assert!(
        refusal(&[widget(0, maps(21_000))])
            .starts_with("[0]: more than the limit of 250,000 values")
    );
    assert!(
        refusal(&vec![widget(0, maps(20_000)); 7])
            .contains("more than the limit of 1,600,000 values")
    );
    assert!(refusal(&[widget(0, "x".repeat(3 << 20).into())]).contains("limit of 3 MiB"));
    let annotated = with(
        deployment(),
        "metadata.annotations",
        json!({"a": "x".repeat(256 << 10)}),
    );
    assert!(refusal(&[annotated.to_string()]).contains("limit of 256 KiB"));
}

#[test]
fn five_thousand_deployments_and_megabytes_of_schemas_are_within_the_limits() {
    let probe = json!({"httpGet": {"path": "/healthz", "port": 8080}, "periodSeconds": 5});
    let container = json!({
        "name": "web",
        "image": "web:1",
        "ports": [{"containerPort": 8080}],
        "readinessProbe": probe,
        "env": [
            {"name": "A", "value": "1"},
            {"name": "B", "value": "2"},
            {"name": "C", "value": "3"},
        ],
        "resources": {"requests": {"cpu": "100m", "memory": "64Mi"}, "limits": {"memory": "128Mi"}},
    });
    let ordinary = with(deployment(), "spec.template.spec.containers.0", container).to_string();
    assert_eq!(
        within_limits(&vec![ordinary; limits::APPLICATION_OBJECTS]),
        Ok(())
    );

    // Ten schemas of a megabyte each, with a short description for every field.
    let field = json!({"type": "string", "description": "x".repeat(80)});
    let properties: Value = (0..8000)
        .map(|i| (format!("field{i}"), field.clone()))
        .collect();
    assert_eq!(within_limits(&vec![widget(0, properties); 10]), Ok(()));
}

#[test]
fn a_manifest_may_be_nested_up_to_the_limit() {
    let nested = |depth: usize| (0..depth).fold(json!(1), |inner, _| json!({"a": inner}));
    assert_eq!(
        within_limits(&[widget(0, nested(limits::NESTING - 1))]),
        Ok(())
    );
    assert!(within_limits(&[widget(0, nested(limits::NESTING))]).is_err());
}
