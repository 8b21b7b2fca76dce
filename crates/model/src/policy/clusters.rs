//! The part of a policy that says which clusters may be used.

use serde::{Deserialize, Deserializer, Serialize, de::Error};

use ipnet::IpNet;

use crate::{
    ClusterName, Invalid,
    cluster::Cluster,
    is_default,
    selector::{Selector, validate_label_key, validate_label_value},
    toleration::Toleration,
};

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
    /// `*` is any. With none, the provider in `near` if there is one, and otherwise any.
    #[serde(skip_serializing_if = "is_default")]
    pub providers: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub near: Option<Near>,
    #[serde(skip_serializing_if = "is_default")]
    pub min_zones: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub networks: Vec<IpNet>,
    #[serde(skip_serializing_if = "is_default")]
    pub tolerations: Vec<Toleration>,
    #[serde(skip_serializing_if = "is_default")]
    pub count: ClusterCount,
    #[serde(skip_serializing_if = "is_default")]
    pub spread: Vec<Spread>,
}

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

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum NearStrategy {
    /// That provider and region, and no other.
    #[default]
    SameRegion,
    /// The nearest, and farther ones only as needed.
    MinimalDistance,
    /// The least loaded, wherever it is.
    Selector,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct ClusterCount {
    #[serde(skip_serializing_if = "is_default")]
    pub min: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub max: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Spread {
    /// `region`, `provider`, `zone`, `cluster` or a label.
    pub key: String,
    #[serde(skip_serializing_if = "is_default")]
    pub min_groups: Option<u32>,
    /// Between the fullest and the emptiest of the groups that hold replicas.
    #[serde(skip_serializing_if = "is_default")]
    pub max_skew: Option<u32>,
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
fn non_empty<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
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

impl ClusterRules {
    pub(super) fn validate(&self) -> Result<(), Invalid> {
        let mut invalid = Invalid::default();
        invalid.nest("selector", self.selector.validate());
        for (i, provider) in self
            .providers
            .iter()
            .enumerate()
            .filter(|(_, provider)| *provider != "*")
        {
            invalid.nest(&format!("providers[{i}]"), validate_label_value(provider));
        }
        invalid.nest(
            "near",
            self.near
                .as_ref()
                .map_or(Ok(()), |near| near.validate(self)),
        );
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
        for (i, spread) in self.spread.iter().enumerate().take(9) {
            invalid.nest(
                &format!("spread[{i}]"),
                spread.validate(self.count, &self.spread[..i]),
            );
        }
        invalid.into_result()
    }

    pub fn allows_provider(&self, provider: &str) -> bool {
        match self.providers.as_slice() {
            [] => self
                .near
                .as_ref()
                .is_none_or(|near| near.provider.is_empty() || near.provider == provider),
            listed => listed
                .iter()
                .any(|listed| listed == "*" || listed == provider),
        }
    }

    /// Rewrites the rules so that two ways of writing the same thing compare equal.
    pub fn normalize(&mut self) {
        self.selector.normalize();
        as_set(&mut self.names);
        as_set(&mut self.exclude);
        self.tolerations
            .iter_mut()
            .filter(|t| t.operator == "Equal")
            .for_each(|t| t.operator.clear());
        if self.providers.iter().any(|provider| provider == "*") {
            self.providers = self.near.iter().map(|_| "*".into()).collect();
        }
        if self.count.min == 1 {
            self.count.min = 0;
        }
        as_set(&mut self.providers);
        as_set(&mut self.networks);
        as_set(&mut self.tolerations);
        as_set(&mut self.spread);
    }
}

impl Near {
    fn validate(&self, rules: &ClusterRules) -> Result<(), Invalid> {
        validate_label_value(&self.provider).map_err(|invalid| invalid.under("provider"))?;
        validate_label_value(&self.region).map_err(|invalid| invalid.under("region"))?;
        match self.strategy {
            NearStrategy::Selector => Ok(()),
            _ if self.provider.is_empty() && self.region.is_empty() => {
                Err(Invalid::at("", "give a provider, a region or both"))
            }
            NearStrategy::SameRegion
                if !self.provider.is_empty() && !rules.allows_provider(&self.provider) =>
            {
                Err(Invalid::at(
                    "provider",
                    "SameRegion needs this provider, and providers does not list it",
                ))
            }
            _ => Ok(()),
        }
    }
}

impl Spread {
    fn validate(&self, count: ClusterCount, earlier: &[Self]) -> Result<(), Invalid> {
        validate_label_key(&self.key).map_err(|invalid| invalid.under("key"))?;
        match (self.min_groups, count.max) {
            _ if earlier.iter().any(|spread| spread.key == self.key) => {
                Err(Invalid::at("key", "it is given twice"))
            }
            _ if earlier.len() >= 8 => Err(Invalid::at("", "more than the limit of 8 keys")),
            (Some(0), _) => Err(Invalid::at("minGroups", "expected 1 or more")),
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
            // Zones are often called just "a" or "1".
            "zone" if !spec.zones.is_empty() => spec
                .zones
                .iter()
                .map(|zone| format!("{}/{}/{zone}", spec.provider, spec.region))
                .collect(),
            key => Vec::from_iter(cluster.label(key).map(Into::into)),
        }
    }
}

impl ClusterMatch {
    /// The clusters that both pick. `None` if there plainly are none.
    pub fn and(&self, other: &Self) -> Option<Self> {
        let names = match (&self.names[..], &other.names[..]) {
            ([], names) | (names, []) => names.to_vec(),
            (these, those) => Some(Vec::from_iter(
                these.iter().filter(|it| those.contains(it)).cloned(),
            ))
            .filter(|it| !it.is_empty())?,
        };
        let mut selector = self.selector.clone();
        for (key, value) in &other.selector.match_labels {
            (selector
                .match_labels
                .entry(key.clone())
                .or_insert_with(|| value.clone())
                == value)
                .then_some(())?;
        }
        selector.match_expressions.extend(
            other
                .selector
                .match_expressions
                .iter()
                .filter(|it| !self.selector.match_expressions.contains(it))
                .cloned(),
        );
        // A cluster has one value for a key, or for its zones, several.
        let lists = || {
            selector.match_expressions.iter().filter(|it| {
                it.operator == crate::selector::Operator::In && it.key != Cluster::ZONE
            })
        };
        let clash = lists().any(|a| {
            lists().any(|b| a.key == b.key && !a.values.iter().any(|it| b.values.contains(it)))
        });
        (!clash).then_some(Self { selector, names })
    }
    pub fn matches(&self, cluster: &Cluster) -> bool {
        (self.names.is_empty() || self.names.contains(&cluster.name))
            && cluster.matches_selector(&self.selector)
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
