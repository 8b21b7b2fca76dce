//! `ClusterService`.

use futures::TryStreamExt;
use jiff::Timestamp;
use skerry_api::{
    Empty,
    convert::{cluster_etag, parse, parse_optional},
    internal, resource,
    v1::{self, cluster_service_server::ClusterService},
};
use skerry_member::Member;

use skerry_model::{
    ClusterName, Generation, Invalid,
    access::Caller,
    cluster::{Cluster, ClusterHealth, ClusterSpec},
    credential::Credential,
    inventory::Room,
    limits,
    manager::Manager,
    text,
};
use skerry_runtime::{Component, Reply, ReplyStream, ServiceError, reply, request};
use skerry_store::{ClusterFilter, Region, clusters::ClusterRecord, feed::KeyRange};
use tonic::{Code, Request};

use crate::{Watcher, diagnose::diagnose};

fn missing(name: &ClusterName) -> ServiceError {
    ServiceError::NotFound(format!("cluster {name}"))
}

fn spec(wire: Option<v1::ClusterSpec>) -> Result<ClusterSpec, Invalid> {
    ClusterSpec::try_from(wire.unwrap_or_default()).map_err(|invalid| invalid.under("cluster.spec"))
}

fn managed_part(membership: &ClusterRecord) -> ClusterRecord {
    let mut part = membership.clone();
    part.cluster
        .spec
        .taints
        .retain(|taint| !skerry_model::cluster::Taint::is_cordon_or_drain(&taint.key));
    part
}

fn with_room(cluster: &Cluster, room: Option<Room>) -> v1::Cluster {
    v1::Cluster {
        room: room.map(Into::into),
        ..cluster.into()
    }
}

/// A credential that has just been shown to work.
struct Proven {
    credential: Credential,
    identity: String,
    health: ClusterHealth,
}

impl Watcher {
    /// A credential that is to be renewed is renewed at once, which proves that too.
    async fn prove(
        &self,
        name: &ClusterName,
        wire: Option<v1::Credential>,
    ) -> Result<Proven, ServiceError> {
        let at_field = |invalid: Invalid| invalid.under("cluster.credential");
        let mut credential = Credential::try_from(
            wire.ok_or_else(|| Invalid::at("cluster.credential", "required"))?,
        )
        .map_err(at_field)?;
        let member = Member::new(&credential).map_err(at_field)?;
        self.renew(name, &member, &mut credential).await?;
        let (identity, kubernetes_version) = tokio::try_join!(member.identity(), member.version())
            .map_err(|error| {
                ServiceError::Precondition(text::sanitize(&format!(
                    "cannot use {}: {error}",
                    credential.server
                )))
            })?;
        let health = ClusterHealth {
            ready: true,
            since: Timestamp::now(),
            kubernetes_version,
            ..Default::default()
        };
        Ok(Proven {
            credential,
            identity,
            health,
        })
    }

