use skerry_model::{
    AppId, DecisionNumber, Digest, Generation, Invalid, ObjectRef, RevisionNumber, Serial,
    application::{Revision, RevisionObject},
    assignment::{Assignment, Assignments, Count, Orders},
    feed::Batch,
};

use super::{parse, parse_all, parse_map, position, text_map, texts};
use crate::internal;

fn object(object: &ObjectRef, digest: &str) -> internal::Object {
    internal::Object { key: object.key.to_string(), version: object.version.clone(), digest: digest.into() }
}

fn parse_object(wire: internal::Object) -> Result<RevisionObject, Invalid> {
    let object = ObjectRef { key: parse("key", &wire.key)?, version: wire.version };
    Ok(RevisionObject { object, digest: Digest(wire.digest.into()) })
}

impl From<&Assignment> for internal::Assignment {
    fn from(assignment: &Assignment) -> Self {
        Self {
            serial: assignment.serial.0,
            revision: assignment.revision.map(|number| number.0),
            workloads: text_map(&assignment.workloads, |&Count { assigned, target }| internal::Count {
                assigned,
                target,
            }),
            leaving: assignment.leaving,
            omitted: texts(&assignment.omitted),
            started: texts(&assignment.started),
            prune: assignment.prune.iter().map(|gone| object(gone, "")).collect(),
            release: assignment.release.iter().map(|gone| object(gone, "")).collect(),
        }
    }
}

impl TryFrom<internal::Assignment> for Assignment {
    type Error = Invalid;
    fn try_from(wire: internal::Assignment) -> Result<Self, Invalid> {
        let gone =
            |objects: Vec<_>| objects.into_iter().map(|o| Ok(parse_object(o)?.object)).collect::<Result<_, Invalid>>();
        let count = |internal::Count { assigned, target }| Ok(Count { assigned, target });
        Ok(Self {
            serial: Serial(wire.serial),
            revision: wire.revision.map(RevisionNumber),
            workloads: parse_map("workloads", wire.workloads, count)?,
            omitted: parse_all("omitted", &wire.omitted)?,
            started: parse_all("started", &wire.started)?,
            prune: gone(wire.prune)?,
            release: gone(wire.release)?,
            leaving: wire.leaving,
            leave_time: None,
        })
    }
}

impl From<Orders> for internal::Orders {
    fn from(orders: Orders) -> Self {
        let revisions = orders.assignments.revisions.iter().map(|revision| internal::Revision {
            number: revision.number.0,
            objects: revision.objects.iter().map(|entry| object(&entry.object, &entry.digest.0)).collect(),
        });
        Self {
            application: orders.application.to_string(),
            uid: orders.uid,
            generation: orders.generation.0,
            revision: orders.revision.0,
            decision: orders.decision.0,
            deleting: orders.deleting,
            shortfalls: orders.shortfalls,
            rejected: orders.rejected,
            unplaced: text_map(&orders.unplaced, |count| *count),
            revisions: revisions.collect(),
            assignments: text_map(&orders.assignments.clusters, |assignment| assignment.into()),
        }
    }
}

impl TryFrom<internal::Orders> for Orders {
    type Error = Invalid;
    fn try_from(wire: internal::Orders) -> Result<Self, Invalid> {
        let revisions = wire.revisions.into_iter().map(|revision| {
            let objects = revision.objects.into_iter().map(parse_object).collect::<Result<_, _>>()?;
            Ok(Revision { number: RevisionNumber(revision.number), objects })
        });
        Ok(Self {
            application: parse("application", &wire.application)?,
            uid: wire.uid,
            generation: Generation(wire.generation),
            revision: RevisionNumber(wire.revision),
            decision: DecisionNumber(wire.decision),
            deleting: wire.deleting,
            shortfalls: wire.shortfalls,
            rejected: wire.rejected,
            unplaced: parse_map("unplaced", wire.unplaced, Ok)?,
            assignments: Assignments {
                serial: Serial::default(),
                revisions: revisions.collect::<Result<_, Invalid>>()?,
                clusters: parse_map("assignments", wire.assignments, Assignment::try_from)?,
            },
        })
    }
}

impl TryFrom<internal::WatchOrdersResponse> for Batch<AppId, std::sync::Arc<Orders>> {
    type Error = Invalid;
    fn try_from(wire: internal::WatchOrdersResponse) -> Result<Self, Invalid> {
        let present =
            wire.orders.into_iter().map(|wire| Orders::try_from(wire).map(|o| (o.application.clone(), Some(o.into()))));
        let removed = wire.removed.iter().map(|id| Ok((parse("removed", id)?, None)));
        Ok(Self { position: position(wire.position)?, changes: present.chain(removed).collect::<Result<_, _>>()? })
    }
}
