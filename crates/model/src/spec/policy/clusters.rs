//! The part of a policy that says which clusters may be used, how many, and how they are spread.

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use super::cluster_match::{non_empty, sort_and_dedup};
use crate::{
    ClusterName, Invalid, is_default,
    kubernetes::{
        selector::{Selector, validate_label_key, validate_label_value},
        toleration::Toleration,
    },
    spec::cluster::Cluster,
};

/// The entry of `providers` that allows every provider.
const ANY_PROVIDER: &str = "*";

/// How many entries `spread` may have.
const MAX_SPREAD_KEYS: usize = 8;

/// A policy's `clusters`, or one of its `fallbacks`. A cluster must meet all of these rules.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct ClusterRules {
    #[serde(skip_serializing_if = "is_default")]
    pub selector: Selector,
    /// If this is not empty, only these clusters may be used.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "non_empty")]
    pub names: Vec<ClusterName>,
    #[serde(skip_serializing_if = "is_default")]
    pub exclude: Vec<ClusterName>,
    /// The providers that may be used, where `*` is any. If this is empty, only the provider in
    /// `near` may be, or any provider if `near` names none.
    #[serde(skip_serializing_if = "is_default")]
    pub providers: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub near: Option<Near>,
    /// The fewest zones that a cluster must have.
    #[serde(skip_serializing_if = "is_default")]
    pub min_zones: u32,
    /// The address ranges that the application uses. A cluster's own must not overlap them.
    #[serde(skip_serializing_if = "is_default")]
    pub networks: Vec<IpNet>,
    #[serde(skip_serializing_if = "is_default")]
    pub tolerations: Vec<Toleration>,
    #[serde(skip_serializing_if = "is_default")]
    pub count: ClusterCount,
    #[serde(skip_serializing_if = "is_default")]
    pub spread: Vec<Spread>,
}

/// The provider and region in which, or near which, an application should run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Near {
    #[serde(skip_serializing_if = "is_default")]
    pub provider: String,
    #[serde(skip_serializing_if = "is_default")]
    pub region: String,
    #[serde(skip_serializing_if = "is_default")]
    pub strategy: NearStrategy,
}

/// How clusters are chosen by their distance from the provider and region in [`Near`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum NearStrategy {
    /// Only the clusters of that provider and region are used.
    #[default]
    SameRegion,
    /// The nearest clusters are used, and farther ones only as needed.
    MinimalDistance,
    /// The least loaded clusters are used, wherever they are.
    Selector,
}

/// The bounds on how many clusters an application uses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct ClusterCount {
    #[serde(skip_serializing_if = "is_default")]
    pub min: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub max: Option<u32>,
}

/// Spreads replicas over groups of clusters, as a topology spread constraint does over nodes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Spread {
    /// What the clusters are grouped by: `region`, `provider`, `zone`, `cluster` or a label.
    pub key: String,
    /// The fewest groups that must hold replicas.
    #[serde(skip_serializing_if = "is_default")]
    pub min_groups: Option<u32>,
    /// The most by which the replica counts of two groups that hold replicas may differ.
    #[serde(skip_serializing_if = "is_default")]
    pub max_skew: Option<u32>,
}

impl ClusterRules {
    pub(super) fn validate(&self) -> Result<(), Invalid> {
        let mut invalid = Invalid::default();
        invalid.nest("selector", self.selector.validate());
        for (i, provider) in self.providers.iter().enumerate() {
            if provider != ANY_PROVIDER {
                invalid.nest(&format!("providers[{i}]"), validate_label_value(provider));
            }
        }
        if let Some(near) = &self.near {
            invalid.nest("near", near.validate(self));
        }
        for (i, toleration) in self.tolerations.iter().enumerate() {
            invalid.nest(&format!("tolerations[{i}]"), toleration.validate());
        }
        if !self.names.is_empty() && self.names.iter().all(|name| self.exclude.contains(name)) {
            invalid.add("exclude", "it excludes every cluster in names");
        }
        match self.count.max {
            Some(0) => invalid.add("count.max", "expected 1 or more"),
            Some(max) if self.count.min > max => invalid.add(
                "count.min",
                format!("{} is above max ({max})", self.count.min),
            ),
            _ => {}
        }
        // The first entry past the limit reports it, so any later ones need no check.
        for (i, spread) in self.spread.iter().enumerate().take(MAX_SPREAD_KEYS + 1) {
            invalid.nest(
                &format!("spread[{i}]"),
                spread.validate(self.count, &self.spread[..i]),
            );
        }
        invalid.into_result()
    }

