//! Keeps why pods in one member are not running, by the workloads that they belong to.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use parking_lot::Mutex;
use serde_json::Value;
use skerry_kinds::pods;
use skerry_model::ObjectKey;
use tokio::sync::Notify;

/// A pod's trouble, and its owners. The first of those is the pod itself.
pub(crate) type PodProblem = (String, Vec<ObjectKey>);

/// The watch on pods writes here, and the watch on Skerry's objects reads.
#[derive(Clone, Default)]
pub(crate) struct PodProblems(Arc<(Mutex<State>, Notify)>);

#[derive(Default)]
struct State {
    /// By the key of the pod's fact.
    owners: BTreeMap<String, Vec<ObjectKey>>,
    by_owner: BTreeMap<(ObjectKey, String), String>,
    changed: BTreeSet<ObjectKey>,
}

pub(crate) fn read(pod: &Value) -> Option<PodProblem> {
    pods::problem(pod).map(|trouble| (trouble, pods::owners(pod)))
}

impl PodProblems {
    pub fn set(&self, pod: &str, trouble: Option<PodProblem>) {
        let (mut state, (message, owners)) = (self.0.0.lock(), trouble.unwrap_or_default());
        for owner in state.owners.remove(pod).unwrap_or_default() {
            state.by_owner.remove(&(owner.clone(), pod.into()));
            state.changed.insert(owner);
        }
        state.by_owner.extend(
            owners
                .iter()
                .map(|owner| ((owner.clone(), pod.into()), message.clone())),
        );
        state.changed.extend(owners.iter().cloned());
        state
            .owners
            .extend((!owners.is_empty()).then(|| (pod.into(), owners)));
        if !state.changed.is_empty() {
            self.0.1.notify_one();
        }
    }

    pub fn clear(&self) {
        let pods = Vec::from_iter(self.0.0.lock().owners.keys().cloned());
        pods.iter().for_each(|pod| self.set(pod, None));
    }

    /// The trouble of one of its pods. Empty if none has any.
    pub fn of(&self, owner: &ObjectKey) -> String {
        let state = self.0.0.lock();
        let first = state
            .by_owner
            .range((owner.clone(), String::new())..)
            .next();
        first
            .filter(|((found, _), _)| found == owner)
            .map(|(_, message)| message.clone())
            .unwrap_or_default()
    }

    /// Cancelling this loses nothing.
    pub async fn changed(&self) -> BTreeSet<ObjectKey> {
        self.0.1.notified().await;
        std::mem::take(&mut self.0.0.lock().changed)
    }
}
