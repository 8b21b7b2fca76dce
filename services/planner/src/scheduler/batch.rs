//! Takes a batch of applications from the queue, and loads what is needed to plan them.
//!
//! Each function here makes one request or takes in its response, in the order in which they
//! happen. `decide`, `estimates` and `commit` go on from there, and `failures` ends every batch.
//!
//! To *place* an application is to decide afresh where it should run. Otherwise it only *advances*:
//! its clusters take their next step toward the decision that it has. The *solo queue* holds the
//! applications that each get a batch of their own, because their batch was too large or failed.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;
use skerry_kinds::{manifest::Manifest, render::overrides};
use skerry_model::{AppId, RevisionNumber, plan::planning_failure::PlanningFailure};
use skerry_store::planner::{reservations::ReservationsByApplication, settings::StoredKindRules};

use super::{
    ErrorKind, Metric, Request, RequestError, Response, Scheduler, StoredApplication,
    StoredApplications,
    catch_up::AfterCatchUp,
    decide::{DecisionInput, PlanResult, Undecided},
    failures::{catch_panic, failure_to_read},
    machine::{Activity, protocol_violation},
    queue::{Entry, Priority},
};
use crate::contents;

pub(super) const MAX_BATCH_SIZE: usize = 128;
/// After each batch from the main queue, this many applications are planned each by itself.
const MAX_SOLO_BATCHES: usize = 8;
/// The most bytes of manifests that are loaded for a batch of more than one application.
const MAX_BATCH_BYTES: usize = 16 << 20;
/// The longest that fleet events hold up a batch, beyond those that had arrived before.
const MAX_DRAIN_TIME: Duration = Duration::from_millis(50);

/// Applications that are planned together, and stored in one transaction. Its fields are filled in
/// from top to bottom, as the responses arrive.
#[derive(Default)]
pub(super) struct Batch {
    /// The applications that were taken from the queue, with the priority that each had there.
    pub priorities: BTreeMap<AppId, Priority>,
    /// Those that exist and could be read, in the order of their names.
    pub applications: Vec<Arc<StoredApplication>>,
    /// The moment as of which all of them are planned.
    pub time: Timestamp,
    /// Those that are to be placed again. The others only advance toward their present decision.
    to_place: Vec<Arc<StoredApplication>>,
    /// The manifests of each of `to_place`, or why they cannot be read.
    pub decision_inputs: BTreeMap<AppId, Result<DecisionInput, RequestError>>,
    pub rules: StoredKindRules,
    /// Those of `to_place` whose earlier revisions are yet to be loaded.
    awaiting_earlier: VecDeque<Arc<StoredApplication>>,
    /// Those of `to_place` that wait for answers from the cluster-watchers.
    pub undecided: Vec<Undecided>,
    /// The placements that are yet to be stored.
    pub results: Vec<PlanResult>,
    /// The applications that cannot be planned, at whichever step that was found.
    pub failures: Vec<PlanningFailure>,
}

impl Scheduler {
    /// Starts planning if applications are queued and the database is not being backed off from.
    pub(super) fn plan_if_due(&mut self) -> Activity {
        if !self.has_work() || self.now.instant < self.next_batch {
            return self.finish_activity();
        }
        // The cluster-watchers send an event every few seconds to confirm that each cluster's
        // cached state is current. A busy scheduler that took only one such event between batches
        // would fall behind, and treat the state of every cluster as unknown.
        self.request(Request::DrainFleetEvents {
            at_most: MAX_DRAIN_TIME,
        });
        Activity::DrainingFleetEvents
    }

    /// Starts one batch from the main queue, which a few from the solo queue then follow.
    pub(super) fn start_batches(&mut self) -> Activity {
        let mut entries = Vec::new();
        for entry in self.queue.take(self.batch_size) {
            if self.apps.get(&entry.id).is_some_and(|app| app.is_suspect) {
                self.solo_queue.push(entry.id, entry.priority);
            } else {
                entries.push(entry);
            }
        }
        self.solo_batches_left = MAX_SOLO_BATCHES;
        self.start_batch(entries)
    }

