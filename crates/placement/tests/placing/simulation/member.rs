//! A simulated cluster, with the parts of Skerry that talk to it: its reconciler lane and its watch.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use serde_json::json;
use skerry_model::{
    ObjectKey,
    assignment::{Assignment, DesiredState},
    marker::Marker,
    observation::{ObservedObject, WatchSync},
    outcome::SyncResult,
};

#[derive(Clone, Copy)]
pub struct Pod {
    revision: i64,
    ready_at: i64,
}

/// One application in one cluster: a Deployment that surges, and a PodDisruptionBudget.
#[derive(Default)]
pub struct Copy {
    pub applied: Assignment,
    markers: BTreeMap<ObjectKey, Marker>,
    pods: Vec<Pod>,
    /// The revision at which it was last healthy, and when.
    pub healthy: (i64, i64),
    pub outcome: SyncResult,
}

#[derive(Default)]
pub struct Member {
    /// By application.
    pub copies: Vec<Copy>,
    pub cut_until: i64,
    /// Its watch delivers nothing new.
    pub lag_until: i64,
    /// How long a pod takes to start.
    pub startup: i64,
    /// When it last began or ceased to answer.
    pub answers: (bool, i64),
    pub seen: (WatchSync, BTreeMap<ObjectKey, Arc<ObservedObject>>),
}

impl Copy {
    pub fn revision(&self) -> i64 {
        self.applied.revision.map_or(0, |revision| revision.0)
    }

    pub fn count(&self) -> usize {
        self.applied
            .workloads
            .values()
            .map(|count| count.assigned as usize)
            .sum()
    }

    pub fn ready(&self, now: i64) -> usize {
        self.pods.iter().filter(|pod| pod.ready_at <= now).count()
    }

    fn updated(&self) -> impl Iterator<Item = &Pod> {
        self.pods
            .iter()
            .filter(|pod| pod.revision == self.revision())
    }

    pub fn is_updating(&self, now: i64) -> bool {
        self.updated().filter(|pod| pod.ready_at <= now).count() < self.count()
    }

    /// Says whether anything but a budget's share was written.
    pub fn execute(&mut self, orders: &DesiredState, assignment: &Assignment) -> bool {
        let (before, mut wrote) = (std::mem::take(&mut self.markers), false);
        for entry in orders.assignments.objects(assignment) {
            let (key, content) = (&entry.object.key, assignment.content_marker(entry));
            let held = before
                .get(key)
                .filter(|marker| marker.content == content)
                .cloned();
            wrote |= held.is_none() && key.kind() == "Deployment";
            let written = Marker {
                application: orders.application.clone(),
                serial: assignment.serial_for(key),
                content,
            };
            self.markers.insert(key.clone(), held.unwrap_or(written));
        }
        let written = self
            .markers
            .iter()
            .filter(|(_, it)| it.serial == assignment.serial)
            .map(|(key, _)| key.clone());
        self.outcome = SyncResult {
            serial: assignment.serial,
            written: written.collect(),
            ..SyncResult::default()
        };
        self.applied = assignment.clone();
        wrote
    }

    /// What the Deployment's controller does. Pods of a bad revision never become ready.
    pub fn converge(&mut self, now: i64, startup: i64, is_bad: impl Fn(i64) -> bool) {
        let (revision, count) = (self.revision(), self.count());
        self.pods.sort_by_key(|pod| pod.ready_at);
        let (mut new, mut old): (Vec<Pod>, Vec<Pod>) =
            self.pods.iter().partition(|pod| pod.revision == revision);
        new.resize(
            count,
            Pod {
                revision,
                ready_at: if is_bad(revision) {
                    i64::MAX
                } else {
                    now + startup
                },
            },
        );
        old.truncate(new.iter().filter(|pod| pod.ready_at > now).count());
        self.pods = [new, old].concat();
        if !self.is_updating(now) {
            self.healthy = (revision, now);
        }
    }

    fn share(&self) -> u64 {
        self.applied
            .divided_fields
            .values()
            .map(|numbers| numbers.spec["maxUnavailable"])
            .sum()
    }

    /// As the eviction API decides. The pod starts again in its place.
    pub fn evict(&mut self, now: i64, startup: i64) -> bool {
        let is_allowed = self.ready(now) as u64 + self.share() > self.count() as u64;
        let pod = self
            .pods
            .iter_mut()
            .find(|pod| pod.ready_at <= now)
            .filter(|_| is_allowed);
        pod.map(|pod| pod.ready_at = now + startup).is_some()
    }

    fn observe(&self, key: &ObjectKey, now: i64) -> serde_json::Value {
        let (count, ready) = (self.count(), self.ready(now));
        let (spec, mut status) = match key.kind() {
            "Deployment" => (
                json!({"replicas": count}),
                json!({"replicas": self.pods.len(), "updatedReplicas": self.updated().count(), "availableReplicas": ready}),
            ),
            _ => (
                json!({"maxUnavailable": self.share()}),
                json!({"currentHealthy": ready, "expectedPods": count, "desiredHealthy": (count as u64).saturating_sub(self.share())}),
            ),
        };
        status["observedGeneration"] = 1.into();
        json!({"metadata": {"generation": 1}, "spec": spec, "status": status})
    }
}

impl Member {
    pub fn watch(&mut self, now: i64) {
        let copies = self.copies.iter().flat_map(|copy| {
            copy.markers
                .iter()
                .map(move |(key, marker)| (copy, key, marker))
        });
        let objects = copies.map(|(copy, key, marker)| {
            let observed = ObservedObject {
                marker: marker.clone(),
                object: (&copy.observe(key, now)).into(),
                managed_fields_hash: 0,
                pod_problem: String::new(),
                unreadable: None,
            };
            (key.clone(), Arc::new(observed))
        });
        let kinds = ["apps/Deployment", "policy/PodDisruptionBudget"]
            .map(String::from)
            .into();
        self.seen = (
            WatchSync {
                time: Timestamp::from_second(now).unwrap(),
                kinds,
            },
            objects.collect(),
        );
    }
}
