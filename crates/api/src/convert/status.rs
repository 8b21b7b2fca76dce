use std::collections::BTreeMap;

use skerry_model::{
    AppId, ClusterName, Invalid, RevisionNumber, Serial,
    budget::PdbStatus,
    feed::Batch,
    outcome::{Drift, DriftedField},
    status::{
        BudgetStatus, CopyStatus, Health, PendingRemovals, Progress, Replicas, State, Status,
    },
    track_record::{RevisionOutcome, RevisionRange, TrackRecord},
};

use super::{
    convert_all, parse, parse_map, parse_optional, parse_small_map, position, text_map, time,
    to_timestamp,
};
use crate::{internal, resource, v1};

pub type ProgressByCluster = BTreeMap<ClusterName, Progress>;

impl From<State> for v1::State {
    fn from(state: State) -> Self {
        match state {
            State::Ready => Self::Ready,
            State::Applied => Self::Applied,
            State::Progressing => Self::Progressing,
            State::Unknown => Self::Unknown,
            State::Degraded => Self::Degraded,
            State::Failed => Self::Failed,
            State::Deleting => Self::Deleting,
        }
    }
}

pub fn parse_state(field: &str, wire: i32) -> Result<State, Invalid> {
    match v1::State::try_from(wire) {
        Ok(v1::State::Ready) => Ok(State::Ready),
        Ok(v1::State::Applied) => Ok(State::Applied),
        Ok(v1::State::Progressing) => Ok(State::Progressing),
        Ok(v1::State::Unknown) => Ok(State::Unknown),
        Ok(v1::State::Degraded) => Ok(State::Degraded),
        Ok(v1::State::Failed) => Ok(State::Failed),
        Ok(v1::State::Deleting) => Ok(State::Deleting),
        Ok(v1::State::Unspecified) | Err(_) => {
            Err(Invalid::at(field, format!("{wire} is not a state")))
        }
    }
}

fn narrow(count: u64) -> u32 {
    count.try_into().unwrap_or(u32::MAX)
}

impl From<&Drift> for v1::Drift {
    fn from(drift: &Drift) -> Self {
        let fields = drift
            .fields
            .iter()
            .cloned()
            .map(|DriftedField { path, manager }| v1::DriftedField { path, manager });
        Self {
            fields: fields.collect(),
            time: to_timestamp(drift.time),
            repaired: drift.repaired,
        }
    }
}

impl From<v1::Drift> for Drift {
    fn from(wire: v1::Drift) -> Self {
        let fields = wire
            .fields
            .into_iter()
            .map(|v1::DriftedField { path, manager }| DriftedField { path, manager });
        Self {
            fields: fields.collect(),
            time: time(wire.time),
            repaired: wire.repaired,
        }
    }
}

impl From<&CopyStatus> for v1::CopyStatus {
    fn from(copy: &CopyStatus) -> Self {
        Self {
            cluster: copy.cluster.to_string(),
            state: v1::State::from(copy.health.state).into(),
            message: copy.health.message.clone(),
            revision: copy.revision.unwrap_or_default().0,
            replicas: copy.replicas.map(Into::into),
            status: copy.status.text().into(),
            drift: copy.drift.as_ref().map(Into::into),
        }
    }
}

impl From<&BudgetStatus> for v1::BudgetStatus {
    fn from(budget: &BudgetStatus) -> Self {
        let shares = budget.holders.iter().map(|(name, holder)| v1::BudgetShare {
            cluster: name.to_string(),
            share: narrow(holder.share),
            held: narrow(holder.held),
            healthy: holder.healthy,
            draining: holder.draining,
        });
        Self {
            object: Some((&budget.key).into()),
            allowance: narrow(budget.allowance),
            shares: shares.collect(),
        }
    }
}

impl From<Replicas> for v1::ReplicaCounts {
    fn from(
        Replicas {
            desired,
            ready,
            unknown,
            unplaced,
        }: Replicas,
    ) -> Self {
        let [desired, ready, unknown, unplaced] = [desired, ready, unknown, unplaced].map(narrow);
        Self {
            desired,
            ready,
            unknown,
            unplaced,
        }
    }
}

pub fn status(
    status: &Status,
    detail: bool,
    about: Option<&skerry_model::ClusterName>,
) -> v1::Status {
    let objects = status
        .objects
        .iter()
        .filter(|_| detail)
        .map(|object| v1::ObjectStatus {
            object: Some((&object.key).into()),
            state: v1::State::from(object.health.state).into(),
            message: object.health.message.clone(),
            replicas: object.replicas.map(Into::into),
            merged_status: object
                .merged
                .as_ref()
                .map(|merged| merged.to_string().into())
                .unwrap_or_default(),
            copies: object.copies.iter().map(Into::into).collect(),
            clusters: object.clusters,
            unknown_clusters: object.unknown_clusters,
            workload: object.workload,
        });
    let clusters = status
        .clusters
        .iter()
        .filter(|(name, _)| detail || about == Some(name))
        .map(|(name, cluster)| v1::ClusterStatus {
            cluster: name.to_string(),
            state: v1::State::from(cluster.health.state).into(),
            message: cluster.health.message.clone(),
            revision: cluster.revision.unwrap_or_default().0,
            replicas: Some(cluster.replicas.into()),
            last_seen_time: cluster.last_seen.and_then(to_timestamp),
            paused: cluster.paused,
            operation: cluster.operation.map_or("", |action| action.name()).into(),
        });
    v1::Status {
        name: resource::status(&status.application),
        uid: status.uid.clone(),
        generation: status.generation.0,
        revision: status.revision.0,
        decision: status.decision.0,
        state: v1::State::from(status.health.state).into(),
        message: status.health.message.clone(),
        replicas: Some(status.replicas.into()),
        objects: objects.collect(),
        clusters: clusters.collect(),
        rollout: status.rollout.as_ref().map(Into::into),
        budgets: status
            .budgets
            .iter()
            .filter(|_| detail)
            .map(Into::into)
            .collect(),
        hooks: if detail {
            status.hooks.iter().map(Into::into).collect()
        } else {
            Vec::new()
        },
        advice: status.advice.clone(),
        update_time: to_timestamp(status.update_time),
        observe_time: to_timestamp(status.observe_time),
    }
}

