//! Reads a scheduler profile from a kube-scheduler Policy (v1) document, and validates it.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::{PREDICATES, PRIORITIES, Predicate, Priority, Profile};
use crate::{
    Invalid,
    input::{documents, invalid},
    kubernetes::selector::validate_label_key,
    limits,
    names::is_word,
    text,
};

/// The longest name that a user may give to a rule that has an argument.
const MAX_RULE_NAME_BYTES: usize = 253;

/// A kube-scheduler Policy, as it is written.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
struct Document {
    kind: Option<String>,
    api_version: Option<String>,
    predicates: Vec<PredicateEntry>,
    priorities: Vec<PriorityEntry>,
    extenders: Vec<Value>,
}

/// One item of `predicates`. It either names a known predicate, or defines one in `argument`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PredicateEntry {
    name: String,
    argument: Option<Predicate>,
}

/// One item of `priorities`. It either names a known priority, or defines one in `argument`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PriorityEntry {
    name: String,
    weight: u32,
    argument: Option<Priority>,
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
        let written: Document = invalid::typed(&document)?;

        let mut invalid = Invalid::default();
        if written.kind.is_some_and(|kind| kind != "Policy") {
            invalid.add("kind", "expected Policy");
        }
        if written.api_version.is_some_and(|version| version != "v1") {
            invalid.add("apiVersion", "expected v1");
        }
        if !written.extenders.is_empty() {
            invalid.add("extenders", "Skerry calls no extenders; remove them");
        }
        let mut profile = Self {
            predicates: BTreeMap::new(),
            priorities: BTreeMap::new(),
            document,
        };
        for (i, entry) in written.predicates.into_iter().enumerate() {
            invalid.nest(&format!("predicates[{i}]"), entry.add_to(&mut profile));
        }
        for (i, entry) in written.priorities.into_iter().enumerate() {
            invalid.nest(&format!("priorities[{i}]"), entry.add_to(&mut profile));
        }
        invalid.into_result()?;
        Ok(profile)
    }
}

impl PredicateEntry {
    /// Adds the predicates that the entry stands for, if it is valid.
    fn add_to(self, profile: &mut Profile) -> Result<(), Invalid> {
        let Some(predicate) = self.argument else {
            let known = look_up(PREDICATES, &self.name)?;
            profile
                .predicates
                .extend(known.iter().map(Predicate::with_canonical_name));
            return Ok(());
        };
        if let Predicate::ServiceAffinity { labels } | Predicate::LabelsPresence { labels, .. } =
            &predicate
        {
            validate_custom_rule(&self.name, labels)?;
        }
        profile.predicates.insert(self.name, predicate);
        Ok(())
    }
}

impl PriorityEntry {
    /// Adds the priority that the entry stands for, if it is valid.
    fn add_to(self, profile: &mut Profile) -> Result<(), Invalid> {
        if self.weight == 0 {
            return Err(Invalid::at("weight", "expected 1 or more"));
        }
        let priority = match self.argument {
            Some(priority) => priority,
            None => look_up(PRIORITIES, &self.name)?,
        };
        if let Priority::ServiceAntiAffinity { label } | Priority::LabelPreference { label, .. } =
            &priority
        {
            validate_custom_rule(&self.name, std::slice::from_ref(label))?;
        }
        profile
            .priorities
            .insert(self.name, (priority, self.weight));
        Ok(())
    }
}

/// Finds a known rule by its name. The error suggests the nearest name.
fn look_up<T: Clone>(registry: &[(&'static str, T)], name: &str) -> Result<T, Invalid> {
    if let Some((_, rule)) = registry.iter().find(|(known, _)| *known == name) {
        return Ok(rule.clone());
    }
    let hint = text::suggestion(name, registry.iter().map(|(known, _)| *known));
    Err(Invalid::at("name", format!("unknown rule {name:?}{hint}")))
}

/// Validates a rule that has an argument: the name that the user chose for it, and its labels.
fn validate_custom_rule(name: &str, labels: &[String]) -> Result<(), Invalid> {
    if name.len() < 2 || !is_word(name, MAX_RULE_NAME_BYTES, "-") {
        return Err(Invalid::at(
            "name",
            "use two or more letters, digits or '-'",
        ));
    }
    if labels.is_empty() {
        return Err(Invalid::at("argument", "give at least one label"));
    }
    for label in labels {
        validate_label_key(label).map_err(|invalid| invalid.under("argument"))?;
    }
    Ok(())
}
