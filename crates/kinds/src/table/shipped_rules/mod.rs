//! Holds the kind rules that come with Skerry, which are embedded from the files in `rules/`.
//!
//! A kind rule tells Skerry how to treat a custom kind. The shipped rules say when a custom kind is
//! healthy and whether it holds data. They never say where its replica count or its pod template
//! is. Those paths are stored in each revision of an application, so a rule added by an upgrade
//! would turn an unchanged application into a changed one.

use std::{collections::BTreeMap, sync::LazyLock};

use skerry_model::{ObjectKey, input::documents, spec::kind_rule::KindRule};

const FILES: [&str; 12] = [
    include_str!("../../../rules/argo.yaml"),
    include_str!("../../../rules/cert-manager.yaml"),
    include_str!("../../../rules/configuration.yaml"),
    include_str!("../../../rules/databases.yaml"),
    include_str!("../../../rules/flux.yaml"),
    include_str!("../../../rules/gateway-api.yaml"),
    include_str!("../../../rules/keda.yaml"),
    include_str!("../../../rules/knative.yaml"),
    include_str!("../../../rules/kruise.yaml"),
    include_str!("../../../rules/networking.yaml"),
    include_str!("../../../rules/prometheus.yaml"),
    include_str!("../../../rules/secrets.yaml"),
];

/// Matches every kind of a group whose users define the kinds, such as Gatekeeper's constraints.
const ANY_KIND: &str = "*";

/// The shipped rules by API group, and then by kind.
static RULES: LazyLock<BTreeMap<String, BTreeMap<String, KindRule>>> = LazyLock::new(|| {
    let mut rules = BTreeMap::<String, BTreeMap<String, KindRule>>::new();
    for rule in FILES.into_iter().flat_map(parse) {
        rules
            .entry(rule.group.clone())
            .or_default()
            .insert(rule.kind.clone(), rule);
    }
    rules
});

fn parse(file: &str) -> Vec<KindRule> {
    let mut documents =
        documents::read_values(file.as_bytes()).expect("a file of shipped rules is YAML");
    serde_json::from_value(documents.remove(0).value)
        .expect("a file of shipped rules is a list of kind rules")
}

/// The shipped rule for an object's kind.
pub fn rule(key: &ObjectKey) -> Option<&'static KindRule> {
    let of_group = RULES.get(key.group())?;
    of_group.get(key.kind()).or_else(|| of_group.get(ANY_KIND))
}

/// Every shipped rule, in order of group and kind.
pub fn all() -> impl Iterator<Item = &'static KindRule> {
    RULES.values().flat_map(BTreeMap::values)
}

#[cfg(test)]
mod tests;
