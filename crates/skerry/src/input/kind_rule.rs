//! Recognizes and parses a KindRule document, which tells Skerry how to treat a custom kind.

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;
use skerry_kinds::accept::kind_rule;
use skerry_model::{Invalid, input::invalid, spec::kind_rule::KindRule};

use super::{files::Object, policy::API_VERSION};

const KIND: &str = "KindRule";

/// The outer fields of a KindRule document.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Document {
    api_version: String,
    kind: String,
    /// This is accepted and ignored, because a rule is named after the kind that it is for.
    #[serde(default, rename = "metadata")]
    _metadata: Value,
    spec: Value,
}

/// Whether the user meant `object` as a kind rule, even if its type is slightly wrong. A kind of
/// the same name in another API group is an ordinary manifest.
pub fn is_kind_rule(object: &Object) -> bool {
    let version = object.value["apiVersion"].as_str().unwrap_or_default();
    let kind = object.value["kind"].as_str().unwrap_or_default();
    kind.eq_ignore_ascii_case(KIND) && (version.contains("skerry") || !version.contains('.'))
}

/// Parses and validates a rule. The error names the file and the line.
pub fn parse(object: &Object) -> Result<KindRule> {
    parse_value(&object.value).map_err(|invalid| object.error_at(invalid))
}

fn parse_value(value: &Value) -> Result<KindRule, Invalid> {
    let document: Document = invalid::typed(value)?;
    if document.api_version != API_VERSION || document.kind != KIND {
        return Err(Invalid::at(
            "",
            format!("expected apiVersion {API_VERSION} and kind {KIND}"),
        ));
    }
    kind_rule::parse_rule(document.spec).map_err(|invalid| invalid.under("spec"))
}