    async fn create(
        &self,
        caller: &Caller,
        request: v1::CreateClusterRequest,
    ) -> Result<Cluster, ServiceError> {
        let (wire, now) = (request.cluster.unwrap_or_default(), Timestamp::now());
        let mut cluster = Cluster {
            name: parse("cluster_id", &request.cluster_id)?,
            labels: wire.labels.into(),
            spec: spec(wire.spec)?,
            server: String::new(),
            generation: Generation(1),
            create_time: now,
            update_time: now,
            health: ClusterHealth::default(),
            manager: caller.manager.name.clone(),
            updated_by: caller.name.clone(),
            drained_by: String::new(),
            unreadable: None,
        };
        cluster
            .validate()
            .map_err(|invalid| invalid.under("cluster"))?;
        let Proven {
            credential,
            identity,
            health,
        } = self.prove(&cluster.name, wire.credential).await?;
        (cluster.server, cluster.health) = (credential.server.clone(), health);

        let mut tx = self.store.begin().await?;
        if let Some(ClusterRecord {
            cluster: present,
            credential: held,
            ..
        }) = tx.lock_cluster(&self.vault, &cluster.name).await?
        {
            let same = (
                &present.labels,
                &present.spec,
                &present.manager,
                held.without_renewed_fields(),
            ) == (
                &cluster.labels,
                &cluster.spec,
                &cluster.manager,
                credential.without_renewed_fields(),
            );
            let differs = ServiceError::AlreadyExists(format!(
                "cluster {} exists, with other settings",
                cluster.name
            ));
            return if same { Ok(present) } else { Err(differs) };
        }
        match tx.lock_fleet(&identity).await? {
            (_, Some(other)) => {
                return Err(ServiceError::Precondition(format!(
                    "this cluster is already in the fleet, as {other}"
                )));
            }
            (limits::CLUSTERS.., _) => {
                return Err(ServiceError::Precondition(
                    "the fleet is at its limit of 10,000 clusters".into(),
                ));
            }
            _ => {
                tx.put_cluster(
                    &self.vault,
                    &ClusterRecord {
                        cluster: cluster.clone(),
                        identity,
                        credential,
                    },
                )
                .await?
            }
        }
        tx.commit_unless(request.validate_only).await?;
        Ok(cluster)
    }

    /// A cluster is often removed because it is gone, so this does not fail the call. A freeze leaves the mark there.
    async fn delete_mark(&self, removed: &ClusterRecord) {
        if self.is_frozen().await.unwrap_or(true) {
            return;
        }
        let Ok(member) = Member::new(&removed.credential) else {
            return;
        };
        let deletion = member.delete_mark(self.store.installation());
        if !matches!(
            tokio::time::timeout(std::time::Duration::from_secs(3), deletion).await,
            Ok(Ok(()))
        ) {
            tracing::warn!(cluster = %removed.cluster.name, "cannot delete Skerry's Lease in the namespace default");
        }
    }

    /// Only the planner can tell how many replicas a change would take from their clusters.
    async fn check_brake(&self, present: &Cluster, next: Cluster) -> Result<(), ServiceError> {
        next.validate()
            .map_err(|invalid| invalid.under("cluster"))?;
        if *present == next {
            return Ok(());
        }
        let request = internal::CheckClusterChangeRequest {
            cluster: Some((&next).into()),
        };
        let checked = async {
            Ok(self
                .peers
                .any(Component::Planner)
                .await?
                .assignments()
                .check_cluster_change(request)
                .await?)
        };
        match checked.await {
            Ok(_) => Ok(()),
            Err(ServiceError::Peer(status)) if status.code() == Code::FailedPrecondition => {
                Err(ServiceError::Precondition(status.message().into()))
            }
            Err(fault) => Err(ServiceError::Unavailable(format!(
                "cannot tell what this would move ({fault}); try again, or use --confirm"
            ))),
        }
    }

