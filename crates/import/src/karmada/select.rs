//! How Karmada picks objects and clusters.

use serde::Deserialize;
use skerry_model::{
    ClusterName,
    kubernetes::selector::{Operator, Requirement, Selector},
    spec::{cluster::Cluster, policy::ClusterMatch},
};

use crate::source::Source;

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

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Exactness {
    Kind,
    Labels,
    Name,
}

/// Of the best selector that picks the object. A name makes Karmada ignore labels.
pub(super) fn exactness(selectors: &[ResourceSelector], object: &Source) -> Option<Exactness> {
    let of_its_kind = selectors.iter().filter(|it| {
        object.value["apiVersion"] == it.api_version
            && it.kind == object.kind
            && ["", object.namespace.as_str()].contains(&&*it.namespace)
    });
    let each = of_its_kind.filter_map(|it| match (&*it.name, &it.label_selector) {
        ("", None) => Some(Exactness::Kind),
        ("", Some(labels)) => labels
            .matches_by(|key| object.labels.get(key).map(String::as_str))
            .then_some(Exactness::Labels),
        (name, _) => (name == object.name).then_some(Exactness::Name),
    });
    each.max()
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Affinity {
    label_selector: Selector,
    field_selector: FieldSelector,
    cluster_names: Vec<ClusterName>,
    pub exclude: Vec<ClusterName>,
    pub overflow_affinities: Vec<Affinity>,
    #[serde(rename = "affinityName")]
    _name: String,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct FieldSelector {
    match_expressions: Vec<FieldRequirement>,
}

#[derive(Deserialize)]
struct FieldRequirement {
    key: Field,
    operator: Operator,
    #[serde(default)]
    values: Vec<String>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Field {
    Provider,
    Region,
    Zone,
}

impl Affinity {
    /// All of it but `exclude`.
    pub fn included(&self) -> ClusterMatch {
        let mut selector = self.label_selector.clone();
        selector
            .match_expressions
            .extend(self.field_selector.match_expressions.iter().map(|it| {
                let key = match it.key {
                    Field::Provider => Cluster::PROVIDER,
                    Field::Region => Cluster::REGION,
                    Field::Zone => Cluster::ZONE,
                };
                Requirement {
                    key: key.into(),
                    operator: it.operator,
                    values: it.values.clone(),
                }
            }));
        ClusterMatch {
            selector,
            names: self.cluster_names.clone(),
        }
    }

    pub fn clusters(&self) -> ClusterMatch {
        let (mut clusters, values) = (
            self.included(),
            Vec::from_iter(self.exclude.iter().map(ToString::to_string)),
        );
        let excluded = (!values.is_empty()).then(|| Requirement {
            key: Cluster::NAME.into(),
            operator: Operator::NotIn,
            values,
        });
        clusters.selector.match_expressions.extend(excluded);
        clusters
    }
}
