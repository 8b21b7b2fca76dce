//! The operator's table of distances between regions.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Invalid, documents, invalid, limits, selector::validate_label_value};

/// From one region to others. A row says nothing of the way back.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Distances(pub BTreeMap<String, BTreeMap<String, u32>>);

impl Distances {
    pub const KIND: &str = "RegionDistances";

    /// Reads a `RegionDistances` document, or Gardener's ConfigMap, whose rows are YAML text.
    pub fn parse(document: &Value) -> Result<Self, Invalid> {
        let (field, mut rows) = match document["kind"].as_str() {
            Some(Self::KIND) => ("spec", document["spec"].clone()),
            Some("ConfigMap") => {
                let rows =
                    document["data"]
                        .as_object()
                        .into_iter()
                        .flatten()
                        .map(|(region, row)| {
                            let row = documents::read_values(
                                row.as_str().map_or(row.to_string(), Into::into).as_bytes(),
                            );
                            let mut row =
                                row.map_err(|error| Invalid::at(format!("data.{region}"), error))?;
                            Ok((
                                region.clone(),
                                row.pop().map(|row| row.value).unwrap_or_default(),
                            ))
                        });
                ("data", rows.collect::<Result<Value, Invalid>>()?)
            }
            _ => {
                return Err(Invalid::at(
                    "kind",
                    "expected RegionDistances, or Gardener's ConfigMap",
                ));
            }
        };
        documents::strip_nulls(&mut rows);
        invalid::typed::<Self>(&rows)
            .and_then(Self::validated)
            .map_err(|invalid| invalid.under(field))
    }

    pub fn validated(mut self) -> Result<Self, Invalid> {
        let mut invalid = Invalid::default();
        for (from, row) in &self.0 {
            row.keys()
                .chain([from])
                .for_each(|region| invalid.nest(from, validate_label_value(region)));
        }
        if serde_json::to_string(&self).is_ok_and(|json| json.len() > limits::SETTINGS_BYTES) {
            invalid.add("", "the table is larger than the limit of 1 MiB");
        }
        self.0.retain(|_, row| !row.is_empty());
        invalid.into_result().map(|()| self)
    }

    /// The form that `parse` reads.
    pub fn document(&self) -> Value {
        serde_json::json!({"apiVersion": "skerry.dev/v1", "kind": Self::KIND, "spec": self})
    }

    /// A region that has a row is at 0 from itself, unless the row says otherwise.
    pub fn between(&self, from: &str, to: &str) -> Option<u32> {
        self.0
            .get(from)?
            .get(to)
            .copied()
            .or((from == to).then_some(0))
    }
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
        assert_eq!(
            [("a", "b"), ("a", "a"), ("b", "a")].map(|(from, to)| table.between(from, to)),
            [Some(7), Some(0), None]
        );
        let error =
            Distances::parse(&json!({"kind": "ConfigMap", "data": {"a": "b: far"}})).unwrap_err();
        assert!(error.to_string().starts_with("data.a.b: "), "{error}");
    }
}
