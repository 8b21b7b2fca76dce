//! Kubernetes' label selectors, and the rules for label keys and values.

mod syntax;

use std::{cmp::Ordering, collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

pub use super::label_set::Labels;
use crate::{Invalid, LabelSet, names::is_word};

/// The limit for a label's value, and for the part of its key that follows any slash.
const MAX_LABEL_BYTES: usize = 63;
/// The limit for the DNS subdomain before the slash in a label's key.
const MAX_PREFIX_BYTES: usize = 253;

pub fn validate_label_key(key: &str) -> Result<(), Invalid> {
    let is_name = |name| is_word(name, MAX_LABEL_BYTES, "-_.");
    let is_valid = match key.split_once('/') {
        Some((prefix, name)) => is_word(prefix, MAX_PREFIX_BYTES, "-.") && is_name(name),
        None => is_name(key),
    };
    if is_valid {
        return Ok(());
    }
    Err(Invalid::at(
        "",
        format!("{key:?} is not a valid label key: use letters, digits, '-', '_' or '.'"),
    ))
}

pub fn validate_label_value(value: &str) -> Result<(), Invalid> {
    if value.is_empty() || is_word(value, MAX_LABEL_BYTES, "-_.") {
        return Ok(());
    }
    Err(Invalid::at(
        "",
        format!(
            "{value:?} is not a valid label value: use up to 63 letters, digits, '-', '_' or '.'"
        ),
    ))
}

pub fn validate_labels(labels: &Labels) -> Result<(), Invalid> {
    let mut invalid = Invalid::default();
    for (key, value) in labels {
        invalid.nest(
            key,
            validate_label_key(key).and(validate_label_value(value)),
        );
    }
    invalid.into_result()
}

/// A label selector. All of its conditions must hold, so an empty one matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Selector {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub match_labels: Labels,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub match_expressions: Vec<Requirement>,
}

/// One entry of `matchExpressions`: a condition on the label with this key.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Requirement {
    pub key: String,
    pub operator: Operator,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
}

/// How a [`Requirement`] compares a label with its values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    /// The label is an integer greater than the one value.
    Gt,
    /// The label is an integer less than the one value.
    Lt,
}

impl Operator {
    /// The operator as a manifest spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::In => "In",
            Self::NotIn => "NotIn",
            Self::Exists => "Exists",
            Self::DoesNotExist => "DoesNotExist",
            Self::Gt => "Gt",
            Self::Lt => "Lt",
        }
    }
}

impl Requirement {
    /// Whether a label with this value meets the requirement. `None` means that there is no label.
    pub fn matches_value(&self, value: Option<&str>) -> bool {
        match self.operator {
            Operator::In => self.lists(value),
            Operator::NotIn => !self.lists(value),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Gt => self.compare_with_bound(value) == Some(Ordering::Greater),
            Operator::Lt => self.compare_with_bound(value) == Some(Ordering::Less),
        }
    }

    fn lists(&self, value: Option<&str>) -> bool {
        value.is_some_and(|value| self.values.iter().any(|listed| listed == value))
    }

    /// Compares a label's value with the requirement's first value, if both are integers.
    fn compare_with_bound(&self, value: Option<&str>) -> Option<Ordering> {
        let value: i64 = value?.parse().ok()?;
        let bound: i64 = self.values.first()?.parse().ok()?;
        Some(value.cmp(&bound))
    }

    fn validate(&self) -> Result<(), Invalid> {
        validate_label_key(&self.key).map_err(|invalid| invalid.under("key"))?;
        let needs = match (self.operator, self.values.as_slice()) {
            (Operator::In | Operator::NotIn, []) => "at least one value",
            (Operator::Exists | Operator::DoesNotExist, [_, ..]) => "no values",
            (Operator::Gt | Operator::Lt, [bound]) if bound.parse::<i64>().is_ok() => return Ok(()),
            (Operator::Gt | Operator::Lt, _) => "one integer",
            _ => return Ok(()),
        };
        Err(Invalid::at(
            "values",
            format!("{} takes {needs}", self.operator.name()),
        ))
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = &self.key;
        match self.operator {
            Operator::Exists => f.write_str(key),
            Operator::DoesNotExist => write!(f, "!{key}"),
            operator => {
                let operator = operator.name().to_lowercase();
                write!(f, "{key} {operator} ({})", self.values.join(","))
            }
        }
    }
}

impl Selector {
    pub fn is_empty(&self) -> bool {
        self.match_labels.is_empty() && self.match_expressions.is_empty()
    }

    pub fn matches(&self, labels: &LabelSet) -> bool {
        self.matches_by(|key| labels.get(key))
    }

    /// Whether the selector matches an object for which `label` gives the value of each key.
    pub fn matches_by<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.match_labels
            .iter()
            .all(|(key, value)| label(key) == Some(value))
            && self
                .match_expressions
                .iter()
                .all(|requirement| requirement.matches_value(label(&requirement.key)))
    }

    pub fn validate(&self) -> Result<(), Invalid> {
        let mut invalid = Invalid::default();
        invalid.nest("matchLabels", validate_labels(&self.match_labels));
        for (i, requirement) in self.match_expressions.iter().enumerate() {
            invalid.nest(&format!("matchExpressions[{i}]"), requirement.validate());
        }
        invalid.into_result()
    }

    /// Rewrites the selector so that two ways of writing the same conditions compare equal.
    pub fn normalize(&mut self) {
        for (key, value) in std::mem::take(&mut self.match_labels) {
            self.match_expressions.push(Requirement {
                key,
                operator: Operator::In,
                values: vec![value],
            });
        }
        for requirement in &mut self.match_expressions {
            requirement.values.sort();
            requirement.values.dedup();
        }
        self.match_expressions.sort();
        self.match_expressions.dedup();
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut terms = Vec::new();
        for (key, value) in &self.match_labels {
            terms.push(format!("{key}={value}"));
        }
        for requirement in &self.match_expressions {
            terms.push(requirement.to_string());
        }
        f.write_str(&terms.join(", "))
    }
}
