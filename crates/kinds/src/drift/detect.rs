//! Finds the fields of a manifest that someone else has changed or removed in the live object,
//! which are those that Skerry's entry in `managedFields` no longer lists.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::Value;
use skerry_model::observed::sync_result::DriftedField;

use super::{compare::satisfies, managed_fields::is_leaf, owners::Owners};
use crate::untyped::{child_path, items};

const MAX_REPORTED_FIELDS: usize = 16;
/// No entry of `managedFields` ever lists these fields.
const IDENTITY_FIELDS: [&str; 4] = ["apiVersion", "kind", "metadata.name", "metadata.namespace"];

/// The fields of `manifest` that Skerry no longer owns, and that now have another value.
///
/// Returns `None` if Skerry still owns every field. Returns an empty list if it has lost some
/// fields, but they all still have the manifest's values.
pub fn drifted_fields(
    manifest: &Value,
    metadata: &ObjectMeta,
    live: &Value,
) -> Option<Vec<DriftedField>> {
    let mut search = DriftSearch::default();
    search.visit("", manifest, live, &Owners::of(metadata));
    search.drifted.truncate(MAX_REPORTED_FIELDS);
    search.has_lost_a_field.then_some(search.drifted)
}

/// What a walk through a manifest has found so far.
#[derive(Default)]
struct DriftSearch {
    /// Skerry no longer owns some field, whatever its value is now.
    has_lost_a_field: bool,
    /// The fields that Skerry no longer owns, and that have another value.
    drifted: Vec<DriftedField>,
}

impl DriftSearch {
    /// Searches the field at `path`, whose value is `wanted` in the manifest, and all below it.
    fn visit(&mut self, path: &str, wanted: &Value, live: &Value, owners: &Owners<'_>) {
        let is_empty = is_leaf(wanted) || wanted.as_array().is_some_and(Vec::is_empty);
        let is_wholly_skerrys = owners.skerry.is_some() && owners.is_atomic();
        if is_empty || is_wholly_skerrys || IDENTITY_FIELDS.contains(&path) {
            return;
        }

        let new_owner = owners.others.iter().find(|other| is_leaf(other.field_set));
        // Nobody owns `metadata` if it holds only the name and the namespace.
        let is_removed = owners.is_unowned() && path != "metadata";
        if owners.skerry.is_none() && (is_removed || new_owner.is_some()) {
            self.has_lost_a_field = true;
            if !satisfies(live, wanted) {
                self.drifted.push(DriftedField {
                    path: path.to_owned(),
                    manager: new_owner.map_or("", |owner| owner.manager).into(),
                });
            }
            return;
        }

        match wanted {
            Value::Object(fields) => {
                for (name, field) in fields {
                    self.visit(
                        &child_path(path, name),
                        field,
                        &live[name],
                        &owners.field(name),
                    );
                }
            }
            Value::Array(wanted_items) => {
                for (index, item) in wanted_items.iter().enumerate() {
                    let item_path = match item["name"].as_str() {
                        Some(name) => format!("{path}[name={name}]"),
                        None => format!("{path}[{index}]"),
                    };
                    let live_item = live_counterpart(live, index, item);
                    self.visit(&item_path, item, live_item, &owners.item(item));
                }
            }
            _ => {}
        }
    }
}

/// The item of a live list that has the name of a manifest's item, or its index if it has no name.
fn live_counterpart<'a>(live_list: &'a Value, index: usize, wanted: &Value) -> &'a Value {
    if wanted["name"].is_null() {
        return &live_list[index];
    }
    items(live_list)
        .iter()
        .find(|live| live["name"] == wanted["name"])
        .unwrap_or(&Value::Null)
}
