//! The part of a policy that makes manifests differ from cluster to cluster.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::ClusterMatch;
use crate::{Invalid, ObjectKey, cluster::Cluster, is_default, selector::validate_label_key};

/// Its parts apply in the order of the fields.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Override {
    #[serde(skip_serializing_if = "is_default")]
    pub clusters: ClusterMatch,
    #[serde(skip_serializing_if = "is_default")]
    pub target: ObjectMatch,
    /// A partial manifest. A null in it deletes.
    #[serde(skip_serializing_if = "is_default")]
    pub patch: Option<Map<String, Value>>,
    /// The operations of RFC 6902.
    #[serde(skip_serializing_if = "is_default")]
    pub json_patch: Vec<Map<String, Value>>,
    #[serde(skip_serializing_if = "is_default")]
    pub registry: Option<Registry>,
}

/// Picks out some of an application's objects. With no condition it picks all.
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

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Registry {
    /// A registry, or a path in one. Empty means every registry.
    #[serde(skip_serializing_if = "is_default")]
    pub from: String,
    pub to: String,
}

impl ObjectMatch {
    pub fn matches(&self, key: &ObjectKey) -> bool {
        let parts = [
            (&self.kind, key.kind()),
            (&self.name, key.name()),
            (&self.namespace, key.namespace()),
        ];
        parts
            .into_iter()
            .all(|(wanted, found)| wanted.is_empty() || wanted == found)
    }
}

/// Something about a cluster that an override's strings may hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Variable<'a> {
    Name,
    Region,
    Provider,
    Label(&'a str),
}

impl<'a> Variable<'a> {
    fn parse(name: &'a str) -> Result<Self, String> {
        match (name, name.strip_prefix("labels.")) {
            ("name", _) => Ok(Self::Name),
            ("region", _) => Ok(Self::Region),
            ("provider", _) => Ok(Self::Provider),
            (_, Some(key)) if validate_label_key(key).is_ok() => Ok(Self::Label(key)),
            _ => Err(format!(
                "${{cluster.{name}}} is not known; a cluster has a name, region, provider and labels.KEY"
            )),
        }
    }

    pub fn of(self, cluster: &Cluster) -> Result<String, String> {
        let given = |value: &String, what| (!value.is_empty()).then(|| value.clone()).ok_or(what);
        let found = match self {
            Self::Name => Ok(cluster.name.to_string()),
            Self::Region => given(&cluster.spec.region, "region".into()),
            Self::Provider => given(&cluster.spec.provider, "provider".into()),
            Self::Label(key) => cluster
                .labels
                .get(key)
                .map(String::from)
                .ok_or(format!("label {key}")),
        };
        found.map_err(|what: String| format!("the cluster has no {what}"))
    }
}

type Lookup<'l> = &'l dyn Fn(Variable<'_>) -> Result<String, String>;

/// One pass, so that a value is never read as a variable. Any other `${...}` is left for a shell to read.
fn fill_text(text: &mut String, lookup: Lookup<'_>) -> Result<(), String> {
    const OPENING: &str = "${cluster.";
    let (mut filled, mut rest) = (String::new(), text.as_str());
    while let Some((before, after)) = rest.split_once(OPENING) {
        if let Some(before) = before.strip_suffix('$') {
            filled.extend([before, OPENING]);
            rest = after;
        } else {
            let (name, after) = after
                .split_once('}')
                .ok_or("a ${cluster. lacks its closing brace")?;
            filled.extend([before, &lookup(Variable::parse(name)?)?]);
            rest = after;
        }
    }
    *text = filled + rest;
    Ok(())
}

fn each_leaf(
    value: &mut Value,
    visit: &mut dyn FnMut(&mut Value) -> Result<(), String>,
) -> Result<(), String> {
    match value {
        Value::Object(fields) => fields
            .values_mut()
            .try_for_each(|field| each_leaf(field, visit)),
        Value::Array(items) => items.iter_mut().try_for_each(|item| each_leaf(item, visit)),
        leaf => visit(leaf),
    }
}

impl Override {
    /// What ends up in a manifest, as opposed to the keys and paths that say where.
    fn each_value(
        &mut self,
        visit: &mut dyn FnMut(&mut Value) -> Result<(), String>,
    ) -> Result<(), String> {
        let operands = self
            .json_patch
            .iter_mut()
            .filter_map(|operation| operation.get_mut("value"));
        let mut values = self
            .patch
            .iter_mut()
            .flat_map(Map::values_mut)
            .chain(operands);
        values.try_for_each(|value| each_leaf(value, visit))
    }

    /// With each variable replaced by its value.
    pub fn with_variables_expanded(&self, lookup: Lookup<'_>) -> Result<Self, String> {
        let mut filled = self.clone();
        filled.each_value(&mut |leaf| {
            if let Value::String(text) = leaf {
                fill_text(text, lookup)
            } else {
                Ok(())
            }
        })?;
        filled
            .registry
            .iter_mut()
            .try_for_each(|registry| fill_text(&mut registry.to, lookup))?;
        Ok(filled)
    }

    /// On the wire every number is a double, so whole ones are made integers again.
    pub(super) fn restore_integers(&mut self) -> Result<(), Invalid> {
        const EXACT: f64 = (1_u64 << 53) as f64;
        let restored = self.each_value(&mut |leaf| {
            match leaf.as_f64().filter(|number| number.fract() == 0.0) {
                Some(whole) if whole.abs() >= EXACT => {
                    return Err(format!("{leaf} is past the limit of 2^53"));
                }
                Some(whole) => *leaf = (whole as i64).into(),
                None => {}
            }
            Ok(())
        });
        restored.map_err(|fault| Invalid::at("", fault))
    }

    pub(super) fn validate(&self) -> Result<(), Invalid> {
        let mut invalid = Invalid::default();
        invalid.nest("clusters.selector", self.clusters.selector.validate());
        if self.patch.is_none() && self.json_patch.is_empty() && self.registry.is_none() {
            invalid.add("", "give a patch, a jsonPatch or a registry");
        }
        if let Err(fault) = self.with_variables_expanded(&|_| Ok(String::new())) {
            invalid.add("", fault);
        }
        if !self.json_patch.is_empty()
            && let Err(fault) = self.operations()
        {
            invalid.nest("jsonPatch", Err(fault));
        }
        for (field, text) in self
            .registry
            .iter()
            .flat_map(|it| [("from", &it.from), ("to", &it.to)])
        {
            if text.contains("://")
                || text.contains(char::is_whitespace)
                || field == "to" && text.is_empty()
            {
                invalid.add(
                    format!("registry.{field}"),
                    "expected a host, or a host and a path, with no scheme",
                );
            }
        }
        invalid.into_result()
    }

    pub fn operations(&self) -> Result<json_patch::Patch, Invalid> {
        let operations: json_patch::Patch =
            crate::invalid::typed(&self.json_patch.iter().cloned().collect())?;
        // Each copy can double a manifest.
        let copies = self
            .json_patch
            .iter()
            .filter(|operation| operation.get("op").is_some_and(|op| op == "copy"));
        match copies.count() {
            ..=4 => Ok(operations),
            _ => Err(Invalid::at(
                "",
                "more than the limit of 4 copy operations in one override",
            )),
        }
    }
}
