//! Points images at another registry.

use serde_json::Value;
use skerry_model::policy::Registry;

const HUB: &str = "docker.io";

/// Rewrites the image of every container, wherever in the manifest its pod template lies.
pub(super) fn rewrite(value: &mut Value, rule: &Registry) {
    for (name, field) in value.as_object_mut().into_iter().flatten() {
        let holds_containers = ["containers", "initContainers"].contains(&name.as_str());
        for container in field
            .as_array_mut()
            .filter(|_| holds_containers)
            .into_iter()
            .flatten()
        {
            if let Some(image) = container["image"]
                .as_str()
                .and_then(|image| moved(image, rule))
            {
                container["image"] = image.into();
            }
        }
        rewrite(field, rule);
    }
    value
        .as_array_mut()
        .into_iter()
        .flatten()
        .for_each(|item| rewrite(item, rule));
}

/// The registry and the path, as a container runtime reads them.
fn split(image: &str) -> (&str, String) {
    let named = image
        .split_once('/')
        .filter(|(host, _)| host.contains(['.', ':']) || *host == "localhost");
    match named.unwrap_or((HUB, image)) {
        (HUB | "index.docker.io", path) if !path.contains('/') => (HUB, format!("library/{path}")),
        ("index.docker.io", path) => (HUB, path.into()),
        (host, path) => (host, path.into()),
    }
}

fn moved(image: &str, rule: &Registry) -> Option<String> {
    let (host, path) = split(image);
    let from = Some(rule.from.trim_end_matches('/'))
        .filter(|from| !from.is_empty())
        .unwrap_or(host);
    let full = format!("{host}/{path}");
    let rest = full
        .strip_prefix(from)
        .filter(|rest| rest.starts_with('/'))?;
    Some(format!("{}{rest}", rule.to.trim_end_matches('/')))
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
                HUB,
                Some("m.example/team/app@sha256:ab"),
            ),
            (
                "a.example:5000/team/app",
                "a.example:5000/team/",
                Some("m.example/app"),
            ),
            ("localhost/app", "", Some("m.example/app")),
            ("a.example/teams/app", "a.example/team", None),
            ("a.example/app", HUB, None),
        ];
        for (image, from, expected) in cases {
            assert_eq!(
                moved(
                    image,
                    &Registry {
                        from: from.into(),
                        to: "m.example".into()
                    }
                )
                .as_deref(),
                expected
            );
        }
    }
}