    async fn update(
        &self,
        caller: &Caller,
        request: v1::UpdateClusterRequest,
    ) -> Result<Cluster, ServiceError> {
        let manager = &caller.manager;
        let wire = request.cluster.unwrap_or_default();
        let name = resource::parse_cluster("cluster.name", &wire.name)?;
        let given = [
            ("labels", !wire.labels.is_empty()),
            ("spec", wire.spec.is_some()),
            ("credential", wire.credential.is_some()),
        ];
        let [new_labels, new_spec, new_credential] = request::masked(request.update_mask, given)?;
        if (new_labels || new_spec) && !request.confirm {
            let present = self
                .store
                .get::<Cluster>(&name)
                .await?
                .ok_or_else(|| missing(&name))?;
            let labels = if new_labels {
                wire.labels.clone().into()
            } else {
                present.labels.clone()
            };
            let spec = if new_spec {
                spec(wire.spec.clone())?
            } else {
                present.spec.clone()
            };
            self.check_brake(
                &present,
                Cluster {
                    labels,
                    spec,
                    ..present.clone()
                },
            )
            .await?;
        }
        let proven = if new_credential {
            Some(self.prove(&name, wire.credential).await?)
        } else {
            None
        };

        let mut tx = self.store.begin().await?;
        let present = tx
            .lock_cluster(&self.vault, &name)
            .await?
            .ok_or_else(|| missing(&name))?;
        request::check_etag(
            &wire.etag,
            Some(cluster_etag(&present.cluster)),
            format!("cluster {name}"),
        )?;
        if let Some(unreadable) = &present.cluster.unreadable {
            return Err(ServiceError::Precondition(unreadable.reason.clone()));
        }
        let mut next = present.clone();
        if new_labels {
            next.cluster.labels = wire.labels.into();
        }
        if new_spec {
            next.cluster.spec = spec(wire.spec)?;
        }
        if let Some(Proven {
            credential,
            identity,
            ..
        }) = proven
        {
            if identity != present.identity {
                let advice = "if it was rebuilt, remove it and add it again";
                return Err(ServiceError::Precondition(format!(
                    "this credential leads to another cluster than {name}; {advice}"
                )));
            }
            (next.cluster.server, next.credential) = (credential.server.clone(), credential);
        }
        if manager.takes_over || managed_part(&next) != managed_part(&present) {
            manager
                .claim(&mut next.cluster.manager, format!("cluster {name}"))
                .map_err(ServiceError::Precondition)?;
        }
        next.cluster
            .validate()
            .map_err(|invalid| invalid.under("cluster"))?;
        if next != present {
            (next.cluster.generation, next.cluster.update_time) =
                (present.cluster.generation.next(), Timestamp::now());
            next.cluster.record_author(&present.cluster, &caller.name);
            tx.put_cluster(&self.vault, &next).await?;
        }
        tx.commit_unless(request.validate_only).await?;
        Ok(next.cluster)
    }

    async fn delete(
        &self,
        manager: &Manager,
        request: v1::DeleteClusterRequest,
    ) -> Result<(), ServiceError> {
        let name = resource::parse_cluster("name", &request.name)?;
        let check = |present: &Cluster| {
            manager
                .check(&present.manager, format!("cluster {name}"))
                .map_err(ServiceError::Precondition)?;
            request::check_etag(
                &request.etag,
                Some(cluster_etag(present)),
                format!("cluster {name}"),
            )
        };
        let reachable = match self.store.cluster_record(&self.vault, &name).await {
            Ok(present) => {
                present.filter(|present| present.cluster.health.ready && !request.validate_only)
            }
            // A cluster whose row cannot be read is as good as unreachable, and can still be removed.
            Err(skerry_store::Error::NotUnderstood(_)) => None,
            Err(error) => return Err(error.into()),
        };
        let mut parting = None;
        if let Some(present) = &reachable {
            check(&present.cluster)?;
            parting = self.prepare_parting(present).await?;
        }

        let mut tx = self.store.begin().await?;
        match tx.lock_cluster_description(&name).await? {
            Some(present) => check(&present)?,
            None if request.allow_missing => return Ok(()),
            None => return Err(missing(&name)),
        }
        tx.delete_cluster(&name).await?;
        tx.commit_unless(request.validate_only).await?;
        if let Some(removed) = &reachable {
            self.delete_mark(removed).await;
        }
        let Some(parting) = parting else {
            return Ok(());
        };
        // The credential is gone from the database, so this must outlive a caller that hangs up.
        tokio::spawn(parting.finish())
            .await
            .map_err(|error| ServiceError::Unavailable(error.to_string()))?
    }
}

#[tonic::async_trait]
impl ClusterService for Watcher {
    async fn create_cluster(
        &self,
        request: Request<v1::CreateClusterRequest>,
    ) -> Reply<v1::Cluster> {
        let (caller, request) = request::caller_and_message(request);
        reply(async { Ok((&self.create(&caller, request).await?).into()) }).await
    }

