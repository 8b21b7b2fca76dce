//! Takes a batch of applications from the queue, loads them, and sees that a failure costs only what caused it.

use std::{collections::BTreeMap, panic::AssertUnwindSafe, time::Duration};

use futures::FutureExt;
use jiff::Timestamp;
use skerry_model::{AppId, planning_failure::PlanningFailure, shard::Shard, text};
use skerry_runtime::{ServiceError, follow::Backoff};
use skerry_store::{
    Error,
    cases::{PlanningInput, PlanningInputs, UnreadableInput},
};
use tokio::time::Instant;

use super::{
    Scheduler,
    decide::{BatchInput, DecisionInput, is_edited, panic_message},
    queue::{Entry, Priority},
};
use crate::contents;

const BATCH: usize = 128;
/// So many applications are planned by themselves after each batch.
const ONE_BY_ONE_PER_TURN: usize = 8;
/// Of the manifests that several applications are placed with at once.
const BATCH_BYTES: usize = 16 << 20;
const LONGEST_DATABASE_BACKOFF: Duration = Duration::from_secs(2);
const LONGEST_FAILURE_BACKOFF: Duration = Duration::from_secs(30);

/// Why a whole batch was not stored.
enum BatchError {
    /// It says nothing about the applications, as when the database is away.
    Shared(ServiceError),
    /// One of the applications may be the cause.
    Suspicious(ServiceError),
    /// Together, its manifests would take too much memory.
    TooLarge,
}

impl BatchError {
    fn of(fault: ServiceError) -> Self {
        match &fault {
            ServiceError::Store(Error::Fenced | Error::Lapsed) => Self::Shared(fault),
            ServiceError::Store(error) if error.is_outage() || error.is_conflict() => {
                Self::Shared(fault)
            }
            _ => Self::Suspicious(fault),
        }
    }
}

pub(super) fn failure_of(case: &PlanningInput, message: &str) -> PlanningFailure {
    PlanningFailure {
        application: case.application.id.clone(),
        uid: case.application.uid.clone(),
        generation: case.application.generation,
        is_edited: is_edited(case),
        message: text::sanitize(message),
    }
}

fn failure_to_read(case: &UnreadableInput) -> PlanningFailure {
    PlanningFailure {
        application: case.id.clone(),
        uid: case.uid.clone(),
        generation: case.generation,
        is_edited: case.is_edited,
        message: text::sanitize(&case.error.to_string()),
    }
}

impl Scheduler {
    pub(super) async fn plan_next(&mut self) {
        let mut batch = Vec::new();
        for entry in self.queue.take(BATCH) {
            if self.apps.get(&entry.id).is_some_and(|app| app.is_suspect) {
                self.one_by_one.push(entry.id, entry.priority);
            } else {
                batch.push(entry);
            }
        }
        self.plan_batch(batch).await;

        for _ in 0..ONE_BY_ONE_PER_TURN {
            if self.next_batch > Instant::now() {
                return;
            }
            let alone = self.one_by_one.take(1);
            self.plan_batch(alone).await;
        }
    }

    async fn plan_batch(&mut self, entries: Vec<Entry>) {
        let mut priorities = BTreeMap::new();
        for Entry { id, priority } in entries {
            if self.term.shards.has(&id) {
                priorities.insert(id, priority);
            }
        }
        if priorities.is_empty() {
            return;
        }
        let _timer = self.term.time();
        let cases = match self
            .planner
            .store
            .planning_inputs(&Vec::from_iter(priorities.keys().cloned()))
            .await
        {
            Ok(cases) => cases,
            Err(error) => return self.retry_after_backoff(priorities, &error.into()),
        };
        self.forget_deleted(&priorities, &cases);

        let mut failures = Vec::from_iter(cases.unreadable.iter().map(failure_to_read));
        match self
            .plan_cases(&cases.readable, &priorities, &mut failures)
            .await
        {
            Ok(()) => self.database_backoff = Backoff::default(),
            Err(BatchError::Shared(fault)) => return self.retry_after_backoff(priorities, &fault),
            Err(BatchError::Suspicious(fault)) => {
                self.suspect(&cases.readable, &priorities, &fault, &mut failures)
            }
            Err(BatchError::TooLarge) => {
                for case in &cases.readable {
                    self.one_by_one.push(
                        case.application.id.clone(),
                        priorities[&case.application.id],
                    );
                }
            }
        }
        self.record_failures(&failures).await;
    }

    fn forget_deleted(&mut self, asked: &BTreeMap<AppId, Priority>, cases: &PlanningInputs) {
        for id in asked.keys() {
            let exists = cases.readable.iter().any(|case| case.application.id == *id)
                || cases.unreadable.iter().any(|case| case.id == *id);
            if !exists {
                self.apps.remove(id);
                self.queue.clear_timer(id);
            }
        }
    }

