use serde_json::{Value, json};

pub fn deployment(name: &str, replicas: u32) -> Value {
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": {"app": name}},
            "template": {
                "metadata": {"labels": {"app": name}},
                "spec": {"containers": [{"name": "main", "image": "example:1"}]},
            },
        },
    })
}

pub fn config_map(name: &str, value: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"key": value}})
}

pub fn policy(spec: Value) -> Value {
    json!({"apiVersion": "skerry.dev/v1", "kind": "PlacementPolicy", "metadata": {"name": "rules"}, "spec": spec})
}

pub fn only(clusters: &[&str]) -> Value {
    policy(json!({"clusters": {"names": clusters}, "moveDelay": "0s"}))
}

pub fn two_to_one() -> Value {
    let weigh = |name, weight| json!({"clusters": {"names": [name]}, "weight": weight});
    policy(json!({"replicas": {"preferences": [weigh("a", 2), weigh("b", 1)]}}))
}

/// Sets the field at a path such as `spec.containers.0.image`.
pub fn with(mut object: Value, path: &str, value: impl Into<Value>) -> Value {
    *path.split('.').fold(&mut object, |at, step| match step.parse::<usize>() {
        Ok(index) => &mut at[index],
        Err(_) => &mut at[step],
    }) = value.into();
    object
}
