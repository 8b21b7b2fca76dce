//! Simulates one member for the tests of hooks, together with a reconciler that remembers nothing
//! from one sync to the next. Times are Unix seconds.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde_json::json;
use skerry_model::{
    ObjectKey,
    observed::{
        observation::{ObservedObject, WatchSync},
        sync_result::{Problem, ProblemKind, SyncResult},
    },
    plan::{assignment::Assignment, marker::Marker, placement::DesiredState, run::RunState},
    spec::revision::RevisionObject,
};

/// How long a Job runs.
const JOB_SECONDS: i64 = 3;

const WATCHED_KINDS: [&str; 5] = [
    "/ConfigMap",
    "batch/Job",
    "apps/Deployment",
    "apps/StatefulSet",
    "example.com/Note",
];

/// An object that Skerry has created in the member.
pub struct MemberObject {
    /// Says which assignment wrote the object, and with what content.
    pub marker: Marker,
    pub replicas: Option<u32>,
    /// Skerry has removed its marker, so the object is no longer the application's.
    pub is_released: bool,
    created_at: i64,
    /// As a Job it fails, and as a Deployment it never becomes ready.
    fails: bool,
}

impl MemberObject {
    /// Returns the object's state, taking it for a Job.
    pub fn run_state(&self, now: i64) -> RunState {
        if now < self.created_at + JOB_SECONDS {
            RunState::Running
        } else if self.fails {
            RunState::Failed
        } else {
            RunState::Succeeded
        }
    }

    /// Says whether the object was written by an assignment that a database restore has lost.
    fn has_unknown_serial(&self, desired: &DesiredState) -> bool {
        !desired.assignments.serial_history.knows(self.marker.serial)
    }
}

/// One simulated cluster.
#[derive(Default)]
pub struct Member {
    pub objects: BTreeMap<ObjectKey, MemberObject>,
    pub is_unreachable: bool,
    /// When the watch last delivered, and for which kinds.
    pub watch_sync: WatchSync,
    /// The objects as the watch last delivered them.
    pub observed: BTreeMap<ObjectKey, Arc<ObservedObject>>,
    /// What the reconciler reported after its last sync.
    pub sync_result: SyncResult,
}

impl Member {
    /// Carries out an assignment, and returns a log with "+name" for each write and "-name" for
    /// each deletion. The objects that are named in `failing` fail if they are written.
    pub fn sync(
        &mut self,
        desired: &DesiredState,
        assignment: &Assignment,
        failing: &BTreeSet<String>,
        now: i64,
    ) -> Vec<String> {
        self.sync_result = SyncResult {
            serial: assignment.serial,
            ..SyncResult::default()
        };
        let writes = objects_to_write(desired, assignment);
        let deletions = objects_to_delete(assignment);
        let mut log = Vec::new();

        // The reconciler does nothing if it would touch an object with a serial that it does not
        // know.
        if !assignment.sync_options.adopt {
            let written = writes.iter().map(|entry| &entry.object.key);
            for key in written.chain(deletions.iter().copied()) {
                if let Some(object) = self.objects.get(key)
                    && !object.is_released
                    && object.has_unknown_serial(desired)
                {
                    self.sync_result.unknown_serial = Some(object.marker.serial);
                    self.report_blocked(key);
                    return log;
                }
            }
        }

        let is_paused = assignment.sync_options.paused;
        if !is_paused {
            self.delete_ended_jobs(assignment);
        }
        for entry in writes {
            let key = &entry.object.key;
            let marker = Marker {
                application: desired.application.clone(),
                serial: assignment.serial,
                content: assignment.content_marker(entry),
            };
            let with_same_content = self
                .objects
                .get_mut(key)
                .filter(|object| object.marker.content == marker.content);
            match with_same_content {
                Some(object) if !object.has_unknown_serial(desired) && !object.is_released => {}
                _ if is_paused => self.report_blocked(key),
                Some(object) => {
                    object.marker = marker;
                    object.is_released = false;
                }
                None => {
                    let object = MemberObject {
                        marker,
                        replicas: assignment.managed_replicas(key),
                        is_released: false,
                        created_at: now,
                        fails: failing.contains(key.name()),
                    };
                    self.objects.insert(key.clone(), object);
                    log.push(format!("+{}", key.name()));
                }
            }
        }
        for key in deletions {
            if is_paused && self.objects.contains_key(key) {
                self.report_blocked(key);
            } else if self.objects.remove(key).is_some() {
                log.push(format!("-{}", key.name()));
            }
        }
        if !is_paused && may_prune(assignment) {
            for released in &assignment.release {
                if let Some(object) = self.objects.get_mut(&released.key) {
                    object.is_released = true;
                }
            }
        }
        self.report_runs(assignment, now);
        log
    }

