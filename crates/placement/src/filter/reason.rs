//! Defines the reason why a cluster is or is not used for an application. The reason ends up in the
//! cluster's verdict, which is its entry in the explanation that the user sees.

use skerry_model::{SmallString, plan::explanation::Rule};

/// The rule that decided about a cluster, and a message for the user. The message speaks of the
/// cluster as "it".
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Reason {
    pub rule: Rule,
    /// Clones share the text, since most clusters of a large fleet get the same message.
    pub message: SmallString,
}

impl Reason {
    pub fn new(rule: Rule, message: impl Into<SmallString>) -> Self {
        Self {
            rule,
            message: message.into(),
        }
    }

    /// Whether the policy would use the cluster, and only its present state prevents that. `Rule`
    /// lists the rules of that sort from `NotReady` on.
    pub fn is_about_cluster_state(&self) -> bool {
        self.rule >= Rule::NotReady
    }
}
