//! The part of a policy that leaves some fields of an application's objects to other writers, like
//! Argo CD's `ignoreDifferences`.
//!
//! Drift is someone else's change to a field that Skerry wrote.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::ObjectMatch;
use crate::{Invalid, ObjectKey, is_default, limits};

/// A pattern must not cover these fields, or an apply would not say which object it is for.
const IDENTITY_FIELDS: [&str; 4] = ["apiVersion", "kind", "metadata.name", "metadata.namespace"];

/// One entry of a policy's `ignoreDrift`: the fields of some objects whose changes are not drift.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct IgnoreDrift {
    #[serde(skip_serializing_if = "is_default")]
    pub target: ObjectMatch,
    /// The paths of the fields. Each is a [`FieldPattern`].
    pub fields: Vec<String>,
}

impl IgnoreDrift {
    /// The patterns that these rules have for an object.
    pub fn patterns<'a>(rules: &'a [Self], key: &ObjectKey) -> Vec<FieldPattern<'a>> {
        rules
            .iter()
            .filter(|rule| rule.target.matches(key))
            .flat_map(|rule| &rule.fields)
            .map(|field| FieldPattern::new(field))
            .collect()
    }

    pub(super) fn validate(rules: &[Self]) -> Result<(), Invalid> {
        let mut invalid = Invalid::default();
        if serde_json::to_string(rules).is_ok_and(|json| json.len() > limits::IGNORE_DRIFT_BYTES) {
            invalid.add("", "larger than the limit of 16 KiB");
        }
        for (i, rule) in rules.iter().enumerate() {
            if rule.fields.is_empty() {
                invalid.add(format!("[{i}].fields"), "required");
            }
            for (j, field) in rule.fields.iter().enumerate() {
                invalid.nest(
                    &format!("[{i}].fields[{j}]"),
                    FieldPattern::new(field).validate(),
                );
            }
        }
        invalid.into_result()
    }
}

/// A path as status prints it, such as `spec.containers[name=web].image`. It is matched one step at
/// a time while an object is walked, and each step gives the pattern that remains.
///
/// An item of a list is `[name=NAME]`, `[INDEX]` or `[*]`. A key that has dots needs no escaping,
/// since the path is matched against the keys that an object has. A pattern covers everything below
/// the field that it names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FieldPattern<'a>(&'a str);

impl<'a> FieldPattern<'a> {
    pub fn new(text: &'a str) -> Self {
        Self(text.strip_prefix('.').unwrap_or(text))
    }

    /// Whether every step has been matched.
    pub fn is_matched(self) -> bool {
        self.0.is_empty()
    }

    /// The pattern that remains inside the field `name`, or `None` if the pattern leads elsewhere.
    pub fn after_field(self, name: &str) -> Option<Self> {
        if self.is_matched() {
            return Some(self);
        }
        let rest = self.0.strip_prefix(name)?;
        if rest.is_empty() || rest.starts_with(['.', '[']) {
            Some(Self::new(rest))
        } else {
            None
        }
    }

    /// The pattern that remains inside a list's item, or `None` if the pattern leads elsewhere.
    pub fn after_item(self, index: usize, item: &Value) -> Option<Self> {
        if self.is_matched() {
            return Some(self);
        }
        let (selector, rest) = self.0.strip_prefix('[')?.split_once(']')?;
        let matches = match selector.strip_prefix("name=") {
            Some(name) => item["name"] == name,
            None => selector == "*" || selector.parse() == Ok(index),
        };
        if matches { Some(Self::new(rest)) } else { None }
    }

    /// Whether it covers the field at a path that has no lists.
    pub fn covers(self, path: &str) -> bool {
        path.split('.')
            .try_fold(self, Self::after_field)
            .is_some_and(Self::is_matched)
    }

    fn validate(self) -> Result<(), Invalid> {
        let is_path = self.0.starts_with(char::is_alphabetic) && !self.0.ends_with('.');
        let has_valid_items = self.0.split('[').skip(1).all(starts_with_item_selector);
        if !is_path || !has_valid_items {
            return Err(Invalid::at(
                "",
                "expected a path such as spec.template.spec.containers[name=web].image",
            ));
        }
        if IDENTITY_FIELDS.iter().any(|path| self.covers(path)) {
            return Err(Invalid::at(
                "",
                "an object's kind, name and namespace cannot be ignored",
            ));
        }
        Ok(())
    }
}

/// Whether the text after a `[` starts with `*]`, `name=NAME]` or `INDEX]`.
fn starts_with_item_selector(text: &str) -> bool {
    let Some((selector, _)) = text.split_once(']') else {
        return false;
    };
    selector == "*" || selector.starts_with("name=") || selector.parse::<usize>().is_ok()
}
