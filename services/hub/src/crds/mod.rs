//! Generates the hub's CustomResourceDefinitions. Their schemas come from the protos and from
//! Kubernetes' own types.

mod message;
mod partial;

use serde_json::{Value, json};

use crate::kind::{GROUP, Kind};

/// Returns the CRD of each of Skerry's own kinds.
pub fn all() -> Vec<Value> {
    Kind::OWN.map(definition).into()
}

/// Returns the schema of a scalar field of the given JSON type.
fn field(kind: &str, description: &str) -> Value {
    json!({"type": kind, "description": description})
}

/// Returns the schema of an object with the given properties.
fn object(description: &str, properties: Value) -> Value {
    json!({"type": "object", "description": description, "properties": properties})
}

/// Adds the entries of the JSON object `keywords` to a schema.
fn with_keywords(mut schema: Value, keywords: Value) -> Value {
    if let Value::Object(schema) = &mut schema
        && let Value::Object(keywords) = keywords
    {
        schema.extend(keywords);
    }
    schema
}

/// Adds properties to the schema of an object.
fn with_properties(mut schema: Value, properties: Value) -> Value {
    if let Some(existing) = schema.get_mut("properties") {
        *existing = with_keywords(existing.take(), properties);
    }
    schema
}

/// Returns the schema of a spec that has a kind's `own` properties, and those that Application and
/// FleetDeployment share.
fn application_spec(own: Value, required: &[&str]) -> Value {
    let shared = json!({
        "policy": field("string", "A policy in this namespace. With none, replicas divide equally over the fleet."),
        "adopt": field("boolean", "Take over objects that already exist in the members, with no pod restarted."),
        "overwrite": field("boolean", "With adopt, give objects that have other values those of their manifests."),
        "deletionPolicy": {
            "type": "string", "enum": ["Delete", "Orphan"],
            "description": "What deleting this resource does to the members' objects. Delete if unset.",
        },
    });
    let spec = with_properties(object("What should run.", shared), own);
    with_keywords(spec, json!({"required": required}))
}

/// Returns the schema of a kind's spec.
fn spec(kind: Kind) -> Value {
    match kind {
        Kind::Application => {
            let manifest = json!({"type": "object", "x-kubernetes-embedded-resource": true, "x-kubernetes-preserve-unknown-fields": true});
            let own = json!({
                "manifests": {"type": "array", "minItems": 1, "items": manifest, "description": "Ordinary manifests, placed as a unit."},
                "allowUnknownFields": field("boolean", "Accept fields of built-in kinds that are newer than Skerry."),
            });
            application_spec(own, &["manifests"])
        }
        Kind::FleetDeployment => {
            let own = json!({
                "replicas": {
                    "type": "integer", "format": "int32", "minimum": 0, "maximum": 1_000_000, "default": 1,
                    "description": "The count for the whole fleet.",
                },
                "metadata": partial::metadata("For the Deployment in each member. It has this resource's name."),
                "deployment": partial::deployment_spec(),
            });
            application_spec(own, &["deployment"])
        }
        Kind::PlacementPolicy => with_keywords(
            message::schema("PolicySpec"),
            json!({"description": "Where applications may run, and how their replicas divide."}),
        ),
        Kind::Cluster | Kind::ClusterProfile => {
            let source = json!({
                "secretName": field("string", "A Secret in the hub's own namespace."),
                "key": {"type": "string", "default": "kubeconfig", "description": "Its key that holds a kubeconfig with a token or a client certificate."},
                "context": field("string", "The context to take from the kubeconfig, if not the current one."),
                "serviceAccount": field("string", "namespace/name: the account that the token is of. Skerry then renews it."),
                "plugin": field("string", "Get tokens from this plugin of the cluster-watcher, and ignore the kubeconfig's user."),
            });
            let rule = json!({"rule": "!has(self.plugin) || !has(self.serviceAccount)", "message": "give plugin or serviceAccount, and not both"});
            let checks = json!({"required": ["secretName"], "x-kubernetes-validations": [rule]});
            let credential = with_keywords(object("How to reach the cluster.", source), checks);
            let spec = with_properties(
                message::schema("ClusterSpec"),
                json!({"credential": credential}),
            );
            with_keywords(
                spec,
                json!({"required": ["credential"], "description": "Policies select on this resource's own labels."}),
            )
        }
    }
}

/// Returns the schema of a kind's status.
fn status(kind: Kind) -> Value {
    let condition = object(
        "Ready, and while that is not True, either Reconciling or Stalled.",
        json!({
            "type": {"type": "string"}, "status": {"type": "string"}, "reason": {"type": "string"}, "message": {"type": "string"},
            "observedGeneration": {"type": "integer"}, "lastTransitionTime": {"type": "string", "format": "date-time"},
        }),
    );
    let shared = json!({
        // kstatus takes a resource with no status for one that is done.
        "observedGeneration": {"type": "integer", "default": -1, "description": "The generation that this describes."},
        "takenOverAt": field("integer", "The generation at which the annotation skerry.dev/take-over was used."),
        "conditions": {
            "type": "array", "items": with_keywords(condition, json!({"required": ["type", "status"]})),
            "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"],
        },
    });
    let count = json!({"type": "integer"});
    let cluster = json!({"name": {"type": "string"}, "state": {"type": "string"}, "replicas": count, "readyReplicas": count, "revision": count});
    let own = match kind {
        Kind::Application | Kind::FleetDeployment => json!({
            "revision": field("integer", "As in skerry history."),
            "replicas": field("integer", "Wanted, over all workloads."),
            "readyReplicas": field("integer", "Seen ready."),
            "unknownReplicas": field("integer", "In clusters that cannot be seen."),
            "unplacedReplicas": field("integer", "Fit nowhere."),
            "clusterCount": field("integer", "How many clusters it is in."),
            "clusters": {"type": "array", "items": object("One cluster.", cluster), "description": "At most 20, those in trouble first."},
            "selector": field("string", "A FleetDeployment's selector."),
            "applied": object("The hub's note of its last apply.", json!({"generation": count, "etag": {"type": "string"}, "adopt": {"type": "boolean"}})),
        }),
        Kind::PlacementPolicy => json!({}),
        Kind::Cluster | Kind::ClusterProfile => json!({
            "server": field("string", "The API server's URL."),
            "kubernetesVersion": field("string", "Such as v1.34.3."),
            "credentialVersion": field("string", "The hub's note of which version of the Secret it last sent."),
        }),
    };
    let status = with_properties(object("What Skerry says of it.", shared), own);
    with_keywords(status, json!({"default": {}}))
}

