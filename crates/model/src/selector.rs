//! Labels and Kubernetes label selectors.

mod syntax;

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

use crate::{Invalid, LabelSet, names::is_word};

pub type Labels = BTreeMap<String, String>;

pub fn validate_label_key(key: &str) -> Result<(), Invalid> {
    let (prefix, name) = key
        .split_once('/')
        .map_or((None, key), |(prefix, name)| (Some(prefix), name));
    if is_word(name, 63, "-_.") && prefix.is_none_or(|prefix| is_word(prefix, 253, "-.")) {
        return Ok(());
    }
    Err(Invalid::at(
        "",
        format!("{key:?} is not a valid label key: use letters, digits, '-', '_' or '.'"),
    ))
}

pub fn validate_label_value(value: &str) -> Result<(), Invalid> {
    if value.is_empty() || is_word(value, 63, "-_.") {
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

/// All conditions must hold. An empty selector matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Selector {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub match_labels: Labels,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub match_expressions: Vec<Requirement>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Requirement {
    pub key: String,
    pub operator: Operator,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
}

impl Requirement {
    /// Whether a label with this value, or its absence, meets the requirement.
    pub fn matches_value(&self, value: Option<&str>) -> bool {
        let listed = || value.is_some_and(|value| self.values.iter().any(|v| v == value));
        let numbers = || {
            value?
                .parse::<i64>()
                .ok()
                .zip(self.values.first()?.parse::<i64>().ok())
        };
        match self.operator {
            Operator::In => listed(),
            Operator::NotIn => !listed(),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Gt => numbers().is_some_and(|(have, bound)| have > bound),
            Operator::Lt => numbers().is_some_and(|(have, bound)| have < bound),
        }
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
            format!("{:?} takes {needs}", self.operator),
        ))
    }
}

impl Selector {
    pub fn is_empty(&self) -> bool {
        self.match_labels.is_empty() && self.match_expressions.is_empty()
    }

    pub fn matches(&self, labels: &LabelSet) -> bool {
        self.matches_by(|key| labels.get(key))
    }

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
        let pairs = std::mem::take(&mut self.match_labels).into_iter();
        let equalities = pairs.map(|(key, value)| Requirement {
            key,
            operator: Operator::In,
            values: vec![value],
        });
        self.match_expressions.extend(equalities);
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
        let pairs = self
            .match_labels
            .iter()
            .map(|(key, value)| format!("{key}={value}"));
        let expressions = self.match_expressions.iter().map(
            |Requirement {
                 key,
                 operator,
                 values,
             }| match operator {
                Operator::Exists => key.clone(),
                Operator::DoesNotExist => format!("!{key}"),
                _ => format!(
                    "{key} {} ({})",
                    format!("{operator:?}").to_lowercase(),
                    values.join(",")
                ),
            },
        );
        f.write_str(&pairs.chain(expressions).collect::<Vec<_>>().join(", "))
    }
}
