//! The objects that a pod names, which `propagateDeps` sends along with it.

use serde_json::Value;
use skerry_kinds::table;

use crate::source::Source;

/// A field of a pod, the kind that it refers to, and where in it the name is.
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

/// `field` is the one that holds `value`, or the list that it is in.
fn names(field: &str, value: &Value, object: &Source) -> bool {
    let is_it = |(_, _, pointer): &(&str, &str, &str)| {
        value
            .pointer(pointer)
            .is_some_and(|name| name == object.name)
    };
    REFERENCES
        .iter()
        .filter(|it| (it.0, it.1) == (field, object.kind))
        .any(is_it)
        || value
            .as_array()
            .is_some_and(|items| items.iter().any(|item| names(field, item, object)))
        || value.as_object().is_some_and(|fields| {
            fields
                .iter()
                .any(|(field, value)| names(field, value, object))
        })
}

pub(super) fn of<'a>(group: &[&Source], objects: &[&'a Source<'a>]) -> Vec<&'a Source<'a>> {
    let needs = |user: &Source, object: &Source| {
        let pod = table::lookup(user.group, user.kind)
            .template
            .and_then(|pointer| user.value.pointer(pointer));
        user.namespace == object.namespace && pod.is_some_and(|pod| names("", pod, object))
    };
    let candidates = objects
        .iter()
        .filter(|it| it.group.is_empty() && (it.kind, it.name) != ("ServiceAccount", "default"));
    candidates
        .filter(|object| group.iter().any(|user| needs(user, object)))
        .copied()
        .collect()
}
