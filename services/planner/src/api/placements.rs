//! The public `PlacementService`, which shows in which clusters applications run and why, where
//! they have run, and where an application would go after a change. It also exports the fleet.
//!
//! A *decision* gives each cluster a target number of replicas, and is kept in history. A
//! *placement* is an application's current decision together with its *assignments*, which are the
//! revision and the replica counts that each cluster must have now, on the way to the target.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use skerry_api::{
    convert::{parse_optional, parse_profile, parse_time, to_timestamp},
    resource,
    v1::{self, placement_service_server::PlacementService},
};
use skerry_model::{
    ClusterName, DecisionNumber, Invalid,
    plan::{decision::Decision, placement::Placement},
    spec::{application::Application, cause::CauseKind},
    text,
};
use skerry_placement::fleet::file::write_cluster;
use skerry_runtime::{Peers, Reply, ReplyStream, ServiceError, reply, request};
use skerry_store::{
    Store,
    feed::{Changes, Feed},
};
use tonic::Request;

use super::parse::{ApplyPurpose, parse_apply};
use crate::{apply::EditPreparer, dry_run::DryRunner, fleet_reader::FleetReader, not_found};

/// The most bytes of an exported fleet that one message of the stream carries.
const MAX_EXPORT_MESSAGE_BYTES: usize = 1 << 20;

/// Serves `PlacementService`.
pub(crate) struct PlacementApi {
    /// Lists placements and decisions.
    pub store: Store,
    /// Ends streams when this process shuts down.
    pub peers: Peers,
    /// Reads single placements, and watches them all.
    pub feed: Feed<Placement>,
    /// Reads the clusters with their nodes and pods, for an export.
    pub fleet: FleetReader,
    /// Validates the manifests of an apply that is to be previewed.
    pub preparer: EditPreparer,
    /// Explains decisions, and plans without storing the result.
    pub dry_runner: DryRunner,
}

#[tonic::async_trait]
impl PlacementService for PlacementApi {
    async fn get_placement(
        &self,
        request: Request<v1::GetPlacementRequest>,
    ) -> Reply<v1::Placement> {
        reply(async {
            let id = resource::parse_owner(&request.get_ref().name, "placement")?;
            match self.feed.get(&id).await? {
                Some(placement) => Ok(v1::Placement::from(&*placement)),
                None => Err(ServiceError::NotFound(format!("the placement of {id}"))),
            }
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
            let Some(time) = parse_time("as_of_time", request.as_of_time)? else {
                let page = self.store.placements(&page, cluster.as_ref()).await?;
                return Ok(v1::ListPlacementsResponse {
                    placements: page.items.iter().map(v1::Placement::from).collect(),
                    next_page_token: request::page_token(page.next),
                });
            };

            // Past placements are not stored, so they are made from the decisions then in force.
            let page = self.store.decisions_as_of(time, &page).await?;
            let mut placements = Vec::new();
            for (id, decision) in &page.items {
                if places_in(decision, cluster.as_ref()) {
                    placements.push(v1::Placement::from((id, decision)));
                }
            }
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
            let cursor = parse_optional("cursor", &request.cursor)?;
            let applications = request::watched_keys(&caller, &request.parent)?;
            let batches = self.feed.watch(cursor, applications);
            let responses = batches
                .err_into()
                .map_ok(move |batch| watch_response(batch, cluster.as_ref()));
            Ok(self.peers.reply_stream(responses))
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
            let cluster = parse_optional::<ClusterName>("cluster", &request.cluster)?;
            // Zero asks for the current decision.
            let number = match request.decision {
                0 => None,
                number => Some(DecisionNumber(number)),
            };
            let decision = self.dry_runner.explain(&id, number).await?;
            let mut explanation = v1::Explanation::from(decision.explanation);
            if let Some(cluster) = &cluster {
                keep_verdicts_on(&mut explanation, cluster, decision.number)?;
            }
            Ok(v1::ExplainPlacementResponse {
                decision: decision.number.0,
                time: to_timestamp(decision.time),
                explanation: Some(explanation),
                shortfalls: decision.shortfalls,
            })
        })
        .await
    }

    async fn plan_application(
        &self,
        request: Request<v1::PlanApplicationRequest>,
    ) -> Reply<v1::Plan> {
        let (caller, request) = request::caller_and_message(request);
        reply(async {
            let profile = if request.profile_json.is_empty() {
                None
            } else {
                Some(parse_profile("profile_json", &request.profile_json)?)
            };
            let apply = parse_apply(
                caller,
                request.change.unwrap_or_default(),
                ApplyPurpose::DryRun,
            )?;
            let edit = self.preparer.prepare(apply).await?;
            let preview = self.dry_runner.preview(&edit, profile).await?;
            Ok(v1::Plan::new(
                &preview.previous,
                preview.target,
                preview.explanation,
                preview.warnings,
            ))
        })
        .await
    }

