//! Computes the `spec` fields whose fleet-wide value is divided among clusters: an autoscaler's
//! `minReplicas` and `maxReplicas`, and a divided Job's `parallelism` and `completions`.
//!
//! The *target* is where the workload should end up, and an *assignment* is what one cluster must
//! hold now. A *serial* is the ever-rising number of an assignment, and the fields' *stamp* is the
//! serial at which they last changed.

use std::collections::BTreeMap;

use skerry_model::{
    ClusterName, ObjectKey, Serial,
    plan::{
        assignment::{Assignment, DividedFields, ReplicaCount},
        decision::{Autoscaling, ReplicaBounds, WorkloadTarget},
    },
};

/// The name of a field in an object's `spec`, and its value in one cluster.
pub(super) type SpecField = (&'static str, u64);

/// Stamps `fields` with `next_serial`. If the cluster has these values already, they keep their
/// previous stamp, so that nothing is written again.
pub(super) fn with_stamp<'a>(
    fields: impl IntoIterator<Item = (&'a str, u64)>,
    previous: Option<&DividedFields>,
    next_serial: Serial,
) -> DividedFields {
    let spec: BTreeMap<String, u64> = fields
        .into_iter()
        .map(|(name, value)| (name.to_owned(), value))
        .collect();
    match previous {
        Some(previous) if previous.spec == spec => previous.clone(),
        _ => DividedFields {
            spec,
            stamp: next_serial,
        },
    }
}

/// One workload in one cluster.
pub(super) struct WorkloadInCluster<'a> {
    pub cluster: &'a ClusterName,
    pub workload: &'a ObjectKey,
    /// The workload's target in the whole fleet.
    pub target: &'a WorkloadTarget,
    /// The workload's replicas in this cluster.
    pub count: ReplicaCount,
    /// A move is under way, and traffic may not have followed it yet.
    pub is_move_in_flight: bool,
}

impl WorkloadInCluster<'_> {
    /// Returns the object that has divided fields for this workload, with those fields. The object
    /// is the workload's autoscaler, or the workload itself if it is a divided Job.
    pub fn divided_fields(&self, previous: &Assignment) -> Option<(&ObjectKey, Vec<SpecField>)> {
        match &self.target.autoscaler {
            Some(autoscaler) => Some((
                &autoscaler.object,
                self.autoscaler_fields(autoscaler, previous),
            )),
            None => Some((self.workload, self.job_fields()?)),
        }
    }

    fn autoscaler_fields(&self, autoscaler: &Autoscaling, previous: &Assignment) -> Vec<SpecField> {
        let previous_value = |field: &str| {
            let fields = previous.divided_fields.get(&autoscaler.object)?;
            fields.spec.get(field).copied()
        };
        // A cluster that the workload is leaving has no bounds in the target, and keeps its
        // maximum.
        let target_bounds = autoscaler.bounds.get(self.cluster).copied();
        let ReplicaBounds { mut min, max } = target_bounds.unwrap_or_else(|| ReplicaBounds {
            min: 1,
            max: previous_value("maxReplicas").map_or(1, |max| max as u32),
        });
        // The autoscaler owns the count, so a move raises it, or keeps it from falling too soon,
        // through `minReplicas`.
        if self.is_move_in_flight {
            min = min.max(self.count.assigned);
        }
        let mut fields = vec![
            ("minReplicas", min.into()),
            ("maxReplicas", max.max(min).into()),
        ];

        // A cluster that scales on its part of a fleet-wide metric needs the sum of all maximums to
        // know that part. A cluster that is being left keeps the sum that it had.
        let fleet_max = if target_bounds.is_none() {
            previous_value(Autoscaling::FLEET_MAX)
        } else if autoscaler.divides_metrics {
            Some(
                autoscaler
                    .bounds
                    .values()
                    .map(|bounds| u64::from(bounds.max))
                    .sum(),
            )
        } else {
            None
        };
        if let Some(fleet_max) = fleet_max {
            fields.push((Autoscaling::FLEET_MAX, fleet_max));
        }
        fields
    }

    /// Returns `None` unless the workload is a divided Job that the target puts in this cluster.
    fn job_fields(&self) -> Option<Vec<SpecField>> {
        let completions = self.target.completions.as_ref()?;
        if self.count.target == 0 {
            return None;
        }
        let mut fields = vec![("parallelism", self.count.target.into())];
        if let Some(&completions) = completions.get(self.cluster) {
            fields.push(("completions", completions.into()));
        }
        Some(fields)
    }
}
