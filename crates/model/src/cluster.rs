//! A member cluster, as its operator describes it.

use std::{collections::BTreeMap, fmt};

use ipnet::IpNet;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    ClusterName, Generation, Invalid, LabelSet,
    selector::{Requirement, Selector, validate_label_key, validate_label_value, validate_labels},
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Cluster {
    pub name: ClusterName,
    pub labels: LabelSet,
    pub spec: ClusterSpec,
    /// The API server's URL. The rest of the credential is kept apart, sealed.
    pub server: String,
    pub generation: Generation,
    pub create_time: Timestamp,
    pub update_time: Timestamp,
    pub health: ClusterHealth,
    /// Empty if it is managed by hand.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub manager: String,
    /// Who added it, or last changed its labels, spec or credential.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub updated_by: String,
    /// Who last gave it a `NoExecute` taint, while it has one.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub drained_by: String,
    #[serde(skip)]
    pub unreadable: Option<Box<Unreadable>>,
}

/// A cluster's stored description holds something that this release does not know. The cluster keeps what it has,
/// takes nothing new, and cannot be edited.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unreadable {
    pub reason: String,
    /// The other fields hold what is understood. If not, only the name is known.
    pub in_part: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct ClusterSpec {
    pub provider: String,
    pub region: String,
    pub zones: Vec<String>,
    pub taints: Vec<Taint>,
    pub networks: Vec<IpNet>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_applications: Option<u32>,
    /// It has a node autoscaler, so it can take what fits nowhere at present.
    pub elastic: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClusterHealth {
    pub ready: bool,
    /// Why it is not ready.
    pub message: String,
    /// When `ready` last changed.
    pub since: Timestamp,
    pub kubernetes_version: String,
    /// By kind, why a watch keeps failing although the cluster answers.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub failed_watches: BTreeMap<String, String>,
}

impl ClusterSpec {
    pub fn validate(&self) -> Result<(), Invalid> {
        let mut invalid = Invalid::default();
        invalid.nest("provider", validate_label_value(&self.provider));
        invalid.nest("region", validate_label_value(&self.region));
        for (i, zone) in self.zones.iter().enumerate() {
            invalid.nest(&format!("zones[{i}]"), validate_label_value(zone));
        }
        for (i, taint) in self.taints.iter().enumerate() {
            invalid.nest(&format!("taints[{i}].key"), validate_label_key(&taint.key));
            invalid.nest(
                &format!("taints[{i}].value"),
                validate_label_value(&taint.value),
            );
        }
        invalid.into_result()
    }
}

impl Cluster {
    /// Keys that a selector sees beside the labels.
    pub const NAME: &str = "skerry.dev/name";
    pub const PROVIDER: &str = "skerry.dev/provider";
    pub const REGION: &str = "skerry.dev/region";
    pub const ZONE: &str = "skerry.dev/zone";

    /// The taints that move applications out.
    pub fn no_execute_taints(&self) -> impl Iterator<Item = &Taint> {
        self.spec
            .taints
            .iter()
            .filter(|taint| taint.effect == TaintEffect::NoExecute)
    }

    /// Records who changed it from `before`, so that history can name them for the moves that follow.
    pub fn record_author(&mut self, before: &Self, author: &str) {
        self.updated_by = author.into();
        if self
            .no_execute_taints()
            .any(|taint| !before.spec.taints.contains(taint))
        {
            self.drained_by = author.into();
        } else if self.no_execute_taints().next().is_none() {
            self.drained_by.clear();
        }
    }

    /// A cluster is in a set of zones if any of its own is.
    pub fn matches_selector(&self, selector: &Selector) -> bool {
        let values = |key: &str| {
            let (one, many) = match key {
                Self::NAME => (Some(self.name.as_str()), &[][..]),
                Self::PROVIDER => (
                    Some(&*self.spec.provider).filter(|it| !it.is_empty()),
                    &[][..],
                ),
                Self::REGION => (
                    Some(&*self.spec.region).filter(|it| !it.is_empty()),
                    &[][..],
                ),
                Self::ZONE => (None, &self.spec.zones[..]),
                label => (self.labels.get(label), &[][..]),
            };
            one.into_iter().chain(many.iter().map(String::as_str))
        };
        let admits = |it: &Requirement| match it.matches_value(None) {
            true => values(&it.key).all(|value| it.matches_value(Some(value))),
            false => values(&it.key).any(|value| it.matches_value(Some(value))),
        };
        selector
            .match_labels
            .iter()
            .all(|(key, wanted)| values(key).any(|value| value == wanted))
            && selector.match_expressions.iter().all(admits)
    }
    /// A label, where `provider` and `region` are those of the spec if it gives them.
    pub fn label(&self, key: &str) -> Option<&str> {
        let stated = match key {
            "provider" => &*self.spec.provider,
            "region" | "topology.kubernetes.io/region" => &*self.spec.region,
            _ => "",
        };
        if stated.is_empty() {
            self.labels.get(key)
        } else {
            Some(stated)
        }
    }

    pub fn validate(&self) -> Result<(), Invalid> {
        let mut invalid = Invalid::default();
        invalid.nest("labels", validate_labels(&self.labels.to_map()));
        invalid.nest("spec", self.spec.validate());
        if serde_json::to_string(self).is_ok_and(|json| json.len() > crate::limits::SETTINGS_BYTES)
        {
            invalid.add("", "its description is larger than the limit of 1 MiB");
        }
        invalid.into_result()
    }
}

/// A taint on a cluster or on a node.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Taint {
    pub key: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub value: String,
    #[serde(default)]
    pub effect: TaintEffect,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub enum TaintEffect {
    /// Takes nothing new; what runs there stays.
    #[default]
    NoSchedule,
    /// Used last.
    PreferNoSchedule,
    /// Takes nothing new, and what runs there moves.
    NoExecute,
}

impl TaintEffect {
    pub const ALL: [Self; 3] = [Self::NoSchedule, Self::PreferNoSchedule, Self::NoExecute];

    pub fn name(self) -> &'static str {
        ["NoSchedule", "PreferNoSchedule", "NoExecute"][self as usize]
    }
}

impl Taint {
    pub const CORDONED: &str = "skerry.dev/cordoned";
    pub const DRAINED: &str = "skerry.dev/drained";

    /// A cordon or a drain is an operator's to make, whoever manages the cluster.
    pub fn is_cordon_or_drain(key: &str) -> bool {
        [Self::CORDONED, Self::DRAINED].contains(&key)
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let equals = if self.value.is_empty() { "" } else { "=" };
        write!(f, "{}{equals}{}:{:?}", self.key, self.value, self.effect)
    }
}
