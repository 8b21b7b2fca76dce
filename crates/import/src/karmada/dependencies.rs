//! Finds the objects that a pod template refers to, which Karmada's `propagateDeps` sends along
//! with the workload.

use serde_json::Value;
use skerry_kinds::table;

use crate::source::Source;

/// The ways in which a pod refers to another object. Each is a field of the pod, the kind that it
/// refers to, and the JSON pointer to the name within that field.
const REFERENCES: [(&str, &str, &str); 10] = [
    ("configMap", "ConfigMap", "/name"),
    ("configMapRef", "ConfigMap", "/name"),
    ("configMapKeyRef", "ConfigMap", "/name"),
    ("secret", "Secret", "/secretName"),
    ("secret", "Secret", "/name"),
    ("secretRef", "Secret", "/name"),
    ("secretKeyRef", "Secret", "/name"),
    ("imagePullSecrets", "Secret", "/name"),
    ("serviceAccountName", "ServiceAccount", ""),
    (
        "persistentVolumeClaim",
        "PersistentVolumeClaim",
        "/claimName",
    ),
];

/// Returns those of `objects` that a pod template in `workloads` refers to.
pub(super) fn find<'a>(workloads: &[&Source], objects: &[&'a Source<'a>]) -> Vec<&'a Source<'a>> {
    let mut dependencies = Vec::new();
    for &object in objects {
        // Every namespace has a default ServiceAccount of its own.
        if !object.group.is_empty() || (object.kind, object.name) == ("ServiceAccount", "default") {
            continue;
        }
        if workloads
            .iter()
            .any(|workload| depends_on(workload, object))
        {
            dependencies.push(object);
        }
    }
    dependencies
}

fn depends_on(workload: &Source, object: &Source) -> bool {
    let pointer = table::lookup(workload.group, workload.kind).template;
    let Some(template) = pointer.and_then(|pointer| workload.value.pointer(pointer)) else {
        return false;
    };
    workload.namespace == object.namespace && refers_to("", template, object)
}

/// Whether `value`, or anything within it, refers to `object`. `field` is the name of the field
/// that holds `value`, or that holds the list that `value` is in.
fn refers_to(field: &str, value: &Value, object: &Source) -> bool {
    for &(reference_field, kind, pointer) in &REFERENCES {
        if reference_field == field
            && kind == object.kind
            && value
                .pointer(pointer)
                .is_some_and(|name| name == object.name)
        {
            return true;
        }
    }
    match value {
        Value::Array(items) => items.iter().any(|item| refers_to(field, item, object)),
        Value::Object(fields) => fields
            .iter()
            .any(|(field, value)| refers_to(field, value, object)),
        _ => false,
    }
}
