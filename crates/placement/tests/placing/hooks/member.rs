//! A simulated member, with a reconciler that remembers nothing from one execution to the next.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde_json::json;
use skerry_model::{
    ObjectKey,
    application::RevisionObject,
    assignment::{Assignment, DesiredState},
    marker::Marker,
    observation::{ObservedObject, WatchSync},
    outcome::{Problem, ProblemKind, SyncResult},
    run::RunState,
};

/// How many seconds a Job takes.
const RUN_TIME: i64 = 3;

pub struct Object {
    pub marker: Marker,
    pub replicas: Option<u32>,
    /// It has lost its markers, and is no longer the application's.
    pub is_released: bool,
    made_at: i64,
    fails: bool,
}

#[derive(Default)]
pub struct Member {
    pub objects: BTreeMap<ObjectKey, Object>,
    pub is_cut_off: bool,
    pub sight: WatchSync,
    pub seen: BTreeMap<ObjectKey, Arc<ObservedObject>>,
    pub outcome: SyncResult,
}

impl Object {
    pub fn state(&self, now: i64) -> RunState {
        match (now >= self.made_at + RUN_TIME, self.fails) {
            (false, _) => RunState::Running,
            (true, false) => RunState::Succeeded,
            (true, true) => RunState::Failed,
        }
    }
}

/// The objects and hooks that an assignment has the reconciler write.
fn writes<'a>(orders: &'a DesiredState, assignment: &'a Assignment) -> Vec<&'a RevisionObject> {
    let mut writes = Vec::new();
    for entry in orders.assignments.objects(assignment) {
        if !assignment.started.contains(&entry.object.key)
            && !assignment.leaves_alone(&entry.object.key)
        {
            writes.push(entry);
        }
    }
    if let Some(step) = assignment
        .operation
        .as_ref()
        .and_then(|operation| operation.hooks())
    {
        for key in &step.hooks {
            let run = assignment
                .runs
                .iter()
                .find(|run| run.key == *key && run.event == Some(step.event));
            if run.is_none_or(|run| run.state == RunState::Pending) {
                writes.push(orders.assignments.hook(assignment, key).unwrap());
            }
        }
    }
    writes
}

fn deletions(assignment: &Assignment) -> Vec<&ObjectKey> {
    let operation = assignment.operation.as_deref();
    let mut deletions = Vec::from_iter(operation.iter().flat_map(|operation| operation.cleanup()));
    if operation.is_none_or(|operation| operation.prunes) {
        deletions.extend(assignment.prune.iter().map(|object| &object.key));
    }
    deletions
}

impl Member {
    fn block(&mut self, key: &ObjectKey) {
        self.outcome.problems.push(Problem {
            object: key.clone(),
            kind: ProblemKind::Blocked,
            message: "held".into(),
        });
    }

    /// Returns what it did: "+name" for a write and "-name" for a deletion. The Jobs named in `failing` fail.
    pub fn execute(
        &mut self,
        orders: &DesiredState,
        assignment: &Assignment,
        failing: &BTreeSet<String>,
        now: i64,
    ) -> Vec<String> {
        self.outcome = SyncResult {
            serial: assignment.serial,
            ..SyncResult::default()
        };
        let writes = writes(orders, assignment);
        let deletions = deletions(assignment);
        let is_stranger = |object: &Object| {
            !orders
                .assignments
                .serial_history
                .knows(object.marker.serial)
        };
        for key in writes
            .iter()
            .map(|entry| &entry.object.key)
            .chain(deletions.iter().copied())
        {
            let found = self
                .objects
                .get(key)
                .filter(|object| !object.is_released && is_stranger(object));
            if let Some(object) = found.filter(|_| !assignment.sync_options.adopt) {
                self.outcome.unknown_serial = Some(object.marker.serial);
                self.block(key);
                return Vec::new();
            }
        }

        let paused = assignment.sync_options.paused;
        let mut log = Vec::new();
        // Every Job has a TTL of 0, so it goes as soon as its outcome is stored.
        for run in assignment
            .runs
            .iter()
            .filter(|run| run.state.has_ended() && !paused)
        {
            self.objects
                .retain(|key, object| *key != run.key || object.marker.content != run.content);
        }
        for entry in writes {
            let key = &entry.object.key;
            let content = assignment.content_marker(entry);
            let marker = Marker {
                application: orders.application.clone(),
                serial: assignment.serial,
                content,
            };
            match self
                .objects
                .get_mut(key)
                .filter(|object| object.marker.content == marker.content)
            {
                Some(object) if !is_stranger(object) && !object.is_released => {}
                _ if paused => self.block(key),
                Some(object) => {
                    object.marker = marker;
                    object.is_released = false;
                }
                None => {
                    let replicas = assignment.managed_replicas(key);
                    let fails = failing.contains(key.name());
                    self.objects.insert(
                        key.clone(),
                        Object {
                            marker,
                            replicas,
                            is_released: false,
                            made_at: now,
                            fails,
                        },
                    );
                    log.push(format!("+{}", key.name()));
                }
            }
        }
        for key in deletions {
            if paused && self.objects.contains_key(key) {
                self.block(key);
            } else if self.objects.remove(key).is_some() {
                log.push(format!("-{}", key.name()));
            }
        }
        if !paused
            && assignment
                .operation
                .as_ref()
                .is_none_or(|operation| operation.prunes)
        {
            for released in &assignment.release {
                self.objects
                    .entry(released.key.clone())
                    .and_modify(|object| object.is_released = true);
            }
        }

        for run in assignment.runs.iter().filter(|run| !run.state.has_ended()) {
            match self
                .objects
                .get(&run.key)
                .filter(|object| object.marker.content == run.content)
            {
                Some(object) => self
                    .outcome
                    .runs
                    .push(run.report(object.state(now), "it broke".into())),
                None if run.state == RunState::Running => self
                    .outcome
                    .runs
                    .push(run.report(RunState::Unknown, String::new())),
                None => {}
            }
        }
        log
    }

    /// A Deployment is ready at once, unless it fails.
    pub fn watch(&mut self, now: i64) {
        self.sight.time = jiff::Timestamp::from_second(now).unwrap();
        self.sight.kinds = [
            "/ConfigMap",
            "batch/Job",
            "apps/Deployment",
            "apps/StatefulSet",
            "example.com/Note",
        ]
        .map(String::from)
        .into();
        self.seen.clear();
        for (key, object) in &self.objects {
            let count = object.replicas;
            let ready = if object.fails { Some(0) } else { count };
            let status = json!({
                "observedGeneration": 1, "replicas": count, "updatedReplicas": count,
                "availableReplicas": ready, "readyReplicas": ready,
            });
            let live = json!({"metadata": {"generation": 1}, "spec": {"replicas": count}, "status": status});
            let observed = ObservedObject {
                marker: object.marker.clone(),
                object: (&live).into(),
                managed_fields_hash: 0,
                pod_problem: String::new(),
                unreadable: None,
            };
            self.seen.insert(key.clone(), Arc::new(observed));
        }
    }
}
