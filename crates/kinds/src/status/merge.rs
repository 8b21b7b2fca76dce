//! Merges the statuses of one object's copies in several clusters into one status, which has the
//! form that Kubernetes gives to that kind.
//!
//! A copy is the live object in one member cluster.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};
use skerry_model::{ClusterName, spec::field_path::FieldPath};

use crate::{
    table::MergeRule,
    untyped::{fields, items},
};

/// The live copies of one object that can be seen in the member clusters.
pub(super) struct ObservedCopies<'a> {
    /// Each copy, with the cluster that it is in.
    pub seen: Vec<(&'a ClusterName, &'a Value)>,
    /// Every cluster that should have a copy is in `seen`.
    pub complete: bool,
}

impl ObservedCopies<'_> {
    /// The merged status of a built-in kind, by that kind's rules. A field that would be empty is
    /// left out, though a sum is always given.
    pub fn merged_status(&self, rules: &[MergeRule]) -> Map<String, Value> {
        let mut merged = Map::new();
        for rule in rules {
            let (name, value): (&str, Value) = match *rule {
                MergeRule::Sum(names) => {
                    for name in names {
                        merged.insert((*name).into(), sum(self.values_of(name)));
                    }
                    continue;
                }
                // Kubernetes writes every time in one form and in UTC, so times sort as text.
                MergeRule::Earliest(name) => (name, self.texts_of(name).min().into()),
                MergeRule::Latest(name) => (name, self.texts_of(name).max().into()),
                MergeRule::LatestOfAll(name) => (name, self.latest_if_all_have(name).into()),
                MergeRule::Joined(name) => (
                    name,
                    self.values_of(name).flat_map(items).cloned().collect(),
                ),
                MergeRule::Worst(name, best_to_worst) => {
                    (name, self.worst(name, best_to_worst).into())
                }
                MergeRule::ByCluster(name) => (name, self.keyed_by_cluster(name).into()),
                MergeRule::Addresses => ("loadBalancer", self.load_balancer()),
            };
            if !is_empty(&value) {
                merged.insert(name.into(), value);
            }
        }
        merged
    }

    /// The merged status of a custom kind, which holds the sum of each of these fields.
    pub fn summed_status<'p>(&self, paths: impl IntoIterator<Item = &'p FieldPath>) -> Value {
        let mut merged = json!({});
        for path in paths {
            let total = sum(self.seen.iter().map(|(_, copy)| path.get(copy)));
            path.set(&mut merged, total);
        }
        merged["status"].take()
    }

    /// The value of `status.<name>` in each copy.
    fn values_of(&self, name: &'static str) -> impl Iterator<Item = &Value> {
        self.seen.iter().map(move |(_, copy)| &copy["status"][name])
    }

    /// The text of `status.<name>` in each copy that has it.
    fn texts_of(&self, name: &'static str) -> impl Iterator<Item = &str> {
        self.values_of(name).filter_map(Value::as_str)
    }

    fn latest_if_all_have(&self, name: &'static str) -> Option<&str> {
        if !self.complete || self.texts_of(name).count() != self.seen.len() {
            return None;
        }
        self.texts_of(name).max()
    }

    fn worst(&self, name: &'static str, best_to_worst: &[&str]) -> Option<&str> {
        self.texts_of(name)
            .max_by_key(|text| best_to_worst.iter().position(|known| known == text))
    }

    /// The entries of every copy's map `status.<name>`, each under the key `<cluster>/<key>`.
    fn keyed_by_cluster(&self, name: &str) -> Map<String, Value> {
        let mut entries = Map::new();
        for (cluster, copy) in &self.seen {
            for (key, value) in fields(&copy["status"][name]) {
                entries.insert(format!("{cluster}/{key}"), value.clone());
            }
        }
        entries
    }

    /// A `loadBalancer` with the distinct addresses of all the copies, or null if they have none.
    fn load_balancer(&self) -> Value {
        let mut by_text = BTreeMap::new();
        for load_balancer in self.values_of("loadBalancer") {
            for address in items(&load_balancer["ingress"]) {
                by_text.insert(address.to_string(), address);
            }
        }
        if by_text.is_empty() {
            return Value::Null;
        }
        let addresses: Vec<_> = by_text.into_values().collect();
        json!({"ingress": addresses})
    }
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        _ => false,
    }
}

