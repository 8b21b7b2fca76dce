//! Finds, from an API server's validation error, the live fields that keep a valid manifest from
//! being applied.
//!
//! A server-side apply merges the manifest with the fields that are nobody's or another manager's,
//! and the result may be invalid: the defaults of a rolling update beside the type `Recreate`, two
//! handlers in one probe, or two ports with one name. Kubernetes' validation names the offending
//! fields in the same words for every kind.
//!
//! The search uses a `Cursor`, which points at one field both in the manifest (`wanted`) and in the
//! live object (`live`), and knows which field managers own it.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::Value;

use super::{claim::ManagedPath, cursor::Cursor, leftovers::rekeyed_in_list};
use crate::untyped::fields;

/// One of these follows each field's path in a validation error.
const CAUSE_TYPES: [&str; 5] = [
    ": Forbidden",
    ": Invalid value",
    ": Duplicate value",
    ": Required value",
    ": Unsupported value",
];
/// These phrases say that a field cannot be changed, so that removing others would not help.
const IMMUTABLE: [&str; 3] = ["immutable", "may not change", "updates to statefulset spec"];
/// These phrases say that only one of several fields may be set.
const ONE_OF: [&str; 4] = [
    "may not specify more than",
    "may not have more than one",
    "may not be specified when",
    "exactly one of",
];
/// These phrases say that a field does not go with the value of another.
const INAPPLICABLE: [&str; 4] = [
    ": Forbidden",
    "only allowed",
    "may only be",
    "may not be set",
];
/// These phrases say that two items of a list cannot both be as they are.
const COLLISION: [&str; 3] = [": Duplicate value", "must be unique", ": Required value"];

/// One of the causes that a validation error lists.
struct Cause<'a> {
    /// The path of the offending field, such as `spec.ports[1].name`.
    field: &'a str,
    /// All that follows the path, such as `: Duplicate value: "http"`.
    detail: &'a str,
}

/// The fields that must be removed from the live object before `manifest` can be applied, according
/// to the API server's `error`. There are none if the manifest itself is invalid.
pub fn blocking_fields(
    error: &str,
    manifest: &Value,
    metadata: &ObjectMeta,
    live: &Value,
) -> Vec<ManagedPath> {
    let causes = parse_causes(error);
    if causes.iter().any(|cause| cause.says(&IMMUTABLE)) {
        return Vec::new();
    }
    let root = Cursor::root(manifest, metadata, live);
    let mut found = Vec::new();
    for cause in &causes {
        for path in cause.blocking_fields(&root) {
            if !found.contains(&path) {
                found.push(path);
            }
        }
    }
    found
}

/// Parses `Service "web" is invalid: [FIELD: TYPE: DETAIL, FIELD: TYPE: DETAIL]`. It works from the
/// end, since a detail ends only where the next cause's field begins.
fn parse_causes(error: &str) -> Vec<Cause<'_>> {
    let mut detail_starts = Vec::new();
    for cause_type in CAUSE_TYPES {
        for (start, _) in error.match_indices(cause_type) {
            detail_starts.push(start);
        }
    }
    detail_starts.sort_unstable();

    let mut causes = Vec::new();
    let mut unparsed = error;
    for start in detail_starts.into_iter().rev() {
        let Some((before, detail)) = unparsed.split_at_checked(start) else {
            continue;
        };
        let (earlier, field) = before.rsplit_once(' ').unwrap_or(("", before));
        causes.push(Cause {
            field: field.trim_start_matches('['),
            detail,
        });
        unparsed = earlier;
    }
    causes
}

impl Cause<'_> {
    fn says(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.detail.contains(phrase))
    }

    /// Follows the cause's path from the top of the object, and returns the live fields that are to
    /// blame for it.
    fn blocking_fields(&self, root: &Cursor<'_>) -> Vec<ManagedPath> {
        // `spec.ports[1].name` splits into `spec`, `ports`, `1]` and `name`.
        let steps: Vec<&str> = self.field.split(['.', '[']).collect();
        let mut parent = root.clone();
        let mut cursor = root.clone();
        for (depth, step) in steps.iter().enumerate() {
            let Some(index) = step.strip_suffix(']') else {
                parent = cursor;
                cursor = parent.field(step);
                continue;
            };
            // If the manifest lacks the whole list, the list is what may have to go.
            if cursor.wanted.is_null() {
                break;
            }
            let items = cursor.merged_items();
            let Some(item) = index.parse().ok().and_then(|index: usize| items.get(index)) else {
                return Vec::new();
            };
            if let [field] = steps[depth + 1..]
                && self.says(&COLLISION)
            {
                return colliding_items(&cursor, item, field);
            }
            if item.wanted.is_null() {
                return Vec::new();
            }
            cursor = item.clone();
        }
        self.blocking_fields_at(&parent, cursor)
    }

    /// The live fields that are to blame, given the field that the cause has `named` and the map
    /// that holds it.
    fn blocking_fields_at(&self, parent: &Cursor<'_>, named: Cursor<'_>) -> Vec<ManagedPath> {
        if named.wanted.is_null() {
            // A default may always be removed. A field that another manager has added stays, unless
            // it cannot exist beside the manifest at all.
            let may_be_removed =
                named.owners.others.is_empty() || self.says(&INAPPLICABLE) || self.says(&ONE_OF);
            if may_be_removed && !named.live.is_null() {
                return vec![named.path];
            }
            return Vec::new();
        }
        if !self.says(&ONE_OF) {
            return Vec::new();
        }
        // The cause names either the alternative that the manifest adds, or the map that holds all
        // the alternatives.
        let map = if named.live.is_null() { parent } else { &named };
        self.other_alternatives(map)
    }

    /// The fields of a map that only the live object has, and that are maps themselves or are named
    /// in the cause's detail.
    fn other_alternatives(&self, map: &Cursor<'_>) -> Vec<ManagedPath> {
        // The detail may quote a value before its reason. Only the reason is searched for names.
        let reason = self.detail.rsplit(": ").next().unwrap_or_default();
        let mut found = Vec::new();
        for (name, value) in fields(map.live) {
            let is_named = reason
                .split(|c: char| !c.is_alphanumeric())
                .any(|word| word == name);
            if map.wanted[name].is_null() && (value.is_object() || is_named) {
                found.push(map.field(name).path);
            }
        }
        found
    }
}

/// The items that others have added to a list, and that have the same value in `field` as the
/// `refused` item. If a new item is refused for lacking `field`, the result is instead the live
/// items that are items of the manifest with an edited key, such as a port whose number someone has
/// changed.
fn colliding_items(list: &Cursor<'_>, refused: &Cursor<'_>, field: &str) -> Vec<ManagedPath> {
    let value = refused.wanted.get(field).unwrap_or(&refused.live[field]);
    let mut found = Vec::new();
    for item in list.foreign_items() {
        if item.cursor.live[field] == *value {
            found.push(item.cursor.path);
        }
    }
    if found.is_empty() && refused.live.is_null() && value.is_null() {
        return rekeyed_in_list(list);
    }
    found
}
