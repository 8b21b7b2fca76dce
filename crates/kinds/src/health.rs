//! When an object is healthy in one member.

use serde_json::Value;
use skerry_model::{
    status::{Health, State},
    text,
};

pub(crate) const UNSEEN: &str = "its controller has not seen the change yet";
/// Kubernetes puts this on a claim once it has asked for a volume.
pub(crate) const PROVISIONER: &str = "volume.kubernetes.io/storage-provisioner";

pub(crate) fn waiting(message: impl Into<String>) -> Health {
    Health::new(State::Progressing, message)
}

pub(crate) fn ready_if(ready: bool, otherwise: impl Into<String>) -> Health {
    if ready { Health::READY } else { waiting(otherwise) }
}

fn count(object: &Value, field: &str) -> u64 {
    object["status"][field].as_u64().unwrap_or(0)
}

fn wanted(object: &Value) -> u64 {
    object["spec"]["replicas"].as_u64().unwrap_or(1)
}

fn condition<'a>(object: &'a Value, name: &str, status: &str) -> Option<&'a Value> {
    object["status"]["conditions"].as_array()?.iter().find(|c| c["type"] == name && c["status"] == status)
}

fn because(state: State, condition: &Value) -> Health {
    let said = ["message", "reason", "type"].into_iter().filter_map(|field| condition[field].as_str());
    Health::new(state, text::foreign(said.into_iter().find(|text| !text.is_empty()).unwrap_or_default()))
}

/// The first of the counters that is short of `goal`.
fn short(object: &Value, goal: u64, counters: &[(&str, &str)]) -> Option<Health> {
    let (field, word) = counters.iter().find(|(field, _)| count(object, field) < goal)?;
    let refused = condition(object, "ReplicaFailure", "True").map(|condition| because(State::Degraded, condition));
    Some(refused.unwrap_or_else(|| waiting(format!("{} of {goal} {word}", count(object, field)))))
}

fn surplus(object: &Value) -> Health {
    let extra = count(object, "replicas").saturating_sub(wanted(object));
    let starting = count(object, "replicas").saturating_sub(count(object, "availableReplicas"));
    if extra > 0 && starting > 0 {
        return waiting(format!("{} not ready yet", text::count(starting, "new replica")));
    }
    ready_if(extra == 0, format!("{} still to stop", text::count(extra, "old replica")))
}

pub(crate) fn exists(_: &Value) -> Health {
    Health::READY
}

pub(crate) fn deployment(object: &Value) -> Health {
    let stuck = condition(object, "Progressing", "False").filter(|c| c["reason"] == "ProgressDeadlineExceeded");
    let counters = [("updatedReplicas", "updated"), ("availableReplicas", "available")];
    let health = short(object, wanted(object), &counters).unwrap_or_else(|| surplus(object));
    stuck.filter(|_| health.state != State::Ready).map_or(health, |condition| because(State::Failed, condition))
}

pub(crate) fn replica_set(object: &Value) -> Health {
    short(object, wanted(object), &[("availableReplicas", "available")]).unwrap_or_else(|| surplus(object))
}

pub(crate) fn stateful_set(object: &Value) -> Health {
    let strategy = &object["spec"]["updateStrategy"];
    let held_back = match strategy["type"].as_str() {
        Some("OnDelete") => wanted(object),
        _ => strategy["rollingUpdate"]["partition"].as_u64().unwrap_or(0),
    };
    short(object, wanted(object), &[("readyReplicas", "ready")])
        .or_else(|| short(object, wanted(object).saturating_sub(held_back), &[("updatedReplicas", "updated")]))
        .unwrap_or_else(|| surplus(object))
}

pub(crate) fn daemon_set(object: &Value) -> Health {
    let counters = [("updatedNumberScheduled", "updated"), ("numberAvailable", "available")];
    let on_delete = object["spec"]["updateStrategy"]["type"] == "OnDelete";
    short(object, count(object, "desiredNumberScheduled"), &counters[on_delete.into()..]).unwrap_or(Health::READY)
}

pub(crate) fn job(object: &Value) -> Health {
    let done = condition(object, "Complete", "True").is_some() || object["spec"]["suspend"] == true;
    condition(object, "Failed", "True").map_or_else(|| ready_if(done, "running"), |c| because(State::Failed, c))
}

pub(crate) fn pod(object: &Value) -> Health {
    match object["status"]["phase"].as_str() {
        Some("Succeeded") => Health::READY,
        Some("Failed") => Health::new(State::Failed, "the pod failed"),
        _ => ready_if(condition(object, "Ready", "True").is_some(), "the pod is not ready"),
    }
}

pub(crate) fn service(object: &Value) -> Health {
    if object["spec"]["type"] == "LoadBalancer" { ingress(object) } else { Health::READY }
}

pub(crate) fn ingress(object: &Value) -> Health {
    ready_if(object["status"]["loadBalancer"]["ingress"].get(0).is_some(), "it has no address yet")
}

