//! The labels of a cluster or of a member's object. Every decision reads the first, and a large fleet holds a great
//! many of the second, so they are kept in one allocation.

use serde::{Deserialize, Serialize, Serializer};
use smol_str::SmolStr;

use crate::{SmallMap, selector::Labels};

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
