//! A compact form of the labels of a cluster, or of an object in a member cluster.
//!
//! Every decision reads the labels of clusters, and a large fleet has a great many labelled
//! objects, so each set of labels is kept in one allocation.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize, Serializer};
use smol_str::SmolStr;

use crate::SmallMap;

/// Labels as an ordinary map, for where they are built or changed.
pub type Labels = BTreeMap<String, String>;

/// A read-only set of labels. In JSON it is a mapping.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(from = "Labels")]
pub struct LabelSet(SmallMap<SmolStr, SmolStr>);

impl LabelSet {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(SmolStr::as_str)
    }

    pub fn to_map(&self) -> Labels {
        self.0
            .iter()
            .map(|(key, value)| (key.to_string(), value.to_string()))
            .collect()
    }
}

impl From<Labels> for LabelSet {
    fn from(labels: Labels) -> Self {
        Self(
            labels
                .into_iter()
                .map(|(key, value)| (key.into(), value.into()))
                .collect(),
        )
    }
}

impl Serialize for LabelSet {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter())
    }
}
