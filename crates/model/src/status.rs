//! Status: what the members report, merged.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    AppId, ClusterName, DecisionNumber, Generation, Json, ObjectKey, RevisionNumber, Serial,
    SmallMap,
    budget::PdbStatus,
    is_default,
    operation::OperationAction,
    outcome::Drift,
    rollout::RolloutStatus,
    run::{Run, RunReport},
    track_record::TrackRecord,
};

/// Ordered from best to worst: the whole is in the state of its worst part.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum State {
    #[default]
    Ready,
    /// The member holds this revision, and gives no sign of health that Skerry understands.
    Applied,
    Progressing,
    Unknown,
    Degraded,
    Failed,
    Deleting,
}

/// A state, and the reason when it is not `Ready`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Health {
    pub state: State,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
}

impl Health {
    pub const READY: Self = Self {
        state: State::Ready,
        message: String::new(),
    };

    pub fn new(state: State, message: impl Into<String>) -> Self {
        Self {
            state,
            message: message.into(),
        }
    }

    /// Becomes `other`, said of `subject`, if that is worse.
    pub fn worsen(&mut self, other: &Health, subject: impl std::fmt::Display) {
        if other.state > self.state {
            *self = Self::new(other.state, format!("{subject}: {}", other.message));
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Replicas {
    /// Targeted or unplaced.
    pub desired: u64,
    pub ready: u64,
    /// Perhaps running where Skerry cannot see at present.
    pub unknown: u64,
    pub unplaced: u64,
}

impl std::ops::AddAssign for Replicas {
    fn add_assign(&mut self, other: Self) {
        self.desired += other.desired;
        self.ready += other.ready;
        self.unknown += other.unknown;
        self.unplaced += other.unplaced;
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub application: AppId,
    pub uid: String,
    pub generation: Generation,
    pub revision: RevisionNumber,
    pub decision: DecisionNumber,
    pub health: Health,
    pub replicas: Replicas,
    pub objects: Vec<ObjectStatus>,
    pub clusters: BTreeMap<ClusterName, ClusterStatus>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub budgets: Vec<BudgetStatus>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub rollout: Option<RolloutStatus>,
    /// The last run of each hook that is a Job or a Pod, by cluster.
    #[serde(default, skip_serializing_if = "is_default")]
    pub hooks: Vec<Run>,
    /// What the user may want to do, although nothing is wrong.
    #[serde(default, skip_serializing_if = "is_default")]
    pub advice: String,
    /// Carried over from one status to the next.
    #[serde(default, skip_serializing_if = "is_default")]
    pub track_record: TrackRecord,
    /// When any of the above last changed.
    pub update_time: Timestamp,
    /// Everything here that is not unknown was still true at this time. It is filled in on reading.
    #[serde(skip)]
    pub observe_time: Timestamp,
}

/// One object, over all clusters.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ObjectStatus {
    pub key: ObjectKey,
    pub health: Health,
    pub replicas: Option<Replicas>,
    /// The members' `status`, merged, for kinds that have a way to merge it.
    pub merged: Option<Value>,
    /// In a very large status, only some: those in trouble come first.
    #[serde(default)]
    pub copies: Vec<CopyStatus>,
    /// How many clusters hold the object, and how many of those cannot be seen.
    #[serde(default)]
    pub clusters: u32,
    #[serde(default)]
    pub unknown_clusters: u32,
    /// It has a count, or runs pods.
    #[serde(default, skip_serializing_if = "is_default")]
    pub workload: bool,
}

/// One object in one cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CopyStatus {
    pub cluster: ClusterName,
    pub health: Health,
    /// The assigned revision, once the member is seen to hold it.
    pub revision: Option<RevisionNumber>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub replicas: Option<Replicas>,
    /// As the member reports it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub status: Json,
    #[serde(default, skip_serializing_if = "is_default")]
    pub drift: Option<Drift>,
}

/// A PodDisruptionBudget that holds for the fleet.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BudgetStatus {
    pub key: ObjectKey,
    pub allowance: u64,
    pub holders: BTreeMap<ClusterName, BudgetHolder>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BudgetHolder {
    pub share: u64,
    pub held: u64,
    /// `None` if it cannot be seen.
    pub healthy: Option<u32>,
    pub draining: bool,
}

/// One cluster, over all objects.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ClusterStatus {
    pub health: Health,
    pub revision: Option<RevisionNumber>,
    pub replicas: Replicas,
    /// When the cluster was last seen, if it is not seen now.
    pub last_seen: Option<Timestamp>,
    /// The reconciler has confirmed that it writes nothing here.
    #[serde(skip_serializing_if = "is_default")]
    pub paused: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub operation: Option<OperationAction>,
    pub progress: Progress,
}

/// How far a cluster has come with its assignment: all that the planner needs to take the next step.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    /// The assignment that this describes.
    pub serial: Serial,
    /// It was applied and pruned in full.
    pub executed: bool,
    /// Everything was applied, and all that is left to do is to wait for removals.
    #[serde(skip_serializing_if = "is_default")]
    pub removals_pending: Option<PendingRemovals>,
    /// The member refused something, or something there is in the way.
    #[serde(skip_serializing_if = "is_default")]
    pub refused: bool,
    /// Every object in it is healthy, and no install, upgrade or rollback is under way.
    pub healthy: bool,
    /// All that an operation has applied so far is healthy, or has no health to wait for.
    #[serde(skip_serializing_if = "is_default")]
    pub wave_healthy: bool,
    /// One of its objects that is only `Applied`.
    #[serde(skip_serializing_if = "is_default")]
    pub unproven: Option<ObjectKey>,
    #[serde(skip_serializing_if = "is_default")]
    pub runs: Vec<RunReport>,
    /// Ready replicas of each workload that is seen as assigned. No entry means not known.
    pub ready: SmallMap<ObjectKey, u32>,
    /// The count that each autoscaled workload has been given in the member.
    #[serde(skip_serializing_if = "is_default")]
    pub counts: BTreeMap<ObjectKey, u32>,
    /// For each lent budget that can be seen.
    #[serde(skip_serializing_if = "is_default")]
    pub budgets: BTreeMap<ObjectKey, PdbStatus>,
    /// The worst of its objects, if that is `Degraded` or `Failed`.
    #[serde(rename = "trouble", skip_serializing_if = "is_default")]
    pub worst_health: Option<Health>,
    pub seen: bool,
    /// As in the reconciler's outcome.
    #[serde(rename = "stranger", skip_serializing_if = "is_default")]
    pub unknown_serial: Option<Serial>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PendingRemovals {
    /// Some object has been deleted and has not gone yet, so those after it wait.
    Terminating,
    /// All have gone but those that are still needed.
    InUse,
}

impl Progress {
    /// Whether every object was applied, whatever has become of those to remove.
    pub fn is_applied(&self) -> bool {
        self.executed || self.removals_pending.is_some()
    }
}

impl Status {
    /// For objects that bear the marker of an application that the database does not have. Its uid is empty.
    pub fn for_unknown_application(
        application: AppId,
        clusters: impl IntoIterator<Item = ClusterName>,
        now: Timestamp,
    ) -> Self {
        let advice = "it runs, but the database does not know it; was that restored? Apply its manifests with --adopt";
        let health = Health::new(State::Degraded, advice);
        let cluster = |name| {
            (
                name,
                ClusterStatus {
                    health: health.clone(),
                    ..ClusterStatus::default()
                },
            )
        };
        let clusters = clusters.into_iter().map(cluster).collect();
        Self {
            clusters,
            update_time: now,
            ..Self::without_objects(application, health.clone())
        }
    }