    /// Whether `providers`, or else `near`, allows a cluster of this provider.
    pub fn allows_provider(&self, provider: &str) -> bool {
        if !self.providers.is_empty() {
            return self
                .providers
                .iter()
                .any(|listed| listed == ANY_PROVIDER || listed == provider);
        }
        match &self.near {
            Some(near) => near.provider.is_empty() || near.provider == provider,
            None => true,
        }
    }

    /// Rewrites the rules so that two ways of writing the same thing compare equal.
    pub fn normalize(&mut self) {
        self.selector.normalize();
        sort_and_dedup(&mut self.names);
        sort_and_dedup(&mut self.exclude);
        for toleration in &mut self.tolerations {
            if toleration.operator == "Equal" {
                toleration.operator.clear();
            }
        }
        if self
            .providers
            .iter()
            .any(|provider| provider == ANY_PROVIDER)
        {
            // An empty list also allows every provider, unless there is a `near`.
            self.providers.clear();
            if self.near.is_some() {
                self.providers.push(ANY_PROVIDER.into());
            }
        }
        if self.count.min == 1 {
            self.count.min = 0;
        }
        sort_and_dedup(&mut self.providers);
        sort_and_dedup(&mut self.networks);
        sort_and_dedup(&mut self.tolerations);
        sort_and_dedup(&mut self.spread);
    }
}

impl Near {
    fn validate(&self, rules: &ClusterRules) -> Result<(), Invalid> {
        validate_label_value(&self.provider).map_err(|invalid| invalid.under("provider"))?;
        validate_label_value(&self.region).map_err(|invalid| invalid.under("region"))?;
        if self.strategy == NearStrategy::Selector {
            return Ok(());
        }
        if self.provider.is_empty() && self.region.is_empty() {
            return Err(Invalid::at("", "give a provider, a region or both"));
        }
        if self.strategy == NearStrategy::SameRegion
            && !self.provider.is_empty()
            && !rules.allows_provider(&self.provider)
        {
            return Err(Invalid::at(
                "provider",
                "SameRegion needs this provider, and providers does not list it",
            ));
        }
        Ok(())
    }
}

impl Spread {
    /// Validates one entry of `spread`, given the entries that come before it.
    fn validate(&self, count: ClusterCount, earlier: &[Self]) -> Result<(), Invalid> {
        validate_label_key(&self.key).map_err(|invalid| invalid.under("key"))?;
        if earlier.iter().any(|spread| spread.key == self.key) {
            return Err(Invalid::at("key", "it is given twice"));
        }
        if earlier.len() >= MAX_SPREAD_KEYS {
            return Err(Invalid::at("", "more than the limit of 8 keys"));
        }
        match (self.min_groups, count.max) {
            (Some(0), _) => Err(Invalid::at("minGroups", "expected 1 or more")),
            // One cluster can be in several zones, but in only one group of any other key.
            (Some(groups), Some(max)) if groups > max && self.key != "zone" => Err(Invalid::at(
                "minGroups",
                format!("{groups} groups need more clusters than count.max ({max})"),
            )),
            _ => Ok(()),
        }
    }

    /// The groups that a cluster is in. Only for zones can there be several.
    pub fn groups(&self, cluster: &Cluster) -> Vec<String> {
        let spec = &cluster.spec;
        match self.key.as_str() {
            "cluster" => vec![cluster.name.to_string()],
            // Zones are often called just "a" or "1", so the provider and region tell them apart.
            "zone" if !spec.zones.is_empty() => spec
                .zones
                .iter()
                .map(|zone| format!("{}/{}/{zone}", spec.provider, spec.region))
                .collect(),
            key => match cluster.label(key) {
                Some(value) => vec![value.into()],
                None => Vec::new(),
            },
        }
    }
}
