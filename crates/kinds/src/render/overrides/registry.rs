//! Applies an override's `registry` rule, which points the images of a manifest's containers at
//! another registry.
//!
//! An override is a change to the manifests for some clusters, and is part of an application's
//! policy.

use serde_json::Value;
use skerry_model::spec::policy::Registry;

use crate::untyped::items_mut;

const DOCKER_HUB: &str = "docker.io";

/// Rewrites the image of every container, wherever in the manifest its pod template is.
pub(super) fn rewrite_images(value: &mut Value, rule: &Registry) {
    match value {
        Value::Object(fields) => {
            for (name, field) in fields {
                if name == "containers" || name == "initContainers" {
                    rewrite_containers(items_mut(field), rule);
                }
                rewrite_images(field, rule);
            }
        }
        Value::Array(items) => {
            for item in items {
                rewrite_images(item, rule);
            }
        }
        _ => {}
    }
}

fn rewrite_containers(containers: &mut [Value], rule: &Registry) {
    for container in containers {
        if let Some(image) = container["image"].as_str()
            && let Some(rewritten) = rewritten_image(image, rule)
        {
            container["image"] = rewritten.into();
        }
    }
}

/// The image under the rule's `to`, or `None` if it is not under the rule's `from`. An empty `from`
/// stands for whichever registry the image is in.
fn rewritten_image(image: &str, rule: &Registry) -> Option<String> {
    let (registry, path) = split_image(image);
    let from = match rule.from.trim_end_matches('/') {
        "" => registry,
        from => from,
    };
    let full_name = format!("{registry}/{path}");
    let rest = full_name.strip_prefix(from)?.strip_prefix('/')?;
    Some(format!("{}/{rest}", rule.to.trim_end_matches('/')))
}

/// Splits an image into its registry and its path, with the defaults that a container runtime fills
/// in.
fn split_image(image: &str) -> (&str, String) {
    let (registry, path) = match image.split_once('/') {
        Some(("index.docker.io", path)) => (DOCKER_HUB, path),
        Some((first, path)) if first.contains(['.', ':']) || first == "localhost" => (first, path),
        _ => (DOCKER_HUB, image),
    };
    if registry == DOCKER_HUB && !path.contains('/') {
        return (registry, format!("library/{path}"));
    }
    (registry, path.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_image_is_read_as_a_runtime_reads_it() {
        let cases = [
            ("nginx:1", "", Some("m.example/library/nginx:1")),
            (
                "team/app@sha256:ab",
                DOCKER_HUB,
                Some("m.example/team/app@sha256:ab"),
            ),
            (
                "a.example:5000/team/app",
                "a.example:5000/team/",
                Some("m.example/app"),
            ),
            ("localhost/app", "", Some("m.example/app")),
            ("a.example/teams/app", "a.example/team", None),
            ("a.example/app", DOCKER_HUB, None),
        ];
        for (image, from, expected) in cases {
            let rule = Registry {
                from: from.into(),
                to: "m.example".into(),
            };
            assert_eq!(rewritten_image(image, &rule).as_deref(), expected);
        }
    }
}
