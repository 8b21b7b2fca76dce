//! Finds what others have changed in an object, from its `managedFields`.
//!
//! Comparing values would not do: servers and webhooks rewrite them. But whoever sets or removes a field takes it out
//! of Skerry's entry, so a field of the manifest that the entry lacks has drifted.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ManagedFieldsEntry, ObjectMeta};
use serde_json::Value;
use skerry_model::{
    hash,
    kind_rule::FieldPath,
    marker::{MANAGER, Owner},
    outcome::DriftedField,
};

use crate::render::satisfies;

const FIELDS_KEPT: usize = 16;
/// No entry lists these.
const IDENTITY: [&str; 4] = ["apiVersion", "kind", "metadata.name", "metadata.namespace"];

pub fn owner(installation: &str, metadata: &ObjectMeta) -> Owner {
    let none = Default::default();
    Owner::read(installation, metadata.labels.as_ref().unwrap_or(&none), metadata.annotations.as_ref().unwrap_or(&none))
}

fn entries(metadata: &ObjectMeta) -> impl Iterator<Item = (&ManagedFieldsEntry, &Value)> {
    metadata.managed_fields.iter().flatten().filter_map(|entry| Some((entry, &entry.fields_v1.as_ref()?.0)))
}

fn is_ours(entry: &ManagedFieldsEntry) -> bool {
    entry.manager.as_deref() == Some(MANAGER) && entry.operation.as_deref() == Some("Apply")
}

fn ours(metadata: &ObjectMeta) -> Option<&Value> {
    entries(metadata).find(|(entry, _)| is_ours(entry)).map(|(_, fields)| fields)
}

pub fn fingerprint(metadata: &ObjectMeta) -> u64 {
    hash::stable([ours(metadata).map(Value::to_string).unwrap_or_default().as_str()])
}

fn lists(fields: &Value, path: &FieldPath) -> bool {
    path.steps().try_fold(fields, |at, step| at.get(format!("f:{step}"))).is_some()
}

pub fn is_applied(metadata: &ObjectMeta, path: &FieldPath) -> bool {
    ours(metadata).is_some_and(|fields| lists(fields, path))
}

/// Whether a HorizontalPodAutoscaler has taken the count, whoever made that autoscaler.
pub fn is_autoscaled(metadata: &ObjectMeta, count: &FieldPath) -> bool {
    let scales = |entry: &ManagedFieldsEntry| {
        (entry.manager.as_deref(), entry.subresource.as_deref()) == (Some("kube-controller-manager"), Some("scale"))
    };
    !is_applied(metadata, count) && entries(metadata).any(|(entry, fields)| scales(entry) && lists(fields, count))
}

/// The entries without those that share a field with Skerry's, if there are any. A shared field would stay in the
/// object after it has gone from the manifest.
pub fn without_sharers(metadata: &ObjectMeta) -> Option<Vec<&ManagedFieldsEntry>> {
    fn overlap(a: &Value, b: &Value) -> bool {
        let mut below = a.as_object().into_iter().flatten();
        is_leaf(a) && is_leaf(b) || below.any(|(step, a)| b.get(step).is_some_and(|b| overlap(a, b)))
    }
    let own = ours(metadata)?;
    let stays =
        |entry: &ManagedFieldsEntry, fields| is_ours(entry) || entry.subresource.is_some() || !overlap(own, fields);
    let kept = Vec::from_iter(entries(metadata).filter(|(entry, fields)| stays(entry, fields)).map(|(entry, _)| entry));
    (kept.len() < entries(metadata).count()).then_some(kept)
}

/// `None` if every field of `manifest` is still Skerry's. Otherwise, those that are not and now have another value.
pub fn lost(manifest: &Value, metadata: &ObjectMeta, live: &Value) -> Option<Vec<DriftedField>> {
    let others = entries(metadata).filter(|(entry, _)| !is_ours(entry));
    let others = others.map(|(entry, fields)| (entry.manager.as_deref().unwrap_or_default(), fields)).collect();
    let mut lost = Vec::new();
    Cursor { path: String::new(), own: ours(metadata), others }.walk(manifest, live, &mut lost);
    (!lost.is_empty()).then(|| lost.into_iter().flatten().take(FIELDS_KEPT).collect())
}

/// The path of the first place at which two values differ.
pub fn difference(a: &Value, b: &Value) -> Option<String> {
    let below = match (a, b) {
        _ if a == b => return None,
        (Value::Object(x), Value::Object(y)) => {
            x.keys().chain(y.keys()).find_map(|name| Some(format!(".{name}{}", difference(&a[name], &b[name])?)))
        }
        (Value::Array(x), Value::Array(y)) => {
            x.iter().zip(y).enumerate().find_map(|(i, (x, y))| Some(format!("[{i}]{}", difference(x, y)?)))
        }
        _ => None,
    };
    below.or(Some(String::new()))
}

