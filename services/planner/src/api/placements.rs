use futures::{TryStreamExt, stream};
use skerry_api::{
    convert::{parse_optional, parse_profile, parse_time},
    resource,
    v1::{self, placement_service_server::PlacementService},
};
use skerry_model::{
    ClusterName, DecisionNumber, application::Application, assignment::Placement,
    decision::CauseKind, inventory::InventoryKind,
};
use skerry_runtime::{Reply, ReplyStream, ServiceError, reply, request};
use tonic::Request;

use crate::{Planner, edit::missing, preview::PATIENCE, question::Needs};

/// Bytes in one piece of an exported fleet.
const PIECE: usize = 1 << 20;

#[tonic::async_trait]
impl PlacementService for Planner {
    async fn get_placement(
        &self,
        request: Request<v1::GetPlacementRequest>,
    ) -> Reply<v1::Placement> {
        reply(async {
            let id = resource::parse_owner(&request.get_ref().name, "placement")?;
            let placement = self.placements.get(&id).await?;
            Ok((&*placement
                .ok_or_else(|| ServiceError::NotFound(format!("the placement of {id}")))?)
                .into())
        })
        .await
    }

    async fn list_placements(
        &self,
        request: Request<v1::ListPlacementsRequest>,
    ) -> Reply<v1::ListPlacementsResponse> {
        let (caller, request) = request::caller_and_message(request);
        reply(async {
            let page = request::page_under(
                &caller,
                &request.parent,
                request.page_size,
                &request.page_token,
            )?;
            let cluster = parse_optional::<ClusterName>("cluster", &request.cluster)?;
            if let Some(time) = parse_time("as_of_time", request.as_of_time)? {
                let page = self.store.decisions_as_of(time, &page).await?;
                let stood = page.items.iter().filter(|(_, decision)| {
                    decision.cause.kind != CauseKind::Deleted
                        && cluster
                            .as_ref()
                            .is_none_or(|it| decision.target.clusters.contains(it))
                });
                let placements = stood.map(|(id, decision)| (id, decision).into()).collect();
                return Ok(v1::ListPlacementsResponse {
                    placements,
                    next_page_token: request::page_token(page.next),
                });
            }
            let page = self.store.placements(&page, cluster.as_ref()).await?;
            let placements = page.items.iter().map(Into::into).collect();
            Ok(v1::ListPlacementsResponse {
                placements,
                next_page_token: request::page_token(page.next),
            })
        })
        .await
    }

    type WatchPlacementsStream = ReplyStream<v1::WatchPlacementsResponse>;

    async fn watch_placements(
        &self,
        request: Request<v1::WatchPlacementsRequest>,
    ) -> Reply<Self::WatchPlacementsStream> {
        let (caller, request) = request::caller_and_message(request);
        reply(async {
            let cluster = parse_optional::<ClusterName>("cluster", &request.cluster)?;
            let batches = self.placements.watch(
                parse_optional("cursor", &request.cursor)?,
                request::watched(&caller, &request.parent)?,
            );
            Ok(self.peers.replies(batches.err_into().map_ok(move |batch| {
                let matches = |placement: &Placement| {
                    cluster
                        .as_ref()
                        .is_none_or(|name| placement.assignments.clusters.contains_key(name))
                };
                let (placements, removed) = batch.split(
                    |placement| matches(placement).then(|| (&**placement).into()),
                    resource::placement,
                );
                v1::WatchPlacementsResponse {
                    position: Some(batch.position.into()),
                    placements,
                    removed,
                }
            })))
        })
        .await
    }

    async fn explain_placement(
        &self,
        request: Request<v1::ExplainPlacementRequest>,
    ) -> Reply<v1::ExplainPlacementResponse> {
        let request = request.into_inner();
        reply(async {
            let id = resource::parse_owner(&request.name, "placement")?;
            let number = (request.decision != 0).then_some(DecisionNumber(request.decision));
            self.explain(&id, number, parse_optional("cluster", &request.cluster)?)
                .await
        })
        .await
    }

    async fn plan_application(
        &self,
        request: Request<v1::PlanApplicationRequest>,
    ) -> Reply<v1::Plan> {
        let (
            caller,
            v1::PlanApplicationRequest {
                change,
                profile_json,
            },
        ) = request::caller_and_message(request);
        reply(async {
            let profile = (!profile_json.is_empty())
                .then(|| parse_profile("profile_json", &profile_json))
                .transpose()?;
            self.preview(
                &self
                    .read_change(caller, change.unwrap_or_default(), true)
                    .await?,
                profile,
            )
            .await
        })
        .await
    }

    type ExportFleetStream = ReplyStream<v1::ExportFleetResponse>;

    async fn export_fleet(
        &self,
        _: Request<v1::ExportFleetRequest>,
    ) -> Reply<Self::ExportFleetStream> {
        reply(async {
            let clusters = self
                .snapshot(&Needs::new(), PATIENCE)
                .await?
                .snapshots
                .into_keys();
            let needs =
                Needs::from_iter(clusters.map(|name| (name, InventoryKind::all().collect())));
            let lines = self
                .snapshot(&needs, PATIENCE)
                .await?
                .write()
                .map(|document| format!("{document}\n"));
            let pieces = lines
                .flat_map(|line| Vec::from_iter(line.as_bytes().chunks(PIECE).map(<[u8]>::to_vec)));
            let pieces = pieces.map(|data| Ok(v1::ExportFleetResponse { data }));
            Ok(Box::pin(stream::iter(pieces)) as Self::ExportFleetStream)
        })
        .await
    }

    async fn list_decisions(
        &self,
        request: Request<v1::ListDecisionsRequest>,
    ) -> Reply<v1::ListDecisionsResponse> {
        let (caller, request) = request::caller_and_message(request);
        reply(async {
            let since = parse_time("since_time", request.since_time)?;
            if let Some(parent) = request.parent.strip_suffix("/applications/-") {
                let page =
                    request::page_under(&caller, parent, request.page_size, &request.page_token)?;
                let page = self.store.all_decisions(since, &page).await?;
                let decisions = page
                    .items
                    .iter()
                    .map(|(id, decision)| (id, decision).into())
                    .collect();
                return Ok(v1::ListDecisionsResponse {
                    decisions,
                    next_page_token: request::page_token(page.next),
                });
            }
            let id = resource::parse_application("parent", &request.parent)?;
            let page = self
                .store
                .decisions(
                    &id,
                    since,
                    &request::page(request.page_size, &request.page_token)?,
                )
                .await?;
            if page.items.is_empty()
                && since.is_none()
                && self.store.get::<Application>(&id).await?.is_none()
            {
                return Err(missing(&id));
            }
            let decisions = page
                .items
                .iter()
                .map(|decision| (&id, decision).into())
                .collect();
            Ok(v1::ListDecisionsResponse {
                decisions,
                next_page_token: request::page_token(page.next),
            })
        })
        .await
    }
}
