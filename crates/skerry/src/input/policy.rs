//! A policy as it is written in a file.

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;
use skerry_api::{resource, v1};
use skerry_model::{Invalid, Name, Namespace, PolicyId, documents, invalid, policy::PolicySpec};

use super::files::Object;

pub const API_VERSION: &str = "skerry.dev/v1";
pub const KIND: &str = "PlacementPolicy";

pub struct PolicyFile {
    pub id: PolicyId,
    pub spec: PolicySpec,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Document {
    api_version: String,
    kind: String,
    metadata: Metadata,
    #[serde(default)]
    spec: Value,
}

/// Tools such as Helm add labels and annotations, which mean nothing here.
#[derive(Deserialize)]
struct Metadata {
    name: Name,
    namespace: Option<Namespace>,
}

/// Either half of the type is enough, so that a slip in the other does not send a policy to the members.
pub fn is_meant(object: &Object) -> bool {
    let version = object.value["apiVersion"].as_str().unwrap_or_default();
    version.starts_with("skerry.")
        || object.value["kind"] == KIND && (version.contains("skerry") || version.len() < 10)
}

impl PolicyFile {
    pub fn parse(object: &Object, namespace: &Namespace) -> Result<Self> {
        let parse = || {
            let mut value = object.value.clone();
            documents::strip_nulls(&mut value);
            // A null in an override's patch means something.
            value["spec"] = object.value["spec"].clone();
            let Document {
                api_version,
                kind,
                metadata,
                spec,
            } = invalid::typed(&value)?;
            for (field, found, expected) in [
                ("apiVersion", api_version, API_VERSION),
                ("kind", kind, KIND),
            ] {
                if found != expected {
                    return Err(Invalid::at(field, format!("expected {expected}")));
                }
            }
            if let Some(other) = metadata.namespace.filter(|written| written != namespace) {
                return Err(Invalid::at(
                    "metadata.namespace",
                    format!("it is not {namespace}; use -n {other}"),
                ));
            }
            let spec = PolicySpec::parse(spec).map_err(|invalid| invalid.under("spec"))?;
            Ok(Self {
                id: PolicyId {
                    namespace: namespace.clone(),
                    name: metadata.name,
                },
                spec,
            })
        };
        parse().map_err(|invalid| object.refuse(invalid))
    }

    pub fn wire(&self) -> Result<v1::Policy> {
        Ok(v1::Policy {
            name: resource::policy(&self.id),
            spec: Some((&self.spec).try_into()?),
            ..Default::default()
        })
    }
}
