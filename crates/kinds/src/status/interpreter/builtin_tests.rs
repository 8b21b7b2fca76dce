//! Checks the health that the interpreter reads from the trimmed objects of built-in kinds.

use serde_json::json;

use super::*;
use crate::status::trim::trim;

/// The state of an object at generation 2. Its status is current, unless it says otherwise.
fn state(group: &str, kind: &str, spec: Value, mut status: Value) -> State {
    status
        .as_object_mut()
        .unwrap()
        .entry("observedGeneration")
        .or_insert(2.into());
    let live = json!({"metadata": {"generation": 2}, "spec": spec, "status": status});
    let key = ObjectKey::new(group, kind, "default", "x");
    Interpreter::new(&key, None, None)
        .health(&trim(&key, &live))
        .state
}

#[test]
fn a_deployment_is_ready_only_when_all_replicas_are_new_and_available() {
    let state_with = |status| state("apps", "Deployment", json!({"replicas": 3}), status);
    assert_eq!(
        state_with(json!({"replicas": 3, "updatedReplicas": 3, "availableReplicas": 3})),
        State::Ready
    );
    assert_eq!(
        state_with(json!({"replicas": 3, "updatedReplicas": 1, "availableReplicas": 3})),
        State::Progressing
    );
    assert_eq!(
        state_with(json!({"replicas": 4, "updatedReplicas": 3, "availableReplicas": 3})),
        State::Progressing
    );
    let old = json!({
        "observedGeneration": 1,
        "replicas": 3,
        "updatedReplicas": 3,
        "availableReplicas": 3,
    });
    assert_eq!(state_with(old), State::Progressing);
    let stuck =
        json!({"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"});
    assert_eq!(state_with(json!({"conditions": [stuck]})), State::Failed);
}

#[test]
fn a_partition_holds_back_part_of_a_stateful_set() {
    let status = json!({"replicas": 3, "readyReplicas": 3, "updatedReplicas": 1});
    let spec = |partition| {
        json!({
            "replicas": 3,
            "updateStrategy": {"rollingUpdate": {"partition": partition}},
        })
    };
    assert_eq!(
        state("apps", "StatefulSet", spec(2), status.clone()),
        State::Ready
    );
    assert_eq!(
        state("apps", "StatefulSet", spec(0), status),
        State::Progressing
    );
}

#[test]
fn other_kinds_follow_their_conventions() {
    let with = |name, status| json!({"conditions": [{"type": name, "status": status}]});
    assert_eq!(
        state("batch", "Job", json!({}), with("Failed", "True")),
        State::Failed
    );
    assert_eq!(
        state("batch", "Job", json!({}), with("Complete", "True")),
        State::Ready
    );
    assert_eq!(
        state("", "Service", json!({"type": "LoadBalancer"}), json!({})),
        State::Progressing
    );
    assert_eq!(
        state("example.com", "Widget", json!({}), with("Ready", "False")),
        State::Progressing
    );
    assert_eq!(
        state("example.com", "Widget", json!({}), json!({})),
        State::Applied
    );
    let old = json!({"conditions": [{"type": "Ready", "status": "True", "observedGeneration": 1}]});
    assert_eq!(
        state("example.com", "Widget", json!({}), old),
        State::Progressing
    );
    let budget = |healthy| json!({"currentHealthy": healthy, "desiredHealthy": 3});
    assert_eq!(
        state("policy", "PodDisruptionBudget", json!({}), budget(2)),
        State::Progressing
    );
    assert_eq!(
        state("policy", "PodDisruptionBudget", json!({}), budget(3)),
        State::Ready
    );
    let pending = |spec| {
        state(
            "",
            "PersistentVolumeClaim",
            spec,
            json!({"phase": "Pending"}),
        )
    };
    assert_eq!(pending(json!({"storageClassName": "late"})), State::Ready);
    assert_eq!(pending(json!({})), State::Progressing);
}

fn with_condition(name: &str, status: &str) -> Value {
    json!({"conditions": [{"type": name, "status": status}]})
}

#[test]
fn a_kind_with_no_status_is_ready_once_applied() {
    for (group, kind) in [
        ("", "ConfigMap"),
        ("apps", "ControllerRevision"),
        ("discovery.k8s.io", "EndpointSlice"),
    ] {
        let key = ObjectKey::new(group, kind, "default", "x");
        let live = json!({"metadata": {"generation": 1}});
        assert_eq!(
            Interpreter::new(&key, None, None).health(&trim(&key, &live)),
            Health::READY,
            "{kind}"
        );
    }
}

