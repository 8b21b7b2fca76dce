//! An image's name in the three parts that Karmada can override. Unlike a runtime, it fills in no default.

use serde::Deserialize;

use super::overriders::Operator;

#[derive(Clone, Copy, PartialEq, Deserialize)]
pub(super) enum Component {
    Registry,
    Repository,
    Tag,
}

/// In the order of `Component`. A digest counts as a tag, and Karmada drops it if there is a tag too.
pub(super) fn parts(image: &str) -> [&str; 3] {
    let named = image
        .split_once('/')
        .filter(|(host, _)| host.contains(['.', ':']) || *host == "localhost");
    let (registry, rest) = named.unwrap_or(("", image));
    let (name, digest) = rest
        .split_once('@')
        .map_or((rest, None), |(name, digest)| (name, Some(digest)));
    let (repository, tag) = name.split_once(':').unwrap_or((name, ""));
    [
        registry,
        repository,
        digest.filter(|_| tag.is_empty()).unwrap_or(tag),
    ]
}

pub(super) fn changed(
    image: &str,
    component: Component,
    operator: Operator,
    value: &str,
) -> String {
    let mut parts = parts(image).map(String::from);
    let part = &mut parts[component as usize];
    match operator {
        Operator::Add => part.push_str(value),
        Operator::Replace => *part = value.into(),
        Operator::Remove => part.clear(),
    }
    let [registry, repository, tag] = parts;
    let slash = if registry.is_empty() { "" } else { "/" };
    let mark = if tag.is_empty() {
        ""
    } else if tag.contains(':') {
        "@"
    } else {
        ":"
    };
    format!("{registry}{slash}{repository}{mark}{tag}")
}