/// Returns the columns that `kubectl get` prints. Each is written as its name, its type and its
/// JSON path.
fn columns(kind: Kind) -> Vec<Value> {
    let own: &[_] = match kind {
        Kind::Application | Kind::FleetDeployment => &[
            ("Wanted", "integer", ".status.replicas"),
            ("Running", "integer", ".status.readyReplicas"),
            ("Clusters", "integer", ".status.clusterCount"),
            ("Policy", "string", ".spec.policy"),
        ],
        Kind::PlacementPolicy => &[("Strategy", "string", ".spec.replicas.strategy")],
        Kind::Cluster | Kind::ClusterProfile => &[
            ("Region", "string", ".spec.region"),
            ("Version", "string", ".status.kubernetesVersion"),
        ],
    };
    let ready = r#".status.conditions[?(@.type=="Ready")].status"#;
    // Every condition has the same reason and message, and an applied application has no Ready
    // condition.
    let first = [
        ("Ready", "string", ready),
        ("Reason", "string", ".status.conditions[0].reason"),
    ];
    let last = [
        ("Age", "date", ".metadata.creationTimestamp"),
        ("Message", "string", ".status.conditions[0].message"),
    ];
    let mut columns = Vec::new();
    for &(name, json_type, path) in first.iter().chain(own).chain(&last) {
        // kubectl prints a column of priority 1 only with `-o wide`.
        let priority = if name == "Message" { 1 } else { 0 };
        columns
            .push(json!({"name": name, "type": json_type, "jsonPath": path, "priority": priority}));
    }
    columns
}

/// Returns the CRD of one kind.
fn definition(kind: Kind) -> Value {
    let resource = kind.resource();
    let (description, short_name) = match kind {
        Kind::Application => (
            "A set of ordinary manifests that Skerry places on the fleet.",
            "skapp",
        ),
        Kind::FleetDeployment => (
            "A Deployment whose replicas Skerry divides over the fleet.",
            "fleetdeploy",
        ),
        Kind::PlacementPolicy => (
            "Rules that Applications and FleetDeployments in its namespace can name.",
            "skpolicy",
        ),
        Kind::Cluster | Kind::ClusterProfile => ("A member of Skerry's fleet.", "skcluster"),
    };
    let metadata =
        json!({"type": "object", "properties": {"name": {"type": "string", "maxLength": 63}}});
    let mut schema = object(
        description,
        json!({"metadata": metadata, "spec": spec(kind), "status": status(kind)}),
    );
    if kind != Kind::PlacementPolicy {
        schema["required"] = json!(["spec"]);
    }
    let mut subresources = json!({"status": {}});
    if kind == Kind::FleetDeployment {
        subresources["scale"] = json!({"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas", "labelSelectorPath": ".status.selector"});
    }
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        // The annotation makes Helm keep the CRD, and so its resources, when it uninstalls the hub.
        "metadata": {"name": format!("{}.{GROUP}", resource.plural), "annotations": {"helm.sh/resource-policy": "keep"}},
        "spec": {
            "group": GROUP, "scope": if kind == Kind::Cluster { "Cluster" } else { "Namespaced" },
            "names": {"kind": resource.kind, "plural": resource.plural, "shortNames": [short_name], "categories": ["skerry"]},
            "versions": [{
                "name": resource.version, "served": true, "storage": true, "subresources": subresources,
                "additionalPrinterColumns": columns(kind), "schema": {"openAPIV3Schema": schema},
            }],
        },
    })
}

#[cfg(test)]
mod reference {
    use std::{env, fs, path::Path};

    #[test]
    fn the_charts_crds_are_those_of_the_code() {
        for definition in super::all() {
            let name = format!(
                "{}.yaml",
                definition["spec"]["names"]["plural"].as_str().unwrap()
            );
            let path = Path::new(env!("CARGO_MANIFEST_DIR"))
                .join("../../deploy/helm/skerry/files/crds")
                .join(&name);
            let advice = "SKERRY_REWRITE=1 cargo test --workspace --lib reference";
            let text = format!(
                "# Generated by `{advice}`.\n{}",
                serde_saphyr::to_string(&definition).unwrap()
            );
            if env::var_os("SKERRY_REWRITE").is_some() {
                fs::write(&path, &text).unwrap();
            }
            assert!(
                fs::read_to_string(path).unwrap() == text,
                "{name} is out of date: run {advice}"
            );
        }
    }
}