    pub(super) fn start_next_solo_batch(&mut self) -> Activity {
        if self.solo_batches_left == 0 || self.now.instant < self.next_batch {
            return self.finish_activity();
        }
        self.solo_batches_left -= 1;
        let entries = self.solo_queue.take(1);
        self.start_batch(entries)
    }

    fn start_batch(&mut self, entries: Vec<Entry>) -> Activity {
        let mut priorities = BTreeMap::new();
        for Entry { id, priority } in entries {
            if self.shards.has(&id) {
                priorities.insert(id, priority);
            }
        }
        if priorities.is_empty() {
            return self.start_next_solo_batch();
        }
        self.record(Metric::BatchStarted);
        let ids = priorities.keys().cloned().collect();
        self.request(Request::LoadApplications(ids));
        Activity::Planning(Box::new(Batch {
            priorities,
            ..Batch::default()
        }))
    }

    pub(super) fn on_batch_response(&mut self, batch: Box<Batch>, response: Response) -> Activity {
        match response {
            Response::Applications(Ok(stored)) => self.on_applications_loaded(batch, stored),
            Response::Applications(Err(error)) => self.retry_after_backoff(batch, error),
            Response::ManifestBytes(Ok(bytes)) if bytes > MAX_BATCH_BYTES => self.split(batch),
            Response::ManifestBytes(Ok(_)) => self.load_manifests(batch),
            Response::Manifests {
                manifests,
                reservations,
                refresh,
            } => {
                // No application can be the cause of a failure to read the fleet's state.
                let refreshed = self.apply_refresh(refresh).and(reservations);
                match refreshed {
                    Ok(reservations) => {
                        self.cache_reservations(&batch, reservations);
                        self.on_manifests_loaded(batch, manifests)
                    }
                    Err(error) => self.retry_after_backoff(batch, error),
                }
            }
            Response::KindRules(Ok(rules)) => self.on_kind_rules_loaded(batch, rules),
            Response::EarlierManifests(Ok(manifests)) => {
                self.on_earlier_manifests_loaded(batch, &manifests)
            }
            Response::ManifestBytes(Err(error))
            | Response::KindRules(Err(error))
            | Response::EarlierManifests(Err(error)) => self.on_batch_failed(batch, error),
            Response::Estimates(answers) => self.on_estimates(batch, answers),
            Response::Committed(result) => self.on_committed(batch, result),
            _ => protocol_violation(),
        }
    }

    fn on_applications_loaded(
        &mut self,
        mut batch: Box<Batch>,
        stored: StoredApplications,
    ) -> Activity {
        self.forget_deleted(&batch, &stored);
        // An application that cannot be read fails by itself, and the rest of the batch goes on.
        batch.failures = stored.unreadable.iter().map(failure_to_read).collect();
        batch.applications = stored.readable;
        if batch.applications.is_empty() {
            return self.on_batch_succeeded(batch);
        }
        let needs_latest_clusters = batch
            .applications
            .iter()
            .any(|stored| stored.is_edited() || self.is_in_unknown_cluster(stored));
        if needs_latest_clusters {
            return self.start_catch_up(AfterCatchUp::Batch(batch));
        }
        self.choose_applications_to_place(batch)
    }

    /// Drops what is remembered of the applications that were asked for and do not exist.
    fn forget_deleted(&mut self, batch: &Batch, stored: &StoredApplications) {
        for id in batch.priorities.keys() {
            let exists = stored.readable.iter().any(|found| found.id() == id)
                || stored.unreadable.iter().any(|found| found.id == *id);
            if !exists {
                if let Some(app) = self.apps.remove(id) {
                    self.cache
                        .set_reservations(id, &app.clusters, BTreeMap::new());
                }
                self.queue.clear_timer(id);
            }
        }
    }

