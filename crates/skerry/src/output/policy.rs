//! A policy for programs to read.

use serde_json::{Value, json};
use skerry_api::v1;
use skerry_model::policy::PolicySpec;

/// The API's JSON, but with the whole numbers in overrides as the user wrote them and not as doubles.
pub fn document(policy: &v1::Policy) -> Value {
    let (mut document, spec) = (json!(policy), policy.spec.clone().and_then(|spec| PolicySpec::try_from(spec).ok()));
    if let Some(spec) = spec.filter(|spec| !spec.overrides.is_empty()) {
        document["spec"]["overrides"] = json!(spec.overrides);
    }
    document
}
