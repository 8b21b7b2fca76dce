//! The operator's table of distances between regions, which a policy's `near` rule uses to find the
//! nearest clusters.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Invalid,
    input::{documents, invalid},
    kubernetes::selector::validate_label_value,
    limits,
};

/// For each region, its distance to other regions. The distance from A to B says nothing about the
/// distance from B to A.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Distances(pub BTreeMap<String, BTreeMap<String, u32>>);

impl Distances {
    pub const KIND: &str = "RegionDistances";

    /// Reads a `RegionDistances` document, or Gardener's ConfigMap, whose rows are YAML text.
    pub fn parse(document: &Value) -> Result<Self, Invalid> {
        match document["kind"].as_str() {
            Some(Self::KIND) => {
                Self::from_rows(document["spec"].clone()).map_err(|invalid| invalid.under("spec"))
            }
            Some("ConfigMap") => {
                let rows = parse_config_map_rows(&document["data"])?;
                Self::from_rows(rows).map_err(|invalid| invalid.under("data"))
            }
            _ => Err(Invalid::at(
                "kind",
                "expected RegionDistances, or Gardener's ConfigMap",
            )),
        }
    }

    fn from_rows(mut rows: Value) -> Result<Self, Invalid> {
        documents::strip_nulls(&mut rows);
        invalid::typed::<Self>(&rows)?.validated()
    }

    /// Checks the names of the regions and the size of the table, and drops any empty rows.
    pub fn validated(mut self) -> Result<Self, Invalid> {
        let mut invalid = Invalid::default();
        for (from, row) in &self.0 {
            for region in row.keys().chain([from]) {
                invalid.nest(from, validate_label_value(region));
            }
        }
        if serde_json::to_string(&self).is_ok_and(|json| json.len() > limits::SETTINGS_BYTES) {
            invalid.add("", "the table is larger than the limit of 1 MiB");
        }
        invalid.into_result()?;
        self.0.retain(|_, row| !row.is_empty());
        Ok(self)
    }

    /// The table as a `RegionDistances` document, which [`Self::parse`] reads.
    pub fn document(&self) -> Value {
        serde_json::json!({"apiVersion": "skerry.dev/v1", "kind": Self::KIND, "spec": self})
    }

    /// The distance between two regions, if the table has it. A region that has a row is at 0 from
    /// itself, unless the row says otherwise.
    pub fn between(&self, from: &str, to: &str) -> Option<u32> {
        match self.0.get(from)?.get(to) {
            Some(distance) => Some(*distance),
            None if from == to => Some(0),
            None => None,
        }
    }
}

/// Parses the YAML text of each row in the `data` of Gardener's ConfigMap.
fn parse_config_map_rows(data: &Value) -> Result<Value, Invalid> {
    let mut rows = serde_json::Map::new();
    for (region, row) in data.as_object().into_iter().flatten() {
        let text = match row {
            Value::String(text) => text.clone(),
            other => other.to_string(),
        };
        let mut parsed = documents::read_values(text.as_bytes())
            .map_err(|error| Invalid::at(format!("data.{region}"), error))?;
        let row = parsed.pop().map(|document| document.value);
        rows.insert(region.clone(), row.unwrap_or_default());
    }
    Ok(Value::Object(rows))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn gardeners_config_map_is_the_same_table() {
        let table =
            Distances::parse(&json!({"kind": "RegionDistances", "spec": {"a": {"b": 7}}})).unwrap();
        assert_eq!(
            Distances::parse(&json!({"kind": "ConfigMap", "data": {"a": "b: 7\n", "c": ""}})),
            Ok(table.clone())
        );
        assert_eq!(table.between("a", "b"), Some(7));
        assert_eq!(table.between("a", "a"), Some(0));
        assert_eq!(table.between("b", "a"), None);
        let error =
            Distances::parse(&json!({"kind": "ConfigMap", "data": {"a": "b: far"}})).unwrap_err();
        assert!(error.to_string().starts_with("data.a.b: "), "{error}");
    }
}
