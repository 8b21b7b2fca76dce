//! Decodes one object from a member cluster. Anyone may have made the object, so whatever it holds,
//! it must not fail the list or the watch that it is part of.

use std::{borrow::Cow, collections::BTreeMap, fmt};

use kube::api::TypeMeta;
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeOwned, MapAccess, Visitor},
};
use serde_json::{Map, Value, value::RawValue};

use super::scan::Scanner;
use crate::{
    DecodeProblem, Error, LiveObject, ObjectMeta,
    error::{MAX_DEPTH, MAX_VALUES},
};

/// As much of one object as could be decoded.
pub struct Decoded {
    pub object: LiveObject,
    /// Why `object` is not the whole object. If it is too deep, the deep parts are null. After any
    /// other problem it has only the metadata that says whose it is.
    pub problem: Option<DecodeProblem>,
}

impl Decoded {
    /// Decodes one of the many objects of a list or a watch, unless it is very large.
    pub(crate) fn new(json: &[u8]) -> Self {
        Self::with_limit(json, MAX_VALUES)
    }

    /// Decodes an object that is asked for by name, and is needed whatever its size.
    pub(crate) fn of_any_size(json: &[u8]) -> Self {
        Self::with_limit(json, usize::MAX)
    }

    fn with_limit(json: &[u8], max_values: usize) -> Self {
        let extent = Extent::of(json);
        if extent.values > max_values {
            return Self {
                object: metadata_only(json),
                problem: Some(DecodeProblem::TooLarge),
            };
        }
        let is_too_deep = extent.depth > MAX_DEPTH;
        let text = if is_too_deep {
            Cow::Owned(prune_deep_values(json))
        } else {
            Cow::Borrowed(json)
        };
        let mut parser = serde_json::Deserializer::from_slice(&text);
        parser.disable_recursion_limit();
        match parser.deserialize_map(ObjectVisitor) {
            Ok(object) if is_too_deep => Self {
                object,
                problem: Some(DecodeProblem::TooDeep),
            },
            Ok(object) => Self {
                object,
                problem: None,
            },
            Err(_) => Self {
                object: metadata_only(json),
                problem: Some(DecodeProblem::Malformed),
            },
        }
    }

    /// The object, if it has every field that Skerry could have written.
    pub(crate) fn into_usable(self) -> Result<LiveObject, Error> {
        match self.problem {
            None | Some(DecodeProblem::TooDeep) => Ok(self.object),
            Some(problem) => Err(Error::Unreadable {
                name: self.object.metadata.name.unwrap_or_default(),
                problem,
            }),
        }
    }
}

/// The size of a JSON text, measured without decoding it.
#[derive(Default)]
struct Extent {
    /// How deeply its maps and lists are nested.
    depth: usize,
    /// About how many values it has.
    values: usize,
}

impl Extent {
    fn of(json: &[u8]) -> Self {
        let mut extent = Self::default();
        let mut scanner = Scanner::default();
        for &byte in json {
            if scanner.is_structural(byte) && matches!(byte, b',' | b'{' | b'[') {
                extent.values += 1;
                extent.depth = extent.depth.max(scanner.depth);
            }
        }
        extent
    }
}

/// The same text, with null for each map or list that starts deeper than `MAX_DEPTH`.
fn prune_deep_values(json: &[u8]) -> Vec<u8> {
    let mut kept = Vec::new();
    let mut scanner = Scanner::default();
    for &byte in json {
        let was_within = scanner.depth <= MAX_DEPTH;
        scanner.is_structural(byte);
        if was_within && scanner.depth <= MAX_DEPTH {
            kept.push(byte);
        } else if was_within {
            kept.extend(b"null");
        }
    }
    kept
}

/// Decodes an object in one pass. `DynamicObject`'s own decoder first copies the whole object.
struct ObjectVisitor;

