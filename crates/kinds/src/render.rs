//! Makes the body that a member receives: the user's fields, the divided numbers and Skerry's marker.

use serde_json::Value;
use skerry_model::{
    application::RevisionObject,
    assignment::Assignment,
    decision::Autoscaling,
    kind_rule::FieldPath,
    marker::{INSTALLATION_LABEL, Marker},
};

use crate::{fleet_wide, interpret::count_path, shared_metrics, table};

/// Puts a count back into an accepted manifest.
pub fn set_replicas(entry: &RevisionObject, manifest: &mut Value, replicas: Option<u32>) {
    if let Some((path, replicas)) =
        count_path(&entry.object.key, entry.workload_paths.as_deref()).zip(replicas)
    {
        path.set(manifest, replicas.into());
    }
}

/// Puts in a cluster's part of each number. A count that an autoscaler owns is left out.
pub fn set_divided_fields(entry: &RevisionObject, manifest: &mut Value, assignment: &Assignment) {
    let key = &entry.object.key;
    set_replicas(entry, manifest, assignment.managed_replicas(key));
    let spec = manifest.get_mut("spec").and_then(Value::as_object_mut);
    let Some((numbers, spec)) = assignment.divided_fields.get(key).zip(spec) else {
        return;
    };
    // A cluster that is leaving has an earlier revision, which may use the other field.
    spec.retain(|name, _| {
        !fleet_wide::is_budget(key)
            || !skerry_model::budget::BudgetLimit::FIELDS.contains(&name.as_str())
    });
    spec.extend(
        numbers
            .spec
            .iter()
            .map(|(name, number)| (name.clone(), (*number).into())),
    );
    if let Some(fleet_max) = numbers.spec.get(Autoscaling::FLEET_MAX) {
        spec.remove(Autoscaling::FLEET_MAX);
        let cluster_max = numbers.spec.get("maxReplicas").unwrap_or(fleet_max);
        shared_metrics::divide(manifest, *cluster_max, *fleet_max);
    }
}

/// Where an object has the numbers that Skerry divides over the fleet, or reads in order to.
pub fn divided_paths(entry: &RevisionObject) -> Vec<FieldPath> {
    let key = &entry.object.key;
    let fields = table::of(key)
        .divided
        .iter()
        .filter_map(|field| format!("spec.{field}").parse().ok());
    fields
        .chain(count_path(key, entry.workload_paths.as_deref()))
        .collect()
}

pub fn add_marker(manifest: &mut Value, installation: &str, marker: &Marker) {
    manifest["metadata"]["labels"][INSTALLATION_LABEL] = installation.into();
    for (name, value) in marker.annotations() {
        manifest["metadata"]["annotations"][name] = value.into();
    }
}

/// Whether `live` has every field of `wanted`, with the same value.
pub fn satisfies(live: &Value, wanted: &Value) -> bool {
    match (live, wanted) {
        (_, Value::Object(fields)) => fields
            .iter()
            .all(|(name, field)| satisfies(&live[name], field)),
        (Value::Array(have), Value::Array(want)) => {
            have.len() == want.len()
                && have
                    .iter()
                    .zip(want)
                    .all(|(have, want)| satisfies(have, want))
        }
        // An API server leaves out what is empty or false.
        (Value::Null, _) => {
            wanted == false || wanted == "" || wanted.as_array().is_some_and(Vec::is_empty)
        }
        _ => live == wanted,
    }
}
