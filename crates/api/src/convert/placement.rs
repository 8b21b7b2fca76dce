//! Converts placements, decisions and their causes to the public API's messages.
//!
//! A decision is the planner's answer to where an application should run, with a target replica
//! count for each workload in each cluster. A placement shows the latest decision's targets beside
//! the counts that the clusters have been assigned so far, since replicas move in steps.

use std::collections::BTreeMap;

use skerry_model::{
    AppId, ObjectKey,
    plan::{
        decision::{Decision, WorkloadTarget},
        placement::Placement,
    },
    spec::cause::{Cause, CauseKind},
};

use super::{to_string_map, to_strings, to_timestamp};
use crate::{
    resource,
    v1::{self, cause::Kind},
};

impl From<(&ObjectKey, &WorkloadTarget)> for v1::WorkloadPlacement {
    fn from((key, workload): (&ObjectKey, &WorkloadTarget)) -> Self {
        let bounds = match &workload.autoscaler {
            Some(autoscaler) => to_string_map(&autoscaler.bounds, |bounds| v1::Bounds {
                min: bounds.min,
                max: bounds.max,
            }),
            None => BTreeMap::new(),
        };
        Self {
            object: Some(key.into()),
            requested: workload.requested,
            target: to_string_map(&workload.replicas, |count| *count),
            assigned: BTreeMap::new(),
            unplaced: workload.unplaced,
            bounds,
        }
    }
}

impl From<&Placement> for v1::Placement {
    fn from(placement: &Placement) -> Self {
        let target = &placement.decision.target;
        let assignments = &placement.assignments.clusters;
        let workloads = target.workloads.iter().map(|(key, workload)| {
            let assigned = assignments.iter().filter_map(|(name, assignment)| {
                Some((name.to_string(), assignment.assigned(key)?))
            });
            v1::WorkloadPlacement {
                assigned: assigned.collect(),
                ..(key, workload).into()
            }
        });
        Self {
            name: resource::placement(&placement.application),
            uid: placement.uid.clone(),
            generation: placement.generation.0,
            revision: placement.decision.revision.0,
            decision: placement.decision.number.0,
            clusters: to_strings(&target.clusters),
            leaving_clusters: to_strings(
                assignments
                    .keys()
                    .filter(|name| !target.clusters.contains(name)),
            ),
            workloads: workloads.collect(),
            shortfalls: target.shortfalls.clone(),
            update_time: to_timestamp(placement.update_time),
        }
    }
}

/// Describes a past placement. Only its decision is kept, so the assigned replicas and the leaving
/// clusters are empty.
impl From<(&AppId, &Decision)> for v1::Placement {
    fn from((id, decision): (&AppId, &Decision)) -> Self {
        let v1::Decision {
            number,
            generation,
            revision,
            create_time,
            clusters,
            workloads,
            shortfalls,
            ..
        } = (id, decision).into();
        Self {
            name: resource::placement(id),
            generation,
            revision,
            decision: number,
            clusters,
            workloads,
            shortfalls,
            update_time: create_time,
            ..Self::default()
        }
    }
}

impl From<(&AppId, &Decision)> for v1::Decision {
    fn from((id, decision): (&AppId, &Decision)) -> Self {
        Self {
            name: format!(
                "{}/decisions/{}",
                resource::application(id),
                decision.number
            ),
            number: decision.number.0,
            parent: decision.parent.unwrap_or_default().0,
            generation: decision.generation.0,
            revision: decision.revision.0,
            cause: Some((&decision.cause).into()),
            create_time: to_timestamp(decision.time),
            clusters: to_strings(&decision.target.clusters),
            workloads: decision.target.workloads.iter().map(Into::into).collect(),
            shortfalls: decision.target.shortfalls.clone(),
        }
    }
}

impl From<&Cause> for v1::Cause {
    fn from(cause: &Cause) -> Self {
        let kind = match cause.kind {
            CauseKind::Created => Kind::Created,
            CauseKind::Updated => Kind::Updated,
            CauseKind::Scaled => Kind::Scaled,
            CauseKind::PolicyChanged => Kind::PolicyChanged,
            CauseKind::FleetChanged => Kind::FleetChanged,
            CauseKind::Deleted => Kind::Deleted,
            CauseKind::Operated => Kind::Operated,
            CauseKind::RolledBack => Kind::RolledBack,
            CauseKind::FailedOver => Kind::FailedOver,
        };
        Self {
            kind: kind.into(),
            message: cause.message.clone(),
            actor: cause.actor.clone(),
        }
    }
}
