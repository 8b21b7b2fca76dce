//! What has been written to a simulated member.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use serde_json::{Value, json};

const EVENTS_KEPT: usize = 4096;

/// Plural, namespace and name.
pub(super) type Key = [String; 3];

#[derive(Default)]
pub(super) struct Objects {
    stored: BTreeMap<Key, Arc<Value>>,
    /// The last has the present version, and each one before it a version less.
    events: VecDeque<(String, &'static str, Arc<Value>)>,
    changes: usize,
}

/// The fields of an apply, as `managedFields` lists them. Lists count as one field.
fn owned(value: &Value) -> Value {
    Value::Object(
        value
            .as_object()
            .into_iter()
            .flatten()
            .map(|(name, field)| (format!("f:{name}"), owned(field)))
            .collect(),
    )
}

impl Objects {
    /// A real cluster has written far more before any client does, and clients rely on that.
    pub fn version(&self) -> usize {
        self.changes + 100
    }

    pub fn get(&self, key: &Key) -> Option<Arc<Value>> {
        self.stored.get(key).cloned()
    }

    pub fn all(&self, plural: &str) -> Vec<Arc<Value>> {
        self.stored
            .iter()
            .filter(|([it, ..], _)| it == plural)
            .map(|(_, object)| object.clone())
            .collect()
    }

    /// `None` if the object is no longer at the version that `body` names.
    pub fn apply(&mut self, key: Key, mut body: Value) -> Option<Arc<Value>> {
        let (before, expected) = (
            self.get(&key),
            body["metadata"].as_object_mut()?.remove("resourceVersion"),
        );
        if before
            .as_ref()
            .zip(expected)
            .is_some_and(|(before, it)| before["metadata"]["resourceVersion"] != it)
        {
            return None;
        }
        let generation = before
            .as_ref()
            .and_then(|it| it["metadata"]["generation"].as_u64())
            .unwrap_or(0)
            + 1;
        let entry = json!({"manager": "skerry", "operation": "Apply", "fieldsType": "FieldsV1", "fieldsV1": owned(&body)});
        if let Some(n) = body["spec"]["replicas"].as_u64() {
            body["status"] = json!({
                "observedGeneration": generation, "replicas": n, "updatedReplicas": n, "readyReplicas": n, "availableReplicas": n,
            });
        }
        let metadata = &mut body["metadata"];
        (
            metadata["generation"],
            metadata["managedFields"],
            metadata["uid"],
        ) = (generation.into(), json!([entry]), key.join("/").into());
        let object = self.record(
            &key,
            if before.is_some() {
                "MODIFIED"
            } else {
                "ADDED"
            },
            body,
        );
        self.stored.insert(key, object.clone());
        Some(object)
    }

    pub fn delete(&mut self, key: &Key) -> Option<Arc<Value>> {
        let object = self.stored.remove(key)?;
        Some(self.record(key, "DELETED", (*object).clone()))
    }

    fn record(&mut self, [plural, ..]: &Key, what: &'static str, mut object: Value) -> Arc<Value> {
        self.changes += 1;
        object["metadata"]["resourceVersion"] = self.version().to_string().into();
        let object = Arc::new(object);
        self.events
            .push_back((plural.clone(), what, object.clone()));
        self.events
            .drain(..self.events.len().saturating_sub(EVENTS_KEPT));
        object
    }

    /// The lines that a watch is owed. `None` if `version` is too old.
    pub fn since(&self, plural: &str, version: usize) -> Option<String> {
        let first = self
            .events
            .len()
            .checked_sub(self.version().checked_sub(version)?)?;
        let events = self.events.range(first..).filter(|(it, ..)| it == plural);
        Some(
            events
                .map(|(_, what, object)| format!("{{\"type\":\"{what}\",\"object\":{object}}}\n"))
                .collect(),
        )
    }

    pub fn forget_history(&mut self) {
        self.changes += 1;
        self.events.clear();
    }
}
