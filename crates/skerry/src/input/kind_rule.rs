//! A kind rule as it is written in a file.

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;
use skerry_kinds::custom;
use skerry_model::{Invalid, invalid, kind_rule::KindRule};

use super::{files::Object, policy::API_VERSION};

const KIND: &str = "KindRule";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Document {
    api_version: String,
    kind: String,
    /// A rule is known by the kind that it is for.
    #[serde(default, rename = "metadata")]
    _metadata: Value,
    spec: Value,
}

pub fn is_meant(object: &Object) -> bool {
    let [version, kind] =
        ["apiVersion", "kind"].map(|field| object.value[field].as_str().unwrap_or_default());
    kind.eq_ignore_ascii_case(KIND) && (version.contains("skerry") || !version.contains('.'))
}

pub fn parse(object: &Object) -> Result<KindRule> {
    let parse = || {
        let Document {
            api_version,
            kind,
            spec,
            ..
        } = invalid::typed(&object.value)?;
        match (api_version.as_str(), kind.as_str()) {
            (API_VERSION, KIND) => {
                custom::parse_rule(spec).map_err(|invalid| invalid.under("spec"))
            }
            _ => Err(Invalid::at(
                "",
                format!("expected apiVersion {API_VERSION} and kind {KIND}"),
            )),
        }
    };
    parse().map_err(|invalid| object.refuse(invalid))
}
