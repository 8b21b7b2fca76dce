//! The overriders of a rule in a Karmada OverridePolicy, as they are written in YAML.
//!
//! An overrider is one change that Karmada makes to an object for the rule's clusters.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

/// A rule's `overriders`. The fields are in the order in which Karmada applies them.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Overriders {
    pub image_overrider: Vec<Image>,
    pub command_overrider: Vec<Words>,
    pub args_overrider: Vec<Words>,
    pub labels_overrider: Vec<Entries>,
    pub annotations_overrider: Vec<Entries>,
    pub field_overrider: Vec<Embedded>,
    pub plaintext: Vec<Operation>,
}

/// What an overrider does with its value. It serializes as the `op` of a JSON patch.
#[derive(Clone, Copy, PartialEq, Deserialize, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Operator {
    Add,
    Remove,
    Replace,
}

/// An item of `imageOverrider`, which changes one component of an image's name.
#[derive(Deserialize)]
pub(super) struct Image {
    /// If this is absent, the overrider changes every container's image.
    pub predicate: Option<Predicate>,
    pub component: Component,
    pub operator: Operator,
    #[serde(default)]
    pub value: String,
}

/// A component of an image's name.
#[derive(Clone, Copy, PartialEq, Deserialize)]
pub(super) enum Component {
    Registry,
    Repository,
    Tag,
}

/// The JSON pointer to the one image that an overrider changes.
#[derive(Deserialize)]
pub(super) struct Predicate {
    pub path: String,
}

/// An item of `commandOverrider` or `argsOverrider`, which adds words to that list of one
/// container, or removes them.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Words {
    pub container_name: String,
    pub operator: Operator,
    #[serde(default)]
    pub value: Vec<Value>,
}

/// An item of `labelsOverrider` or `annotationsOverrider`, which changes entries of that map.
#[derive(Deserialize)]
pub(super) struct Entries {
    pub operator: Operator,
    pub value: BTreeMap<String, String>,
}

/// An item of `fieldOverrider`, which patches the JSON or YAML that a string field holds.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Embedded {
    pub field_path: String,
    pub json: Vec<Operation>,
    pub yaml: Vec<Operation>,
}

/// One operation of a JSON patch, in `plaintext` or in a `fieldOverrider`.
#[derive(Deserialize)]
pub(super) struct Operation {
    #[serde(alias = "subPath")]
    pub path: String,
    pub operator: Operator,
    #[serde(default)]
    pub value: Value,
}
