use std::collections::BTreeMap;

use skerry_model::{
    AppId, ClusterName, Invalid, Serial,
    feed::Batch,
    status::{Progress, Replicas, State, Status},
};

use super::{parse, parse_map, position, stamp, text_map};
use crate::{internal, resource, v1};

pub type ProgressByCluster = BTreeMap<ClusterName, Progress>;

impl From<State> for v1::State {
    fn from(state: State) -> Self {
        match state {
            State::Ready => Self::Ready,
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
        Ok(v1::State::Progressing) => Ok(State::Progressing),
        Ok(v1::State::Unknown) => Ok(State::Unknown),
        Ok(v1::State::Degraded) => Ok(State::Degraded),
        Ok(v1::State::Failed) => Ok(State::Failed),
        Ok(v1::State::Deleting) => Ok(State::Deleting),
        Ok(v1::State::Unspecified) | Err(_) => Err(Invalid::at(field, format!("{wire} is not a state"))),
    }
}

impl From<Replicas> for v1::ReplicaCounts {
    fn from(Replicas { desired, ready, unknown, unplaced }: Replicas) -> Self {
        let [desired, ready, unknown, unplaced] =
            [desired, ready, unknown, unplaced].map(|count| u32::try_from(count).unwrap_or(u32::MAX));
        Self { desired, ready, unknown, unplaced }
    }
}

pub fn status(status: &Status, detail: bool) -> v1::Status {
    let objects = status.objects.iter().filter(|_| detail).map(|object| v1::ObjectStatus {
        object: Some((&object.key).into()),
        state: v1::State::from(object.health.state).into(),
        message: object.health.message.clone(),
        replicas: object.replicas.map(Into::into),
        merged_status: object.merged.as_ref().map(|merged| merged.to_string().into()).unwrap_or_default(),
    });
    let clusters = status.clusters.iter().filter(|_| detail).map(|(name, cluster)| v1::ClusterStatus {
        cluster: name.to_string(),
        state: v1::State::from(cluster.health.state).into(),
        message: cluster.health.message.clone(),
        revision: cluster.revision.unwrap_or_default().0,
        replicas: Some(cluster.replicas.into()),
        last_seen_time: cluster.last_seen.and_then(stamp),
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
        update_time: stamp(status.update_time),
        observe_time: stamp(status.observe_time),
    }
}

impl From<&Status> for internal::ApplicationProgress {
    fn from(status: &Status) -> Self {
        let clusters = text_map(&status.clusters, |cluster| {
            let Progress { serial, executed, healthy, ready } = &cluster.progress;
            internal::Progress {
                serial: serial.0,
                executed: *executed,
                healthy: *healthy,
                ready: text_map(ready, |n| *n),
            }
        });
        Self { application: status.application.to_string(), clusters }
    }
}

impl TryFrom<internal::WatchProgressResponse> for Batch<AppId, ProgressByCluster> {
    type Error = Invalid;
    fn try_from(wire: internal::WatchProgressResponse) -> Result<Self, Invalid> {
        let progress = |internal::Progress { serial, executed, healthy, ready }| {
            Ok(Progress { serial: Serial(serial), executed, healthy, ready: parse_map("ready", ready, Ok)? })
        };
        let present = wire.applications.into_iter().map(|entry| {
            Ok((parse("application", &entry.application)?, Some(parse_map("clusters", entry.clusters, progress)?)))
        });
        let removed = wire.removed.iter().map(|id| Ok((parse("removed", id)?, None)));
        Ok(Self {
            position: position(wire.position)?,
            changes: present.chain(removed).collect::<Result<_, Invalid>>()?,
        })
    }
}
