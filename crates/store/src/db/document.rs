//! Reads and writes the JSON documents that rows hold.
//!
//! During an upgrade, and after going back from one, a row can hold fields and variants that a
//! newer release wrote. Ignoring them could break a constraint that they express, and saving the
//! document without them would erase them. So [`decode`] refuses such a document. Only code that
//! shows or passes on a value uses [`decode_partial`] or [`decode_lossy`].

use std::fmt::Display;

use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use serde_path_to_error::Segment;

use crate::{Error, Result, db::error::unreadable};

/// Decoding gives up after leaving out this many values, since each costs another pass.
const MAX_VALUES_LEFT_OUT: usize = 64;

/// How much of a stored document this release understands. `path` names the first value that it
/// does not.
pub(crate) enum Decoded<T> {
    /// Every field and variant is known.
    Whole(T),
    /// The value could be built by leaving out what is not known.
    Part { value: T, path: String },
    /// No value could be built.
    Nothing { path: String },
}

impl<T> Decoded<T> {
    /// Returns the value, or an error if any of it is not understood. `what` names the document in
    /// the error.
    pub fn whole(self, what: impl Display) -> Result<T> {
        match self {
            Self::Whole(value) => Ok(value),
            Self::Part { path, .. } | Self::Nothing { path } => Err(not_understood(what, &path)),
        }
    }

    /// As much of the value as is understood.
    pub fn understood(self) -> Option<T> {
        match self {
            Self::Whole(value) | Self::Part { value, .. } => Some(value),
            Self::Nothing { .. } => None,
        }
    }

    /// Why the document cannot be read whole, if it cannot.
    pub fn error(&self, what: impl Display) -> Option<Error> {
        match self {
            Self::Whole(_) => None,
            Self::Part { path, .. } | Self::Nothing { path } => Some(not_understood(what, path)),
        }
    }
}

/// Builds the error for the document `what`, whose value at `path` is not understood.
pub(crate) fn not_understood(what: impl Display, path: &str) -> Error {
    let place = if path.is_empty() {
        String::new()
    } else {
        format!(" at {}", skerry_model::text::sanitize(path))
    };
    Error::NotUnderstood(format!(
        "{what} cannot be read{place}: it needs a newer release of Skerry, or is damaged"
    ))
}

pub(crate) fn encode(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(unreadable)
}

/// Reads a document of which every part is understood.
pub(crate) fn decode<T: DeserializeOwned>(document: &str) -> Result<T> {
    decode_partial(document).whole("a stored value")
}

/// Reads as much of a document as possible, and says how much that was.
pub(crate) fn decode_partial<T: DeserializeOwned>(document: &str) -> Decoded<T> {
    let mut unknown_field = None;
    let mut parser = serde_json::Deserializer::from_str(document);
    let parsed = serde_ignored::deserialize(&mut parser, |path| {
        // serde_ignored writes a question mark for each `Option` on the way.
        unknown_field.get_or_insert_with(|| path.to_string().replace(".?", ""));
    });
    match (parsed, unknown_field) {
        (Ok(value), None) => Decoded::Whole(value),
        (Ok(value), Some(path)) => Decoded::Part { value, path },
        (Err(_), _) => read_without_bad_values(document),
    }
}

/// As much of a document as is understood, for a caller that need not know whether that is all of
/// it.
pub(crate) fn decode_lossy<T: DeserializeOwned>(document: &str) -> Option<T> {
    match serde_json::from_str(document) {
        Ok(value) => Some(value),
        Err(_) => read_without_bad_values(document).understood(),
    }
}

/// Reads a document while leaving out each value that does not fit its type. If the value's parent
/// cannot do without it, the parent is left out next.
fn read_without_bad_values<T: DeserializeOwned>(document: &str) -> Decoded<T> {
    let mut tree: Value = serde_json::from_str(document).unwrap_or_default();
    let mut first_path = None;
    for _ in 0..MAX_VALUES_LEFT_OUT {
        let text = tree.to_string();
        let mut parser = serde_json::Deserializer::from_str(&text);
        let error = match serde_path_to_error::deserialize(&mut parser) {
            Ok(value) => {
                return Decoded::Part {
                    value,
                    path: first_path.unwrap_or_default(),
                };
            }
            Err(error) => error,
        };
        let segments: Vec<&Segment> = error.path().iter().collect();
        if !remove(&mut tree, &segments) {
            break;
        }
        first_path.get_or_insert_with(|| error.path().to_string());
    }
    Decoded::Nothing {
        path: first_path.unwrap_or_default(),
    }
}

