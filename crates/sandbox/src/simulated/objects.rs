//! Stores the objects that have been written to a simulated member, and their recent watch events.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use serde_json::{
    Value, json,
    value::{RawValue, to_raw_value},
};

const EVENTS_KEPT: usize = 4096;

/// Identifies an object. The namespace is empty if the object is cluster-scoped.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key {
    plural: String,
    namespace: String,
    name: String,
}

impl Key {
    pub fn new(plural: &str, namespace: &str, name: &str) -> Self {
        Self {
            plural: plural.into(),
            namespace: namespace.into(),
            name: name.into(),
        }
    }
}

/// One change to an object, as a watch reports it.
struct WatchEvent {
    plural: String,
    /// The event's JSON, with a line break after it.
    line: String,
}

/// The storage of one simulated member.
#[derive(Default)]
pub(super) struct Objects {
    /// An object is kept as JSON text, which takes a tenth of the memory of its tree.
    stored: BTreeMap<Key, Arc<RawValue>>,
    /// The last event has the current resource version, and each one before it has one less.
    events: VecDeque<WatchEvent>,
    /// How many times the resource version has advanced.
    changes: usize,
    /// How many of the pods among the fixtures have been replaced.
    pub replaced_pods: usize,
}

/// Parses a stored object.
pub(super) fn parse(object: &RawValue) -> Value {
    serde_json::from_str(object.get()).expect("a stored object is valid JSON")
}

/// The fields of an apply, as `managedFields` lists them. A list counts as one field.
fn managed_fields(value: &Value) -> Value {
    let Some(fields) = value.as_object() else {
        return json!({});
    };
    fields
        .iter()
        .map(|(name, field)| (format!("f:{name}"), managed_fields(field)))
        .collect()
}

impl Objects {
    /// The current resource version. It does not start at zero, because a real cluster has written
    /// far more before any client does, and clients rely on that.
    pub fn version(&self) -> usize {
        self.changes + 100
    }

    pub fn get(&self, key: &Key) -> Option<Arc<RawValue>> {
        self.stored.get(key).cloned()
    }

    pub fn all(&self, plural: &str) -> Vec<Arc<RawValue>> {
        self.stored
            .iter()
            .filter(|(key, _)| key.plural == plural)
            .map(|(_, object)| object.clone())
            .collect()
    }

    /// Stores an object, reports a workload as ready, and gives a load balancer the address that it
    /// asks for. Returns `None` if the object is no longer at the resource version that `body` names.
    pub fn apply(&mut self, key: Key, mut body: Value) -> Option<Arc<RawValue>> {
        let before = self.get(&key);
        let expected_version = body["metadata"].as_object_mut()?.remove("resourceVersion");
        let mut generation = 1;
        let mut event_type = "ADDED";
        if let Some(before) = before {
            let metadata = &parse(&before)["metadata"];
            if expected_version.is_some_and(|expected| metadata["resourceVersion"] != expected) {
                return None;
            }
            generation += metadata["generation"].as_u64().unwrap_or(0);
            event_type = "MODIFIED";
        }
        let entry = json!({
            "manager": "skerry", "operation": "Apply",
            "fieldsType": "FieldsV1", "fieldsV1": managed_fields(&body),
        });
        if let Some(replicas) = body["spec"]["replicas"].as_u64() {
            body["status"] = json!({
                "observedGeneration": generation, "replicas": replicas, "updatedReplicas": replicas,
                "readyReplicas": replicas, "availableReplicas": replicas,
            });
        }
        if let Some(ip) = body["spec"].get("loadBalancerIP") {
            body["status"] = json!({"loadBalancer": {"ingress": [{"ip": ip}]}});
        }
        let metadata = &mut body["metadata"];
        metadata["generation"] = generation.into();
        metadata["managedFields"] = json!([entry]);
        metadata["uid"] = format!("{}/{}/{}", key.plural, key.namespace, key.name).into();
        let object = self.record(&key.plural, event_type, body);
        self.stored.insert(key, object.clone());
        Some(object)
    }

    pub fn delete(&mut self, key: &Key) -> Option<Arc<RawValue>> {
        let object = self.stored.remove(key)?;
        Some(self.record(&key.plural, "DELETED", parse(&object)))
    }

    /// Gives the object the next resource version, and records the event for watches.
    pub fn record(&mut self, plural: &str, event_type: &str, mut object: Value) -> Arc<RawValue> {
        self.changes += 1;
        object["metadata"]["resourceVersion"] = self.version().to_string().into();
        let object = to_raw_value(&object).expect("a JSON value can be encoded");
        self.events.push_back(WatchEvent {
            plural: plural.into(),
            line: format!("{{\"type\":\"{event_type}\",\"object\":{object}}}\n"),
        });
        self.events
            .drain(..self.events.len().saturating_sub(EVENTS_KEPT));
        object.into()
    }

    /// The events after `version`, as the lines of a watch. Returns `None` if `version` is too old.
    pub fn since(&self, plural: &str, version: usize) -> Option<String> {
        let missed = self.version().checked_sub(version)?;
        let first = self.events.len().checked_sub(missed)?;
        let lines = self
            .events
            .range(first..)
            .filter(|event| event.plural == plural)
            .map(|event| event.line.as_str())
            .collect();
        Some(lines)
    }

    /// Makes every resource version so far too old to watch from.
    pub fn forget_history(&mut self) {
        self.changes += 1;
        self.events.clear();
    }
}
