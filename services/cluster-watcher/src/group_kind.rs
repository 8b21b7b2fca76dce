//! Names a Kubernetes kind by its API group and its name.

use std::fmt;

use skerry_model::{ObjectKey, observed::observation::WatchSync};

/// A kind without a version, since each member is watched at whichever version it serves. It is
/// displayed as `WatchSync::kinds` spells it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GroupKind {
    /// Empty for the core group.
    pub group: String,
    pub kind: String,
}

impl GroupKind {
    pub fn new(group: impl Into<String>, kind: impl Into<String>) -> Self {
        Self {
            group: group.into(),
            kind: kind.into(),
        }
    }

    /// Whether the object with this key is of this kind.
    pub fn matches(&self, key: &ObjectKey) -> bool {
        key.is(&self.group, &self.kind)
    }
}

impl fmt::Display for GroupKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&WatchSync::kind_name(&self.group, &self.kind))
    }
}