    type ExportFleetStream = ReplyStream<v1::ExportFleetResponse>;

    async fn export_fleet(
        &self,
        _: Request<v1::ExportFleetRequest>,
    ) -> Reply<Self::ExportFleetStream> {
        reply(async {
            let fleet = self.fleet.with_all_inventory().await?;
            let reader = self.fleet.clone();
            let store = self.store.clone();
            // Only one cluster's nodes and pods are in memory at a time.
            let clusters = stream::iter(fleet.snapshots.into_values()).then(move |snapshot| {
                let reader = reader.clone();
                let store = store.clone();
                // In a task, so that no connection is held while the client is not reading.
                let task = tokio::spawn(async move {
                    reader
                        .complete(&store, Arc::unwrap_or_clone(snapshot))
                        .await
                });
                async move {
                    let joined = task.await;
                    let whole =
                        joined.map_err(|error| ServiceError::Unavailable(error.to_string()))?;
                    Ok::<_, tonic::Status>(write_cluster(&whole?))
                }
            });
            let documents = clusters.chain(stream::iter([Ok(fleet.distances.document())]));
            let messages = documents
                .map_ok(|document| stream::iter(export_messages(&document)).map(Ok))
                .try_flatten();
            Ok(messages.boxed())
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
            // The application "-" stands for all applications.
            if let Some(parent) = request.parent.strip_suffix("/applications/-") {
                let page =
                    request::page_under(&caller, parent, request.page_size, &request.page_token)?;
                let page = self.store.all_decisions(since, &page).await?;
                let decisions = page
                    .items
                    .iter()
                    .map(|(id, decision)| (id, decision).into());
                return Ok(v1::ListDecisionsResponse {
                    decisions: decisions.collect(),
                    next_page_token: request::page_token(page.next),
                });
            }

            let id = resource::parse_application("parent", &request.parent)?;
            let page = request::page(request.page_size, &request.page_token)?;
            let page = self.store.decisions(&id, since, &page).await?;
            // A deleted application still has its decisions. So a name is unknown only if it has
            // neither an application nor any decision, which a listing from `since` cannot show.
            if page.items.is_empty()
                && since.is_none()
                && self.store.get::<Application>(&id).await?.is_none()
            {
                return Err(not_found::application(&id));
            }
            let decisions = page.items.iter().map(|decision| (&id, decision).into());
            Ok(v1::ListDecisionsResponse {
                decisions: decisions.collect(),
                next_page_token: request::page_token(page.next),
            })
        })
        .await
    }
}

/// Whether a decision leaves its application in existence, and in `cluster` if one is given.
fn places_in(decision: &Decision, cluster: Option<&ClusterName>) -> bool {
    decision.cause.kind != CauseKind::Deleted
        && cluster.is_none_or(|name| decision.target.clusters.contains(name))
}

/// If a `cluster` is given, a placement that has no assignment there is sent as removed.
fn watch_response(
    batch: Changes<Placement>,
    cluster: Option<&ClusterName>,
) -> v1::WatchPlacementsResponse {
    let to_wire = |placement: &Placement| match cluster {
        Some(name) if !placement.assignments.clusters.contains_key(name) => None,
        _ => Some(v1::Placement::from(placement)),
    };
    let (placements, removed) = batch.split(|placement| to_wire(placement), resource::placement);
    v1::WatchPlacementsResponse {
        position: Some(batch.position.into()),
        placements,
        removed,
    }
}

/// Drops what an explanation says of other clusters. Fails if it says nothing of this one.
fn keep_verdicts_on(
    explanation: &mut v1::Explanation,
    cluster: &ClusterName,
    decision: DecisionNumber,
) -> Result<(), Invalid> {
    let verdicts = &mut explanation.verdicts;
    let known_names = verdicts.iter().flat_map(|verdict| &verdict.clusters);
    let hint = text::suggestion(cluster.as_str(), known_names.map(String::as_str));
    for verdict in verdicts.iter_mut() {
        verdict.clusters.retain(|name| name == cluster.as_str());
    }
    verdicts.retain(|verdict| !verdict.clusters.is_empty());
    if verdicts.is_empty() {
        let message = format!("decision {decision} knew of no cluster {cluster}{hint}");
        return Err(Invalid::at("cluster", message));
    }
    Ok(())
}

/// One document of an exported fleet, as a line of JSON cut into messages.
fn export_messages(document: &serde_json::Value) -> Vec<v1::ExportFleetResponse> {
    let line = format!("{document}\n");
    line.as_bytes()
        .chunks(MAX_EXPORT_MESSAGE_BYTES)
        .map(|data| v1::ExportFleetResponse {
            data: data.to_vec(),
        })
        .collect()
}
