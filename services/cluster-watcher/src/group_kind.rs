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

    /// The kind's name for users. If one of the `others` has the same name in another group, it is
    /// `Kind.group`, as in kubectl.
    pub fn name_among<'a>(&self, mut others: impl Iterator<Item = &'a Self>) -> String {
        let is_ambiguous = others.any(|other| other.kind == self.kind && other.group != self.group);
        if is_ambiguous && !self.group.is_empty() {
            format!("{}.{}", self.kind, self.group)
        } else {
            self.kind.clone()
        }
    }
}

impl fmt::Display for GroupKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&WatchSync::kind_name(&self.group, &self.kind))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kinds_of_one_name_are_told_apart_by_their_groups() {
        let kinds = [
            GroupKind::new("", "Service"),
            GroupKind::new("serving.knative.dev", "Service"),
            GroupKind::new("apps", "Deployment"),
        ];
        assert_eq!(
            kinds.each_ref().map(|kind| kind.name_among(kinds.iter())),
            ["Service", "Service.serving.knative.dev", "Deployment"]
        );
    }
}