/// Removes the value at a path or, if the path leads nowhere, the last value on the way. Says
/// whether it removed one.
fn remove(tree: &mut Value, path: &[&Segment]) -> bool {
    let Some((first, rest)) = path.split_first() else {
        return false;
    };
    match (first, tree) {
        (Segment::Seq { index }, Value::Array(items)) if *index < items.len() => {
            if !remove(&mut items[*index], rest) {
                items.remove(*index);
            }
            true
        }
        (Segment::Map { key } | Segment::Enum { variant: key }, Value::Object(fields)) => {
            let Some(child) = fields.get_mut(key) else {
                return false;
            };
            if !remove(child, rest) {
                fields.remove(key);
            }
            true
        }
        _ => false,
    }
}

/// Makes the change from `before` to `after` in a stored document. Fields that neither of them has,
/// which a newer release may have written, are kept, except inside an array that has changed.
pub(crate) fn rewrite<T: Serialize>(document: &str, before: &T, after: &T) -> Result<String> {
    let mut stored: Value = serde_json::from_str(document).map_err(unreadable)?;
    let before = serde_json::to_value(before).map_err(unreadable)?;
    let after = serde_json::to_value(after).map_err(unreadable)?;
    apply_change(&mut stored, &before, &after);
    Ok(stored.to_string())
}

/// Updates `stored` wherever `before` and `after` differ, and nowhere else.
fn apply_change(stored: &mut Value, before: &Value, after: &Value) {
    match (stored, before, after) {
        (Value::Object(stored), Value::Object(before), Value::Object(after)) => {
            stored.retain(|key, _| after.contains_key(key) || !before.contains_key(key));
            for (key, new) in after {
                let old = before.get(key).unwrap_or(&Value::Null);
                if old != new {
                    apply_change(stored.entry(key).or_insert(Value::Null), old, new);
                }
            }
        }
        (stored, _, after) => *stored = after.clone(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use skerry_model::spec::{
        cluster::ClusterSpec,
        controls::Controls,
        policy::{OnDrift, PolicySpec},
        revision::Revision,
    };

    use super::*;

    /// Reads a document that must be understood only in part. Returns the value and the first
    /// unknown path.
    fn part<T: DeserializeOwned>(document: Value) -> (T, String) {
        let text = document.to_string();
        assert!(matches!(decode::<T>(&text), Err(Error::NotUnderstood(_))));
        match decode_partial(&text) {
            Decoded::Part { value, path } => (value, path),
            _ => panic!("{text} was not read in part"),
        }
    }

    #[test]
    fn an_unknown_field_is_named_whether_or_not_its_type_refuses_it_as_input() {
        let (policy, path) =
            part::<PolicySpec>(json!({"drift": "Report", "failover": {"rehearse": "daily"}}));
        assert_eq!(
            (policy.drift, path.as_str()),
            (Some(OnDrift::Report), "failover.rehearse")
        );

        let (controls, path) = part::<Controls>(json!({"frozen": true, "window": {}}));
        assert_eq!((controls.frozen, path.as_str()), (true, "window"));
    }

    #[test]
    fn an_unknown_field_beside_a_flattened_one_is_noticed() {
        let key = skerry_model::ObjectKey::new("", "ConfigMap", "shop", "web");
        let object = json!({"key": key, "version": "v1", "digest": "abc"});
        assert!(decode::<Revision>(&json!({"number": 1, "objects": [object]}).to_string()).is_ok());

        let mut newer = object;
        newer["sealed"] = json!(true);
        assert_eq!(
            part::<Revision>(json!({"number": 1, "objects": [newer]})).1,
            "objects[0]"
        );
    }

    #[test]
    fn an_unknown_variant_is_left_out_and_the_rest_is_kept() {
        let (spec, path) = part::<ClusterSpec>(
            json!({"region": "eu", "taints": [{"key": "k", "effect": "Later"}]}),
        );
        assert_eq!(
            (spec.region.as_str(), path.as_str()),
            ("eu", "taints[0].effect")
        );
    }

    #[test]
    fn a_document_of_another_shape_is_not_read_at_all() {
        for document in ["7", "{}", r#"{"number": "one", "objects": []}"#] {
            assert!(
                matches!(
                    decode_partial::<Revision>(document),
                    Decoded::Nothing { .. }
                ),
                "{document}"
            );
        }
    }

    #[test]
    fn rewriting_keeps_what_is_not_understood() {
        let stored = json!({"health": {"ready": true, "errors": 1, "latency": 3}, "taints": [{"new": 1}], "new": 2});
        let before = json!({"health": {"ready": true, "errors": 1}, "taints": [{}]});
        let after = json!({"health": {"ready": false, "message": "down"}, "taints": [{}]});
        let rewritten: Value =
            serde_json::from_str(&rewrite(&stored.to_string(), &before, &after).unwrap()).unwrap();
        let health = json!({"ready": false, "message": "down", "latency": 3});
        assert_eq!(
            rewritten,
            json!({"health": health, "taints": [{"new": 1}], "new": 2})
        );
    }
}