    async fn update_cluster(
        &self,
        request: Request<v1::UpdateClusterRequest>,
    ) -> Reply<v1::Cluster> {
        let (caller, request) = request::caller_and_message(request);
        reply(async { Ok((&self.update(&caller, request).await?).into()) }).await
    }

    async fn get_cluster(&self, request: Request<v1::GetClusterRequest>) -> Reply<v1::Cluster> {
        reply(async {
            let name = resource::parse_cluster("name", &request.get_ref().name)?;
            let (cluster, room) =
                tokio::try_join!(self.store.get::<Cluster>(&name), self.store.room(&name))?;
            Ok(with_room(&cluster.ok_or_else(|| missing(&name))?, room))
        })
        .await
    }

    async fn diagnose_cluster(
        &self,
        request: Request<v1::DiagnoseClusterRequest>,
    ) -> Reply<v1::Diagnosis> {
        reply(async {
            let name = resource::parse_cluster("name", &request.get_ref().name)?;
            let membership = self
                .store
                .cluster_record(&self.vault, &name)
                .await?
                .ok_or_else(|| missing(&name))?;
            Ok(diagnose(&Member::new(&membership.credential)?, &membership)
                .await
                .into())
        })
        .await
    }

    async fn list_clusters(
        &self,
        request: Request<v1::ListClustersRequest>,
    ) -> Reply<v1::ListClustersResponse> {
        let request = request.into_inner();
        reply(async {
            let text = |field, value: Option<String>| {
                value.map(|value| request::text(field, value)).transpose()
            };
            let filter = ClusterFilter {
                query: request::text("query", request.query)?,
                provider: text("provider", request.provider)?,
                region: text("region", request.region)?,
                troubled: request.troubled,
            };
            let page = self
                .store
                .clusters(
                    &request::page(request.page_size, &request.page_token)?,
                    &filter,
                )
                .await?;
            let clusters = page
                .items
                .iter()
                .map(|(cluster, room)| with_room(cluster, *room))
                .collect();
            Ok(v1::ListClustersResponse {
                clusters,
                next_page_token: request::page_token(page.next),
            })
        })
        .await
    }

    async fn list_regions(
        &self,
        request: Request<v1::ListRegionsRequest>,
    ) -> Reply<v1::ListRegionsResponse> {
        let request = request.into_inner();
        reply(async {
            let page = self
                .store
                .regions(&request::page(request.page_size, &request.page_token)?)
                .await?;
            let regions = page.items.into_iter().map(
                |Region {
                     provider,
                     region,
                     clusters: total,
                     ready,
                     room,
                     counted,
                 }| {
                    v1::Region {
                        provider,
                        region,
                        clusters: Some(v1::ClusterCounts { total, ready }),
                        room: Some(room.into()),
                        counted_clusters: counted,
                    }
                },
            );
            Ok(v1::ListRegionsResponse {
                regions: regions.collect(),
                next_page_token: request::page_token(page.next),
            })
        })
        .await
    }

    type WatchClustersStream = ReplyStream<v1::WatchClustersResponse>;

    async fn watch_clusters(
        &self,
        request: Request<v1::WatchClustersRequest>,
    ) -> Reply<Self::WatchClustersStream> {
        reply(async {
            let batches = self.clusters.watch(
                parse_optional("cursor", &request.get_ref().cursor)?,
                KeyRange::all(),
            );
            Ok(self.peers.replies(batches.err_into().map_ok(|batch| {
                let (clusters, removed) =
                    batch.split(|cluster| Some((&**cluster).into()), resource::cluster);
                v1::WatchClustersResponse {
                    position: Some(batch.position.into()),
                    clusters,
                    removed,
                }
            })))
        })
        .await
    }

    async fn delete_cluster(&self, request: Request<v1::DeleteClusterRequest>) -> Reply<Empty> {
        let (caller, request) = request::caller_and_message(request);
        reply(async {
            self.delete(&caller.manager, request)
                .await
                .map(|()| Empty {})
        })
        .await
    }
}
