//! Gives a cluster its part of each autoscaler's bounds, and of each divided Job.

use std::collections::BTreeMap;

use skerry_model::{
    ClusterName, ObjectKey, Serial,
    assignment::{Assignment, DividedFields, ReplicaCount},
    decision::{Autoscaling, ReplicaBounds, WorkloadTarget},
};

/// The numbers with these fields. They keep their stamp if they are the ones that the cluster has.
pub(crate) fn stamped<'a>(
    fields: impl IntoIterator<Item = (&'a str, u64)>,
    before: Option<&DividedFields>,
    fresh: Serial,
) -> DividedFields {
    let spec = BTreeMap::from_iter(
        fields
            .into_iter()
            .map(|(name, number)| (name.to_owned(), number)),
    );
    before
        .filter(|before| before.spec == spec)
        .cloned()
        .unwrap_or(DividedFields { spec, stamp: fresh })
}

/// One workload in one cluster.
pub(super) struct Part<'a> {
    pub cluster: &'a ClusterName,
    pub workload: &'a ObjectKey,
    pub share: &'a WorkloadTarget,
    pub count: ReplicaCount,
    /// A move is under way, and traffic may not have followed it yet.
    pub in_flight: bool,
}

impl Part<'_> {
    /// What the cluster's `maxReplicas` is a part of, if it scales on that part of the shared metrics. A cluster that
    /// is leaving keeps the part that it had.
    fn fleet_max(&self, autoscaler: &Autoscaling, before: &Assignment) -> Option<u64> {
        if !autoscaler.bounds.contains_key(self.cluster) {
            return before
                .divided_fields
                .get(&autoscaler.object)?
                .spec
                .get(Autoscaling::FLEET_MAX)
                .copied();
        }
        if !autoscaler.divides_metrics {
            return None;
        }
        Some(
            autoscaler
                .bounds
                .values()
                .map(|bounds| u64::from(bounds.max))
                .sum(),
        )
    }

    /// The object that has numbers for this workload, and its fields.
    pub fn numbers(&self, before: &Assignment) -> Option<(&ObjectKey, Vec<(&'static str, u64)>)> {
        if let Some(autoscaler) = &self.share.autoscaler {
            let known = before
                .divided_fields
                .get(&autoscaler.object)
                .and_then(|numbers| numbers.spec.get("maxReplicas"));
            let leaving = ReplicaBounds {
                min: 1,
                max: known.map_or(1, |max| *max as u32),
            };
            let ReplicaBounds { min, max } = autoscaler
                .bounds
                .get(self.cluster)
                .copied()
                .unwrap_or(leaving);
            // The minimum is how a move raises a count that it does not own, and keeps one from falling too soon.
            let min = if self.in_flight {
                min.max(self.count.assigned)
            } else {
                min
            };
            let mut fields = vec![
                ("minReplicas", min.into()),
                ("maxReplicas", max.max(min).into()),
            ];
            if let Some(fleet_max) = self.fleet_max(autoscaler, before) {
                fields.push((Autoscaling::FLEET_MAX, fleet_max));
            }
            return Some((&autoscaler.object, fields));
        }
        let completions = self
            .share
            .completions
            .as_ref()
            .filter(|_| self.count.target > 0)?
            .get(self.cluster);
        let fields = [
            ("parallelism", Some(&self.count.target)),
            ("completions", completions),
        ];
        Some((
            self.workload,
            fields
                .into_iter()
                .filter_map(|(name, number)| Some((name, (*number?).into())))
                .collect(),
        ))
    }
}
