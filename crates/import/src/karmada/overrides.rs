//! Reads Karmada's OverridePolicies, and applies those that pick an object in the order in which
//! Karmada does.
//!
//! Applying a policy here converts its rules into Skerry's overrides, which patch a manifest for
//! some clusters. They are collected in a `DraftObject`, which is one object that is being
//! imported.

use serde::Deserialize;

use super::{
    history::FieldHistory,
    overriders::Overriders,
    rule::RuleConverter,
    select::{self, Affinity, Exactness, ResourceSelector},
};
use crate::{
    draft::DraftObject,
    error::ImportError,
    source::{Notes, Source},
};

/// An OverridePolicy or a ClusterOverridePolicy.
pub(super) struct OverridePolicy<'a> {
    source: &'a Source<'a>,
    selectors: Vec<ResourceSelector>,
    /// Each rule comes with its path in the policy, for notes.
    rules: Vec<(String, Rule)>,
}

/// A policy's spec. `target_cluster` and `overriders` are the older way to write a single rule, and
/// count only if there are no `override_rules`.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Spec {
    resource_selectors: Vec<ResourceSelector>,
    override_rules: Vec<Rule>,
    target_cluster: Affinity,
    overriders: Overriders,
}

/// A set of overriders, and the clusters that they apply to.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Rule {
    target_cluster: Affinity,
    overriders: Overriders,
}

impl<'a> OverridePolicy<'a> {
    pub fn read(source: &'a Source, notes: &mut Notes) -> Result<Self, ImportError> {
        let spec: Spec = source.spec(notes)?;
        let mut rules = Vec::new();
        for (i, rule) in spec.override_rules.into_iter().enumerate() {
            rules.push((format!("spec.overrideRules[{i}]"), rule));
        }
        if rules.is_empty() {
            let rule = Rule {
                target_cluster: spec.target_cluster,
                overriders: spec.overriders,
            };
            rules.push(("spec".into(), rule));
        }
        Ok(Self {
            source,
            selectors: spec.resource_selectors,
            rules,
        })
    }

    /// Returns how exactly the policy picks the object, or `None` if it does not. A policy with no
    /// selectors picks every object in its scope.
    fn exactness(&self, object: &Source) -> Option<Exactness> {
        if !select::is_in_scope(self.source, object) {
            return None;
        }
        if self.selectors.is_empty() {
            return Some(Exactness::Kind);
        }
        select::exactness(&self.selectors, object)
    }
}

/// Adds to `draft` the overrides of each policy that picks `object`, and returns the indexes of
/// those policies in the input. Cluster-wide policies are applied first, then the less exact, and
/// then in order of name.
pub(super) fn apply<'a>(
    policies: &[OverridePolicy<'a>],
    object: &Source,
    draft: &mut DraftObject<'a>,
    notes: &mut Notes,
) -> Vec<usize> {
    let mut matching: Vec<_> = policies
        .iter()
        .filter(|policy| policy.exactness(object).is_some())
        .collect();
    matching.sort_by_key(|policy| {
        let is_namespaced = policy.source.kind == "OverridePolicy";
        (is_namespaced, policy.exactness(object), policy.source.name)
    });
    let mut history = FieldHistory::default();
    for policy in &matching {
        for (rule_path, rule) in &policy.rules {
            let mut converter = RuleConverter {
                source: policy.source,
                field: String::new(),
                clusters: rule.target_cluster.clusters(),
                object: draft,
                history: &mut history,
                notes,
            };
            converter.convert(rule_path, &rule.overriders);
        }
    }
    matching.iter().map(|policy| policy.source.index).collect()
}
