use skerry_model::{
    AppId, DecisionNumber, Digest, Generation, Invalid, ObjectRef, RevisionNumber, Serial,
    application::{Revision, RevisionObject},
    assignment::{Assignment, Assignments, DesiredState, DividedFields, ReplicaCount, SyncOptions},
    budget::{BudgetAllocation, BudgetGrant},
    feed::Batch,
    kind_rule::{FieldPath, KindRule, WorkloadPaths},
    lineage::SerialHistory,
    operation::{FleetOperation, Operation},
    rollout::Rollout,
    trace::Trace,
};

use super::{
    convert_all,
    operation::{event_name, parse_event},
    parse, parse_all, parse_map, parse_optional, parse_small_map, position, text_map, texts, time,
    to_timestamp,
};
use crate::internal;

fn gone(object: &ObjectRef) -> internal::Object {
    internal::Object {
        key: object.key.to_string(),
        version: object.version.clone(),
        ..Default::default()
    }
}

impl From<&RevisionObject> for internal::Object {
    fn from(entry: &RevisionObject) -> Self {
        let path =
            |path: &Option<FieldPath>| path.as_ref().map(ToString::to_string).unwrap_or_default();
        let shape = entry.workload_paths.as_ref().map(|it| internal::Shape {
            replicas: path(&it.replicas),
            present: path(&it.present),
            template: path(&it.template),
            stateful: it.stateful,
        });
        Self {
            digest: entry.digest.0.to_string(),
            shape,
            may_be_global: entry.may_be_global,
            hook: entry.hook.as_deref().map(Into::into),
            wave: entry.wave,
            alternatives: texts(entry.alternatives.iter().map(|digest| &digest.0)),
            ..gone(&entry.object)
        }
    }
}

impl TryFrom<internal::Object> for RevisionObject {
    type Error = Invalid;

    fn try_from(wire: internal::Object) -> Result<Self, Invalid> {
        let shape = wire.shape.map(|it| {
            let [replicas, present, template] =
                [it.replicas, it.present, it.template].map(|path| parse_optional("shape", &path));
            Ok::<_, Invalid>(
                WorkloadPaths {
                    replicas: replicas?,
                    present: present?,
                    template: template?,
                    stateful: it.stateful,
                }
                .into(),
            )
        });
        let object = ObjectRef {
            key: parse("key", &wire.key)?,
            version: wire.version,
        };
        Ok(Self {
            object,
            digest: Digest(wire.digest.into()),
            workload_paths: shape.transpose()?,
            may_be_global: wire.may_be_global,
            is_privileged: false,
            hook: wire.hook.map(|hook| std::sync::Arc::new(hook.into())),
            wave: wire.wave,
            alternatives: wire
                .alternatives
                .into_iter()
                .map(|digest| Digest(digest.into()))
                .collect(),
        })
    }
}

impl From<&BudgetAllocation> for internal::BudgetAllocation {
    fn from(lending: &BudgetAllocation) -> Self {
        let loan = |it: &BudgetGrant| internal::BudgetGrant {
            share: it.share,
            held: it.held,
            queue_time: it.queued.and_then(to_timestamp),
        };
        Self {
            allowance: lending.allowance,
            loans: text_map(&lending.grants, loan),
        }
    }
}

impl TryFrom<internal::BudgetAllocation> for BudgetAllocation {
    type Error = Invalid;

    fn try_from(wire: internal::BudgetAllocation) -> Result<Self, Invalid> {
        let loan = |internal::BudgetGrant {
                        share,
                        held,
                        queue_time,
                    }| {
            Ok(BudgetGrant {
                share,
                held,
                queued: queue_time.map(|it| time(Some(it))),
                ..BudgetGrant::default()
            })
        };
        Ok(Self {
            allowance: wire.allowance,
            grants: parse_map("loans", wire.loans, loan)?,
            rotate_time: None,
        })
    }
}

