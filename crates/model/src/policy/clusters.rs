//! The part of a policy that says which clusters may be used.

use serde::{Deserialize, Deserializer, Serialize, de::Error};

use crate::{ClusterName, Invalid, cluster::Cluster, is_default, selector::Selector};

/// A cluster must meet all of these.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct ClusterRules {
    #[serde(skip_serializing_if = "is_default")]
    pub selector: Selector,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "non_empty")]
    pub names: Vec<ClusterName>,
    #[serde(skip_serializing_if = "is_default")]
    pub exclude: Vec<ClusterName>,
}

/// Picks out some clusters. With no condition it picks all.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct ClusterMatch {
    #[serde(skip_serializing_if = "is_default")]
    pub selector: Selector,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "non_empty")]
    pub names: Vec<ClusterName>,
}

/// A template that renders an empty list probably meant "none", and reading it as "all" would be a bad surprise.
fn non_empty<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Vec<T>, D::Error> {
    let items = Vec::deserialize(deserializer)?;
    if items.is_empty() {
        return Err(D::Error::custom("an empty list could mean all or none; leave the field out to mean all"));
    }
    Ok(items)
}

impl ClusterRules {
    pub(super) fn validate(&self) -> Result<(), Invalid> {
        self.selector.validate().map_err(|invalid| invalid.under("selector"))
    }

    /// Rewrites the rules so that two ways of writing the same thing compare equal.
    pub fn normalize(&mut self) {
        self.selector.normalize();
        as_set(&mut self.names);
        as_set(&mut self.exclude);
    }
}

impl ClusterMatch {
    pub fn matches(&self, cluster: &Cluster) -> bool {
        (self.names.is_empty() || self.names.contains(&cluster.name)) && self.selector.matches(&cluster.labels)
    }

    pub fn normalize(&mut self) {
        self.selector.normalize();
        as_set(&mut self.names);
    }
}

fn as_set<T: Ord>(items: &mut Vec<T>) {
    items.sort();
    items.dedup();
}
