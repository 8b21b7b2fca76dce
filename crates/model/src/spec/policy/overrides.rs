//! The part of a policy that makes manifests differ from cluster to cluster.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{
    ClusterMatch,
    variables::{self, Lookup},
};
use crate::{Invalid, ObjectKey, input::invalid, is_default};

/// How many `copy` operations one JSON patch may have. Each can double the size of a manifest.
const MAX_COPY_OPERATIONS: usize = 4;

/// A change to some of an application's manifests in some clusters. The patch is applied first,
/// then the JSON patch, and then the change of registry.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Override {
    #[serde(skip_serializing_if = "is_default")]
    pub clusters: ClusterMatch,
    #[serde(skip_serializing_if = "is_default")]
    pub target: ObjectMatch,
    /// A partial manifest to merge in. A null in it deletes a field.
    #[serde(skip_serializing_if = "is_default")]
    pub patch: Option<Map<String, Value>>,
    /// The operations of a JSON patch (RFC 6902).
    #[serde(skip_serializing_if = "is_default")]
    pub json_patch: Vec<Map<String, Value>>,
    #[serde(skip_serializing_if = "is_default")]
    pub registry: Option<Registry>,
}

/// Matches the objects that have this kind, name and namespace. An empty field matches any.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct ObjectMatch {
    #[serde(skip_serializing_if = "is_default")]
    pub kind: String,
    #[serde(skip_serializing_if = "is_default")]
    pub name: String,
    #[serde(skip_serializing_if = "is_default")]
    pub namespace: String,
}

/// Makes containers pull their images from another registry.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Registry {
    /// The registry, or the path in one, that is replaced. If it is empty, every registry is.
    #[serde(skip_serializing_if = "is_default")]
    pub from: String,
    pub to: String,
}

impl ObjectMatch {
    pub fn matches(&self, key: &ObjectKey) -> bool {
        (self.kind.is_empty() || self.kind == key.kind())
            && (self.name.is_empty() || self.name == key.name())
            && (self.namespace.is_empty() || self.namespace == key.namespace())
    }
}

impl Override {
    /// A copy in which each variable is replaced by the value that `lookup` gives for it.
    pub fn with_variables_expanded(&self, lookup: Lookup<'_>) -> Result<Self, String> {
        let mut expanded = self.clone();
        expanded.visit_patched_scalars(&mut |scalar| match scalar {
            Value::String(text) => variables::expand(text, lookup),
            _ => Ok(()),
        })?;
        if let Some(registry) = &mut expanded.registry {
            variables::expand(&mut registry.to, lookup)?;
        }
        Ok(expanded)
    }

    /// Parses the operations of the JSON patch.
    pub fn operations(&self) -> Result<json_patch::Patch, Invalid> {
        let operations = invalid::typed(&self.json_patch.iter().cloned().collect())?;
        let copies = self
            .json_patch
            .iter()
            .filter(|operation| operation.get("op").is_some_and(|op| op == "copy"));
        if copies.count() > MAX_COPY_OPERATIONS {
            return Err(Invalid::at(
                "",
                "more than the limit of 4 copy operations in one override",
            ));
        }
        Ok(operations)
    }

    /// Turns the whole numbers in the patches back into integers. The API carries a policy as a
    /// protobuf Struct, in which every number is a double.
    pub(super) fn restore_integers(&mut self) -> Result<(), Invalid> {
        self.visit_patched_scalars(&mut restore_integer)
            .map_err(|message| Invalid::at("", message))
    }

    pub(super) fn validate(&self) -> Result<(), Invalid> {
        let mut invalid = Invalid::default();
        invalid.nest("clusters.selector", self.clusters.selector.validate());
        if self.patch.is_none() && self.json_patch.is_empty() && self.registry.is_none() {
            invalid.add("", "give a patch, a jsonPatch or a registry");
        }
        if let Err(message) = self.with_variables_expanded(&|_| Ok(String::new())) {
            invalid.add("", message);
        }
        if let Err(error) = self.operations() {
            invalid.nest("jsonPatch", Err(error));
        }
        if let Some(registry) = &self.registry {
            invalid.nest("registry", registry.validate());
        }
        invalid.into_result()
    }

    /// Visits each scalar that the patches would put in a manifest. The keys and paths that say
    /// where are not visited.
    fn visit_patched_scalars(&mut self, visit: &mut ScalarVisitor<'_>) -> Result<(), String> {
        if let Some(patch) = &mut self.patch {
            for value in patch.values_mut() {
                visit_scalars(value, visit)?;
            }
        }
        for operation in &mut self.json_patch {
            if let Some(value) = operation.get_mut("value") {
                visit_scalars(value, visit)?;
            }
        }
        Ok(())
    }
}

impl Registry {
    fn validate(&self) -> Result<(), Invalid> {
        let is_malformed = |text: &str| text.contains("://") || text.contains(char::is_whitespace);
        let message = "expected a host, or a host and a path, with no scheme";
        let mut invalid = Invalid::default();
        if is_malformed(&self.from) {
            invalid.add("from", message);
        }
        if is_malformed(&self.to) || self.to.is_empty() {
            invalid.add("to", message);
        }
        invalid.into_result()
    }
}

/// Changes one scalar of a patch, or fails with a message.
type ScalarVisitor<'v> = dyn FnMut(&mut Value) -> Result<(), String> + 'v;

fn visit_scalars(value: &mut Value, visit: &mut ScalarVisitor<'_>) -> Result<(), String> {
    match value {
        Value::Object(fields) => {
            for field in fields.values_mut() {
                visit_scalars(field, visit)?;
            }
        }
        Value::Array(items) => {
            for item in items {
                visit_scalars(item, visit)?;
            }
        }
        scalar => visit(scalar)?,
    }
    Ok(())
}

/// Makes a whole number an integer. It fails for one so large that a double may have rounded it.
fn restore_integer(scalar: &mut Value) -> Result<(), String> {
    const FIRST_INEXACT: f64 = (1_u64 << 53) as f64;
    let Some(whole) = scalar.as_f64().filter(|number| number.fract() == 0.0) else {
        return Ok(());
    };
    if whole.abs() >= FIRST_INEXACT {
        return Err(format!("{scalar} is past the limit of 2^53"));
    }
    *scalar = Value::from(whole as i64);
    Ok(())
}
