//! Simulates what three members report of one Deployment, for the tests of the roll-up to change.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use serde_json::json;
use skerry_model::{
    ClusterName, Digest, ObjectKey, ObjectRef, RevisionNumber, Serial,
    observed::{
        observation::{ObservedObject, WatchSync},
        status::{State, Status},
        sync_result::SyncResult,
    },
    plan::{
        assignment::{Assignment, ReplicaCount},
        marker::{ContentMarker, Marker},
        placement::{Assignments, DesiredState},
    },
    spec::revision::{Revision, RevisionObject},
};

use crate::status::rollup::{ClusterObservation, roll_up};

/// Three simulated members that each run three ready replicas.
pub struct Fleet {
    pub desired: DesiredState,
    pub members: BTreeMap<ClusterName, MemberReports>,
}

/// What the cluster-watcher and the reconciler report of one member.
#[derive(Clone)]
pub struct MemberReports {
    pub watch_sync: WatchSync,
    pub objects: BTreeMap<ObjectKey, Arc<ObservedObject>>,
    pub outcome: SyncResult,
    pub is_unreachable: bool,
    pub is_diverted: bool,
}

pub fn web() -> ObjectKey {
    ObjectKey::new("apps", "Deployment", "default", "web")
}

impl Fleet {
    pub fn new() -> Self {
        let serial = Serial(5);
        let number = RevisionNumber(2);
        let digest = Digest("new".into());
        let names = ["a", "b", "c"].map(|name| name.parse::<ClusterName>().unwrap());
        let workloads = [(
            web(),
            ReplicaCount {
                assigned: 3,
                target: 3,
            },
        )]
        .into_iter()
        .collect();
        let assignment = Assignment {
            serial,
            revision: Some(number),
            workloads,
            ..Assignment::default()
        };
        let objects = [RevisionObject::new(
            ObjectRef {
                key: web(),
                version: "v1".into(),
            },
            digest.clone(),
        )]
        .into();
        let clusters = names.clone().map(|name| (name, assignment.clone())).into();
        let desired = DesiredState {
            application: "default/web".parse().unwrap(),
            uid: String::new(),
            generation: Default::default(),
            revision: number,
            decision: Default::default(),
            deleting: false,
            shortfalls: Vec::new(),
            advice: String::new(),
            rejected: false,
            trace: Default::default(),
            unplaced: BTreeMap::new(),
            routes: Default::default(),
            lost: Default::default(),
            assignments: Assignments {
                serial,
                revisions: vec![Revision {
                    number,
                    objects,
                    ..Revision::default()
                }],
                clusters,
                ..Assignments::default()
            },
            rules: BTreeMap::new(),
        };
        let status = json!({
            "observedGeneration": 7,
            "replicas": 3,
            "updatedReplicas": 3,
            "availableReplicas": 3,
        });
        let observed = ObservedObject {
            marker: Marker {
                application: desired.application.clone(),
                serial,
                content: ContentMarker::new(&digest, Some(3), None),
            },
            managed_fields_hash: 0,
            pod_problem: String::new(),
            unreadable: None,
            object:
                (&json!({"metadata": {"generation": 7}, "spec": {"replicas": 3}, "status": status}))
                    .into(),
        };
        let reports = || MemberReports {
            watch_sync: WatchSync {
                time: Timestamp::default(),
                kinds: ["apps/Deployment".into()].into(),
            },
            objects: [(web(), Arc::new(observed.clone()))].into(),
            outcome: SyncResult {
                serial,
                written: [(web(), serial)].into_iter().collect(),
                ..SyncResult::default()
            },
            is_unreachable: false,
            is_diverted: false,
        };
        Self {
            desired,
            members: names.map(|name| (name, reports())).into(),
        }
    }

    /// The reports of the last member, which is `c` unless a test adds more.
    pub fn last_member(&mut self) -> &mut MemberReports {
        self.members.values_mut().last().unwrap()
    }

    pub fn last_assignment(&mut self) -> &mut Assignment {
        let assignments = &mut self.desired.assignments.clusters;
        assignments.values_mut().last().unwrap()
    }

    pub fn last_copy(&mut self) -> &mut ObservedObject {
        Arc::make_mut(self.last_member().objects.get_mut(&web()).unwrap())
    }

    pub fn status(&self) -> Status {
        self.status_after(None)
    }

    pub fn status_after(&self, previous: Option<&Status>) -> Status {
        let observation_of = |name: &ClusterName| {
            let MemberReports {
                watch_sync,
                objects,
                outcome,
                is_unreachable,
                is_diverted,
            } = &self.members[name];
            let is_fresh =
                Timestamp::default().duration_since(watch_sync.time) <= WatchSync::TRUSTED_FOR;
            ClusterObservation {
                observed: Some((watch_sync, objects)),
                is_fresh,
                outcome: Some(outcome),
                not_ready_reason: is_unreachable.then_some("no answer"),
                is_diverted: *is_diverted,
            }
        };
        roll_up(
            &self.desired,
            observation_of,
            previous,
            Timestamp::default(),
        )
    }

    /// The application's state, its ready replicas and its unknown replicas.
    pub fn summary(&self) -> (State, u64, u64) {
        let status = self.status();
        (
            status.health.state,
            status.replicas.ready,
            status.replicas.unknown,
        )
    }

    /// The ready replicas in the last member that the planner may rely on.
    pub fn last_proven_ready(&self) -> Option<u32> {
        let (_, cluster) = self.status().clusters.pop_last()?;
        cluster.progress.ready.get(&web()).copied()
    }

    /// Gives every cluster one more object, which it is seen to hold like this.
    pub fn add(&mut self, entry: RevisionObject, live: serde_json::Value) {
        let key = entry.object.key.clone();
        for (name, reports) in &mut self.members {
            let assignment = &self.desired.assignments.clusters[name];
            let application = self.desired.application.clone();
            let marker = Marker {
                application,
                serial: assignment.serial,
                content: assignment.content_marker(&entry),
            };
            let observed = ObservedObject {
                marker,
                managed_fields_hash: 0,
                pod_problem: String::new(),
                unreadable: None,
                object: (&live).into(),
            };
            reports.objects.insert(key.clone(), Arc::new(observed));
            reports.watch_sync.kinds.insert(key.group_and_kind().into());
        }
        let revision = &mut self.desired.assignments.revisions[0];
        revision.objects = revision.objects.iter().cloned().chain([entry]).collect();
    }
}
