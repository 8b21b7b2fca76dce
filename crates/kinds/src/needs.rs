//! What pods need, and so must not be deleted from under them.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use skerry_model::ObjectKey;

use crate::{pods, table};

/// A pod that is still there so long after its grace period is on a node that does not answer.
const OVERDUE: SignedDuration = SignedDuration::from_secs(30);

/// Whether a pod could need an object of this kind.
pub fn may_be_needed(key: &ObjectKey) -> bool {
    let is_setting =
        key.group().is_empty() && ["ConfigMap", "Secret", "ServiceAccount"].contains(&key.kind());
    is_setting || table::of(key).is_custom()
}

/// Whether an object makes pods, or may.
pub fn may_run_pods(key: &ObjectKey) -> bool {
    let kind = table::of(key);
    kind.template.is_some() || kind.is_custom()
}

/// A custom workload makes its pods through objects that Skerry does not know, which mostly bear its name.
pub fn belongs_to(pod: &Value, workload: &ObjectKey) -> bool {
    let is_custom = table::of(workload).is_custom();
    pods::owners(pod).iter().any(|owner| {
        owner == workload
            || is_custom
                && owner.name() == workload.name()
                && owner.namespace() == workload.namespace()
    })
}

/// Whether a pod's containers may still be running.
pub fn is_alive(pod: &Value, now: Timestamp) -> bool {
    let deadline = pod["metadata"]["deletionTimestamp"]
        .as_str()
        .and_then(|time| time.parse::<Timestamp>().ok());
    let has_ended = pod["status"]["phase"] == "Succeeded" || pod["status"]["phase"] == "Failed";
    !has_ended && deadline.is_none_or(|deadline| now.duration_since(deadline) < OVERDUE)
}

/// Whether a pod could not start again without this object.
///
/// Custom resources such as an ExternalSecret own a Secret of their own name, which would go with them.
pub fn is_needed_by(pod: &Value, key: &ObjectKey) -> bool {
    if pod["metadata"]["namespace"] != key.namespace() {
        return false;
    }
    let kind = if table::of(key).is_custom() {
        "Secret"
    } else {
        key.kind()
    };
    references(&pod["spec"]).contains(&(kind, key.name()))
}

/// The kind and name of each object that a pod's spec requires.
fn references(spec: &Value) -> BTreeSet<(&'static str, &str)> {
    let mut sources = Vec::new();
    for volume in items(&spec["volumes"]) {
        sources.push(("ConfigMap", &volume["configMap"]));
        sources.push(("Secret", &volume["secret"]));
        sources.push(("Secret", &volume["csi"]["nodePublishSecretRef"]));
        for source in items(&volume["projected"]["sources"]) {
            sources.push(("ConfigMap", &source["configMap"]));
            sources.push(("Secret", &source["secret"]));
        }
    }
    for container in items(&spec["initContainers"]).chain(items(&spec["containers"])) {
        for source in items(&container["envFrom"]) {
            sources.push(("ConfigMap", &source["configMapRef"]));
            sources.push(("Secret", &source["secretRef"]));
        }
        for variable in items(&container["env"]) {
            sources.push(("ConfigMap", &variable["valueFrom"]["configMapKeyRef"]));
            sources.push(("Secret", &variable["valueFrom"]["secretKeyRef"]));
        }
    }
    for secret in items(&spec["imagePullSecrets"]) {
        sources.push(("Secret", secret));
    }

    let mut references = BTreeSet::new();
    for (kind, source) in sources {
        if let Some(name) = source["name"].as_str().or(source["secretName"].as_str())
            && source["optional"] != true
        {
            references.insert((kind, name));
        }
    }
    if let Some(account) = spec["serviceAccountName"].as_str() {
        references.insert(("ServiceAccount", account));
    }
    references
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// Whether a member refused a `manifest` because an `old` object of the same kind holds something that only one may,
/// such as a node port or an Ingress's host.
pub fn is_in_the_way(old: &Value, manifest: &Value, refusal: &str) -> bool {
    if !refusal.contains("already") {
        return false;
    }
    if manifest["kind"] == "Service" && !allocations(old).is_disjoint(&allocations(manifest)) {
        return true;
    }
    let [namespace, name] =
        ["namespace", "name"].map(|field| old["metadata"][field].as_str().unwrap_or_default());
    let full_name = format!("{namespace}/{name}");
    refusal.split([' ', '"', ',']).any(|word| word == full_name)
}

/// The node ports and the address that a Service takes from its cluster.
fn allocations(service: &Value) -> BTreeSet<String> {
    let spec = &service["spec"];
    let node_ports = items(&spec["ports"]).map(|port| &port["nodePort"]);
    let all = node_ports.chain([&spec["healthCheckNodePort"], &spec["clusterIP"]]);
    all.filter(|value| !value.is_null() && *value != "None")
        .map(Value::to_string)
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pod_needs_what_it_could_not_start_without() {
        let container = json!({
            "envFrom": [{"configMapRef": {"name": "env"}}, {"configMapRef": {"name": "extra", "optional": true}}],
            "env": [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "password", "key": "a"}}}],
        });
        let volumes = json!([{"name": "tls", "secret": {"secretName": "serving"}}]);
        let spec =
            json!({"containers": [container], "volumes": volumes, "serviceAccountName": "web"});
        let pod = json!({"metadata": {"namespace": "shop"}, "spec": spec});
        let needs = |key: &str| is_needed_by(&pod, &key.parse().unwrap());
        for key in [
            "/ConfigMap/shop/env",
            "/Secret/shop/password",
            "/Secret/shop/serving",
            "/ServiceAccount/shop/web",
        ] {
            assert!(needs(key), "{key}");
        }
        assert!(needs("external-secrets.io/ExternalSecret/shop/password"));
        for key in [
            "/ConfigMap/shop/extra",
            "/Secret/shop/env",
            "/Secret/shop/tls",
            "/ConfigMap/other/env",
        ] {
            assert!(!needs(key), "{key}");
        }
    }

    #[test]
    fn only_the_object_that_holds_what_was_refused_is_in_the_way() {
        let service = |port| json!({"kind": "Service", "spec": {"ports": [{"nodePort": port}]}});
        assert!(is_in_the_way(
            &service(30080),
            &service(30080),
            "provided port is already allocated"
        ));
        assert!(!is_in_the_way(
            &service(30081),
            &service(30080),
            "provided port is already allocated"
        ));
        assert!(!is_in_the_way(
            &service(30080),
            &service(30080),
            "spec.type: Unsupported value"
        ));
        let ingress =
            |name| json!({"kind": "Ingress", "metadata": {"namespace": "shop", "name": name}});
        let refusal = r#"host "a.example" and path "/" is already defined in ingress shop/web-old"#;
        assert!(is_in_the_way(&ingress("web-old"), &ingress("new"), refusal));
        assert!(!is_in_the_way(&ingress("web"), &ingress("new"), refusal));
    }
}