impl From<&Assignment> for internal::Assignment {
    fn from(assignment: &Assignment) -> Self {
        let SyncOptions {
            paused,
            frozen,
            keep_drift,
            applied,
            adopt,
            orphan,
            deleting,
            ..
        } = assignment.sync_options;
        Self {
            serial: assignment.serial.0,
            revision: assignment.revision.map(|number| number.0),
            workloads: text_map(
                &assignment.workloads,
                |&ReplicaCount { assigned, target }| internal::Count { assigned, target },
            ),
            leaving: assignment.leaving,
            omitted: texts(&assignment.omitted),
            started: texts(&assignment.started),
            prune: assignment.prune.iter().map(gone).collect(),
            release: assignment.release.iter().map(gone).collect(),
            autoscaled: text_map(&assignment.autoscaled, |least| *least),
            numbers: text_map(&assignment.divided_fields, |it| internal::Numbers {
                spec: it.spec.clone(),
                stamp: it.stamp.0,
            }),
            ignore_drift: assignment.ignore_drift.iter().map(Into::into).collect(),
            variants: text_map(&assignment.override_digests, |digest| digest.0.to_string()),
            paused,
            frozen,
            keep_drift,
            applied,
            adopt,
            orphan,
            deleting,
            was_adopted: assignment.sync_options.was_adopted,
            confined: assignment.sync_options.confined,
            runs: assignment.runs.iter().map(Into::into).collect(),
            operation: assignment.operation.as_deref().map(Into::into),
            successors: texts(&assignment.pending_replacements),
            prune_waves: text_map(&assignment.prune_waves, |wave| *wave),
        }
    }
}

impl TryFrom<internal::Assignment> for Assignment {
    type Error = Invalid;
    fn try_from(wire: internal::Assignment) -> Result<Self, Invalid> {
        let gone = |objects: Vec<_>| {
            objects
                .into_iter()
                .map(|o| Ok(RevisionObject::try_from(o)?.object))
                .collect::<Result<_, Invalid>>()
        };
        let internal::Assignment {
            paused,
            frozen,
            keep_drift,
            applied,
            adopt,
            orphan,
            deleting,
            ..
        } = wire;
        let count = |internal::Count { assigned, target }| Ok(ReplicaCount { assigned, target });
        Ok(Self {
            serial: Serial(wire.serial),
            revision: wire.revision.map(RevisionNumber),
            workloads: parse_small_map("workloads", wire.workloads, count)?,
            omitted: parse_all("omitted", &wire.omitted)?,
            started: parse_all("started", &wire.started)?,
            prune: gone(wire.prune)?,
            release: gone(wire.release)?,
            leaving: wire.leaving,
            leave_time: None,
            autoscaled: parse_map("autoscaled", wire.autoscaled, Ok)?,
            divided_fields: parse_map("numbers", wire.numbers, |it| {
                Ok(DividedFields {
                    spec: it.spec,
                    stamp: Serial(it.stamp),
                })
            })?,
            ignore_drift: wire.ignore_drift.into_iter().map(Into::into).collect(),
            override_digests: parse_map("variants", wire.variants, |digest| {
                Ok(Digest(digest.into()))
            })?,
            sync_options: SyncOptions {
                paused,
                frozen,
                keep_drift,
                applied,
                adopt,
                orphan,
                confined: wire.confined,
                purge: false,
                deleting,
                was_adopted: wire.was_adopted,
            },
            runs: convert_all(wire.runs)?,
            operation: wire
                .operation
                .map(Operation::try_from)
                .transpose()?
                .map(Box::new),
            pending_replacements: parse_all("successors", &wire.successors)?,
            prune_waves: parse_map("prune_waves", wire.prune_waves, Ok)?,
            unhealthy_deadlines: Default::default(),
        })
    }
}