    /// For an application of which nothing can be said but its health.
    pub fn without_objects(application: AppId, health: Health) -> Self {
        Self {
            application,
            uid: String::new(),
            generation: Generation::default(),
            revision: RevisionNumber::default(),
            decision: DecisionNumber::default(),
            health,
            replicas: Replicas::default(),
            objects: Vec::new(),
            clusters: BTreeMap::new(),
            budgets: Vec::new(),
            rollout: None,
            hooks: Vec::new(),
            advice: String::new(),
            track_record: TrackRecord::default(),
            update_time: Timestamp::default(),
            observe_time: Timestamp::default(),
        }
    }

    /// How old an observation may be and still count.
    pub const FRESH_FOR: SignedDuration = SignedDuration::from_secs(30);

    /// Turns everything into "unknown", for when nobody has kept the stored status current.
    pub fn expire(&mut self) {
        let unknown = Health::new(
            State::Unknown,
            format!("not checked since {:.0}", self.observe_time),
        );
        let forget = |replicas: &mut Replicas| {
            let unknown =
                (replicas.desired - replicas.unplaced).max(replicas.ready + replicas.unknown);
            *replicas = Replicas {
                ready: 0,
                unknown,
                ..*replicas
            };
        };
        self.health = unknown.clone();
        forget(&mut self.replicas);
        for object in &mut self.objects {
            (object.health, object.merged) = (unknown.clone(), None);
            object.replicas.iter_mut().for_each(forget);
            object.unknown_clusters = object.clusters;
            for copy in &mut object.copies {
                (copy.health, copy.revision, copy.status) =
                    (unknown.clone(), None, Json::default());
                copy.replicas.iter_mut().for_each(forget);
            }
        }
        self.budgets
            .iter_mut()
            .flat_map(|budget| budget.holders.values_mut())
            .for_each(|it| it.healthy = None);
        for cluster in self.clusters.values_mut() {
            cluster.health = unknown.clone();
            cluster.last_seen.get_or_insert(self.observe_time);
            let Progress {
                serial, executed, ..
            } = cluster.progress;
            cluster.progress = Progress {
                serial,
                executed,
                ..Progress::default()
            };
            forget(&mut cluster.replicas);
        }
    }
}
