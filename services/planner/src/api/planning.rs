//! `PlanningService`: what the other services need to know of planning, beside the assignments.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use skerry_api::{
    convert::parse_optional,
    finding::Findings,
    internal::{self, planning_service_server::PlanningService},
    v1,
};
use skerry_model::{shard::Shards, text};
use skerry_runtime::{Reply, ReplyStream, reply};
use skerry_store::feed::KeyRange;
use tokio::time::sleep;
use tonic::{Request, Response};

use crate::Planner;

/// A diagnosis names so many of the applications that cannot be planned, and counts the rest.
const FAILURES_NAMED: u16 = 5;
const FREEZE_POLL: Duration = Duration::from_secs(2);

#[tonic::async_trait]
impl PlanningService for Planner {
    type WatchPlanningFailuresStream = ReplyStream<internal::WatchPlanningFailuresResponse>;

    async fn watch_planning_failures(
        &self,
        request: Request<internal::WatchPlanningFailuresRequest>,
    ) -> Reply<Self::WatchPlanningFailuresStream> {
        let request = request.into_inner();
        reply(async {
            let shards = Shards(request.application_shards);
            let batches = self
                .failures
                .watch(parse_optional("cursor", &request.cursor)?, KeyRange::all());
            Ok(self
                .peers
                .replies(batches.err_into().map_ok(move |mut batch| {
                    batch.changes.retain(|(id, _)| shards.has(id));
                    let (failures, removed) =
                        batch.split(|failure| Some((&**failure).into()), ToString::to_string);
                    internal::WatchPlanningFailuresResponse {
                        position: Some(batch.position.into()),
                        failures,
                        removed,
                    }
                })))
        })
        .await
    }

    type WatchFreezeStream = ReplyStream<internal::WatchFreezeResponse>;

    async fn watch_freeze(
        &self,
        _: Request<internal::WatchFreezeRequest>,
    ) -> Reply<Self::WatchFreezeStream> {
        let store = self.store.clone();
        let changes = self.settings.watch_with_retries(None);
        // The feed only says when to look. It is silent while this replica cannot reach the database, and a read that
        // fails ends the stream, so that the reconciler asks another planner.
        let polls = stream::repeat(()).then(|()| sleep(FREEZE_POLL));
        let states = stream::select(changes.map(drop), polls).then(move |()| {
            let store = store.clone();
            async move {
                Ok(internal::WatchFreezeResponse {
                    frozen: store.controls().await?.frozen,
                })
            }
        });
        Ok(Response::new(self.peers.replies(states)))
    }

    async fn diagnose_planning(
        &self,
        _: Request<internal::DiagnosePlanningRequest>,
    ) -> Reply<v1::Diagnosis> {
        reply(async {
            let mut findings = Findings::on("planning");
            let failures = self.store.planning_failures(FAILURES_NAMED).await?;
            for failure in &failures.first {
                findings.problem(
                    format!("{} cannot be planned, so it does not change or fail over: {}", failure.application, failure.message),
                    "if a newer release wrote it, run that release; otherwise apply it again, and read the planner's log",
                );
            }
            let unnamed = failures.total - failures.first.len() as u64;
            if unnamed > 0 {
                let message = format!("{} cannot be planned", text::count(unnamed, "more application"));
                findings.problem(message, "`skerry get applications -A` lists them, with their reasons");
            }
            for error in self.store.unreadable_settings().await? {
                findings.problem(error, "run the release that wrote it");
            }
            Ok(findings.or_healthy("every application can be planned").into())
        })
        .await
    }
}
