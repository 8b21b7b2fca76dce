//! Checks the health and the ready replicas that the interpreter reads from custom resources.

use serde_json::json;

use super::*;

fn widget() -> ObjectKey {
    ObjectKey::new("example.com", "Widget", "default", "w")
}

/// The paths that a CRD's usual scale subresource gives.
fn scale_subresource() -> WorkloadPaths {
    WorkloadPaths {
        replicas: Some(FieldPath::replicas()),
        present: "status.replicas".parse().ok(),
        ..WorkloadPaths::default()
    }
}

fn object(status: Value) -> Value {
    json!({"metadata": {"generation": 2}, "spec": {"replicas": 3}, "status": status})
}

/// The state and the ready count of a custom workload of three replicas.
fn read_workload(status: Value) -> (State, u32) {
    let key = widget();
    let paths = scale_subresource();
    let interpreter = Interpreter::new(&key, Some(&paths), None);
    let object = object(status);
    (
        interpreter.health(&object).state,
        interpreter.ready_replicas(&object, 3),
    )
}

#[test]
fn replicas_that_only_exist_are_not_ready() {
    assert_eq!(read_workload(Value::Null), (State::Progressing, 0));
    assert_eq!(
        read_workload(json!({"replicas": 2})),
        (State::Progressing, 0)
    );
    assert_eq!(read_workload(json!({"replicas": 3})), (State::Applied, 0));
}

#[test]
fn a_ready_count_or_a_ready_condition_makes_a_custom_workload_ready() {
    assert_eq!(
        read_workload(json!({"replicas": 3, "readyReplicas": 2})),
        (State::Progressing, 2)
    );
    assert_eq!(
        read_workload(json!({"replicas": 3, "readyReplicas": 3})),
        (State::Ready, 3)
    );
    let ready = json!([{"type": "Ready", "status": "True"}]);
    assert_eq!(
        read_workload(json!({"replicas": 3, "conditions": ready})),
        (State::Ready, 3)
    );
    assert_eq!(
        read_workload(json!({"replicas": 2, "conditions": ready})),
        (State::Progressing, 0)
    );
}

#[test]
fn an_applied_workload_has_no_ready_replicas_whatever_it_counts() {
    assert_eq!(
        read_workload(json!({"replicas": 3, "readyReplicas": 3, "phase": "Paused"})),
        (State::Applied, 0)
    );
}

#[test]
fn an_observed_generation_may_be_a_string() {
    let key = widget();
    let interpreter = Interpreter::new(&key, None, None);
    let health_with = |observed| {
        interpreter.health(&object(
            json!({"observedGeneration": observed, "phase": "Ready"}),
        ))
    };
    assert_eq!(health_with("1"), progressing(GENERATION_NOT_OBSERVED));
    assert_eq!(health_with("2"), Health::READY);
}

#[test]
fn a_users_rule_overrides_the_shipped_one_field_by_field() {
    let key = ObjectKey::new("postgresql.cnpg.io", "Cluster", "default", "db");
    let state = |rule: Value, phase: &str| {
        let rule: KindRule = serde_json::from_value(rule).unwrap();
        Interpreter::new(&key, None, Some(&rule))
            .health(&object(json!({"phase": phase})))
            .state
    };
    assert_eq!(
        state(json!({"sum": [".status.instances"]}), "Running"),
        State::Progressing
    );
    let own_ready = json!({"health": {"ready": "true"}});
    assert_eq!(state(own_ready.clone(), "Running"), State::Ready);
    let unrecoverable = "Cluster is unrecoverable and needs manual intervention";
    assert_eq!(state(own_ready, unrecoverable), State::Failed);
    assert_eq!(
        state(
            json!({"health": {"ready": "true", "failed": "false"}}),
            unrecoverable
        ),
        State::Ready
    );
}