#[test]
fn an_api_service_is_ready_only_when_available() {
    let state_with = |status| state("apiregistration.k8s.io", "APIService", json!({}), status);
    assert_eq!(state_with(json!({})), State::Progressing);
    assert_eq!(
        state_with(with_condition("Available", "False")),
        State::Progressing
    );
    assert_eq!(
        state_with(with_condition("Available", "True")),
        State::Ready
    );
}

#[test]
fn an_autoscaler_needs_its_target_but_no_metrics() {
    let state_with = |status| state("autoscaling", "HorizontalPodAutoscaler", json!({}), status);
    let inactive = |reason| {
        let able = json!({"type": "AbleToScale", "status": "True"});
        json!({
            "conditions": [able, {"type": "ScalingActive", "status": "False", "reason": reason}],
        })
    };
    assert_eq!(state_with(json!({})), State::Applied);
    assert_eq!(
        state_with(inactive("FailedGetResourceMetric")),
        State::Ready
    );
    assert_eq!(state_with(inactive("AmbiguousSelector")), State::Degraded);
    assert_eq!(
        state_with(with_condition("AbleToScale", "False")),
        State::Degraded
    );
}

#[test]
fn a_quota_is_ready_once_its_present_limits_are_enforced() {
    let state_with = |status| state("", "ResourceQuota", json!({"hard": {"pods": "10"}}), status);
    assert_eq!(state_with(json!({})), State::Progressing);
    assert_eq!(
        state_with(json!({"hard": {"pods": "5"}})),
        State::Progressing
    );
    assert_eq!(state_with(json!({"hard": {"pods": "10"}})), State::Ready);
}

#[test]
fn a_signing_request_is_ready_once_it_has_a_certificate() {
    let state_with = |status| {
        state(
            "certificates.k8s.io",
            "CertificateSigningRequest",
            json!({}),
            status,
        )
    };
    let mut status = with_condition("Approved", "True");
    assert_eq!(state_with(status.clone()), State::Progressing);
    status["certificate"] = "LS0t".into();
    assert_eq!(state_with(status), State::Ready);
    assert_eq!(state_with(with_condition("Denied", "True")), State::Failed);
}

#[test]
fn the_other_built_in_kinds_are_read_by_their_status() {
    let flow_control = "flowcontrol.apiserver.k8s.io";
    let admission = "admissionregistration.k8s.io";
    let warned = json!({
        "typeChecking": {"expressionWarnings": [{"fieldRef": "spec.validations[0].expression"}]},
    });
    let cases = [
        (
            "",
            "PersistentVolume",
            json!({"phase": "Available"}),
            State::Ready,
        ),
        (
            "",
            "PersistentVolume",
            json!({"phase": "Released"}),
            State::Degraded,
        ),
        ("", "Namespace", json!({"phase": "Active"}), State::Ready),
        (
            "",
            "Namespace",
            json!({"phase": "Terminating"}),
            State::Progressing,
        ),
        (
            "",
            "Node",
            with_condition("Ready", "Unknown"),
            State::Progressing,
        ),
        (
            flow_control,
            "FlowSchema",
            with_condition("Dangling", "True"),
            State::Degraded,
        ),
        (
            flow_control,
            "FlowSchema",
            with_condition("Dangling", "False"),
            State::Ready,
        ),
        (
            admission,
            "ValidatingAdmissionPolicy",
            json!({"observedGeneration": null}),
            State::Progressing,
        ),
        (
            admission,
            "ValidatingAdmissionPolicy",
            json!({"typeChecking": {}}),
            State::Ready,
        ),
        (
            admission,
            "ValidatingAdmissionPolicy",
            warned,
            State::Applied,
        ),
        (
            "resource.k8s.io",
            "ResourceClaim",
            json!({}),
            State::Applied,
        ),
        (
            "resource.k8s.io",
            "ResourceClaim",
            json!({"allocation": {}}),
            State::Ready,
        ),
        (
            "storage.k8s.io",
            "VolumeAttachment",
            json!({"attachError": {"message": "busy"}}),
            State::Degraded,
        ),
        (
            "storage.k8s.io",
            "VolumeAttachment",
            json!({"attached": true}),
            State::Ready,
        ),
        (
            "networking.k8s.io",
            "ServiceCIDR",
            with_condition("Ready", "True"),
            State::Ready,
        ),
    ];
    for (group, kind, status, expected) in cases {
        assert_eq!(
            state(group, kind, json!({}), status.clone()),
            expected,
            "{kind} {status}"
        );
    }
}
