//! When an object is healthy in one member.

use serde_json::{Value, json};
use skerry_model::{
    ObjectKey,
    status::{Health, State},
    text,
};

use crate::table;

/// Cuts a live object down to what this module and `merge` read.
pub fn trim(live: &Value) -> Value {
    const SPEC: [&str; 5] = ["replicas", "type", "updateStrategy", "paused", "suspend"];
    const STATUS_BYTES: usize = 16 << 10;
    let pick = |from: &Value, fields: &[&str]| -> Value {
        fields.iter().filter_map(|field| Some((*field, from.get(field)?.clone()))).collect()
    };
    let mut status = live["status"].clone();
    if status.to_string().len() > STATUS_BYTES {
        status = pick(&status, &["observedGeneration", "phase", "conditions"]);
        let conditions = status.get_mut("conditions").and_then(Value::as_array_mut).into_iter();
        conditions.for_each(|conditions| {
            conditions.truncate(16);
            for condition in conditions {
                let message = text::foreign(condition["message"].as_str().unwrap_or_default());
                *condition = pick(condition, &["type", "status", "reason", "observedGeneration"]);
                condition["message"] = message.into();
            }
        });
    }
    let metadata = pick(&live["metadata"], &["generation", "deletionTimestamp"]);
    json!({"metadata": metadata, "spec": pick(&live["spec"], &SPEC), "status": status})
}

pub fn assess(key: &ObjectKey, object: &Value) -> Health {
    if object["metadata"].get("deletionTimestamp").is_some() {
        return waiting("it is being deleted");
    }
    if !caught_up(key, object) {
        return waiting("its controller has not seen the change yet");
    }
    (table::of(key).health)(object)
}

/// How many of a workload's replicas can serve.
pub fn ready_replicas(key: &ObjectKey, object: &Value) -> u32 {
    if !table::of(key).has_count() {
        return (assess(key, object).state == State::Ready).into();
    }
    let alive = object["metadata"].get("deletionTimestamp").is_none();
    let ready = if alive { count(object, "availableReplicas").min(wanted(object)) } else { 0 };
    u32::try_from(ready).unwrap_or(u32::MAX)
}

/// Whether the status speaks of the present spec.
pub(crate) fn caught_up(key: &ObjectKey, object: &Value) -> bool {
    match (object["metadata"]["generation"].as_i64(), object["status"]["observedGeneration"].as_i64()) {
        // An autoscaler reports a generation only when it next changes the count.
        _ if key.is("autoscaling", "HorizontalPodAutoscaler") => true,
        (Some(generation), Some(observed)) => observed >= generation,
        _ => key.group() != "apps" && !table::of(key).has_count(),
    }
}

fn waiting(message: impl Into<String>) -> Health {
    Health::new(State::Progressing, message)
}

fn ready_if(ready: bool, otherwise: impl Into<String>) -> Health {
    if ready { Health::READY } else { waiting(otherwise) }
}

fn count(object: &Value, field: &str) -> u64 {
    object["status"][field].as_u64().unwrap_or(0)
}

pub(crate) fn wanted(object: &Value) -> u64 {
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

/// A pending claim may be waiting for its first consumer. If a pod needs it, that pod's workload is not ready.
pub(crate) fn claim(object: &Value) -> Health {
    if object["status"]["phase"] == "Lost" { Health::new(State::Failed, "its volume is lost") } else { Health::READY }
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
    signs.into_iter().find_map(found).unwrap_or(Health::READY)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn state(group: &str, kind: &str, spec: Value, mut status: Value) -> State {
        status.as_object_mut().unwrap().entry("observedGeneration").or_insert(2.into());
        let live = json!({"metadata": {"generation": 2}, "spec": spec, "status": status});
        assess(&ObjectKey::new(group, kind, "default", "x"), &trim(&live)).state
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
    }
}
