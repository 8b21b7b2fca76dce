//! Converts an application's status, with those of its objects, clusters and disruption budgets, to
//! the public API's messages.
//!
//! A copy is one of the application's objects as it exists in one cluster, and drift is someone
//! else's change to a copy. A budget's allowance is how many pods may be down in the whole fleet,
//! and a share is the part of the allowance that one cluster may use.

use skerry_model::{
    ClusterName, Invalid,
    observed::{
        status::{BudgetStatus, ClusterStatus, CopyStatus, ObjectStatus, Replicas, State, Status},
        sync_result::{Drift, DriftedField},
    },
};

use super::{time, to_timestamp};
use crate::{resource, v1};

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

/// Validates the number of a state. The unspecified state is an error.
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

fn saturate_to_u32(count: u64) -> u32 {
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
            share: saturate_to_u32(holder.share),
            held: saturate_to_u32(holder.held),
            healthy: holder.healthy,
            draining: holder.draining,
        });
        Self {
            object: Some((&budget.key).into()),
            allowance: saturate_to_u32(budget.allowance),
            shares: shares.collect(),
        }
    }
}

impl From<Replicas> for v1::ReplicaCounts {
    fn from(replicas: Replicas) -> Self {
        Self {
            desired: saturate_to_u32(replicas.desired),
            ready: saturate_to_u32(replicas.ready),
            unknown: saturate_to_u32(replicas.unknown),
            unplaced: saturate_to_u32(replicas.unplaced),
        }
    }
}

fn object_status_to_wire(object: &ObjectStatus) -> v1::ObjectStatus {
    let merged_status = object
        .merged
        .as_ref()
        .map(|merged| merged.to_string().into());
    v1::ObjectStatus {
        object: Some((&object.key).into()),
        state: v1::State::from(object.health.state).into(),
        message: object.health.message.clone(),
        replicas: object.replicas.map(Into::into),
        merged_status: merged_status.unwrap_or_default(),
        copies: object.copies.iter().map(Into::into).collect(),
        clusters: object.clusters,
        unknown_clusters: object.unknown_clusters,
        workload: object.workload,
    }
}

fn cluster_status_to_wire(name: &ClusterName, cluster: &ClusterStatus) -> v1::ClusterStatus {
    v1::ClusterStatus {
        cluster: name.to_string(),
        state: v1::State::from(cluster.health.state).into(),
        message: cluster.health.message.clone(),
        revision: cluster.revision.unwrap_or_default().0,
        replicas: Some(cluster.replicas.into()),
        last_seen_time: cluster.last_seen.and_then(to_timestamp),
        paused: cluster.paused,
        operation: cluster.operation.map_or("", |action| action.name()).into(),
    }
}

/// Converts a status. With `detail`, it includes every object, cluster, budget and hook. Without
/// `detail`, it leaves all those out, except the status of `selected_cluster`.
pub fn status(status: &Status, detail: bool, selected_cluster: Option<&ClusterName>) -> v1::Status {
    let clusters = status
        .clusters
        .iter()
        .filter(|(name, _)| detail || selected_cluster == Some(name))
        .map(|(name, cluster)| cluster_status_to_wire(name, cluster));
    let mut wire = v1::Status {
        name: resource::status(&status.application),
        uid: status.uid.clone(),
        generation: status.generation.0,
        revision: status.revision.0,
        decision: status.decision.0,
        state: v1::State::from(status.health.state).into(),
        message: status.health.message.clone(),
        replicas: Some(status.replicas.into()),
        objects: Vec::new(),
        clusters: clusters.collect(),
        rollout: status.rollout.as_ref().map(Into::into),
        budgets: Vec::new(),
        hooks: Vec::new(),
        advice: status.advice.clone(),
        update_time: to_timestamp(status.update_time),
        observe_time: to_timestamp(status.observe_time),
    };
    if detail {
        wire.objects = status.objects.iter().map(object_status_to_wire).collect();
        wire.budgets = status.budgets.iter().map(Into::into).collect();
        wire.hooks = status.hooks.iter().map(Into::into).collect();
    }
    wire
}
