//! Makes the body that a member receives: the user's fields, the divided count and Skerry's marker.

use serde_json::Value;
use skerry_model::{
    ObjectKey,
    marker::{INSTALLATION_LABEL, Marker},
};

use crate::table;

/// Puts a count back into an accepted manifest.
pub fn set_replicas(key: &ObjectKey, manifest: &mut Value, replicas: Option<u32>) {
    if let Some(replicas) = replicas.filter(|_| table::of(key).has_count()) {
        manifest["spec"]["replicas"] = replicas.into();
    }
}

pub fn mark(manifest: &mut Value, installation: &str, marker: &Marker) {
    manifest["metadata"]["labels"][INSTALLATION_LABEL] = installation.into();
    for (name, value) in marker.annotations() {
        manifest["metadata"]["annotations"][name] = value.into();
    }
}

/// Whether `live` has every field of `wanted`, with the same value.
pub fn satisfies(live: &Value, wanted: &Value) -> bool {
    match (live, wanted) {
        (_, Value::Object(fields)) => fields.iter().all(|(name, field)| satisfies(&live[name], field)),
        (Value::Array(have), Value::Array(want)) => {
            have.len() == want.len() && have.iter().zip(want).all(|(have, want)| satisfies(have, want))
        }
        // An API server leaves out what is empty or false.
        (Value::Null, _) => wanted == false || wanted == "" || wanted.as_array().is_some_and(Vec::is_empty),
        _ => live == wanted,
    }
}
