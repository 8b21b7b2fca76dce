//! Remembers whether each service's work in this process keeps failing, and tells `skerry doctor`.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use skerry_api::internal::{self, replica_service_server::ReplicaService};
use tokio::time::Instant;
use tonic::{Request, Response};

use crate::{Component, Reply};

/// Work that fails is tried again within a few seconds, so an error that is not repeated within
/// this has passed.
const RUN_ENDS_AFTER: Duration = Duration::from_secs(10);
/// Fewer errors in a run than this are no cause for alarm.
const MIN_RECURRING_ERRORS: u32 = 3;

/// Errors that have followed one another closely.
struct ErrorRun {
    count: u32,
    last_time: Instant,
    last_message: String,
}

impl ErrorRun {
    fn is_ongoing(&self, now: Instant) -> bool {
        now - self.last_time < RUN_ENDS_AFTER
    }
}

/// The latest run of errors of each service in this process. Clones share it.
#[derive(Clone, Default)]
pub(crate) struct WorkHealth(Arc<Mutex<HashMap<Component, ErrorRun>>>);

impl WorkHealth {
    /// Counts an error, which continues the service's run or starts a new one.
    pub fn record(&self, component: Component, message: String, now: Instant) {
        let mut runs = self.0.lock();
        let earlier = match runs.get(&component) {
            Some(run) if run.is_ongoing(now) => run.count,
            _ => 0,
        };
        runs.insert(
            component,
            ErrorRun {
                count: earlier.saturating_add(1),
                last_time: now,
                last_message: message,
            },
        );
    }

    /// The latest error, if the service's work is failing again and again.
    fn recurring_error(&self, component: Component, now: Instant) -> Option<String> {
        let runs = self.0.lock();
        let run = runs.get(&component)?;
        if run.count < MIN_RECURRING_ERRORS || !run.is_ongoing(now) {
            return None;
        }
        Some(run.last_message.clone())
    }
}

#[tonic::async_trait]
impl ReplicaService for WorkHealth {
    async fn get_work_health(
        &self,
        request: Request<internal::GetWorkHealthRequest>,
    ) -> Reply<internal::WorkHealth> {
        let component = Component::ALL
            .into_iter()
            .find(|component| component.name() == request.get_ref().service);
        let error = component.and_then(|component| self.recurring_error(component, Instant::now()));
        Ok(Response::new(internal::WorkHealth {
            recurring_error: error.unwrap_or_default(),
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_error_that_keeps_coming_is_reported() {
        let health = WorkHealth::default();
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        for seconds in [0, 20, 21] {
            health.record(Component::Planner, "disk full".into(), at(seconds));
        }
        assert_eq!(health.recurring_error(Component::Planner, at(21)), None);

        health.record(Component::Planner, "disk full".into(), at(22));
        assert_eq!(
            health
                .recurring_error(Component::Planner, at(23))
                .as_deref(),
            Some("disk full")
        );
        assert_eq!(health.recurring_error(Component::Reconciler, at(23)), None);
        assert_eq!(health.recurring_error(Component::Planner, at(40)), None);
    }
}
