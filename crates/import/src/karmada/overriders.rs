//! The overriders of a Karmada rule, as they are written.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::image::Component;

/// In the order in which Karmada applies them.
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

#[derive(Clone, Copy, PartialEq, Deserialize, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Operator {
    Add,
    Remove,
    Replace,
}

#[derive(Deserialize)]
pub(super) struct Image {
    pub predicate: Option<Predicate>,
    pub component: Component,
    pub operator: Operator,
    #[serde(default)]
    pub value: String,
}

#[derive(Deserialize)]
pub(super) struct Predicate {
    pub path: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Words {
    pub container_name: String,
    pub operator: Operator,
    #[serde(default)]
    pub value: Vec<Value>,
}

#[derive(Deserialize)]
pub(super) struct Entries {
    pub operator: Operator,
    pub value: BTreeMap<String, String>,
}

/// A patch to the JSON or YAML in a string.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Embedded {
    pub field_path: String,
    pub json: Vec<Operation>,
    pub yaml: Vec<Operation>,
}

#[derive(Deserialize)]
pub(super) struct Operation {
    #[serde(alias = "subPath")]
    pub path: String,
    pub operator: Operator,
    #[serde(default)]
    pub value: Value,
}