impl From<DesiredState> for internal::DesiredState {
    fn from(orders: DesiredState) -> Self {
        let revisions = orders
            .assignments
            .revisions
            .iter()
            .map(|revision| internal::Revision {
                number: revision.number.0,
                objects: revision.objects.iter().map(Into::into).collect(),
            });
        Self {
            application: orders.application.to_string(),
            uid: orders.uid,
            generation: orders.generation.0,
            revision: orders.revision.0,
            decision: orders.decision.0,
            deleting: orders.deleting,
            shortfalls: orders.shortfalls,
            advice: orders.advice,
            rejected: orders.rejected,
            unplaced: text_map(&orders.unplaced, |count| *count),
            revisions: revisions.collect(),
            assignments: text_map(&orders.assignments.clusters, |assignment| assignment.into()),
            first_serial: orders.assignments.serial_history.first.0,
            recent_serials: orders
                .assignments
                .serial_history
                .recent
                .iter()
                .map(|serial| serial.0)
                .collect(),
            suspended: orders.assignments.suspended,
            rollout: orders
                .assignments
                .rollout
                .as_ref()
                .map(|rollout| (&rollout.status).into()),
            rules: orders.rules.values().map(Into::into).collect(),
            traceparent: orders.trace.parent,
            trace_time: to_timestamp(orders.trace.time),
            budgets: text_map(&orders.assignments.budgets, |lending| lending.into()),
            jobs: orders
                .assignments
                .jobs
                .iter()
                .filter(|run| !run.superseded)
                .map(Into::into)
                .collect(),
            fleet_hooks_after: event_name(
                orders
                    .assignments
                    .fleet_operation
                    .as_ref()
                    .and_then(|it| it.after),
            ),
        }
    }
}

impl TryFrom<internal::DesiredState> for DesiredState {
    type Error = Invalid;
    fn try_from(wire: internal::DesiredState) -> Result<Self, Invalid> {
        let revisions = wire.revisions.into_iter().map(|revision| {
            let objects = revision
                .objects
                .into_iter()
                .map(RevisionObject::try_from)
                .collect::<Result<_, _>>()?;
            Ok(Revision {
                number: RevisionNumber(revision.number),
                objects,
                ..Revision::default()
            })
        });
        let rules = wire
            .rules
            .into_iter()
            .map(|rule| KindRule::try_from(rule).map(|rule| (rule.name(), rule)));
        Ok(Self {
            application: parse("application", &wire.application)?,
            uid: wire.uid,
            generation: Generation(wire.generation),
            revision: RevisionNumber(wire.revision),
            decision: DecisionNumber(wire.decision),
            deleting: wire.deleting,
            shortfalls: wire.shortfalls,
            advice: wire.advice,
            rejected: wire.rejected,
            unplaced: parse_map("unplaced", wire.unplaced, Ok)?,
            assignments: Assignments {
                serial: Serial::default(),
                released: RevisionNumber::default(),
                serial_history: SerialHistory {
                    first: Serial(wire.first_serial),
                    recent: wire.recent_serials.into_iter().map(Serial).collect(),
                },
                suspended: wire.suspended,
                leftovers: Default::default(),
                rollout: wire.rollout.map(|standing| Rollout {
                    status: standing.into(),
                    ..Rollout::default()
                }),
                revisions: revisions.collect::<Result<_, Invalid>>()?,
                clusters: parse_map("assignments", wire.assignments, Assignment::try_from)?,
                budgets: parse_map("budgets", wire.budgets, BudgetAllocation::try_from)?,
                jobs: convert_all(wire.jobs)?,
                fleet_operation: parse_event(&wire.fleet_hooks_after)?.map(|event| {
                    FleetOperation {
                        after: Some(event),
                        ..FleetOperation::default()
                    }
                }),
            },
            rules: rules.collect::<Result<_, _>>()?,
            trace: Trace {
                parent: wire.traceparent,
                time: time(wire.trace_time),
            },
        })
    }
}

impl TryFrom<internal::WatchOrdersResponse> for Batch<AppId, std::sync::Arc<DesiredState>> {
    type Error = Invalid;
    fn try_from(wire: internal::WatchOrdersResponse) -> Result<Self, Invalid> {
        let present = wire.orders.into_iter().map(|wire| {
            DesiredState::try_from(wire).map(|o| (o.application.clone(), Some(o.into())))
        });
        let removed = wire
            .removed
            .iter()
            .map(|id| Ok((parse("removed", id)?, None)));
        Ok(Self {
            position: position(wire.position)?,
            changes: present.chain(removed).collect::<Result<_, _>>()?,
        })
    }
}
