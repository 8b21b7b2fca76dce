//! Tells whether an old object must be deleted before the object that replaces it can be created.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::untyped::{items, string};

/// Whether a member cluster refused a `manifest` with this `error` because an `old` object of the
/// same kind holds something that only one object may hold, such as a node port or an Ingress's
/// host.
pub fn blocks_replacement(old: &Value, manifest: &Value, error: &str) -> bool {
    if !error.contains("already") {
        return false;
    }
    if manifest["kind"] == "Service" && !allocations(old).is_disjoint(&allocations(manifest)) {
        return true;
    }
    // An admission webhook, such as an ingress controller's, names the conflicting object.
    let namespace = string(&old["metadata"]["namespace"]);
    let name = string(&old["metadata"]["name"]);
    let full_name = format!("{namespace}/{name}");
    error.split([' ', '"', ',']).any(|word| word == full_name)
}

/// The node ports and the cluster IP that a Service takes from its cluster.
fn allocations(service: &Value) -> BTreeSet<String> {
    let spec = &service["spec"];
    items(&spec["ports"])
        .iter()
        .map(|port| &port["nodePort"])
        .chain([&spec["healthCheckNodePort"], &spec["clusterIP"]])
        .filter(|value| !value.is_null() && *value != "None")
        .map(Value::to_string)
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_object_that_holds_what_was_refused_blocks_replacement() {
        let service = |port| json!({"kind": "Service", "spec": {"ports": [{"nodePort": port}]}});
        assert!(blocks_replacement(
            &service(30080),
            &service(30080),
            "provided port is already allocated"
        ));
        assert!(!blocks_replacement(
            &service(30081),
            &service(30080),
            "provided port is already allocated"
        ));
        assert!(!blocks_replacement(
            &service(30080),
            &service(30080),
            "spec.type: Unsupported value"
        ));
        let ingress =
            |name| json!({"kind": "Ingress", "metadata": {"namespace": "shop", "name": name}});
        let refusal = r#"host "a.example" and path "/" is already defined in ingress shop/web-old"#;
        assert!(blocks_replacement(
            &ingress("web-old"),
            &ingress("new"),
            refusal
        ));
        assert!(!blocks_replacement(
            &ingress("web"),
            &ingress("new"),
            refusal
        ));
    }
}