    async fn plan_cases(
        &mut self,
        cases: &[PlanningInput],
        priorities: &BTreeMap<AppId, Priority>,
        failures: &mut Vec<PlanningFailure>,
    ) -> Result<(), BatchError> {
        if cases.is_empty() {
            return Ok(());
        }
        if cases.iter().any(is_edited) {
            self.cache.catch_up().await;
        }
        let input = self.load(cases, priorities).await?;
        // Deciding is all computation, and a batch of it would otherwise hold up the calls that share this thread.
        let steps = tokio::task::block_in_place(|| self.decide_batch(cases, input, failures));
        self.commit(steps).await.map_err(BatchError::of)
    }

    async fn load<'a>(
        &mut self,
        cases: &[PlanningInput],
        priorities: &'a BTreeMap<AppId, Priority>,
    ) -> Result<BatchInput<'a>, BatchError> {
        let now = Timestamp::now();
        let to_decide = Vec::from_iter(cases.iter().filter(|case| self.needs_deciding(case, now)));
        let planner = &self.planner;
        if to_decide.len() > 1 {
            let mut wanted = Vec::new();
            for PlanningInput {
                application,
                revision,
                ..
            } in &to_decide
            {
                wanted.extend(contents::wanted(
                    &application.id,
                    &revision.objects,
                    &revision.overrides,
                ));
            }
            let bytes = planner
                .store
                .manifest_bytes(&wanted)
                .await
                .map_err(|error| BatchError::of(error.into()))?;
            if bytes > BATCH_BYTES {
                return Err(BatchError::TooLarge);
            }
        }
        let (manifests, refreshed) = tokio::join!(
            planner.manifests(&to_decide),
            self.cache.refresh(&planner.store)
        );
        refreshed.map_err(BatchError::Shared)?;
        let mut manifests = manifests.map_err(BatchError::of)?;
        let keys = Vec::from_iter(cases.iter().flat_map(contents::object_keys));
        let rules = planner
            .stored_rules_for(&keys)
            .await
            .map_err(BatchError::of)?;

        let mut decisions = BTreeMap::new();
        for case in to_decide {
            let id = &case.application.id;
            let mut earlier = BTreeMap::new();
            if contents::earlier(case).next().is_some() {
                let tailoring =
                    planner.tailor_earlier(case, self.cache.fleet.clusters().cloned().collect());
                let tailored = AssertUnwindSafe(tailoring).catch_unwind().await;
                let tailored = tailored.unwrap_or_else(|panic| {
                    Err(ServiceError::Precondition(panic_message(&*panic)))
                });
                earlier = tailored.map_err(BatchError::of)?;
            }
            let Some(manifests) = manifests.remove(id) else {
                continue;
            };
            decisions.insert(
                id.clone(),
                manifests.map(|manifests| DecisionInput { manifests, earlier }),
            );
        }
        Ok(BatchInput {
            now,
            priorities,
            rules,
            decisions,
        })
    }

    /// Puts a batch back as it was, and starts no other for a moment.
    fn retry_after_backoff(&mut self, priorities: BTreeMap<AppId, Priority>, fault: &ServiceError) {
        // A shard has just been given up, and word of that is on its way.
        if !matches!(fault, ServiceError::Store(Error::Fenced)) {
            self.term.report_error(fault);
        }
        for (id, priority) in priorities {
            self.queue.push(id, priority);
        }
        self.next_batch =
            Instant::now() + self.database_backoff.pause_for(LONGEST_DATABASE_BACKOFF);
    }

    /// Has each application of a failed batch planned by itself. One that already was is the cause.
    fn suspect(
        &mut self,
        cases: &[PlanningInput],
        priorities: &BTreeMap<AppId, Priority>,
        fault: &ServiceError,
        failures: &mut Vec<PlanningFailure>,
    ) {
        for case in cases {
            let id = &case.application.id;
            if failures.iter().any(|failure| failure.application == *id) {
                continue;
            }
            let app = self.apps.entry(id.clone()).or_default();
            if app.is_suspect {
                failures.push(failure_of(case, &fault.to_string()));
            } else {
                app.is_suspect = true;
                self.one_by_one.push(id.clone(), priorities[id]);
            }
        }
    }

    /// Sets each application aside for longer each time, and stores why, for its status to show.
    async fn record_failures(&mut self, failures: &[PlanningFailure]) {
        if failures.is_empty() {
            return;
        }
        for failure in failures {
            let id = &failure.application;
            let app = self.apps.entry(id.clone()).or_default();
            if !app.has_failed {
                tracing::error!(application = %id, error = failure.message, "cannot plan an application; it stays as it is");
            }
            app.has_failed = true;
            app.is_settled = false;
            let pause = app.backoff.pause_for(LONGEST_FAILURE_BACKOFF);
            self.queue
                .set_timer(id.clone(), Timestamp::now() + pause, Priority::Resync);
            self.planner.planning_failures.inc();
        }
        if let Err(error) = self.store_failures(failures).await
            && !matches!(error, Error::Fenced)
        {
            self.term.report_error(&error.into());
        }
    }

    async fn store_failures(&mut self, failures: &[PlanningFailure]) -> Result<(), Error> {
        let mut tx = self.planner.store.begin().await?;
        tx.fence(
            &self.term.leases,
            failures
                .iter()
                .map(|failure| Shard::from(&failure.application))
                .collect(),
        )
        .await?;
        tx.put_planning_failures(failures).await?;
        tx.commit().await
    }
}
