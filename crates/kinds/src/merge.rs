//! Merges one object's status over clusters, keeping the shape that Kubernetes gives it.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};
use skerry_model::{ClusterName, kind_rule::FieldPath};

/// What to do with some fields of `status`.
#[derive(Clone, Copy)]
pub(crate) enum Merge {
    Sum(&'static [&'static str]),
    Earliest(&'static str),
    Latest(&'static str),
    /// Only once every cluster has one.
    LatestOfAll(&'static str),
    Joined(&'static str),
    /// The values are listed from best to worst.
    Worst(&'static str, &'static [&'static str]),
    /// A map, with the cluster put before each key.
    ByCluster(&'static str),
    Addresses,
}

/// The copies of one object that can be seen.
pub struct Copies<'a> {
    pub seen: Vec<(&'a ClusterName, &'a Value)>,
    /// No cluster's copy is missing from `seen`.
    pub complete: bool,
}

impl Copies<'_> {
    fn field(&self, name: &'static str) -> impl Iterator<Item = &Value> {
        self.seen.iter().map(move |(_, copy)| &copy["status"][name])
    }

    /// Kubernetes writes every time in one form and in UTC, so they sort as text.
    fn texts(&self, name: &'static str) -> impl Iterator<Item = &str> {
        self.field(name).filter_map(Value::as_str)
    }

    pub(crate) fn merge(&self, rules: &[Merge]) -> Map<String, Value> {
        let mut merged = Map::new();
        for rule in rules {
            let (name, value): (&str, Value) = match *rule {
                Merge::Sum(names) => {
                    merged.extend(
                        names
                            .iter()
                            .map(|name| ((*name).into(), sum(self.field(name)))),
                    );
                    continue;
                }
                Merge::Earliest(name) => (name, self.texts(name).min().into()),
                Merge::Latest(name) => (name, self.texts(name).max().into()),
                Merge::LatestOfAll(name) => {
                    let all = self.complete && self.texts(name).count() == self.seen.len();
                    (name, self.texts(name).max().filter(|_| all).into())
                }
                Merge::Joined(name) => (
                    name,
                    self.field(name)
                        .filter_map(Value::as_array)
                        .flatten()
                        .cloned()
                        .collect(),
                ),
                Merge::Worst(name, order) => (
                    name,
                    self.texts(name)
                        .max_by_key(|found| order.iter().position(|it| it == found))
                        .into(),
                ),
                Merge::ByCluster(name) => {
                    let entries = self.seen.iter().flat_map(|(cluster, copy)| {
                        let entries = copy["status"][name].as_object().into_iter().flatten();
                        entries.map(move |(key, value)| (format!("{cluster}/{key}"), value.clone()))
                    });
                    (name, entries.collect())
                }
                Merge::Addresses => ("loadBalancer", self.addresses()),
            };
            merged.extend(
                (![Value::Null, json!([]), json!({})].contains(&value))
                    .then(|| (name.into(), value)),
            );
        }
        merged
    }

    fn addresses(&self) -> Value {
        let addresses = self
            .field("loadBalancer")
            .filter_map(|it| it["ingress"].as_array())
            .flatten();
        let distinct: BTreeMap<_, _> = addresses
            .map(|address| (address.to_string(), address))
            .collect();
        (!distinct.is_empty())
            .then(|| json!({"ingress": Vec::from_iter(distinct.values())}))
            .into()
    }

    /// A `status` that holds the sum of each of these fields.
    pub(crate) fn sums<'p>(&self, paths: impl IntoIterator<Item = &'p FieldPath>) -> Value {
        let mut merged = json!({});
        for path in paths {
            path.set(
                &mut merged,
                sum(self.seen.iter().map(|(_, copy)| path.get(copy))),
            );
        }
        merged["status"].take()
    }
}

fn sum<'a>(values: impl Iterator<Item = &'a Value>) -> Value {
    let numbers = Vec::from_iter(values.filter_map(Value::as_number));
    let whole = numbers
        .iter()
        .try_fold(0_i64, |sum, number| sum.checked_add(number.as_i64()?));
    whole.map_or_else(
        || {
            numbers
                .iter()
                .filter_map(|number| number.as_f64())
                .sum::<f64>()
                .into()
        },
        Value::from,
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::table;

    fn merged(group: &str, kind: &str, statuses: [Value; 2]) -> Value {
        let (names, copies) = (
            ["a", "b"].map(|it| it.parse().unwrap()),
            statuses.map(|it| json!({"status": it})),
        );
        Copies {
            seen: names.iter().zip(&copies).collect(),
            complete: true,
        }
        .merge(table::lookup(group, kind).merge)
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
        let at = |ips: &[&str]| json!({"loadBalancer": {"ingress": Vec::from_iter(ips.iter().map(|ip| json!({"ip": ip})))}});
        let both = at(&["192.0.2.1", "192.0.2.2"]);
        assert_eq!(
            merged("", "Service", [at(&["192.0.2.2"]), both.clone()]),
            both
        );
    }

    #[test]
    fn a_job_is_complete_only_once_every_cluster_is() {
        let done = json!({"succeeded": 2, "startTime": "2026-01-01T00:00:05Z", "completionTime": "2026-01-01T00:01:00Z"});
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