/// A pending claim whose class has not been asked for a volume is waiting for its first consumer.
pub(crate) fn claim(object: &Value) -> Health {
    let has_class = object["spec"]["storageClassName"].as_str().is_some_and(|class| !class.is_empty());
    let unasked = has_class && object["metadata"]["annotations"].get(PROVISIONER).is_none();
    match object["status"]["phase"].as_str() {
        Some("Lost") => Health::new(State::Failed, "its volume is lost"),
        phase => ready_if(phase == Some("Bound") || unasked, "it has no volume yet"),
    }
}

pub(crate) fn budget(object: &Value) -> Health {
    let (healthy, desired) = (count(object, "currentHealthy"), count(object, "desiredHealthy"));
    ready_if(healthy >= desired, format!("{healthy} of the {desired} pods that it needs are healthy"))
}

pub(crate) fn definition(object: &Value) -> Health {
    ready_if(condition(object, "Established", "True").is_some(), "it is not established yet")
}

/// The kstatus conventions.
pub(crate) fn by_conditions(object: &Value) -> Health {
    let signs = [
        ("Stalled", "True", State::Failed),
        ("Reconciling", "True", State::Progressing),
        ("Ready", "False", State::Progressing),
        ("Ready", "Unknown", State::Progressing),
    ];
    let found = |(name, status, state)| condition(object, name, status).map(|condition| because(state, condition));
    let outdated = |(name, status): (&str, &str)| {
        let seen = condition(object, name, status)?["observedGeneration"].as_i64()?;
        (seen < object["metadata"]["generation"].as_i64()?).then(|| waiting(UNSEEN))
    };
    let outdated = [("Ready", "True"), ("Stalled", "True")].into_iter().find_map(outdated);
    outdated.or_else(|| signs.into_iter().find_map(found)).unwrap_or(Health::READY)
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use skerry_model::ObjectKey;

    use super::*;
    use crate::{interpret::Interpreter, trim::trim};

    fn state(group: &str, kind: &str, spec: Value, mut status: Value) -> State {
        status.as_object_mut().unwrap().entry("observedGeneration").or_insert(2.into());
        let live = json!({"metadata": {"generation": 2}, "spec": spec, "status": status});
        let key = ObjectKey::new(group, kind, "default", "x");
        Interpreter::new(&key, None, None).assess(&trim(&key, &live)).state
    }

    #[test]
    fn a_deployment_is_ready_only_when_all_replicas_are_new_and_available() {
        let at = |status| state("apps", "Deployment", json!({"replicas": 3}), status);
        assert_eq!(at(json!({"replicas": 3, "updatedReplicas": 3, "availableReplicas": 3})), State::Ready);
        assert_eq!(at(json!({"replicas": 3, "updatedReplicas": 1, "availableReplicas": 3})), State::Progressing);
        assert_eq!(at(json!({"replicas": 4, "updatedReplicas": 3, "availableReplicas": 3})), State::Progressing);
        let old = json!({"observedGeneration": 1, "replicas": 3, "updatedReplicas": 3, "availableReplicas": 3});
        assert_eq!(at(old), State::Progressing);
        let stuck = json!({"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"});
        assert_eq!(at(json!({"conditions": [stuck]})), State::Failed);
    }

    #[test]
    fn a_partition_holds_back_part_of_a_stateful_set() {
        let status = json!({"replicas": 3, "readyReplicas": 3, "updatedReplicas": 1});
        let spec = |partition| json!({"replicas": 3, "updateStrategy": {"rollingUpdate": {"partition": partition}}});
        assert_eq!(state("apps", "StatefulSet", spec(2), status.clone()), State::Ready);
        assert_eq!(state("apps", "StatefulSet", spec(0), status), State::Progressing);
    }

    #[test]
    fn other_kinds_follow_their_conventions() {
        let with = |name, status| json!({"conditions": [{"type": name, "status": status}]});
        assert_eq!(state("batch", "Job", json!({}), with("Failed", "True")), State::Failed);
        assert_eq!(state("batch", "Job", json!({}), with("Complete", "True")), State::Ready);
        assert_eq!(state("", "Service", json!({"type": "LoadBalancer"}), json!({})), State::Progressing);
        assert_eq!(state("example.com", "Widget", json!({}), with("Ready", "False")), State::Progressing);
        assert_eq!(state("example.com", "Widget", json!({}), json!({})), State::Ready);
        let old = json!({"conditions": [{"type": "Ready", "status": "True", "observedGeneration": 1}]});
        assert_eq!(state("example.com", "Widget", json!({}), old), State::Progressing);
        let budget = |healthy| json!({"currentHealthy": healthy, "desiredHealthy": 3});
        assert_eq!(state("policy", "PodDisruptionBudget", json!({}), budget(2)), State::Progressing);
        assert_eq!(state("policy", "PodDisruptionBudget", json!({}), budget(3)), State::Ready);
        let pending = |spec| state("", "PersistentVolumeClaim", spec, json!({"phase": "Pending"}));
        assert_eq!(pending(json!({"storageClassName": "late"})), State::Ready);
        assert_eq!(pending(json!({})), State::Progressing);
    }
}
