//! Parses and validates a user's `KindRule`, which tells Skerry how to treat a custom kind.

use serde_json::Value;
use skerry_model::{
    Invalid,
    input::{documents, invalid},
    spec::kind_rule::KindRule,
};

use crate::{health::cel_rule, table};

/// The longest name that Kubernetes allows.
const MAX_NAME_BYTES: usize = 253;
const MAX_SUMMED_FIELDS: usize = 64;

/// Reads a rule from its `spec`. An error lists everything that is wrong with it.
pub fn parse_rule(mut spec: Value) -> Result<KindRule, Invalid> {
    documents::strip_nulls(&mut spec);
    let mut rule: KindRule = invalid::typed(&spec)?;
    // The gRPC API cannot tell a false from an absent field, so `stateful: false` in a file is kept
    // as `stateless: true`.
    if spec["stateful"] == false {
        rule.stateless = true;
    }

    let mut invalid = Invalid::default();
    if rule.stateful && rule.stateless {
        invalid.add("stateless", "give stateful or stateless, and not both");
    }
    if !is_name(&rule.group, ".-") {
        invalid.add(
            "group",
            "expected an API group with no version, such as example.com",
        );
    }
    if !is_name(&rule.kind, "-") {
        invalid.add("kind", "expected a kind, such as Widget");
    } else if !table::lookup(&rule.group, &rule.kind).is_custom() {
        invalid.add("kind", "Skerry knows this kind; a rule is for custom ones");
    }
    if let Some(path) = &rule.replicas_path {
        invalid.nest("replicasPath", path.require_under("spec"));
    }
    if let Some(path) = &rule.template_path {
        invalid.nest("templatePath", path.require_under("spec"));
    }
    if let Some(path) = &rule.ready_replicas_path {
        invalid.nest("readyReplicasPath", path.require_under("status"));
    }
    for (index, path) in rule.sum.iter().enumerate() {
        invalid.nest(&format!("sum[{index}]"), path.require_under("status"));
    }
    if rule.sum.len() > MAX_SUMMED_FIELDS {
        invalid.add("sum", "more than the limit of 64 fields");
    }
    invalid.nest("health", cel_rule::validate(&rule.health));
    invalid.into_result()?;
    Ok(rule)
}

/// Whether text is a name that consists of letters, digits and this `punctuation`.
fn is_name(text: &str, punctuation: &str) -> bool {
    (1..=MAX_NAME_BYTES).contains(&text.len())
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
}
