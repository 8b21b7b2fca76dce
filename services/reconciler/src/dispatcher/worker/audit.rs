//! Compares what the cluster-watcher sees in a cluster with what was last applied there. It queues
//! a sync for each application whose objects may have drifted, and finds orphaned objects.
//!
//! The view is what the cluster-watcher sees. An assignment is what one cluster must hold of an
//! application now. A marker is the annotations that say which application owns an object, and
//! which assignment wrote it. An orphan has a marker but is in no assignment. A run is one
//! execution of a Job or a Pod.

use std::collections::BTreeMap;

use skerry_kinds::table;
use skerry_model::{AppId, ObjectKey, observed::observation::ObservedObject};
use skerry_runtime::Now;

use super::{ClusterWorker, ObjectState, ObjectView, Priority};
use crate::dispatcher::OrphanGc;

/// What has led to a comparison of an object with the cluster-watcher's view.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Trigger {
    /// The cluster-watcher has just seen the object change.
    WatchEvent,
    /// The periodic audit compares every object.
    Audit,
}

impl ClusterWorker {
    /// Reacts to an object that has appeared, changed or gone. `view` has its present state.
    pub fn on_object_changed(
        &mut self,
        key: &ObjectKey,
        former: Option<&ObservedObject>,
        view: &ObjectView,
    ) {
        let present = view.entries.get(key).map(|object| &**object);
        if let Some(object) = present.or(former) {
            self.enqueue_if_waiting_for(&object.marker.application, key);
        }
        if let Some(former) = former {
            self.enqueue_if_drifted(&former.marker.application, key, view);
        }
    }

    /// Queues an application that may have been waiting for this object to change.
    fn enqueue_if_waiting_for(&mut self, id: &AppId, key: &ObjectKey) {
        let Some(app) = self.apps.get(id) else {
            return;
        };
        let assignment = app.assignment(&self.cluster);
        let prunes = assignment.is_some_and(|assignment| !assignment.prune.is_empty());
        if app.unfinished_runs(&self.cluster).any(|run| run == key) {
            self.queue.push(id, app.serial, Priority::Urgent);
        } else if prunes && app.awaits_retry && !table::of(key).has_no_status {
            // A rollout that has come further, or a finalizer that is done, may unblock a removal.
            self.queue.push(id, app.serial, Priority::Routine);
        }
    }

    fn enqueue_if_drifted(&mut self, id: &AppId, key: &ObjectKey, view: &ObjectView) {
        let Some(app) = self.apps.get_mut(id) else {
            return;
        };
        let may_have_drifted = match app.applied.objects.get(key) {
            Some(state) => needs_read(state, key, view, Trigger::WatchEvent),
            // A sync that is running may have taken the view's word that the object exists.
            None => {
                app.may_trust_view
                    && self.syncing.contains(id)
                    && app.assigns(&self.cluster, key)
                    && !view.entries.contains_key(key)
                    && !table::of(key).runs_once
            }
        };
        if may_have_drifted {
            app.dirty_objects.insert(key.clone());
            self.queue.push(id, app.serial, Priority::Urgent);
        }
    }

    /// Queues every application that has an unfinished run, or an object that the view shows to be
    /// missing or changed.
    pub fn audit(&mut self, view: &ObjectView, now: Now) {
        let is_fresh = view.is_fresh(now.instant);
        for (id, app) in &mut self.apps {
            let mut needs_sync = app.unfinished_runs(&self.cluster).next().is_some();
            if is_fresh {
                for (key, state) in app.applied.objects.iter() {
                    if needs_read(state, key, view, Trigger::Audit) {
                        app.dirty_objects.insert(key.clone());
                        needs_sync = true;
                    }
                }
            }
            if needs_sync {
                self.queue.push(id, app.serial, Priority::Routine);
            }
        }
    }

    /// Looks for objects that should be gone. If an assignment still prunes one, its application is
    /// queued to prune it again. The rest are returned, for the planner to judge.
    pub fn find_orphans(&mut self, view: &ObjectView, now: Now) -> Option<OrphanGc> {
        if !self.is_ready || !view.is_fresh(now.instant) {
            return None;
        }
        let mut unassigned = BTreeMap::new();
        for (key, object) in &view.entries {
            let id = &object.marker.application;
            if let Some(app) = self.apps.get(id) {
                let is_accounted_for = app.awaits_retry
                    || app.applied.objects.contains_key(key)
                    || app.assigns(&self.cluster, key);
                if is_accounted_for {
                    continue;
                }
                if app.prunes(&self.cluster, key) {
                    self.queue.push(id, app.serial, Priority::Routine);
                    continue;
                }
            }
            unassigned.insert(key.clone(), object.marker.clone());
        }
        if unassigned.is_empty() {
            return None;
        }
        Some(OrphanGc {
            cluster: self.cluster.clone(),
            connection: self.connection,
            unassigned,
        })
    }
}

/// Whether the view disagrees with an object's cached state, so that a sync must read the object.
fn needs_read(state: &ObjectState, key: &ObjectKey, view: &ObjectView, trigger: Trigger) -> bool {
    let observed = view
        .entries
        .get(key)
        .or_else(|| view.entries.get(&key.without_namespace()));
    let differs = match state {
        ObjectState::Applied {
            marker,
            managed_fields_hash,
        } => match observed {
            Some(observed) if observed.marker == *marker => {
                *managed_fields_hash != Some(observed.managed_fields_hash)
            }
            // An older marker may come from a watch that lags, or from `kubectl rollout undo`. Only
            // a read can tell which.
            _ => true,
        },
        // A cluster that refused to change an object may well accept the same manifest once that
        // object has been deleted.
        ObjectState::Rejected { .. } => observed.is_none() && trigger == Trigger::WatchEvent,
        ObjectState::Dirty { last_content } => {
            last_content.is_some() && trigger == Trigger::WatchEvent
        }
    };
    differs && view.header.covers(key) && !table::of(key).runs_once
}
