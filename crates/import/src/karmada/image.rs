//! Splits an image's name into the three components that Karmada can override, and changes one.
//! Unlike a container runtime, Karmada fills in no default registry or tag.

use super::overriders::{Component, Operator};

/// The components of an image's name. One that is absent is empty.
pub(super) struct ImageName<'a> {
    pub registry: &'a str,
    pub repository: &'a str,
    /// A digest counts as a tag, and Karmada drops the digest if there is a tag too.
    pub tag: &'a str,
}

impl<'a> ImageName<'a> {
    pub fn parse(image: &'a str) -> Self {
        let (registry, rest) = match image.split_once('/') {
            Some((first, rest)) if first.contains(['.', ':']) || first == "localhost" => {
                (first, rest)
            }
            _ => ("", image),
        };
        let (name, digest) = rest.split_once('@').unwrap_or((rest, ""));
        let (repository, tag) = name.split_once(':').unwrap_or((name, ""));
        Self {
            registry,
            repository,
            tag: if tag.is_empty() { digest } else { tag },
        }
    }
}

/// Returns the image that an image overrider makes of `image`.
pub(super) fn overridden(
    image: &str,
    component: Component,
    operator: Operator,
    value: &str,
) -> String {
    let name = ImageName::parse(image);
    let mut registry = name.registry.to_owned();
    let mut repository = name.repository.to_owned();
    let mut tag = name.tag.to_owned();
    let target = match component {
        Component::Registry => &mut registry,
        Component::Repository => &mut repository,
        Component::Tag => &mut tag,
    };
    match operator {
        Operator::Add => target.push_str(value),
        Operator::Replace => *target = value.into(),
        Operator::Remove => target.clear(),
    }
    let slash = if registry.is_empty() { "" } else { "/" };
    let separator = if tag.is_empty() {
        ""
    } else if tag.contains(':') {
        "@"
    } else {
        ":"
    };
    format!("{registry}{slash}{repository}{separator}{tag}")
}
