//! The internal `ProgressService`. The planner reads from it how far each application has come, and
//! other replicas of the status-aggregator forward requests for copies to it.

use futures::TryStreamExt;
use skerry_api::{
    convert::{parse, parse_optional},
    internal::{self, progress_service_server::ProgressService},
    v1,
};
use skerry_model::{names::shard::Shards, observed::status::Status};
use skerry_runtime::{Reply, ReplyStream, reply};
use skerry_store::feed::KeyRange;
use tonic::Request;

use super::StatusApi;
use crate::copies::CopiesQuery;

#[tonic::async_trait]
impl ProgressService for StatusApi {
    /// Lists an application's objects in its clusters. This replica must hold its shard.
    async fn list_held_copies(
        &self,
        request: Request<v1::ListCopiesRequest>,
    ) -> Reply<v1::ListCopiesResponse> {
        reply(async {
            let query = CopiesQuery::parse(request.get_ref())?;
            self.copies.list(query).await
        })
        .await
    }

    /// An application that has no status yet gets an empty answer.
    async fn get_progress(
        &self,
        request: Request<internal::GetProgressRequest>,
    ) -> Reply<internal::ApplicationProgress> {
        reply(async {
            let id = parse("application", &request.get_ref().application)?;
            let status = self.store.get::<Status>(&id).await?;
            Ok(status.as_ref().map(Into::into).unwrap_or_default())
        })
        .await
    }

    /// An application that has no status yet gets an empty answer.
    async fn get_track_record(
        &self,
        request: Request<internal::GetTrackRecordRequest>,
    ) -> Reply<internal::TrackRecord> {
        reply(async {
            let id = parse("application", &request.get_ref().application)?;
            let status = self.store.get::<Status>(&id).await?;
            Ok(status.as_ref().map(Into::into).unwrap_or_default())
        })
        .await
    }

    type WatchProgressStream = ReplyStream<internal::WatchProgressResponse>;

    async fn watch_progress(
        &self,
        request: Request<internal::WatchProgressRequest>,
    ) -> Reply<Self::WatchProgressStream> {
        let request = request.into_inner();
        reply(async {
            let shards = Shards(request.application_shards);
            let cursor = parse_optional("cursor", &request.cursor)?;
            let batches = self.statuses.watch(cursor, KeyRange::all());
            let responses = batches.err_into().map_ok(move |mut batch| {
                batch.changes.retain(|(id, _)| shards.has(id));
                let (applications, removed) =
                    batch.split(|status| Some(status.as_ref().into()), ToString::to_string);
                internal::WatchProgressResponse {
                    position: Some(batch.position.into()),
                    applications,
                    removed,
                }
            });
            Ok(self.peers.replies(responses))
        })
        .await
    }
}
