//! Hooks, sync waves and Jobs, on simulated members and virtual time. The planner and the roll-up are the real ones.

mod fleet;
mod jobs;
mod member;
mod outcomes;
mod restores;
mod seeded;
mod stories;

use serde_json::{Value, json};

fn annotated(mut object: Value, annotations: Value) -> Value {
    object["metadata"]["annotations"] = annotations;
    object
}

fn config(name: &str, value: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"key": value}})
}

fn job(name: &str, version: &str) -> Value {
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "main", "image": format!("job:{version}")}]});
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": {"template": {"spec": pod}}})
}

fn helm(name: &str, events: &str) -> Value {
    annotated(job(name, "1"), json!({"helm.sh/hook": events}))
}

fn for_fleet(mut hook: Value) -> Value {
    hook["metadata"]["annotations"]["skerry.dev/hook-scope"] = "Fleet".into();
    hook
}
