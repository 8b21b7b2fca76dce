//! Converts the fleet-wide settings to and from the public API's messages: scheduler profiles, kind
//! rules and region distances.
//!
//! A scheduler profile is a kube-scheduler Policy, whose predicates filter nodes and whose
//! priorities score them. A kind rule says how Skerry handles one kind of custom resource.

use skerry_model::{
    Invalid, Name,
    input::{documents, invalid},
    spec::{distances::Distances, kind_rule::KindRule, profile::Profile, setting::Setting},
};

use super::to_timestamp;
use crate::{resource, v1};

/// Returns the tag that a client sends back to make its write conditional. It changes with every
/// write.
pub fn etag(setting: &Setting) -> String {
    format!("{:x}", setting.update_time.as_microsecond())
}

impl v1::Profile {
    /// `stored` is `None` for the built-in profile.
    pub fn new(name: &Name, profile: &Profile, stored: Option<&Setting>) -> Self {
        Self {
            name: resource::profile(name),
            json: profile.document.to_string().into(),
            predicates: profile.predicates.keys().cloned().collect(),
            priorities: profile
                .priorities
                .iter()
                .map(|(name, (_, weight))| (name.clone(), *weight))
                .collect(),
            etag: stored.map(etag).unwrap_or_default(),
            update_time: stored.and_then(|stored| to_timestamp(stored.update_time)),
        }
    }
}

/// Parses and validates the document of a scheduler profile.
pub fn parse_profile(field: &str, json: &[u8]) -> Result<Profile, Invalid> {
    let document = documents::from_input(json, skerry_model::limits::SETTINGS_VALUES)
        .map_err(|error| Invalid::at(field, error))?;
    Profile::try_from(document).map_err(|invalid| invalid.under(field))
}

impl From<&KindRule> for v1::KindRuleSpec {
    fn from(rule: &KindRule) -> Self {
        // The domain type and the message have the same JSON form.
        serde_json::from_value(serde_json::json!(rule)).unwrap_or_default()
    }
}

/// This checks only the types of the fields, so it is for a rule that was validated when it was
/// stored.
impl TryFrom<v1::KindRuleSpec> for KindRule {
    type Error = Invalid;

    fn try_from(wire: v1::KindRuleSpec) -> Result<Self, Invalid> {
        invalid::typed(&serde_json::json!(wire))
    }
}

impl v1::KindRule {
    /// Returns `None` if the setting is not a kind rule.
    pub fn new(setting: &Setting) -> Option<Self> {
        let rule = setting.kind_rule()?;
        Some(Self {
            name: resource::kind_rule(&rule.name()),
            spec: Some(rule.into()),
            etag: etag(setting),
            update_time: to_timestamp(setting.update_time),
        })
    }
}

impl From<Distances> for v1::RegionDistances {
    fn from(Distances(rows): Distances) -> Self {
        Self {
            from: rows
                .into_iter()
                .map(|(from, to)| (from, v1::DistanceRow { to }))
                .collect(),
            etag: String::new(),
        }
    }
}

impl TryFrom<v1::RegionDistances> for Distances {
    type Error = Invalid;

    fn try_from(wire: v1::RegionDistances) -> Result<Self, Invalid> {
        let rows = wire.from.into_iter().map(|(from, row)| (from, row.to));
        Self(rows.collect())
            .validated()
            .map_err(|invalid| invalid.under("from"))
    }
}
