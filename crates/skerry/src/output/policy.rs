//! Builds the document that `-o json` and `-o yaml` print for a policy.

use serde_json::{Value, json};
use skerry_api::v1;
use skerry_model::spec::policy::PolicySpec;

/// The API's JSON for `policy`, except that whole numbers in overrides and rollout stages appear as
/// the user wrote them. Protobuf would turn them into doubles.
pub fn document(policy: &v1::Policy) -> Value {
    let mut document = json!(policy);
    let spec = policy
        .spec
        .clone()
        .and_then(|spec| PolicySpec::try_from(spec).ok());
    let spec = json!(spec);
    for field in ["overrides", "rollout"] {
        if !spec[field].is_null() {
            document["spec"][field] = spec[field].clone();
        }
    }
    document
}
