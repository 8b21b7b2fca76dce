//! Karmada's OverridePolicies: which pick an object, and in what order.

use serde::Deserialize;

use super::{
    carry::{History, Step},
    overriders::Overriders,
    select::{self, Affinity, Exactness, ResourceSelector},
};
use crate::{
    ImportError,
    draft::Part,
    source::{Notes, Source},
};

pub(super) struct OverridePolicy<'a> {
    source: &'a Source<'a>,
    selectors: Vec<ResourceSelector>,
    /// Each with its field.
    rules: Vec<(String, Rule)>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Spec {
    resource_selectors: Vec<ResourceSelector>,
    override_rules: Vec<Rule>,
    target_cluster: Affinity,
    overriders: Overriders,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Rule {
    target_cluster: Affinity,
    overriders: Overriders,
}

impl<'a> OverridePolicy<'a> {
    pub fn read(source: &'a Source, notes: &mut Notes) -> Result<Self, ImportError> {
        let Spec {
            resource_selectors: selectors,
            override_rules,
            target_cluster,
            overriders,
        } = source.spec(notes)?;
        let mut rules = Vec::from_iter(
            override_rules
                .into_iter()
                .enumerate()
                .map(|(i, it)| (format!("spec.overrideRules[{i}]"), it)),
        );
        rules.extend(rules.is_empty().then(|| {
            (
                "spec".into(),
                Rule {
                    target_cluster,
                    overriders,
                },
            )
        }));
        Ok(Self {
            source,
            selectors,
            rules,
        })
    }
}

/// Returns the policies that pick the object. Those for every namespace go first, then the less exact, then by name.
pub(super) fn apply<'a>(
    policies: &[OverridePolicy<'a>],
    object: &Source,
    part: &mut Part<'a>,
    notes: &mut Notes,
) -> Vec<usize> {
    let reaching = policies
        .iter()
        .filter(|it| super::reaches(it.source, object));
    let exactness = |it: &OverridePolicy| {
        if it.selectors.is_empty() {
            Some(Exactness::Kind)
        } else {
            select::exactness(&it.selectors, object)
        }
    };
    let mut picking = Vec::from_iter(reaching.filter(|it| exactness(it).is_some()));
    picking.sort_by_key(|it| {
        (
            it.source.kind == "OverridePolicy",
            exactness(it),
            it.source.name,
        )
    });
    let mut history = History::default();
    for (source, (field, rule)) in picking
        .iter()
        .flat_map(|it| it.rules.iter().map(|rule| (it.source, rule)))
    {
        let clusters = rule.target_cluster.clusters();
        Step {
            source,
            field: String::new(),
            clusters,
            part,
            history: &mut history,
            notes,
        }
        .rule(field, &rule.overriders);
    }
    picking.iter().map(|it| it.source.index).collect()
}