    /// Deletes each Job whose outcome has been stored, as if every Job had a TTL of 0.
    fn delete_ended_jobs(&mut self, assignment: &Assignment) {
        for run in assignment.runs.iter().filter(|run| run.state.has_ended()) {
            self.objects
                .retain(|key, object| *key != run.key || object.marker.content != run.content);
        }
    }

    /// Reports the state of each run that has not ended. A running Job that has vanished is
    /// Unknown.
    fn report_runs(&mut self, assignment: &Assignment, now: i64) {
        for run in assignment.runs.iter().filter(|run| !run.state.has_ended()) {
            let report = match self.objects.get(&run.key) {
                Some(job) if job.marker.content == run.content => {
                    run.report(job.run_state(now), "it broke".into())
                }
                _ if run.state == RunState::Running => run.report(RunState::Unknown, String::new()),
                _ => continue,
            };
            self.sync_result.runs.push(report);
        }
    }

    fn report_blocked(&mut self, key: &ObjectKey) {
        self.sync_result.problems.push(Problem {
            object: key.clone(),
            kind: ProblemKind::Blocked,
            message: "held".into(),
        });
    }

    /// Has the watch deliver every object. A Deployment is ready at once, unless it fails.
    pub fn update_watch(&mut self, now: i64) {
        self.watch_sync.time = jiff::Timestamp::from_second(now).unwrap();
        self.watch_sync.kinds = WATCHED_KINDS.map(String::from).into();
        self.observed.clear();
        for (key, object) in &self.objects {
            let replicas = object.replicas;
            let ready = if object.fails { Some(0) } else { replicas };
            let live = json!({
                "metadata": {"generation": 1},
                "spec": {"replicas": replicas},
                "status": {
                    "observedGeneration": 1,
                    "replicas": replicas,
                    "updatedReplicas": replicas,
                    "availableReplicas": ready,
                    "readyReplicas": ready,
                },
            });
            let observed = ObservedObject {
                marker: object.marker.clone(),
                object: (&live).into(),
                managed_fields_hash: 0,
                pod_problem: String::new(),
                unreadable: None,
            };
            self.observed.insert(key.clone(), Arc::new(observed));
        }
    }
}

/// Returns the objects and hooks that an assignment has the reconciler write.
fn objects_to_write<'a>(
    desired: &'a DesiredState,
    assignment: &'a Assignment,
) -> Vec<&'a RevisionObject> {
    let mut writes = Vec::new();
    for entry in desired.assignments.objects(assignment) {
        let key = &entry.object.key;
        if !assignment.started.contains(key) && !assignment.leaves_alone(key) {
            writes.push(entry);
        }
    }
    if let Some(operation) = &assignment.operation
        && let Some(step) = operation.hooks()
    {
        for key in &step.hooks {
            let run = assignment
                .runs
                .iter()
                .find(|run| run.key == *key && run.event == Some(step.event));
            if run.is_none_or(|run| run.state == RunState::Pending) {
                writes.push(desired.assignments.hook(assignment, key).unwrap());
            }
        }
    }
    writes
}

/// Returns the finished hooks and the pruned objects that an assignment has the reconciler delete.
fn objects_to_delete(assignment: &Assignment) -> Vec<&ObjectKey> {
    let mut deletions = Vec::new();
    if let Some(operation) = &assignment.operation {
        deletions.extend(operation.cleanup());
    }
    if may_prune(assignment) {
        deletions.extend(assignment.prune.iter().map(|object| &object.key));
    }
    deletions
}

fn may_prune(assignment: &Assignment) -> bool {
    assignment
        .operation
        .as_ref()
        .is_none_or(|operation| operation.prunes)
}