/// Adds up the values that are numbers. The sum is an integer, unless some number is not or the sum
/// would overflow.
fn sum<'a>(values: impl Iterator<Item = &'a Value>) -> Value {
    let numbers: Vec<_> = values.filter_map(Value::as_number).collect();
    let integer_sum = numbers
        .iter()
        .try_fold(0_i64, |sum, number| sum.checked_add(number.as_i64()?));
    if let Some(sum) = integer_sum {
        return sum.into();
    }
    let float_sum: f64 = numbers.iter().filter_map(|number| number.as_f64()).sum();
    float_sum.into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::table;

    fn merged(group: &str, kind: &str, statuses: [Value; 2]) -> Value {
        let names = ["a", "b"].map(|name| name.parse().unwrap());
        let objects = statuses.map(|status| json!({"status": status}));
        let copies = ObservedCopies {
            seen: names.iter().zip(&objects).collect(),
            complete: true,
        };
        copies
            .merged_status(table::lookup(group, kind).merge)
            .into()
    }

    #[test]
    fn counts_are_summed_and_addresses_joined() {
        let sets = [
            json!({"replicas": 6, "readyReplicas": 6}),
            json!({"replicas": 3}),
        ];
        assert_eq!(
            merged("apps", "ReplicaSet", sets),
            json!({"replicas": 9, "readyReplicas": 6, "availableReplicas": 0})
        );
        let at = |ips: &[&str]| {
            let addresses: Value = ips.iter().map(|ip| json!({"ip": ip})).collect();
            json!({"loadBalancer": {"ingress": addresses}})
        };
        let both = at(&["192.0.2.1", "192.0.2.2"]);
        assert_eq!(
            merged("", "Service", [at(&["192.0.2.2"]), both.clone()]),
            both
        );
    }

    #[test]
    fn a_job_is_complete_only_once_every_cluster_is() {
        let done = json!({
            "succeeded": 2,
            "startTime": "2026-01-01T00:00:05Z",
            "completionTime": "2026-01-01T00:01:00Z",
        });
        let running = json!({"active": 1, "startTime": "2026-01-01T00:00:00Z"});
        let expected =
            json!({"active": 1, "succeeded": 2, "failed": 0, "startTime": "2026-01-01T00:00:00Z"});
        assert_eq!(merged("batch", "Job", [done.clone(), running]), expected);
        let later = json!({"completionTime": "2026-01-01T00:02:00Z"});
        assert_eq!(
            merged("batch", "Job", [done, later])["completionTime"],
            "2026-01-01T00:02:00Z"
        );
    }

    #[test]
    fn lists_maps_and_phases_keep_their_shape() {
        let run = |name, time| json!({"active": [{"name": name}], "lastScheduleTime": time});
        let expected = json!({"active": [{"name": "x"}, {"name": "y"}], "lastScheduleTime": "2"});
        assert_eq!(
            merged("batch", "CronJob", [run("x", "2"), run("y", "1")]),
            expected
        );
        let claims = ["Pending", "Bound"].map(|phase| json!({"phase": phase}));
        assert_eq!(
            merged("", "PersistentVolumeClaim", claims),
            json!({"phase": "Pending"})
        );
        let budgets = ["1", "2"].map(|time| json!({"disruptedPods": {"web-0": time}}));
        assert_eq!(
            merged("policy", "PodDisruptionBudget", budgets)["disruptedPods"],
            json!({"a/web-0": "1", "b/web-0": "2"})
        );
    }
}
