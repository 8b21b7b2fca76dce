//! Notices annotations that were meant to have an effect and, as they are spelt, have none.

use serde_json::Value;
use skerry_model::{Invalid, ObjectKey};

use crate::{annotations, cluster_values, secret};

const DELETE_POLICIES: [&str; 3] = ["before-hook-creation", "hook-succeeded", "hook-failed"];
const ARGO_DELETE_POLICIES: [&str; 3] = ["BeforeHookCreation", "HookSucceeded", "HookFailed"];
const SYNC_OPTIONS: [&str; 2] = ["Prune=false", "Delete=false"];

/// The known word that `word` is a slip of the keyboard away from.
fn meant<'a>(word: &str, known: &[&'a str]) -> Option<&'a str> {
    if known.contains(&word) {
        return None;
    }
    let is_near = |known: &&str| {
        word.len().abs_diff(known.len()) <= 1
            && strsim::damerau_levenshtein(&word.to_lowercase(), &known.to_lowercase()) <= 1
    };
    known.iter().copied().find(is_near)
}

/// Returns warnings. A Secret that was meant for some clusters would go to all, so that is an error.
pub(crate) fn check(key: &ObjectKey, manifest: &Value) -> Result<Vec<String>, Invalid> {
    let mut warnings = Vec::new();
    let keeping = [annotations::HELM_RESOURCE_POLICY, annotations::ARGO_OPTIONS];
    for (name, value) in manifest["metadata"]["annotations"]
        .as_object()
        .into_iter()
        .flatten()
    {
        if secret::is_secret(key) && meant(name, &[cluster_values::ANNOTATION]).is_some() {
            let fault = format!(
                "unknown annotation; did you mean {}?",
                cluster_values::ANNOTATION
            );
            return Err(Invalid::at(format!("metadata.annotations.{name}"), fault));
        }
        if let Some(meant) = meant(name, &annotations::ORDERING).or_else(|| meant(name, &keeping)) {
            warnings.push(format!(
                "its annotation {name} has no effect; did you mean {meant}?"
            ));
        }
        let known: &[&str] = match name.as_str() {
            annotations::HELM_DELETE_POLICY => &DELETE_POLICIES,
            annotations::ARGO_DELETE_POLICY => &ARGO_DELETE_POLICIES,
            annotations::HELM_RESOURCE_POLICY => &["keep"],
            annotations::ARGO_OPTIONS => &SYNC_OPTIONS,
            _ => continue,
        };
        for word in value.as_str().unwrap_or_default().split(',').map(str::trim) {
            // The values are read in any case.
            if let Some(meant) =
                meant(word, known).filter(|meant| !meant.eq_ignore_ascii_case(word))
            {
                warnings.push(format!(
                    "{word:?} in its {name} has no effect; did you mean {meant}?"
                ));
            }
        }
    }
    Ok(warnings)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn check_secret(name: &str, value: &str) -> Result<Vec<String>, Invalid> {
        check(
            &ObjectKey::new("", "Secret", "shop", "db"),
            &json!({"metadata": {"annotations": {name: value}}}),
        )
    }

    #[test]
    fn a_slip_is_named_and_a_sound_annotation_is_not() {
        assert!(
            check_secret("skerry.dev/cluster", "a=b")
                .unwrap_err()
                .to_string()
                .contains("skerry.dev/clusters?")
        );
        for (name, value, meant) in [
            ("helm.sh/hooks", "pre-delete", "helm.sh/hook?"),
            ("skerry.dev/hook-scop", "Fleet", "skerry.dev/hook-scope?"),
            (
                "helm.sh/hook-delete-policy",
                "hook-failed,hook-suceeded",
                "hook-succeeded?",
            ),
            (
                "argocd.argoproj.io/sync-options",
                "Prune=flase",
                "Prune=false?",
            ),
        ] {
            assert!(
                check_secret(name, value).unwrap()[0].ends_with(meant),
                "{name}"
            );
        }
        for (name, value) in [
            ("skerry.dev/clusters", "a=b"),
            ("helm.sh/chart", "web-1"),
            ("helm.sh/resource-policy", "Keep"),
            ("argocd.argoproj.io/sync-options", "Prune=true,Replace=true"),
        ] {
            assert_eq!(check_secret(name, value).unwrap(), [""; 0], "{name}");
        }
    }
}
