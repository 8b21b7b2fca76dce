//! Recognizes and parses a PlacementPolicy document.

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;
use skerry_api::{resource, v1};
use skerry_model::{
    Invalid, Name, Namespace, PolicyId,
    input::{documents, invalid},
    spec::policy::PolicySpec,
};

use super::files::Object;

pub const API_VERSION: &str = "skerry.dev/v1";
pub const KIND: &str = "PlacementPolicy";

/// A valid policy that was read from a file.
pub struct PolicyFile {
    pub id: PolicyId,
    pub spec: PolicySpec,
}

/// The outer fields of a PlacementPolicy document.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Document {
    api_version: String,
    kind: String,
    metadata: Metadata,
    #[serde(default)]
    spec: Value,
}

/// A policy's metadata. Other fields are ignored, because tools such as Helm add labels and
/// annotations.
#[derive(Deserialize)]
struct Metadata {
    name: Name,
    namespace: Option<Namespace>,
}

/// Whether the user meant `object` as a policy. Either the `apiVersion` or the `kind` is enough, so
/// that a typo in the other does not send the policy to the members as a manifest.
pub fn is_policy(object: &Object) -> bool {
    let version = object.value["apiVersion"].as_str().unwrap_or_default();
    version.starts_with("skerry.")
        || object.value["kind"] == KIND && (version.contains("skerry") || version.len() < 10)
}

impl PolicyFile {
    /// Parses and validates a policy for `namespace`. The error names the file and the line.
    pub fn parse(object: &Object, namespace: &Namespace) -> Result<Self> {
        Self::parse_value(&object.value, namespace).map_err(|invalid| object.error_at(invalid))
    }

    fn parse_value(written: &Value, namespace: &Namespace) -> Result<Self, Invalid> {
        let mut value = written.clone();
        documents::strip_nulls(&mut value);
        // The spec keeps its nulls, because a null in an override's patch has a meaning.
        value["spec"] = written["spec"].clone();
        let document: Document = invalid::typed(&value)?;
        if document.api_version != API_VERSION {
            return Err(Invalid::at("apiVersion", format!("expected {API_VERSION}")));
        }
        if document.kind != KIND {
            return Err(Invalid::at("kind", format!("expected {KIND}")));
        }
        if let Some(other) = &document.metadata.namespace
            && other != namespace
        {
            return Err(Invalid::at(
                "metadata.namespace",
                format!("it is not {namespace}; use -n {other}"),
            ));
        }
        let spec = PolicySpec::parse(document.spec).map_err(|invalid| invalid.under("spec"))?;
        let id = PolicyId {
            namespace: namespace.clone(),
            name: document.metadata.name,
        };
        Ok(Self { id, spec })
    }

    pub fn to_proto(&self) -> Result<v1::Policy> {
        Ok(v1::Policy {
            name: resource::policy(&self.id),
            spec: Some((&self.spec).try_into()?),
            ..Default::default()
        })
    }
}