impl<'de> Visitor<'de> for ObjectVisitor {
    type Value = LiveObject;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<LiveObject, A::Error> {
        let mut types = None::<TypeMeta>;
        let mut metadata = ObjectMeta::default();
        let mut data = Map::new();
        while let Some(name) = fields.next_key::<String>()? {
            match name.as_str() {
                "apiVersion" => types.get_or_insert_default().api_version = fields.next_value()?,
                "kind" => types.get_or_insert_default().kind = fields.next_value()?,
                "metadata" => metadata = fields.next_value()?,
                _ => {
                    data.insert(name, fields.next_value()?);
                }
            }
        }
        Ok(LiveObject {
            types,
            metadata,
            data: data.into(),
        })
    }
}

/// An object with only those fields of its metadata that can be decoded by themselves. serde_json
/// skips the rest with no recursion.
fn metadata_only(json: &[u8]) -> LiveObject {
    /// The fields of an object's metadata, each still as text.
    #[derive(Default, Deserialize)]
    struct RawMetadata<'a> {
        #[serde(borrow)]
        metadata: BTreeMap<String, &'a RawValue>,
    }

    fn field<T: DeserializeOwned>(raw: &RawMetadata<'_>, name: &str) -> Option<T> {
        serde_json::from_str(raw.metadata.get(name)?.get()).ok()
    }

    let text = String::from_utf8_lossy(json);
    let raw: RawMetadata<'_> = serde_json::from_str(&text).unwrap_or_default();
    let metadata = ObjectMeta {
        name: field(&raw, "name"),
        namespace: field(&raw, "namespace"),
        uid: field(&raw, "uid"),
        resource_version: field(&raw, "resourceVersion"),
        labels: field(&raw, "labels"),
        annotations: field(&raw, "annotations"),
        owner_references: field(&raw, "ownerReferences"),
        finalizers: field(&raw, "finalizers"),
        deletion_timestamp: field(&raw, "deletionTimestamp"),
        ..ObjectMeta::default()
    };
    LiveObject {
        types: None,
        metadata,
        data: Value::Object(Map::new()),
    }
}

#[cfg(test)]
mod tests {
    use skerry_model::limits;

    use super::*;

    fn object(more_metadata: &str, spec: &str) -> Vec<u8> {
        let metadata = format!(r#"{{"name":"x","labels":{{"a":"]\"}}"}}{more_metadata}}}"#);
        format!(r#"{{"spec":{spec},"metadata":{metadata},"status":{{"ready":true}}}}"#).into()
    }

    fn nested_maps(depth: usize) -> String {
        format!("{}1{}", r#"{"a":"#.repeat(depth), "}".repeat(depth))
    }

    #[test]
    fn the_deepest_manifest_that_is_accepted_is_read_whole() {
        let managed = format!(
            r#","managedFields":[{{"fieldsV1":{}}}]"#,
            nested_maps(limits::NESTING + 1)
        );
        assert_eq!(
            Decoded::new(&object(&managed, &nested_maps(limits::NESTING - 1))).problem,
            None
        );
    }

    #[test]
    fn an_object_that_is_too_deep_keeps_all_its_other_fields() {
        let lists = format!("{}{}", "[".repeat(9000), "]".repeat(9000));
        for spec in [lists, nested_maps(9000)] {
            let decoded = Decoded::new(&object("", &spec));
            assert_eq!(decoded.problem, Some(DecodeProblem::TooDeep));
            assert_eq!(decoded.into_usable().unwrap().data["status"]["ready"], true);
        }
    }

    #[test]
    fn an_object_that_cannot_be_read_still_says_whose_it_is() {
        let large = format!("[{}0]", "0,".repeat(MAX_VALUES));
        for (json, problem) in [
            (object("", &large), DecodeProblem::TooLarge),
            (object("", "1e999"), DecodeProblem::Malformed),
            (object("", r#""\ud800""#), DecodeProblem::Malformed),
            (
                object(r#","creationTimestamp":"yesterday""#, "{}"),
                DecodeProblem::Malformed,
            ),
        ] {
            let decoded = Decoded::new(&json);
            assert_eq!(decoded.problem, Some(problem));
            assert_eq!(
                decoded.object.metadata.labels.as_ref().unwrap()["a"],
                "]\"}"
            );
            assert!(
                matches!(decoded.into_usable(), Err(Error::Unreadable { name, .. }) if name == "x")
            );
        }
        assert_eq!(Decoded::of_any_size(&object("", &large)).problem, None);
    }
}
