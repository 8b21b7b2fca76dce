use futures::TryStreamExt;
use skerry_api::{
    convert::parse_optional,
    resource,
    v1::{self, placement_service_server::PlacementService},
};
use skerry_model::{ClusterName, application::Application, assignment::Placement};
use skerry_runtime::{Fault, Replies, Reply, reply, request};
use tonic::Request;

use crate::{Planner, edit::missing};

#[tonic::async_trait]
impl PlacementService for Planner {
    async fn get_placement(&self, request: Request<v1::GetPlacementRequest>) -> Reply<v1::Placement> {
        reply(async {
            let id = resource::parse_owner(&request.get_ref().name, "placement")?;
            let placement = self.store.get::<Placement>(&id).await?;
            Ok((&placement.ok_or_else(|| Fault::NotFound(format!("the placement of {id}")))?).into())
        })
        .await
    }

    async fn list_placements(&self, request: Request<v1::ListPlacementsRequest>) -> Reply<v1::ListPlacementsResponse> {
        let request = request.into_inner();
        reply(async {
            let page = request::page(&request.parent, request.page_size, &request.page_token)?;
            let page = self.store.placements(&page, parse_optional("cluster", &request.cluster)?.as_ref()).await?;
            let placements = page.items.iter().map(Into::into).collect();
            Ok(v1::ListPlacementsResponse { placements, next_page_token: request::page_token(page.next) })
        })
        .await
    }

    type WatchPlacementsStream = Replies<v1::WatchPlacementsResponse>;

    async fn watch_placements(
        &self,
        request: Request<v1::WatchPlacementsRequest>,
    ) -> Reply<Self::WatchPlacementsStream> {
        let request = request.into_inner();
        reply(async {
            let cluster = parse_optional::<ClusterName>("cluster", &request.cluster)?;
            let batches =
                self.placements.watch(parse_optional("cursor", &request.cursor)?, request::watched(&request.parent)?);
            Ok(self.peers.replies(batches.err_into().map_ok(move |batch| {
                let matches = |placement: &Placement| {
                    cluster.as_ref().is_none_or(|name| placement.assignments.clusters.contains_key(name))
                };
                let (placements, removed) =
                    batch.split(|placement| matches(placement).then(|| (&**placement).into()), resource::placement);
                v1::WatchPlacementsResponse { position: Some(batch.position.into()), placements, removed }
            })))
        })
        .await
    }

    async fn list_decisions(&self, request: Request<v1::ListDecisionsRequest>) -> Reply<v1::ListDecisionsResponse> {
        let request = request.into_inner();
        reply(async {
            let id = resource::parse_application("parent", &request.parent)?;
            let page = self.store.decisions(&id, &request::page("", request.page_size, &request.page_token)?).await?;
            if page.items.is_empty() && self.store.get::<Application>(&id).await?.is_none() {
                return Err(missing(&id));
            }
            let decisions = page.items.iter().map(|decision| (&id, decision).into()).collect();
            Ok(v1::ListDecisionsResponse { decisions, next_page_token: request::page_token(page.next) })
        })
        .await
    }
}
