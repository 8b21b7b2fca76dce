//! Ends a batch of applications that were planned together, and keeps the failure of one
//! application from holding up the others.
//!
//! If the database is down, the whole batch is retried after a backoff. If one of its applications
//! may be the cause, each is planned again by itself. An application that cannot be planned keeps
//! its placement, has the reason stored for its status to show, and is retried with backoff.

use std::{
    any::Any,
    panic::{AssertUnwindSafe, catch_unwind},
    time::Duration,
};

use skerry_model::{names::shard::Shard, plan::planning_failure::PlanningFailure, text};
use skerry_runtime::{Backoff, ServiceError, panic_text};
use skerry_store::planner::planning_inputs::UnreadableInput;

use super::{
    ErrorKind, Metric, Request, RequestError, Scheduler, StoredApplication, batch::Batch,
    machine::Activity, queue::Priority,
};

const MAX_DATABASE_BACKOFF: Duration = Duration::from_secs(2);
const MAX_FAILURE_BACKOFF: Duration = Duration::from_secs(30);

impl Scheduler {
    pub(super) fn on_batch_succeeded(&mut self, batch: Box<Batch>) -> Activity {
        self.database_backoff = Backoff::default();
        self.record_failures(batch)
    }

    /// Ends a batch of which a request has failed as a whole.
    pub(super) fn on_batch_failed(
        &mut self,
        mut batch: Box<Batch>,
        error: RequestError,
    ) -> Activity {
        match error.kind {
            ErrorKind::Fenced | ErrorKind::Transient => self.retry_after_backoff(batch, error),
            ErrorKind::NotUnderstood | ErrorKind::Other => {
                self.isolate_suspects(&mut batch, &error);
                self.record_failures(batch)
            }
        }
    }

    /// Puts a batch back into the queue as it was, and starts no other for a moment.
    pub(super) fn retry_after_backoff(
        &mut self,
        batch: Box<Batch>,
        error: RequestError,
    ) -> Activity {
        self.report_unless_fenced(error);
        for (id, priority) in batch.priorities {
            self.queue.push(id, priority);
        }
        let delay = self
            .database_backoff
            .next_delay(MAX_DATABASE_BACKOFF, self.shards.0, self.now);
        self.next_batch = self.now.instant + delay;
        self.end_batch()
    }

    /// Has each application of a failed batch planned by itself. An application that was a suspect
    /// already has been tried alone, so it is the cause of the error.
    fn isolate_suspects(&mut self, batch: &mut Batch, error: &RequestError) {
        for stored in &batch.applications {
            let id = stored.id();
            let mut failures = batch.failures.iter();
            if failures.any(|failure| failure.application == *id) {
                continue;
            }
            let app = self.apps.entry(id.clone()).or_default();
            if app.is_suspect {
                batch.failures.push(failure_to_plan(stored, &error.message));
            } else {
                app.is_suspect = true;
                self.solo_queue.push(id.clone(), batch.priorities[id]);
            }
        }
    }

    /// Schedules a retry of each application that failed, later each time, and stores why it did.
    pub(super) fn record_failures(&mut self, batch: Box<Batch>) -> Activity {
        let failures = batch.failures;
        if failures.is_empty() {
            return self.end_batch();
        }
        for failure in &failures {
            let id = &failure.application;
            let app = self.apps.entry(id.clone()).or_default();
            if !app.has_failed {
                tracing::error!(
                    application = %id,
                    error = failure.message,
                    "cannot plan an application; it stays as it is"
                );
            }
            app.has_failed = true;
            app.is_settled = false;
            let delay = app.backoff.next_delay(MAX_FAILURE_BACKOFF, id, self.now);
            self.queue
                .set_timer(id.clone(), self.now.timestamp + delay, Priority::Resync);
            self.record(Metric::PlanningFailed);
        }
        let shards = failures
            .iter()
            .map(|failure| Shard::from(&failure.application))
            .collect();
        self.request(Request::StoreFailures { shards, failures });
        Activity::StoringFailures
    }

    /// If the failures were not stored, the retry of each application stores its own.
    pub(super) fn on_failures_stored(&mut self, result: Result<(), RequestError>) -> Activity {
        if let Err(error) = result {
            self.report_unless_fenced(error);
        }
        self.end_batch()
    }

    /// A fenced write is one that was refused because another planner replica has taken over a
    /// shard of the applications. That is expected, and the event that says so is on its way.
    fn report_unless_fenced(&mut self, error: RequestError) {
        if error.kind != ErrorKind::Fenced {
            self.report_error(error);
        }
    }

    fn end_batch(&mut self) -> Activity {
        self.record(Metric::BatchEnded);
        self.start_next_solo_batch()
    }
}

pub(super) fn failure_to_plan(stored: &StoredApplication, message: &str) -> PlanningFailure {
    PlanningFailure {
        application: stored.id().clone(),
        uid: stored.application.uid.clone(),
        generation: stored.application.generation,
        is_edited: stored.is_edited(),
        message: text::sanitize(message),
    }
}

pub(super) fn failure_to_read(unreadable: &UnreadableInput) -> PlanningFailure {
    PlanningFailure {
        application: unreadable.id.clone(),
        uid: unreadable.uid.clone(),
        generation: unreadable.generation,
        is_edited: unreadable.is_edited,
        message: text::sanitize(&unreadable.error.to_string()),
    }
}

/// Runs `plan`, and returns the message of its error or its panic. Planning runs on what tenants
/// write, so a panic in it must fail one application, and not the process.
pub(super) fn catch_panic<T>(plan: impl FnOnce() -> Result<T, ServiceError>) -> Result<T, String> {
    match catch_unwind(AssertUnwindSafe(plan)) {
        Ok(result) => result.map_err(|error| error.to_string()),
        Err(panic) => Err(panic_message(&*panic)),
    }
}

/// What an application's status says of a panic in its planning.
pub(super) fn panic_message(panic: &(dyn Any + Send)) -> String {
    bug_message("planner", panic_text(panic))
}

/// `service` is the one in which the panic happened.
pub(super) fn bug_message(service: &str, panic: &str) -> String {
    format!("a bug in Skerry, which the {service}'s log has more of: {panic}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_in_one_decision_is_that_application_s_failure() {
        let clusters: Vec<u32> = Vec::new();
        let message = catch_panic(|| Ok(clusters[0])).unwrap_err();
        assert!(
            message.starts_with("a bug in Skerry") && message.contains("index out of bounds"),
            "{message}"
        );
    }
}
