use skerry_model::{
    AppId, ObjectKey,
    assignment::Placement,
    decision::{Cause, CauseKind, Decision, WorkloadTarget},
};

use super::{text_map, texts, to_timestamp};
use crate::{resource, v1, v1::cause::Kind};

impl From<(&ObjectKey, &WorkloadTarget)> for v1::WorkloadPlacement {
    fn from((key, share): (&ObjectKey, &WorkloadTarget)) -> Self {
        Self {
            object: Some(key.into()),
            requested: share.requested,
            target: text_map(&share.replicas, |count| *count),
            assigned: Default::default(),
            unplaced: share.unplaced,
            bounds: share
                .autoscaler
                .iter()
                .flat_map(|it| {
                    text_map(&it.bounds, |it| v1::Bounds {
                        min: it.min,
                        max: it.max,
                    })
                })
                .collect(),
        }
    }
}

impl From<&Placement> for v1::Placement {
    fn from(placement: &Placement) -> Self {
        let (target, held) = (&placement.decision.target, &placement.assignments.clusters);
        let workloads = target.workloads.iter().map(|(key, share)| {
            let assigned = held.iter().filter_map(|(name, assignment)| {
                Some((name.to_string(), assignment.assigned(key)?))
            });
            v1::WorkloadPlacement {
                assigned: assigned.collect(),
                ..(key, share).into()
            }
        });
        Self {
            name: resource::placement(&placement.application),
            uid: placement.uid.clone(),
            generation: placement.generation.0,
            revision: placement.decision.revision.0,
            decision: placement.decision.number.0,
            clusters: texts(&target.clusters),
            leaving_clusters: texts(held.keys().filter(|name| !target.clusters.contains(name))),
            workloads: workloads.collect(),
            shortfalls: target.shortfalls.clone(),
            update_time: to_timestamp(placement.update_time),
        }
    }
}

/// A placement of the past, of which only the decision is kept.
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
        let (name, update_time) = (resource::placement(id), create_time);
        Self {
            name,
            generation,
            revision,
            decision: number,
            clusters,
            workloads,
            shortfalls,
            update_time,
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
            clusters: texts(&decision.target.clusters),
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
