//! A scheduler profile: a kube-scheduler Policy (v1), with each rule lifted from nodes to clusters.

mod registry;

use std::{collections::BTreeMap, sync::LazyLock};

pub use registry::{PREDICATES, PRIORITIES, Predicate, Priority};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    Invalid, documents, invalid, limits, names::is_word, selector::validate_label_key, text,
};

/// It is stored as the document that it was read from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Value", into = "Value")]
pub struct Profile {
    pub predicates: BTreeMap<String, Predicate>,
    /// Each with its weight.
    pub priorities: BTreeMap<String, (Priority, u32)>,
    pub document: Value,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
struct Document {
    kind: Option<String>,
    api_version: Option<String>,
    predicates: Vec<PredicateEntry>,
    priorities: Vec<PriorityEntry>,
    extenders: Vec<Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PredicateEntry {
    name: String,
    argument: Option<Predicate>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PriorityEntry {
    name: String,
    weight: u32,
    argument: Option<Priority>,
}

impl Profile {
    /// The name of the profile that a policy uses if it names none.
    pub const DEFAULT: &str = "default";

    /// The default, unless one is stored under that name. It checks all that a member's scheduler would, and its
    /// priorities need no data beyond nodes and pods.
    pub fn built_in() -> &'static Self {
        static BUILT_IN: LazyLock<Profile> = LazyLock::new(|| {
            use Priority::*;
            let predicates = BTreeMap::from_iter(
                PREDICATES
                    .iter()
                    .flat_map(|(_, rules)| *rules)
                    .map(Predicate::named),
            );
            let wanted = [
                LeastRequested,
                Balanced,
                NodeAffinity,
                TaintToleration,
                InterPodAffinity,
            ];
            let priorities = PRIORITIES
                .iter()
                .filter(|(_, priority)| wanted.contains(priority));
            let document = json!({
                "kind": "Policy", "apiVersion": "v1",
                "predicates": Vec::from_iter(predicates.keys().map(|name| json!({"name": name}))),
                "priorities": Vec::from_iter(priorities.clone().map(|(name, _)| json!({"name": name, "weight": 1}))),
            });
            let priorities = priorities
                .map(|(name, priority)| ((*name).into(), (priority.clone(), 1)))
                .collect();
            Profile {
                predicates,
                priorities,
                document,
            }
        });
        &BUILT_IN
    }
}

impl TryFrom<Value> for Profile {
    type Error = Invalid;

    fn try_from(mut document: Value) -> Result<Self, Invalid> {
        if document.to_string().len() > limits::SETTINGS_BYTES {
            return Err(Invalid::at(
                "",
                "the profile is larger than the limit of 1 MiB",
            ));
        }
        documents::strip_nulls(&mut document);
        let Document {
            kind,
            api_version,
            predicates,
            priorities,
            extenders,
        } = invalid::typed(&document)?;
        let mut invalid = Invalid::default();
        for (field, found, expected) in
            [("kind", kind, "Policy"), ("apiVersion", api_version, "v1")]
        {
            if found.is_some_and(|found| found != expected) {
                invalid.add(field, format!("expected {expected}"));
            }
        }
        if !extenders.is_empty() {
            invalid.add("extenders", "Skerry calls no extenders; remove them");
        }
        let mut profile = Self {
            predicates: BTreeMap::new(),
            priorities: BTreeMap::new(),
            document,
        };
        for (i, entry) in predicates.into_iter().enumerate() {
            invalid.nest(
                &format!("predicates[{i}]"),
                entry
                    .resolve()
                    .map(|rules| profile.predicates.extend(rules)),
            );
        }
        for (i, entry) in priorities.into_iter().enumerate() {
            invalid.nest(
                &format!("priorities[{i}]"),
                entry
                    .resolve()
                    .map(|rule| profile.priorities.extend([rule])),
            );
        }
        invalid.into_result().map(|()| profile)
    }
}

impl From<Profile> for Value {
    fn from(profile: Profile) -> Self {
        profile.document
    }
}

fn look_up<T: Clone>(registry: &[(&'static str, T)], name: &str) -> Result<T, Invalid> {
    let found = registry
        .iter()
        .find(|(known, _)| *known == name)
        .map(|(_, rule)| rule.clone());
    let hint = || text::suggestion(name, registry.iter().map(|(known, _)| *known));
    found.ok_or_else(|| Invalid::at("name", format!("unknown rule {name:?}{}", hint())))
}

/// A rule with an argument has a name of the user's choosing.
fn check_custom(name: &str, labels: &[String]) -> Result<(), Invalid> {
    if name.len() < 2 || !is_word(name, 253, "-") {
        return Err(Invalid::at(
            "name",
            "use two or more letters, digits or '-'",
        ));
    }
    if labels.is_empty() {
        return Err(Invalid::at("argument", "give at least one label"));
    }
    labels
        .iter()
        .try_for_each(|label| validate_label_key(label))
        .map_err(|invalid| invalid.under("argument"))
}

impl PredicateEntry {
    fn resolve(self) -> Result<Vec<(String, Predicate)>, Invalid> {
        let Some(predicate) = self.argument else {
            return Ok(Vec::from_iter(
                look_up(PREDICATES, &self.name)?
                    .iter()
                    .map(Predicate::named),
            ));
        };
        if let Predicate::ServiceAffinity { labels } | Predicate::LabelsPresence { labels, .. } =
            &predicate
        {
            check_custom(&self.name, labels)?;
        }
        Ok(vec![(self.name, predicate)])
    }
}

impl PriorityEntry {
    fn resolve(self) -> Result<(String, (Priority, u32)), Invalid> {
        if self.weight == 0 {
            return Err(Invalid::at("weight", "expected 1 or more"));
        }
        let priority = self
            .argument
            .map_or_else(|| look_up(PRIORITIES, &self.name), Ok)?;
        if let Priority::ServiceAntiAffinity { label } | Priority::LabelPreference { label, .. } =
            &priority
        {
            check_custom(&self.name, std::slice::from_ref(label))?;
        }
        Ok((self.name, (priority, self.weight)))
    }
}
