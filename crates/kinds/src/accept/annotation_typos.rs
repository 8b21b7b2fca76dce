//! Notices annotations that were meant to have an effect and have none, because of a typo in the
//! name or the value.

use serde_json::Value;
use skerry_model::{Invalid, ObjectKey};

use crate::{
    manifest::{annotations, cluster_values, secret},
    untyped::{fields, string},
};

/// The annotations that keep an object from being deleted.
const KEEP_ANNOTATIONS: [&str; 2] = [annotations::HELM_RESOURCE_POLICY, annotations::ARGO_OPTIONS];

/// Returns a warning for each typo. A typo in the annotation that selects a Secret's clusters is an
/// error, since values that were meant for some clusters would go to all.
pub(super) fn check(key: &ObjectKey, manifest: &Value) -> Result<Vec<String>, Invalid> {
    let mut warnings = Vec::new();
    for (name, value) in fields(&manifest["metadata"]["annotations"]) {
        if secret::is_secret(key)
            && let Some(meant) = correction(name, &[cluster_values::ANNOTATION])
        {
            return Err(Invalid::at(
                format!("metadata.annotations.{name}"),
                format!("unknown annotation; did you mean {meant}?"),
            ));
        }
        let meant_name = correction(name, &annotations::ORDERING)
            .or_else(|| correction(name, &KEEP_ANNOTATIONS));
        if let Some(meant) = meant_name {
            warnings.push(format!(
                "its annotation {name} has no effect; did you mean {meant}?"
            ));
        }

        let Some(known_values) = known_values(name) else {
            continue;
        };
        for word in string(value).split(',').map(str::trim) {
            // Skerry reads these values in any case, so a difference in case alone is no typo.
            if let Some(meant) = correction(word, known_values)
                && !meant.eq_ignore_ascii_case(word)
            {
                warnings.push(format!(
                    "{word:?} in its {name} has no effect; did you mean {meant}?"
                ));
            }
        }
    }
    Ok(warnings)
}

/// The values that have an effect in an annotation, if its values are checked for typos.
fn known_values(annotation: &str) -> Option<&'static [&'static str]> {
    match annotation {
        annotations::HELM_DELETE_POLICY => {
            Some(&["before-hook-creation", "hook-succeeded", "hook-failed"])
        }
        annotations::ARGO_DELETE_POLICY => {
            Some(&["BeforeHookCreation", "HookSucceeded", "HookFailed"])
        }
        annotations::HELM_RESOURCE_POLICY => Some(&["keep"]),
        annotations::ARGO_OPTIONS => Some(&["Prune=false", "Delete=false"]),
        _ => None,
    }
}

/// The known word from which `word` differs in case or by one edit. It is `None` if `word` is
/// itself known.
fn correction<'a>(word: &str, known: &[&'a str]) -> Option<&'a str> {
    if known.contains(&word) {
        return None;
    }
    known
        .iter()
        .copied()
        .find(|candidate| is_within_one_edit(word, candidate))
}

fn is_within_one_edit(a: &str, b: &str) -> bool {
    a.len().abs_diff(b.len()) <= 1
        && strsim::damerau_levenshtein(&a.to_lowercase(), &b.to_lowercase()) <= 1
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
    fn a_typo_is_named_and_a_correct_annotation_is_not() {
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
