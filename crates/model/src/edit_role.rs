//! A member's ClusterRole `edit`, which says what Skerry may write there for an editor.

use serde::Deserialize;

/// Kubernetes aggregates into it the rules of every role that is labelled for that.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
pub struct EditRole {
    rules: Option<Vec<Rule>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Rule {
    api_groups: Vec<String>,
    resources: Vec<String>,
    resource_names: Vec<String>,
    verbs: Vec<String>,
}

impl EditRole {
    pub const GROUP: &str = "rbac.authorization.k8s.io";
    pub const KIND: &str = "ClusterRole";
    pub const NAME: &str = "edit";

    /// Whether it allows all that Skerry does to an application's objects, whatever their names.
    pub fn covers(&self, group: &str, plural: &str) -> bool {
        let has = |list: &[String], wanted: &str| {
            list.iter().any(|entry| entry == wanted || entry == "*")
        };
        let allows = |verb: &str| {
            self.rules.iter().flatten().any(|rule| {
                rule.resource_names.is_empty()
                    && has(&rule.api_groups, group)
                    && has(&rule.resources, plural)
                    && has(&rule.verbs, verb)
            })
        };
        allows("create") && (allows("patch") || allows("update")) && allows("delete")
    }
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
