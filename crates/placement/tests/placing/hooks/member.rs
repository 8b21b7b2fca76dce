//! A simulated member, with a reconciler that remembers nothing from one execution to the next.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde_json::json;
use skerry_model::{
    ObjectKey,
    application::RevisionObject,
    assignment::{Assignment, Orders},
    marker::Marker,
    observation::{Observed, Sight},
    outcome::Outcome,
    run::RunState,
};

/// How many seconds a Job takes.
const RUN_TIME: i64 = 3;

pub struct Object {
    marker: Marker,
    replicas: Option<u32>,
    made_at: i64,
    fails: bool,
}

#[derive(Default)]
pub struct Member {
    pub objects: BTreeMap<ObjectKey, Object>,
    pub is_cut_off: bool,
    pub sight: Sight,
    pub seen: BTreeMap<ObjectKey, Arc<Observed>>,
    pub outcome: Outcome,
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

impl Member {
    /// Returns what it did: "+name" for a write and "-name" for a deletion. The Jobs named in `failing` fail.
    pub fn execute(
        &mut self,
        orders: &Orders,
        assignment: &Assignment,
        failing: &BTreeSet<String>,
        now: i64,
    ) -> Vec<String> {
        let mut log = Vec::new();
        // Every Job has a TTL of 0, so it goes as soon as its outcome is stored.
        for run in assignment.runs.iter().filter(|run| run.state.has_ended()) {
            self.objects.retain(|key, object| *key != run.key || object.marker.content != run.content);
        }
        let mut write = |entry: &RevisionObject| {
            let key = &entry.object.key;
            let content = assignment.content(entry);
            if self.objects.get(key).is_none_or(|object| object.marker.content != content) {
                let marker = Marker { application: orders.application.clone(), serial: assignment.serial, content };
                let fails = failing.contains(key.name());
                self.objects
                    .insert(key.clone(), Object { marker, replicas: assignment.written(key), made_at: now, fails });
                log.push(format!("+{}", key.name()));
            }
        };
        for entry in orders.assignments.objects(assignment) {
            if !assignment.started.contains(&entry.object.key) && !assignment.leaves_alone(&entry.object.key) {
                write(entry);
            }
        }
        let operation = assignment.operation.as_deref();
        if let Some(step) = operation.and_then(|operation| operation.hooks()) {
            for key in &step.hooks {
                let run = assignment.runs.iter().find(|run| run.key == *key && run.event == Some(step.event));
                if run.is_none_or(|run| run.state == RunState::Pending) {
                    write(orders.assignments.hook(assignment, key).unwrap());
                }
            }
        }
        let mut deletions = Vec::from_iter(operation.iter().flat_map(|operation| operation.cleanup()));
        if operation.is_none_or(|operation| operation.prunes) {
            deletions.extend(assignment.prune.iter().map(|object| &object.key));
        }
        for key in deletions {
            if self.objects.remove(key).is_some() {
                log.push(format!("-{}", key.name()));
            }
        }

        self.outcome = Outcome { serial: assignment.serial, ..Outcome::default() };
        for run in assignment.runs.iter().filter(|run| !run.state.has_ended()) {
            match self.objects.get(&run.key).filter(|object| object.marker.content == run.content) {
                Some(object) => self.outcome.runs.push(run.report(object.state(now), "it broke".into())),
                None if run.state == RunState::Running => {
                    self.outcome.runs.push(run.report(RunState::Unknown, String::new()))
                }
                None => {}
            }
        }
        log
    }

    /// A Deployment is ready at once, unless it fails.
    pub fn watch(&mut self, now: i64) {
        self.sight.time = jiff::Timestamp::from_second(now).unwrap();
        self.sight.kinds = ["/ConfigMap", "batch/Job", "apps/Deployment", "example.com/Note"].map(String::from).into();
        self.seen.clear();
        for (key, object) in &self.objects {
            let count = object.replicas;
            let ready = if object.fails { Some(0) } else { count };
            let status = json!({"observedGeneration": 1, "replicas": count, "updatedReplicas": count, "availableReplicas": ready});
            let live = json!({"metadata": {"generation": 1}, "spec": {"replicas": count}, "status": status});
            let observed = Observed {
                marker: object.marker.clone(),
                object: (&live).into(),
                fields: 0,
                trouble: String::new(),
                unreadable: None,
            };
            self.seen.insert(key.clone(), Arc::new(observed));
        }
    }
}
