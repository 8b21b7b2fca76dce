//! Reads from a submitted manifest which object it describes: its API version, kind, namespace and
//! name.

use std::collections::BTreeSet;

use serde_json::Value;
use skerry_model::{
    Invalid, Namespace, ObjectKey, ObjectRef, input::invalid, names::object::ApiKind,
};

use crate::{table, untyped::string};

/// The longest name that Kubernetes allows.
const MAX_NAME_BYTES: usize = 253;

/// Identifies the objects among one application's manifests.
pub(super) struct Identifier<'a> {
    /// The application's namespace, which an object gets if its manifest names none.
    default_namespace: &'a Namespace,
    /// The API group and the kind that each of the application's cluster-scoped CRDs defines.
    cluster_scoped_kinds: BTreeSet<(String, String)>,
}

impl<'a> Identifier<'a> {
    pub fn new(default_namespace: &'a Namespace, bodies: &[Value]) -> Self {
        Self {
            default_namespace,
            cluster_scoped_kinds: bodies
                .iter()
                .filter_map(cluster_scoped_kind_defined_by)
                .collect(),
        }
    }

    /// The key and the version of the object that a manifest describes.
    pub fn identify(&self, body: &Value) -> Result<ObjectRef, Invalid> {
        let ApiKind {
            group,
            version,
            kind,
        } = read_api_kind(body)?;
        let name = read_name(&body["metadata"])?;
        let is_cluster_scoped = table::lookup(&group, &kind).cluster_scoped
            || self
                .cluster_scoped_kinds
                .contains(&(group.clone(), kind.clone()));
        let key = if is_cluster_scoped {
            ObjectKey::new(&group, &kind, "", name)
        } else {
            let namespace = self.read_namespace(&body["metadata"])?;
            ObjectKey::new(&group, &kind, namespace.as_str(), name)
        };
        Ok(ObjectRef { key, version })
    }

    fn read_namespace(&self, metadata: &Value) -> Result<Namespace, Invalid> {
        match metadata.get("namespace") {
            Some(written) if written != "" => {
                invalid::typed(written).map_err(|invalid| invalid.under("metadata.namespace"))
            }
            _ => Ok(self.default_namespace.clone()),
        }
    }
}

/// Makes a manifest's `metadata.namespace` agree with its key. A cluster-scoped object gets none.
pub(super) fn set_namespace(body: &mut Value, key: &ObjectKey) {
    let Some(metadata) = body["metadata"].as_object_mut() else {
        return;
    };
    if key.namespace().is_empty() {
        metadata.remove("namespace");
    } else {
        metadata.insert("namespace".into(), key.namespace().into());
    }
}

/// The API group and the kind that a manifest defines, if it is a cluster-scoped CRD.
fn cluster_scoped_kind_defined_by(body: &Value) -> Option<(String, String)> {
    let spec = &body["spec"];
    if body["kind"] != "CustomResourceDefinition" || spec["scope"] != "Cluster" {
        return None;
    }
    let group = spec["group"].as_str()?;
    let kind = spec["names"]["kind"].as_str()?;
    Some((group.into(), kind.into()))
}

fn read_api_kind(body: &Value) -> Result<ApiKind, Invalid> {
    let api_version = read_url_part(&body["apiVersion"], "apiVersion", "./-")?;
    let kind = read_url_part(&body["kind"], "kind", "-")?;
    let api_kind = ApiKind::new(api_version, kind);
    let version = &api_kind.version;
    if !version.starts_with('v') || !version.chars().all(|c| c.is_ascii_alphanumeric()) {
        return Err(Invalid::at(
            "apiVersion",
            format!("{api_version:?} is not of the form v1 or apps/v1"),
        ));
    }
    // A built-in kind in the wrong case would otherwise be taken for a custom kind.
    for builtin in table::kinds_in_group(&api_kind.group) {
        if builtin.eq_ignore_ascii_case(kind) && builtin != kind {
            return Err(Invalid::at(
                "kind",
                format!("unknown kind; did you mean {builtin}?"),
            ));
        }
    }
    Ok(api_kind)
}

fn read_name(metadata: &Value) -> Result<&str, Invalid> {
    if string(&metadata["name"]).is_empty() && metadata.get("generateName").is_some() {
        return Err(Invalid::at(
            "metadata.name",
            "required: generateName would make a new object at every apply",
        ));
    }
    read_url_part(&metadata["name"], "metadata.name", "-._:@+")
}

/// Reads a required string that will end up in the URLs of requests to member clusters. It may hold
/// only letters, digits and the `punctuation` that Kubernetes allows in this field.
fn read_url_part<'a>(value: &'a Value, field: &str, punctuation: &str) -> Result<&'a str, Invalid> {
    if !value.is_string() && !value.is_null() {
        return Err(Invalid::at(field, "expected a string; put it in quotes"));
    }
    let text = string(value);
    if text.is_empty() {
        return Err(Invalid::at(field, "required"));
    }
    let is_valid = text.len() <= MAX_NAME_BYTES
        && !text.starts_with(['.', '/'])
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c));
    if !is_valid {
        return Err(Invalid::at(field, format!("{text:?} is not valid here")));
    }
    Ok(text)
}