    /// Finds the applications that need a new decision, and asks how large their manifests are.
    pub(super) fn choose_applications_to_place(&mut self, mut batch: Box<Batch>) -> Activity {
        batch.time = self.now.timestamp;
        for stored in &batch.applications {
            if self.needs_placing(stored, batch.time) {
                batch.to_place.push(stored.clone());
            }
        }
        if batch.to_place.len() <= 1 {
            return self.load_manifests(batch);
        }
        let mut wanted = Vec::new();
        for stored in &batch.to_place {
            let revision = &stored.revision;
            wanted.extend(contents::wanted(
                stored.id(),
                &revision.objects,
                &revision.overrides,
            ));
        }
        self.request(Request::MeasureManifests(wanted));
        Activity::Planning(batch)
    }

    /// Has each application planned by itself, since their manifests are too large together.
    fn split(&mut self, batch: Box<Batch>) -> Activity {
        for stored in &batch.applications {
            let id = stored.id();
            self.solo_queue.push(id.clone(), batch.priorities[id]);
        }
        self.record_failures(batch)
    }

    fn load_manifests(&mut self, batch: Box<Batch>) -> Activity {
        let ledger_versions = self.cache.versions_to_refresh();
        self.request(Request::LoadManifests {
            applications: batch.to_place.clone(),
            ledger_versions,
        });
        Activity::Planning(batch)
    }

    fn cache_reservations(&mut self, batch: &Batch, mut reservations: ReservationsByApplication) {
        for stored in &batch.to_place {
            let id = stored.id();
            let former_clusters = self.apps.get(id).map_or(&[][..], |app| &app.clusters);
            let reserved = reservations.remove(id).unwrap_or_default();
            self.cache.set_reservations(id, former_clusters, reserved);
        }
    }

    fn on_manifests_loaded(
        &mut self,
        mut batch: Box<Batch>,
        manifests: Result<BTreeMap<AppId, Result<Vec<Manifest>, RequestError>>, RequestError>,
    ) -> Activity {
        let manifests = match manifests {
            Ok(manifests) => manifests,
            Err(error) => return self.on_batch_failed(batch, error),
        };
        for (id, loaded) in manifests {
            let input = loaded.map(|manifests| DecisionInput {
                manifests,
                earlier: BTreeMap::new(),
            });
            batch.decision_inputs.insert(id, input);
        }
        let applications = batch.applications.iter();
        let names = contents::kind_rule_names(applications.flat_map(|stored| stored.object_keys()));
        self.request(Request::LoadKindRules(names));
        Activity::Planning(batch)
    }

    fn on_kind_rules_loaded(&mut self, mut batch: Box<Batch>, rules: StoredKindRules) -> Activity {
        batch.rules = rules;
        for stored in &batch.to_place {
            if stored.earlier_revisions().next().is_some() {
                batch.awaiting_earlier.push_back(stored.clone());
            }
        }
        self.load_earlier_manifests_or_decide(batch)
    }

    fn load_earlier_manifests_or_decide(&mut self, mut batch: Box<Batch>) -> Activity {
        if let Some(stored) = batch.awaiting_earlier.front() {
            self.request(Request::LoadEarlierManifests(stored.clone()));
            return Activity::Planning(batch);
        }
        self.begin_deciding(&mut batch);
        self.continue_deciding(batch)
    }

    /// Applies the overrides of one application's earlier revisions for every cluster.
    fn on_earlier_manifests_loaded(
        &mut self,
        mut batch: Box<Batch>,
        manifests: &BTreeMap<RevisionNumber, Vec<Manifest>>,
    ) -> Activity {
        let Some(stored) = batch.awaiting_earlier.pop_front() else {
            protocol_violation()
        };
        let overridden = catch_panic(|| {
            let mut by_revision = BTreeMap::new();
            for revision in stored.earlier_revisions() {
                let by_cluster = overrides::apply_for_clusters(
                    &manifests[&revision.number],
                    &revision.overrides,
                    self.cache.fleet.clusters(),
                );
                by_revision.insert(revision.number, by_cluster);
            }
            Ok(by_revision)
        });
        match overridden {
            Ok(earlier) => {
                if let Some(Ok(input)) = batch.decision_inputs.get_mut(stored.id()) {
                    input.earlier = earlier;
                }
                self.load_earlier_manifests_or_decide(batch)
            }
            Err(message) => {
                let kind = ErrorKind::Other;
                self.on_batch_failed(batch, RequestError { kind, message })
            }
        }
    }
}
