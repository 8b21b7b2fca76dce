//! A policy for programs to read.

use serde_json::{Value, json};
use skerry_api::v1;
use skerry_model::policy::PolicySpec;

/// The API's JSON, but with the whole numbers in overrides and stages as the user wrote them and not as doubles.
pub fn document(policy: &v1::Policy) -> Value {
    let (mut document, spec) = (
        json!(policy),
        policy
            .spec
            .clone()
            .and_then(|spec| PolicySpec::try_from(spec).ok()),
    );
    for field in ["overrides", "rollout"]
        .into_iter()
        .filter(|field| !json!(spec)[field].is_null())
    {
        document["spec"][field] = json!(spec)[field].take();
    }
    document
}
