//! How applications share room beyond first come, first served: by preemption, and by room that is
//! kept for failover.
//!
//! A *reservation* lists the replicas that one application has been given in one cluster. In a
//! preemption, a *victim* gives some of those up to a *winner*. *Standby* room is what an
//! application would need in a cluster after a failure elsewhere.

use std::{collections::BTreeMap, fmt};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::workload::Reservation;
use crate::{
    AppId, ClusterName, ObjectKey, is_default, kubernetes::duration::Duration,
    spec::cluster::Cluster,
};

/// The terms on which one workload of a reservation holds its room.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Sharing {
    /// How many of its replicas may be preempted.
    #[serde(skip_serializing_if = "is_default")]
    pub preemptible: u32,
    /// Its pods beyond the reserved count have been preempted, so their room is another's already.
    #[serde(skip_serializing_if = "is_default")]
    pub is_preempted: bool,
    /// Its application keeps room for failover. Its pods that have yet to start may be those of a
    /// failover, so they stay as safe from other pods as standby room is.
    #[serde(skip_serializing_if = "is_default")]
    pub is_protected: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub standby: Vec<Standby>,
}

/// How many replicas in all a workload would run in a cluster after one failure.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Standby {
    pub failure: Failure,
    pub replicas: u32,
}

/// The loss of one cluster, or of a whole region.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Failure {
    /// It is empty for a cluster that has no region.
    pub region: String,
    /// `None` stands for every cluster in the region.
    pub cluster: Option<ClusterName>,
}

/// What an application keeps for one failure.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Reserve {
    pub failure: Failure,
    /// Whether every replica would find a place.
    pub is_held: bool,
    /// By workload, its whole count in each cluster where that would rise.
    pub replicas: BTreeMap<ObjectKey, BTreeMap<ClusterName, u32>>,
}

/// The replicas of one workload that are taken from one cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Victim {
    pub application: AppId,
    pub workload: ObjectKey,
    /// How many it keeps there.
    pub kept: u32,
    /// How many it gives up.
    pub taken: u32,
}

/// One workload's loss of room to another application.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Preemption {
    pub winner: AppId,
    pub cluster: ClusterName,
    pub victim: Victim,
}

/// What a victim's target remembers of the last preemption in one cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Preempted {
    pub winner: AppId,
    pub time: Timestamp,
    /// How many replicas still have their room there. Any beyond these run in the winner's.
    pub kept: u32,
}

/// Which of the room that others hold an application may count on. By default it is none.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Access {
    /// It may use all standby room, since it would be preempted in a failover.
    pub borrows_standby: bool,
    /// The failures that it is escaping. If there are any, it may use the room that is kept for
    /// other failures.
    pub failures: Vec<Failure>,
    pub purpose: Purpose,
    /// It supposes that every preemptible replica has gone.
    pub preempts_all: bool,
    /// It supposes that these have gone.
    pub victims: Vec<Victim>,
}

/// What an application wants room for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Purpose {
    /// Pods that have no more right to room than any others.
    #[default]
    Ordinary,
    /// The pods of a failover that it has kept room for.
    ReservedFailover,
    /// Its standby replicas, for a failure that has not happened.
    Standby,
}

impl Access {
    /// Asks for standby room for one failure or, given `None`, for all failures at once.
    pub fn for_standby(failure: Option<&Failure>) -> Self {
        Self {
            purpose: Purpose::Standby,
            failures: failure.into_iter().cloned().collect(),
            // In a failover, preemptible replicas give the room back.
            preempts_all: true,
            ..Self::default()
        }
    }

    /// Whether its new pods must fit even if those of others come first, and land badly.
    pub fn is_protected(&self) -> bool {
        self.purpose != Purpose::Ordinary
    }

    /// Whether it asks for standby room that would do even if every failure happened at once.
    pub fn is_standby_for_all_failures(&self) -> bool {
        self.purpose == Purpose::Standby && self.failures.is_empty()
    }
}

impl Failure {
    pub fn of_cluster(cluster: &Cluster) -> Self {
        Self {
            region: cluster.spec.region.clone(),
            cluster: Some(cluster.name.clone()),
        }
    }

    /// A cluster that has no region fails by itself.
    pub fn of_region(cluster: &Cluster) -> Self {
        let mut failure = Self::of_cluster(cluster);
        if !failure.region.is_empty() {
            failure.cluster = None;
        }
        failure
    }

    pub fn includes(&self, cluster: &Cluster) -> bool {
        match &self.cluster {
            Some(name) => *name == cluster.name,
            None => self.region == cluster.spec.region,
        }
    }

    /// Whether one of the two failures is part of the other, so that they cannot share room.
    pub fn overlaps(&self, other: &Self) -> bool {
        match (&self.cluster, &other.cluster) {
            (Some(own), Some(others)) => own == others,
            _ => self.region == other.region,
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.cluster {
            Some(name) => write!(f, "cluster {name}"),
            None => write!(f, "region {}", self.region),
        }
    }
}

impl Victim {
    /// Lowers the victim's reservation. Returns false, and changes nothing, if that no longer has so
    /// many preemptible replicas.
    pub fn take_from(&self, reservation: &mut Reservation) -> bool {
        let mut workloads = reservation.iter_mut();
        let Some(workload) = workloads.find(|workload| workload.key == self.workload) else {
            return false;
        };
        let taken = workload.replicas.saturating_sub(self.kept);
        if taken > workload.sharing.preemptible {
            return false;
        }
        workload.replicas -= taken;
        workload.sharing.preemptible -= taken;
        workload.sharing.is_preempted = true;
        true
    }
}

impl Preempted {
    /// For this long the cluster offers the victim no more than it kept, whatever its ledger says.
    pub const SETTLING: Duration = Duration::seconds(5);
    /// How long preempted replicas that no budget covers may wait for their replacements.
    pub const GRACE: Duration = Duration::seconds(5 * 60);
    /// How long the record is kept once every replica has a place again.
    pub const LIFETIME: Duration = Duration::seconds(30 * 60);
}
