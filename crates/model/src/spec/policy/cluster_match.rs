//! A set of clusters, given by a selector or by names. A policy's preferences, overrides and
//! rollout stages use one to say which clusters they apply to.

use serde::{Deserialize, Deserializer, Serialize, de::Error};

use crate::{
    ClusterName, is_default,
    kubernetes::selector::{Operator, Requirement, Selector},
    spec::cluster::Cluster,
};

/// Matches the clusters that meet both of its conditions. With neither, it matches every cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct ClusterMatch {
    #[serde(skip_serializing_if = "is_default")]
    pub selector: Selector,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "non_empty")]
    pub names: Vec<ClusterName>,
}

impl ClusterMatch {
    pub fn matches(&self, cluster: &Cluster) -> bool {
        (self.names.is_empty() || self.names.contains(&cluster.name))
            && cluster.matches_selector(&self.selector)
    }

    /// The match for the clusters that both match. It is `None` if the conditions plainly
    /// contradict each other.
    pub fn and(&self, other: &Self) -> Option<Self> {
        let names = intersect_names(&self.names, &other.names)?;
        let mut selector = self.selector.clone();
        for (key, value) in &other.selector.match_labels {
            let previous = selector.match_labels.insert(key.clone(), value.clone());
            if previous.is_some_and(|previous| previous != *value) {
                return None;
            }
        }
        for requirement in &other.selector.match_expressions {
            if !self.selector.match_expressions.contains(requirement) {
                selector.match_expressions.push(requirement.clone());
            }
        }
        let requirements = &selector.match_expressions;
        for first in requirements {
            if requirements.iter().any(|second| contradict(first, second)) {
                return None;
            }
        }
        Some(Self { selector, names })
    }

    /// Rewrites the conditions so that two ways of writing the same thing compare equal.
    pub fn normalize(&mut self) {
        self.selector.normalize();
        sort_and_dedup(&mut self.names);
    }
}

/// The names that both lists allow, where an empty list allows any. It is `None` if there are none.
fn intersect_names(first: &[ClusterName], second: &[ClusterName]) -> Option<Vec<ClusterName>> {
    if first.is_empty() {
        return Some(second.to_vec());
    }
    if second.is_empty() {
        return Some(first.to_vec());
    }
    let common: Vec<ClusterName> = first
        .iter()
        .filter(|name| second.contains(name))
        .cloned()
        .collect();
    if common.is_empty() {
        None
    } else {
        Some(common)
    }
}

/// Whether two `In` requirements on one key have no value in common. That is no contradiction for
/// the zone, since a cluster can have several.
fn contradict(first: &Requirement, second: &Requirement) -> bool {
    first.operator == Operator::In
        && second.operator == Operator::In
        && first.key == second.key
        && first.key != Cluster::ZONE
        && !first
            .values
            .iter()
            .any(|value| second.values.contains(value))
}

/// Deserializes a list, and refuses an empty one. A template that renders an empty list of clusters
/// probably meant "none", and reading it as "all" would be a bad surprise.
pub(super) fn non_empty<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Vec<T>, D::Error> {
    let items = Vec::deserialize(deserializer)?;
    if items.is_empty() {
        return Err(D::Error::custom(
            "an empty list could mean all or none; leave the field out to mean all",
        ));
    }
    Ok(items)
}

pub(super) fn sort_and_dedup<T: Ord>(items: &mut Vec<T>) {
    items.sort();
    items.dedup();
}
