//! Reads a member cluster's ClusterRole `edit`, which says what Skerry may write in that cluster
//! for a user who has only Skerry's editor role.

use serde::Deserialize;

/// The ClusterRole `edit`. Kubernetes aggregates into it the rules of every ClusterRole that is
/// labelled `aggregate-to-edit`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
pub struct EditRole {
    rules: Option<Vec<PolicyRule>>,
}

/// One RBAC rule of a role.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct PolicyRule {
    api_groups: Vec<String>,
    resources: Vec<String>,
    resource_names: Vec<String>,
    verbs: Vec<String>,
}

impl EditRole {
    pub const GROUP: &str = "rbac.authorization.k8s.io";
    pub const KIND: &str = "ClusterRole";
    pub const NAME: &str = "edit";

    /// Whether the role allows creating, changing and deleting any object of this resource, which
    /// is all that Skerry does to an application's objects.
    pub fn covers(&self, group: &str, plural: &str) -> bool {
        let rules = self.rules.as_deref().unwrap_or_default();
        let allows = |verb: &str| rules.iter().any(|rule| rule.allows(verb, group, plural));
        allows("create") && (allows("patch") || allows("update")) && allows("delete")
    }
}

impl PolicyRule {
    /// Whether the rule allows `verb` on every object of this resource, whatever its name.
    fn allows(&self, verb: &str, group: &str, plural: &str) -> bool {
        self.resource_names.is_empty()
            && lists_or_has_wildcard(&self.api_groups, group)
            && lists_or_has_wildcard(&self.resources, plural)
            && lists_or_has_wildcard(&self.verbs, verb)
    }
}

fn lists_or_has_wildcard(list: &[String], wanted: &str) -> bool {
    list.iter().any(|entry| entry == wanted || entry == "*")
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn covers(rules: Value) -> bool {
        EditRole::deserialize(json!({"rules": rules}))
            .unwrap()
            .covers("example.com", "widgets")
    }

    fn rule(group: &str, resource: &str, verbs: &[&str]) -> Value {
        json!({"apiGroups": [group], "resources": [resource], "verbs": verbs})
    }

    #[test]
    fn a_kind_is_covered_only_by_rules_that_write_any_object_of_it() {
        assert!(covers(json!([rule("*", "*", &["*"])])));
        assert!(covers(json!([
            rule("example.com", "widgets", &["create", "patch"]),
            rule("*", "*", &["delete"])
        ])));

        let mut named = rule("example.com", "widgets", &["*"]);
        named["resourceNames"] = json!(["one"]);
        for rule in [
            named,
            rule("example.com", "widgets", &["get", "list", "watch"]),
            rule("example.com", "widgets", &["create", "patch"]),
            rule("example.com", "widgets/scale", &["*"]),
            rule("", "widgets", &["*"]),
        ] {
            assert!(!covers(json!([rule])), "{rule}");
        }
        assert!(!covers(Value::Null));
    }
}
