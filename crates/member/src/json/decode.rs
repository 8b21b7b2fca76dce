//! Decodes one object of a member. Anyone may have made it, so no content is an error for more than that object.

use std::{borrow::Cow, fmt};

use kube::api::TypeMeta;
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeOwned, MapAccess, Visitor},
};
use serde_json::{Map, Value, value::RawValue};
use skerry_model::limits;

use crate::{Error, LiveObject, ObjectMeta, scan::Scanner};

/// Room for the deepest manifest that Skerry accepts, and for the levels that `managedFields` puts above it.
const DEEPEST: usize = limits::NESTING + 8;
/// A decoded value takes up to a hundred times the memory of its text. The largest CRDs have a quarter of this.
const MOST_VALUES: usize = 250_000;

pub struct Decoded {
    pub object: LiveObject,
    /// Why `object` is not the whole object. What is too deep is null in it. After any other flaw it has only the
    /// metadata that says whose it is.
    pub problem: Option<DecodeProblem>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeProblem {
    #[error("it is nested more than {DEEPEST} levels deep")]
    TooDeep,
    #[error("it has more than {MOST_VALUES} values")]
    TooLarge,
    /// The parser's own message is left out, since it can quote a Secret.
    #[error("it does not have the form of a Kubernetes object")]
    Malformed,
}

impl Decoded {
    /// For one of many objects.
    pub(crate) fn new(json: &[u8]) -> Self {
        Self::within(json, MOST_VALUES)
    }

    /// For an object that is asked for by name, and is needed whatever its size.
    pub(crate) fn of_any_size(json: &[u8]) -> Self {
        Self::within(json, usize::MAX)
    }

    fn within(json: &[u8], most_values: usize) -> Self {
        let extent = Extent::of(json);
        if extent.values > most_values {
            return Self {
                object: outline(json),
                problem: Some(DecodeProblem::TooLarge),
            };
        }
        let is_too_deep = extent.depth > DEEPEST;
        let text = if is_too_deep {
            Cow::Owned(cut(json))
        } else {
            Cow::Borrowed(json)
        };
        let mut parser = serde_json::Deserializer::from_slice(&text);
        parser.disable_recursion_limit();
        match parser.deserialize_map(ObjectVisitor) {
            Ok(object) => Self {
                object,
                problem: is_too_deep.then_some(DecodeProblem::TooDeep),
            },
            Err(_) => Self {
                object: outline(json),
                problem: Some(DecodeProblem::Malformed),
            },
        }
    }

    /// The object, if it has every field that Skerry could have written.
    pub(crate) fn usable(self) -> Result<LiveObject, Error> {
        match self.problem {
            None | Some(DecodeProblem::TooDeep) => Ok(self.object),
            Some(flaw) => Err(Error::Unreadable {
                name: self.object.metadata.name.unwrap_or_default(),
                flaw,
            }),
        }
    }
}

#[derive(Default)]
struct Extent {
    depth: usize,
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

/// The same text, with null for each map or list that starts deeper than `DEEPEST`.
fn cut(json: &[u8]) -> Vec<u8> {
    let mut kept = Vec::new();
    let mut scanner = Scanner::default();
    for &byte in json {
        let was_within = scanner.depth <= DEEPEST;
        scanner.is_structural(byte);
        if was_within && scanner.depth <= DEEPEST {
            kept.push(byte);
        } else if was_within {
            kept.extend(b"null");
        }
    }
    kept
}

/// Reads in one pass. `DynamicObject`'s own decoder first copies the whole object.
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
                _ => _ = data.insert(name, fields.next_value()?),
            }
        }
        Ok(LiveObject {
            types,
            metadata,
            data: data.into(),
        })
    }
}

/// Each field of the metadata that can be read by itself. serde_json skips the rest with no recursion.
fn outline(json: &[u8]) -> LiveObject {
    #[derive(Default, Deserialize)]
    struct Outline<'a> {
        #[serde(borrow)]
        metadata: std::collections::BTreeMap<String, &'a RawValue>,
    }

    fn field<T: DeserializeOwned>(outline: &Outline<'_>, name: &str) -> Option<T> {
        serde_json::from_str(outline.metadata.get(name)?.get()).ok()
    }

    let text = String::from_utf8_lossy(json);
    let outline: Outline<'_> = serde_json::from_str(&text).unwrap_or_default();
    let metadata = ObjectMeta {
        name: field(&outline, "name"),
        namespace: field(&outline, "namespace"),
        uid: field(&outline, "uid"),
        resource_version: field(&outline, "resourceVersion"),
        labels: field(&outline, "labels"),
        annotations: field(&outline, "annotations"),
        owner_references: field(&outline, "ownerReferences"),
        finalizers: field(&outline, "finalizers"),
        deletion_timestamp: field(&outline, "deletionTimestamp"),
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
    use super::*;

    fn object(more_metadata: &str, spec: &str) -> Vec<u8> {
        let metadata = format!(r#"{{"name":"x","labels":{{"a":"]\"}}"}}{more_metadata}}}"#);
        format!(r#"{{"spec":{spec},"metadata":{metadata},"status":{{"ready":true}}}}"#).into()
    }

    fn maps(depth: usize) -> String {
        format!("{}1{}", r#"{"a":"#.repeat(depth), "}".repeat(depth))
    }

    #[test]
    fn the_deepest_manifest_that_is_accepted_is_read_whole() {
        let managed = format!(
            r#","managedFields":[{{"fieldsV1":{}}}]"#,
            maps(limits::NESTING + 1)
        );
        assert_eq!(
            Decoded::new(&object(&managed, &maps(limits::NESTING - 1))).problem,
            None
        );
    }

    #[test]
    fn an_object_that_is_too_deep_keeps_all_its_other_fields() {
        let lists = format!("{}{}", "[".repeat(9000), "]".repeat(9000));
        for spec in [lists, maps(9000)] {
            let decoded = Decoded::new(&object("", &spec));
            assert_eq!(decoded.problem, Some(DecodeProblem::TooDeep));
            assert_eq!(decoded.usable().unwrap().data["status"]["ready"], true);
        }
    }

    #[test]
    fn an_object_that_cannot_be_read_still_says_whose_it_is() {
        let large = format!("[{}0]", "0,".repeat(MOST_VALUES));
        for (json, flaw) in [
            (object("", &large), DecodeProblem::TooLarge),
            (object("", "1e999"), DecodeProblem::Malformed),
            (object("", r#""\ud800""#), DecodeProblem::Malformed),
            (
                object(r#","creationTimestamp":"yesterday""#, "{}"),
                DecodeProblem::Malformed,
            ),
        ] {
            let decoded = Decoded::new(&json);
            assert_eq!(decoded.problem, Some(flaw));
            assert_eq!(
                decoded.object.metadata.labels.as_ref().unwrap()["a"],
                "]\"}"
            );
            assert!(matches!(decoded.usable(), Err(Error::Unreadable { name, .. }) if name == "x"));
        }
        assert_eq!(Decoded::of_any_size(&object("", &large)).problem, None);
    }
}