fn is_leaf(fields: &Value) -> bool {
    fields.as_object().is_some_and(serde_json::Map::is_empty)
}

/// One place in a manifest, and what each manager lists there.
struct Cursor<'a> {
    path: String,
    own: Option<&'a Value>,
    others: Vec<(&'a str, &'a Value)>,
}

impl<'a> Cursor<'a> {
    fn descend(&self, path: String, step: impl Fn(&'a Value) -> Option<&'a Value>) -> Self {
        let others = self.others.iter().filter_map(|(manager, fields)| Some((*manager, step(fields)?))).collect();
        Self { path, own: self.own.and_then(step), others }
    }

    fn walk(&self, wanted: &Value, live: &Value, lost: &mut Vec<Option<DriftedField>>) {
        let is_empty = is_leaf(wanted) || wanted.as_array().is_some_and(Vec::is_empty);
        let is_whole = self.own.is_some_and(is_leaf) && self.others.iter().all(|(_, fields)| is_leaf(fields));
        if is_empty || is_whole || IDENTITY.contains(&self.path.as_str()) {
            return;
        }
        let taker = self.others.iter().find(|(_, fields)| is_leaf(fields));
        let is_gone = self.own.is_none() && self.others.is_empty() && self.path != "metadata";
        match wanted {
            _ if self.own.is_none() && (is_gone || taker.is_some()) => {
                let field = DriftedField { path: self.path.clone(), manager: taker.map_or("", |it| it.0).into() };
                lost.push(Some(field).filter(|_| !satisfies(live, wanted)));
            }
            Value::Object(fields) => {
                for (name, field) in fields {
                    let path = if self.path.is_empty() { name.clone() } else { format!("{}.{name}", self.path) };
                    self.descend(path, |at| at.get(format!("f:{name}"))).walk(field, &live[name], lost);
                }
            }
            Value::Array(items) => {
                for (i, item) in items.iter().enumerate() {
                    let which = item["name"].as_str().map_or_else(|| i.to_string(), |name| format!("name={name}"));
                    let namesake = live.as_array().and_then(|all| all.iter().find(|it| it["name"] == item["name"]));
                    let live = if item["name"].is_null() { &live[i] } else { namesake.unwrap_or(&Value::Null) };
                    self.descend(format!("{}[{which}]", self.path), |at| find_item(at, item)).walk(item, live, lost);
                }
            }
            _ => {}
        }
    }
}

/// An item is listed by its value or by its keys. A key that the manifest leaves out, such as a protocol, is defaulted.
fn find_item<'a>(list: &'a Value, item: &Value) -> Option<&'a Value> {
    let is_item = |step: &str| {
        let Some(key) = step.get(2..).and_then(|json| serde_json::from_str::<Value>(json).ok()) else { return false };
        let agrees = |(name, value): (&String, &Value)| match item.get(name) {
            Some(own) => own == value,
            None => name != "protocol" || value == "TCP",
        };
        key.as_object().map_or(key == *item, |fields| fields.iter().all(agrees))
    };
    list.as_object()?.iter().find(|(step, _)| is_item(step)).map(|(_, fields)| fields)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn lost_to(own: Value, other: Value) -> Vec<String> {
        let ports = json!([{"port": 53}, {"port": 53, "protocol": "UDP", "name": "dns"}]);
        let manifest =
            json!({"kind": "X", "metadata": {"name": "x"}, "spec": {"args": ["a"], "ports": ports, "empty": {}}});
        let entry = |manager, operation, spec| json!({"manager": manager, "operation": operation, "fieldsV1": {"f:spec": spec}});
        let entries = json!({"managedFields": [entry("skerry", "Apply", own), entry("kubectl", "Update", other)]});
        let lost = lost(&manifest, &serde_json::from_value(entries).unwrap(), &Value::Null);
        lost.iter().flatten().map(|field| format!("{} {}", field.path, field.manager)).collect()
    }

    #[test]
    fn a_field_that_left_skerrys_entry_has_drifted() {
        let (tcp, udp) = (r#"k:{"port":53,"protocol":"TCP"}"#, r#"k:{"port":53,"protocol":"UDP"}"#);
        let (plain, unnamed) = (json!({".": {}, "f:port": {}}), json!({".": {}, "f:port": {}, "f:protocol": {}}));
        let named = json!({".": {}, "f:port": {}, "f:protocol": {}, "f:name": {}});
        let intact = json!({"f:args": {}, "f:ports": {tcp: plain, udp: named}});
        assert_eq!(lost_to(intact, json!({"f:added": {}, "f:args": {}})), [""; 0]);
        assert_eq!(
            lost_to(json!({"f:ports": {udp: unnamed}}), json!({"f:args": {}, "f:ports": {udp: {"f:name": {}}}})),
            ["spec.args kubectl", "spec.ports[0] ", "spec.ports[name=dns].name kubectl"],
        );
    }
}
