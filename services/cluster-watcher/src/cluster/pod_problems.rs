//! Records why pods in one member cluster are not running, indexed by the workloads that own them.
//!
//! The watch on pods writes here. It is part of the inventory, the objects that scheduling depends
//! on. The watcher of Skerry's objects reads, and publishes each problem with its workload.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use parking_lot::Mutex;
use serde_json::Value;
use skerry_kinds::health::pods;
use skerry_model::ObjectKey;
use tokio::sync::Notify;

/// Why one pod is not running.
pub(super) struct PodProblem {
    message: String,
    /// The pod itself, followed by the workloads that it may belong to.
    owners: Vec<ObjectKey>,
}

impl PodProblem {
    /// Returns `None` if nothing is wrong with the pod.
    pub fn of(pod: &Value) -> Option<Self> {
        Some(Self {
            message: pods::problem(pod)?,
            owners: pods::owners(pod),
        })
    }
}

/// The problems of all pods in one cluster. Clones share them.
#[derive(Clone, Default)]
pub(super) struct PodProblems(Arc<Shared>);

/// The index, and the means to wake its reader.
#[derive(Default)]
struct Shared {
    index: Mutex<Index>,
    on_change: Notify,
}

/// The problems, by pod and by owner. A pod is named by its key in the inventory.
#[derive(Default)]
struct Index {
    owners_by_pod: BTreeMap<String, Vec<ObjectKey>>,
    messages_by_owner_and_pod: BTreeMap<(ObjectKey, String), String>,
    /// The owners whose problems may have changed since the reader last asked.
    changed_owners: BTreeSet<ObjectKey>,
}

impl PodProblems {
    /// Replaces the problem of the pod with this inventory key. `None` removes it.
    pub fn set(&self, pod: &str, problem: Option<PodProblem>) {
        let mut index = self.0.index.lock();
        index.remove(pod);
        if let Some(problem) = problem {
            index.insert(pod, problem);
        }
        if !index.changed_owners.is_empty() {
            self.0.on_change.notify_one();
        }
    }

    pub fn clear(&self) {
        let pods: Vec<String> = self.0.index.lock().owners_by_pod.keys().cloned().collect();
        for pod in &pods {
            self.set(pod, None);
        }
    }

    /// The problem of the first of the owner's pods that has one, or an empty string.
    pub fn of(&self, owner: &ObjectKey) -> String {
        let index = self.0.index.lock();
        let start = (owner.clone(), String::new());
        match index.messages_by_owner_and_pod.range(start..).next() {
            Some(((found, _), message)) if found == owner => message.clone(),
            _ => String::new(),
        }
    }

    /// Waits for a change, and returns the owners that it affects. Cancelling this loses nothing.
    pub async fn changed(&self) -> BTreeSet<ObjectKey> {
        self.0.on_change.notified().await;
        std::mem::take(&mut self.0.index.lock().changed_owners)
    }
}

impl Index {
    fn remove(&mut self, pod: &str) {
        for owner in self.owners_by_pod.remove(pod).unwrap_or_default() {
            self.messages_by_owner_and_pod
                .remove(&(owner.clone(), pod.into()));
            self.changed_owners.insert(owner);
        }
    }

    fn insert(&mut self, pod: &str, problem: PodProblem) {
        for owner in &problem.owners {
            self.messages_by_owner_and_pod
                .insert((owner.clone(), pod.into()), problem.message.clone());
            self.changed_owners.insert(owner.clone());
        }
        if !problem.owners.is_empty() {
            self.owners_by_pod.insert(pod.into(), problem.owners);
        }
    }
}
