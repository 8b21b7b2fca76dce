//! The internal `EstimateService`, through which planners learn how many pods fit in the clusters
//! that this process watches, and have their claims on that room checked.
//!
//! A cluster's *ledger* is the stored list of the room that each application has reserved there. A
//! *hold* announces the claims that a planner is about to add to a ledger, which it has locked.

use std::{
    collections::HashMap,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::{Duration, Instant},
};

use skerry_api::{
    convert::estimate::{HoldResults, Questions},
    internal::{self, estimate_service_server::EstimateService},
};
use skerry_estimate::{Answer, ClusterEstimator, Hold};
use skerry_model::ClusterName;
use skerry_runtime::{Reply, ServiceError, panic_text, reply};
use tokio::task::spawn_blocking;
use tonic::Request;

use crate::cluster::Estimators;

/// After this long, a call returns the answers that it has, and the planner asks the rest again. So
/// a planner can tell a cluster-watcher that has much to do from one that hangs.
const MAX_ANSWERING_TIME: Duration = Duration::from_secs(1);

/// Implements `EstimateService`.
#[derive(Clone)]
pub(crate) struct EstimateApi {
    pub estimators: Estimators,
}

#[tonic::async_trait]
impl EstimateService for EstimateApi {
    async fn estimate(
        &self,
        request: Request<internal::EstimateRequest>,
    ) -> Reply<internal::EstimateResponse> {
        reply(self.compute(|api| {
            let answers = api.answer(request.into_inner().try_into()?);
            Ok(internal::EstimateResponse { answers })
        }))
        .await
    }

    async fn hold(&self, request: Request<internal::HoldRequest>) -> Reply<internal::HoldResponse> {
        reply(self.compute(|api| Ok(api.check_holds(request.into_inner().into_holds()?).into())))
            .await
    }
}

impl EstimateApi {
    /// Runs `work` on a thread of its own, so that it delays no probe and no other call.
    async fn compute<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T, ServiceError> + Send + 'static,
    ) -> Result<T, ServiceError> {
        let api = self.clone();
        let outcome = spawn_blocking(move || work(&api)).await;
        outcome.map_err(|error| ServiceError::Unavailable(error.to_string()))?
    }

    fn answer(
        &self,
        Questions {
            questions,
            mut ledgers,
        }: Questions,
    ) -> Vec<internal::Answer> {
        // The questions about one application share its workloads, which are preprocessed once.
        let mut subjects = HashMap::new();
        let mut answers = Vec::with_capacity(questions.len());
        let started = Instant::now();
        for question in &questions {
            let outcome = self.with_estimator(&question.cluster, |estimator| {
                if let Some(ledger) = ledgers.remove(&question.cluster) {
                    estimator.load_ledger(ledger, question.ledger);
                }
                let subject = subjects
                    .entry(Arc::as_ptr(&question.subject))
                    .or_insert_with(|| question.subject.prepare());
                estimator.answer(question, subject)
            });
            let answer = match outcome {
                Some(Ok(answer)) => answer,
                Some(Err(panic)) => Answer::Failed(panic),
                None => Answer::Unavailable,
            };
            answers.push(answer.into());
            if started.elapsed() > MAX_ANSWERING_TIME {
                break;
            }
        }
        answers
    }

    /// A cluster that cannot be checked is left out, and the planner then refuses its claims.
    fn check_holds(&self, holds: Vec<Hold>) -> HoldResults {
        let mut results = HoldResults::new();
        for hold in holds {
            let cluster = hold.cluster.clone();
            let outcome = self.with_estimator(&cluster, |estimator| estimator.hold(hold));
            if let Some(Ok(Some(refused))) = outcome {
                results.insert(cluster, refused);
            }
        }
        results
    }

    /// Returns `None` if this replica does not watch the cluster. Estimates process tenants'
    /// manifests, so a panic fails only this piece of work, with its message.
    fn with_estimator<T>(
        &self,
        cluster: &ClusterName,
        work: impl FnOnce(&mut ClusterEstimator) -> T,
    ) -> Option<Result<T, String>> {
        let estimator = self.estimators.get(cluster)?;
        let mut estimator = estimator.blocking_lock();
        let outcome = catch_unwind(AssertUnwindSafe(|| work(&mut estimator)));
        Some(outcome.map_err(|panic| {
            estimator.forget_ledger();
            panic_text(&*panic).to_owned()
        }))
    }
}
