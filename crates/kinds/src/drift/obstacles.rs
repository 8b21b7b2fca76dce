//! Finds, from an API server's refusal, the live fields that keep a valid manifest from applying.
//!
//! An apply merges the manifest with what is nobody's or another manager's, and the result may be invalid: the defaults
//! of a rolling update beside the type `Recreate`, two handlers in one probe, two ports of one name. Validation names
//! the fields at fault in the same words for every kind.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::Value;

use super::{claim::ManagedPath, leftovers::rekeyed_in, place::Place};

/// What follows a field's path in a refusal.
const CAUSE_TYPES: [&str; 5] = [
    ": Forbidden",
    ": Invalid value",
    ": Duplicate value",
    ": Required value",
    ": Unsupported value",
];
/// No removal helps against these.
const IMMUTABLE: [&str; 3] = ["immutable", "may not change", "updates to statefulset spec"];
/// Only one of several fields may be set.
const ONE_OF: [&str; 4] = [
    "may not specify more than",
    "may not have more than one",
    "may not be specified when",
    "exactly one of",
];
/// The field does not go with the value of another.
const INAPPLICABLE: [&str; 4] = [
    ": Forbidden",
    "only allowed",
    "may only be",
    "may not be set",
];
/// Two items of a list cannot both be as they are.
const COLLISION: [&str; 3] = [": Duplicate value", "must be unique", ": Required value"];

/// One of a refusal's complaints.
struct Cause<'a> {
    /// Such as `spec.ports[1].name`.
    field: &'a str,
    detail: &'a str,
}

/// What must go from the live object for `manifest` to apply. Empty if the manifest itself is at fault.
pub fn obstacles(
    refusal: &str,
    manifest: &Value,
    metadata: &ObjectMeta,
    live: &Value,
) -> Vec<ManagedPath> {
    let causes = causes(refusal);
    if causes.iter().any(|cause| cause.says(&IMMUTABLE)) {
        return Vec::new();
    }
    let root = Place::root(manifest, metadata, live);
    let mut found = Vec::new();
    for path in causes.iter().flat_map(|cause| cause.obstacles(&root)) {
        if !found.contains(&path) {
            found.push(path);
        }
    }
    found
}

/// Reads `Service "web" is invalid: [FIELD: TYPE: DETAIL, FIELD: TYPE: DETAIL]`.
fn causes(refusal: &str) -> Vec<Cause<'_>> {
    let mut starts = Vec::from_iter(
        CAUSE_TYPES
            .iter()
            .flat_map(|it| refusal.match_indices(it))
            .map(|(at, _)| at),
    );
    starts.sort_unstable();
    let mut causes = Vec::new();
    let mut rest = refusal;
    for start in starts.into_iter().rev() {
        let Some((before, detail)) = rest.split_at_checked(start) else {
            continue;
        };
        let (earlier, field) = before.rsplit_once(' ').unwrap_or(("", before));
        causes.push(Cause {
            field: field.trim_start_matches('['),
            detail,
        });
        rest = earlier;
    }
    causes
}

impl Cause<'_> {
    fn says(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.detail.contains(phrase))
    }

    fn obstacles(&self, root: &Place<'_>) -> Vec<ManagedPath> {
        let steps = Vec::from_iter(self.field.split(['.', '[']));
        let mut parent = root.clone();
        let mut place = root.clone();
        for (depth, step) in steps.iter().enumerate() {
            let Some(index) = step.strip_suffix(']') else {
                parent = place;
                place = parent.field(step);
                continue;
            };
            if place.wanted.is_null() {
                break;
            }
            let items = place.merged_items();
            let Some(item) = index.parse().ok().and_then(|index: usize| items.get(index)) else {
                return Vec::new();
            };
            if let [field] = steps[depth + 1..]
                && self.says(&COLLISION)
            {
                return colliding_items(&place, item, field);
            }
            if item.wanted.is_null() {
                return Vec::new();
            }
            place = item.clone();
        }
        self.at_field(&parent, place)
    }

    fn at_field(&self, parent: &Place<'_>, named: Place<'_>) -> Vec<ManagedPath> {
        if named.wanted.is_null() {
            // What someone added stays unless it cannot exist beside the manifest at all.
            let may_go =
                named.owners.others.is_empty() || self.says(&INAPPLICABLE) || self.says(&ONE_OF);
            return if may_go && !named.live.is_null() {
                vec![named.path]
            } else {
                Vec::new()
            };
        }
        if !self.says(&ONE_OF) {
            return Vec::new();
        }
        // The refusal names either the alternative that the manifest brings, or the mapping that holds them all.
        self.alternatives(if named.live.is_null() { parent } else { &named })
    }

    /// The fields of a mapping that only the live object has, and that are mappings themselves or named in the detail.
    fn alternatives(&self, mapping: &Place<'_>) -> Vec<ManagedPath> {
        // The value that the detail may quote is left out.
        let reason = self.detail.rsplit(": ").next().unwrap_or_default();
        let mut found = Vec::new();
        for (name, value) in mapping.live.as_object().into_iter().flatten() {
            let is_named = reason
                .split(|c: char| !c.is_alphanumeric())
                .any(|word| word == name);
            if mapping.wanted[name].is_null() && (value.is_object() || is_named) {
                found.push(mapping.field(name).path);
            }
        }
        found
    }
}

/// The foreign items of a list that stand for one of the manifest's, or have the same `field` as the refused item.
fn colliding_items(list: &Place<'_>, refused: &Place<'_>, field: &str) -> Vec<ManagedPath> {
    let value = refused.wanted.get(field).unwrap_or(&refused.live[field]);
    let mut found = Vec::new();
    for (_, item) in list.foreign_items() {
        if item.live[field] == *value {
            found.push(item.path);
        }
    }
    if found.is_empty() && refused.live.is_null() && value.is_null() {
        rekeyed_in(list)
    } else {
        found
    }
}
