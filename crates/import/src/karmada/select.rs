//! Karmada's selectors: the resource selectors that pick objects, and the cluster affinities that
//! pick clusters.

use serde::Deserialize;
use skerry_model::{
    ClusterName,
    kubernetes::selector::{Operator, Requirement, Selector},
    spec::{cluster::Cluster, policy::ClusterMatch},
};

use crate::source::Source;

/// An item of a policy's `resourceSelectors`. An empty namespace or name matches any.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ResourceSelector {
    api_version: String,
    kind: String,
    #[serde(default)]
    namespace: String,
    #[serde(default)]
    name: String,
    label_selector: Option<Selector>,
}

/// How exactly a selector picks an object, from least to most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Exactness {
    Kind,
    Labels,
    Name,
}

impl ResourceSelector {
    /// Returns how exactly this selector picks the object, or `None` if it does not. Karmada
    /// ignores the labels of a selector that has a name.
    fn exactness(&self, object: &Source) -> Option<Exactness> {
        let in_namespace = self.namespace.is_empty() || self.namespace == object.namespace.as_str();
        if object.value["apiVersion"] != self.api_version
            || self.kind != object.kind
            || !in_namespace
        {
            return None;
        }
        if !self.name.is_empty() {
            return (self.name == object.name).then_some(Exactness::Name);
        }
        let Some(selector) = &self.label_selector else {
            return Some(Exactness::Kind);
        };
        let matches = selector.matches_by(|key| object.labels.get(key).map(String::as_str));
        matches.then_some(Exactness::Labels)
    }
}

/// Returns the exactness of the most exact selector that picks the object, if any does.
pub(super) fn exactness(selectors: &[ResourceSelector], object: &Source) -> Option<Exactness> {
    selectors
        .iter()
        .filter_map(|selector| selector.exactness(object))
        .max()
}

/// Whether the object is within a policy's scope. A policy whose kind starts with "Cluster" covers
/// every object, and any other covers the namespaced objects of its own namespace.
pub(super) fn is_in_scope(policy: &Source, object: &Source) -> bool {
    policy.kind.starts_with("Cluster")
        || (policy.namespace == object.namespace && !object.is_cluster_scoped())
}

/// Karmada's ClusterAffinity. A cluster must satisfy every field that is set.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Affinity {
    label_selector: Selector,
    field_selector: FieldSelector,
    cluster_names: Vec<ClusterName>,
    pub exclude: Vec<ClusterName>,
    /// The further groups of clusters that take what does not fit in these.
    pub overflow_affinities: Vec<Affinity>,
    /// This is read only so that the import does not report it to the user as not carried over.
    #[serde(rename = "affinityName")]
    _name: String,
}

/// A selector on the fields of a cluster's spec.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct FieldSelector {
    match_expressions: Vec<FieldRequirement>,
}

/// One expression of a [`FieldSelector`].
#[derive(Deserialize)]
struct FieldRequirement {
    key: Field,
    operator: Operator,
    #[serde(default)]
    values: Vec<String>,
}

/// A field of a cluster's spec. Skerry has a label for each.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Field {
    Provider,
    Region,
    Zone,
}

impl Affinity {
    /// Returns the clusters that the affinity picks before `exclude` is applied.
    pub fn included(&self) -> ClusterMatch {
        let mut selector = self.label_selector.clone();
        for requirement in &self.field_selector.match_expressions {
            let key = match requirement.key {
                Field::Provider => Cluster::PROVIDER,
                Field::Region => Cluster::REGION,
                Field::Zone => Cluster::ZONE,
            };
            selector.match_expressions.push(Requirement {
                key: key.into(),
                operator: requirement.operator,
                values: requirement.values.clone(),
            });
        }
        ClusterMatch {
            selector,
            names: self.cluster_names.clone(),
        }
    }

    /// Returns the clusters that the affinity picks, with `exclude` as a part of the selector.
    pub fn clusters(&self) -> ClusterMatch {
        let mut clusters = self.included();
        if !self.exclude.is_empty() {
            clusters.selector.match_expressions.push(Requirement {
                key: Cluster::NAME.into(),
                operator: Operator::NotIn,
                values: self.exclude.iter().map(ToString::to_string).collect(),
            });
        }
        clusters
    }
}
