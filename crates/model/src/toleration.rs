//! Tolerations, for the taints of clusters and of nodes alike.

use serde::{Deserialize, Serialize};

use crate::{Invalid, cluster::TaintEffect, is_default, selector::validate_label_key};

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Toleration {
    #[serde(skip_serializing_if = "is_default")]
    pub key: String,
    /// "Exists", or "Equal" if empty.
    #[serde(skip_serializing_if = "is_default")]
    pub operator: String,
    #[serde(skip_serializing_if = "is_default")]
    pub value: String,
    /// Empty for every effect.
    #[serde(skip_serializing_if = "is_default")]
    pub effect: String,
    /// Pods have it. It says when they are evicted, not where they may go.
    #[serde(skip_serializing)]
    pub toleration_seconds: Option<i64>,
}

impl Toleration {
    pub fn tolerates(&self, key: &str, value: &str, effect: TaintEffect) -> bool {
        (self.effect.is_empty() || self.effect == effect.name())
            && (self.key.is_empty() || self.key == key)
            && (self.operator == "Exists" || self.value == value)
    }

    /// For a policy's. A pod's are the member's to judge.
    pub(crate) fn validate(&self) -> Result<(), Invalid> {
        let (field, fault) = match (self.operator.as_str(), self.key.is_empty()) {
            _ if self.toleration_seconds.is_some() => {
                ("tolerationSeconds", "a cluster's taints have no time limit")
            }
            _ if !self.effect.is_empty()
                && TaintEffect::ALL
                    .iter()
                    .all(|effect| effect.name() != self.effect) =>
            {
                (
                    "effect",
                    "expected NoSchedule, PreferNoSchedule or NoExecute",
                )
            }
            ("Exists", _) if !self.value.is_empty() => ("value", "Exists takes no value"),
            ("Exists", true) => return Ok(()),
            ("" | "Equal", true) => ("key", "required, unless the operator is Exists"),
            ("" | "Equal" | "Exists", _) => {
                return validate_label_key(&self.key).map_err(|bad| bad.under("key"));
            }
            _ => ("operator", "expected Equal or Exists"),
        };
        Err(Invalid::at(field, fault))
    }
}
