//! What an operator sets for the whole fleet: scheduler profiles, kind rules, region distances and its switches.

use std::fmt::Display;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    Name, controls::Controls, distances::Distances, kind_rule::KindRule, profile::Profile,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Setting {
    pub value: SettingValue,
    pub update_time: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum SettingValue {
    Profile(Name, Profile),
    Distances(Distances),
    KindRule(KindRule),
    Controls(Controls),
}

impl SettingValue {
    pub const DISTANCES_KEY: &str = "distances";
    pub const CONTROLS_KEY: &str = "controls";

    pub fn profile_key(name: impl Display) -> String {
        format!("profiles/{name}")
    }

    pub fn kind_rule_key(name: impl Display) -> String {
        format!("kindRules/{name}")
    }

    pub fn key(&self) -> String {
        match self {
            Self::Profile(name, _) => Self::profile_key(name),
            Self::Distances(_) => Self::DISTANCES_KEY.into(),
            Self::Controls(_) => Self::CONTROLS_KEY.into(),
            Self::KindRule(rule) => Self::kind_rule_key(rule.name()),
        }
    }
}

impl Setting {
    pub fn profile(&self) -> Option<(&Name, &Profile)> {
        if let SettingValue::Profile(name, profile) = &self.value {
            Some((name, profile))
        } else {
            None
        }
    }

    pub fn kind_rule(&self) -> Option<&KindRule> {
        if let SettingValue::KindRule(rule) = &self.value {
            Some(rule)
        } else {
            None
        }
    }

    pub fn into_controls(self) -> Controls {
        if let SettingValue::Controls(controls) = self.value {
            controls
        } else {
            Controls::default()
        }
    }

    pub fn into_distances(self) -> Distances {
        if let SettingValue::Distances(distances) = self.value {
            distances
        } else {
            Distances::default()
        }
    }
}
