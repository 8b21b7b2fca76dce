//! What Skerry is told about a custom kind.

use std::{collections::BTreeMap, fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Invalid, ObjectKey, is_default, names::stored_as_text};

/// By [`KindRule::name`].
pub type KindRules = BTreeMap<String, KindRule>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct KindRule {
    pub group: String,
    pub kind: String,
    #[serde(skip_serializing_if = "is_default")]
    pub replicas_path: Option<FieldPath>,
    #[serde(skip_serializing_if = "is_default")]
    pub ready_replicas_path: Option<FieldPath>,
    #[serde(skip_serializing_if = "is_default")]
    pub template_path: Option<FieldPath>,
    /// It runs whole in one cluster, like a StatefulSet.
    #[serde(skip_serializing_if = "is_default")]
    pub stateful: bool,
    /// It holds no data, so it may be divided, copied and moved.
    #[serde(skip_serializing_if = "is_default")]
    pub stateless: bool,
    /// Editors may write it, whatever a member's `edit` role says.
    #[serde(skip_serializing_if = "is_default")]
    pub editable: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub health: HealthRule,
    /// The fields of `status` to add up over clusters.
    #[serde(skip_serializing_if = "is_default")]
    pub sum: Vec<FieldPath>,
}

/// CEL expressions, in which the object is `self`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct HealthRule {
    #[serde(skip_serializing_if = "is_default")]
    pub ready: String,
    #[serde(skip_serializing_if = "is_default")]
    pub failed: String,
    #[serde(skip_serializing_if = "is_default")]
    pub message: String,
}

impl KindRule {
    /// "Widget.example.com".
    pub fn name(&self) -> String {
        format!("{}.{}", self.kind, self.group)
    }

    /// The name of the rule that would speak of an object.
    pub fn name_for(key: &ObjectKey) -> String {
        format!("{}.{}", key.kind(), key.group())
    }
}

/// Where a custom workload keeps its count and its pods. It is part of a revision, whose manifests lack the count.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadPaths {
    /// With no count it runs whole, like a bare Pod.
    #[serde(default, skip_serializing_if = "is_default")]
    pub replicas: Option<FieldPath>,
    /// How many replicas exist, by the CRD's scale subresource.
    #[serde(default, skip_serializing_if = "is_default")]
    pub present: Option<FieldPath>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub template: Option<FieldPath>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub stateful: bool,
}

impl WorkloadPaths {
    /// Reads the `subresources.scale` of one version of a CRD.
    pub fn of_version(version: &Value) -> Option<Self> {
        let path = |field: &str| {
            version["subresources"]["scale"][field]
                .as_str()?
                .parse()
                .ok()
        };
        Some(Self {
            replicas: Some(path("specReplicasPath")?),
            present: path("statusReplicasPath"),
            ..Self::default()
        })
    }
}

/// Such as `.spec.replicas`: the notation of a CRD's scale subresource.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct FieldPath(String);

impl FieldPath {
    pub fn replicas() -> Self {
        Self("spec.replicas".into())
    }

    pub fn steps(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.0.split('.')
    }

    /// Without the leading dot, as in messages.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Null if there is no such field.
    pub fn get<'a>(&self, object: &'a Value) -> &'a Value {
        self.steps().fold(object, |at, step| &at[step])
    }

    /// Whatever is in the way and is not a mapping is replaced.
    pub fn set(&self, object: &mut Value, value: Value) {
        *self.steps().fold(object, |at, step| {
            if !at.is_object() {
                *at = Value::Null;
            }
            &mut at[step]
        }) = value;
    }

    pub fn take(&self, object: &mut Value) -> Option<Value> {
        let mut steps = self.steps();
        let last = steps.next_back()?;
        steps
            .try_fold(object, |at, step| at.get_mut(step))?
            .as_object_mut()?
            .remove(last)
    }

    pub fn require_under(&self, top: &str) -> Result<(), Invalid> {
        let within = self
            .0
            .split_once('.')
            .is_some_and(|(first, _)| first == top);
        if within {
            Ok(())
        } else {
            Err(Invalid::at("", format!("expected a field under .{top}")))
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a path such as .spec.replicas")]
pub struct BadPath(String);

impl FromStr for FieldPath {
    type Err = BadPath;

    fn from_str(text: &str) -> Result<Self, BadPath> {
        let path = Self(text.strip_prefix('.').unwrap_or(text).into());
        let is_name = |step: &str| {
            !step.is_empty()
                && step
                    .chars()
                    .all(|c| c.is_alphanumeric() || "-_".contains(c))
        };
        if path.steps().all(is_name) && path.steps().count() <= 32 {
            Ok(path)
        } else {
            Err(BadPath(text.into()))
        }
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, ".{}", self.0)
    }
}

stored_as_text!(FieldPath);