impl From<&Status> for internal::ApplicationProgress {
    fn from(status: &Status) -> Self {
        let clusters = text_map(&status.clusters, |cluster| {
            let progress = &cluster.progress;
            let Progress {
                serial,
                executed,
                healthy,
                ready,
                counts,
                budgets,
                worst_health: trouble,
                seen,
                unknown_serial: stranger,
                ..
            } = progress;
            let census = |it: &PdbStatus| internal::PdbStatus {
                healthy: it.healthy,
                expected: it.expected,
                stamp: it.stamp.map(|it| it.0),
            };
            internal::Progress {
                serial: serial.0,
                executed: *executed,
                healthy: *healthy,
                ready: text_map(ready, |n| *n),
                counts: text_map(counts, |n| *n),
                budgets: text_map(budgets, census),
                seen: *seen,
                trouble: trouble
                    .as_ref()
                    .map_or(0, |trouble| v1::State::from(trouble.state).into()),
                trouble_message: trouble
                    .as_ref()
                    .map(|trouble| trouble.message.clone())
                    .unwrap_or_default(),
                stranger: stranger.map(|serial| serial.0),
                terminating: progress.removals_pending == Some(PendingRemovals::Terminating),
                in_use: progress.removals_pending == Some(PendingRemovals::InUse),
                refused: progress.refused,
                wave_healthy: progress.wave_healthy,
                unproven: progress
                    .unproven
                    .as_ref()
                    .map(ToString::to_string)
                    .unwrap_or_default(),
                runs: progress.runs.iter().map(Into::into).collect(),
            }
        });
        Self {
            application: status.application.to_string(),
            clusters,
        }
    }
}

impl TryFrom<internal::WatchProgressResponse> for Batch<AppId, ProgressByCluster> {
    type Error = Invalid;
    fn try_from(wire: internal::WatchProgressResponse) -> Result<Self, Invalid> {
        let census = |internal::PdbStatus {
                          healthy,
                          expected,
                          stamp,
                      }| {
            Ok(PdbStatus {
                healthy,
                expected,
                stamp: stamp.map(Serial),
            })
        };
        let progress = |wire: internal::Progress| {
            let removals_pending = match (wire.terminating, wire.in_use) {
                (true, _) => Some(PendingRemovals::Terminating),
                (false, true) => Some(PendingRemovals::InUse),
                (false, false) => None,
            };
            Ok(Progress {
                removals_pending,
                refused: wire.refused,
                wave_healthy: wire.wave_healthy,
                unproven: parse_optional("unproven", &wire.unproven)?,
                runs: convert_all(wire.runs)?,
                serial: Serial(wire.serial),
                executed: wire.executed,
                healthy: wire.healthy,
                ready: parse_small_map("ready", wire.ready, Ok)?,
                counts: parse_map("counts", wire.counts, Ok)?,
                budgets: parse_map("budgets", wire.budgets, census)?,
                worst_health: parse_state("trouble", wire.trouble)
                    .ok()
                    .map(|state| Health::new(state, wire.trouble_message)),
                seen: wire.seen,
                unknown_serial: wire.stranger.map(Serial),
            })
        };
        let present = wire.applications.into_iter().map(|entry| {
            Ok((
                parse("application", &entry.application)?,
                Some(parse_map("clusters", entry.clusters, progress)?),
            ))
        });
        let removed = wire
            .removed
            .iter()
            .map(|id| Ok((parse("removed", id)?, None)));
        Ok(Self {
            position: position(wire.position)?,
            changes: present.chain(removed).collect::<Result<_, Invalid>>()?,
        })
    }
}

impl From<RevisionOutcome> for v1::RevisionOutcome {
    fn from(outcome: RevisionOutcome) -> Self {
        match outcome {
            RevisionOutcome::Unproven => Self::Unproven,
            RevisionOutcome::Unhealthy => Self::Unhealthy,
            RevisionOutcome::Healthy => Self::Healthy,
        }
    }
}

impl From<&Status> for internal::TrackRecord {
    fn from(status: &Status) -> Self {
        let streaks = status
            .track_record
            .0
            .iter()
            .map(|streak| internal::RevisionRange {
                first: streak.first.0,
                last: streak.last.0,
                outcome: v1::RevisionOutcome::from(streak.outcome).into(),
            });
        Self {
            uid: status.uid.clone(),
            streaks: streaks.collect(),
        }
    }
}

impl From<internal::TrackRecord> for TrackRecord {
    fn from(wire: internal::TrackRecord) -> Self {
        let streaks = wire.streaks.into_iter().map(|streak| RevisionRange {
            first: RevisionNumber(streak.first),
            last: RevisionNumber(streak.last),
            outcome: match streak.outcome() {
                v1::RevisionOutcome::Healthy => RevisionOutcome::Healthy,
                v1::RevisionOutcome::Unhealthy => RevisionOutcome::Unhealthy,
                v1::RevisionOutcome::Unproven | v1::RevisionOutcome::Unspecified => {
                    RevisionOutcome::Unproven
                }
            },
        });
        Self(streaks.collect())
    }
}
