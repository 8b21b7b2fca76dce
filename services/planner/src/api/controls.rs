use std::collections::BTreeSet;

use futures::future::try_join_all;
use skerry_api::{
    convert::{parse, to_timestamp},
    internal::ConfirmFreezeRequest,
    resource,
    v1::{self, control_service_server::ControlService, simulate_request::Change},
};
use skerry_model::{
    ClusterName, Invalid,
    cluster::Cluster,
    controls::{Controls, Retention},
    duration::Duration,
    text,
};
use skerry_runtime::{Component, Reply, ServiceError, reply, request};
use skerry_store::rotation::KeyStatus;
use tokio::time::timeout;
use tonic::Request;

use super::policies::parse_spec;
use crate::{Planner, forecast::ProposedChange, preview::PATIENCE};

const FREEZE_CONFIRMATION: std::time::Duration = std::time::Duration::from_secs(2);

/// A cluster as a change would leave it.
pub(super) fn parse_cluster(wire: v1::Cluster) -> Result<Cluster, Invalid> {
    let cluster = Cluster::try_from(wire).and_then(|cluster| cluster.validate().map(|()| cluster));
    cluster.map_err(|invalid| invalid.under("cluster"))
}

fn parse_retention(wire: v1::Retention) -> Result<Retention, Invalid> {
    let period = wire
        .period
        .ok_or_else(|| Invalid::at("period", "required"))?;
    match wire.decisions {
        0 => Err(Invalid::at("decisions", "expected 1 or more")),
        decisions => Ok(Retention {
            period: parse::<Duration>("period", &format!("{}s", period.seconds))?,
            decisions,
        }),
    }
}

impl Planner {
    async fn key_status(&self) -> Result<v1::KeyStatus, ServiceError> {
        let KeyStatus {
            version,
            remaining,
            first_key_suffices,
        } = self.store.key_status(&self.vault).await?;
        Ok(v1::KeyStatus {
            version: version.into(),
            remaining: remaining.try_into().unwrap_or(u32::MAX),
            first_key_suffices,
            operator_keys: self.vault.fingerprints().len() as u32,
        })
    }

    async fn control(&self, change: impl FnOnce(&mut Controls)) -> Result<Controls, ServiceError> {
        let mut tx = self.store.begin().await?;
        let controls = tx.update_controls(change).await?;
        tx.commit().await?;
        Ok(controls)
    }

    /// The switches as the API shows them. For a freeze, this waits a moment for the reconcilers to confirm it.
    async fn confirmed(
        &self,
        Controls {
            frozen, retention, ..
        }: Controls,
    ) -> v1::Controls {
        let mut freeze_confirmed = false;
        if frozen {
            let confirmations =
                self.peers
                    .each(Component::Reconciler)
                    .into_iter()
                    .map(async |reconciler| {
                        reconciler
                            .freeze()
                            .confirm_freeze(ConfirmFreezeRequest {})
                            .await
                    });
            freeze_confirmed = matches!(
                timeout(FREEZE_CONFIRMATION, try_join_all(confirmations)).await,
                Ok(Ok(_))
            );
        }
        let period = Some(retention.period.0.unsigned_abs().into());
        v1::Controls {
            frozen,
            freeze_confirmed,
            retention: Some(v1::Retention {
                period,
                decisions: retention.decisions,
            }),
            failover_holds: Vec::new(),
        }
    }
}

#[tonic::async_trait]
impl ControlService for Planner {
    async fn get_controls(&self, _: Request<v1::GetControlsRequest>) -> Reply<v1::Controls> {
        reply(async {
            let controls = self.confirmed(self.store.controls().await?).await;
            let fleet = self.snapshots.fleet(Default::default(), PATIENCE).await?;
            let holds = fleet
                .failover_holds()
                .map(|(cluster, hold)| v1::FailoverHold {
                    cluster: cluster.name.to_string(),
                    lost_time: to_timestamp(cluster.health.since),
                    reason: hold.reason().into(),
                });
            Ok(v1::Controls {
                failover_holds: holds.collect(),
                ..controls
            })
        })
        .await
    }

    async fn update_controls(
        &self,
        request: Request<v1::UpdateControlsRequest>,
    ) -> Reply<v1::Controls> {
        let (caller, request) = request::caller_and_message(request);
        reply(async {
            let v1::Controls { frozen, retention, .. } = request.controls.unwrap_or_default();
            let [new_frozen, new_retention] =
                request::masked(request.update_mask, [("frozen", frozen), ("retention", retention.is_some())])?;
            let retention = new_retention.then(|| retention.map_or(Ok(Retention::default()), parse_retention));
            let retention = retention.transpose().map_err(|invalid| invalid.under("controls.retention"))?;
            let controls = self.control(|controls| {
                controls.frozen = if new_frozen { frozen } else { controls.frozen };
                controls.retention = retention.unwrap_or(controls.retention);
            });
            let controls = controls.await?;
            tracing::info!(actor = caller.name, controls.frozen, retention = %controls.retention.period, "controls set");
            Ok(self.confirmed(controls).await)
        })
        .await
    }

    async fn proceed_failover(
        &self,
        request: Request<v1::ProceedFailoverRequest>,
    ) -> Reply<v1::ProceedFailoverResponse> {
        let (caller, request) = request::caller_and_message(request);
        reply(async {
            let named = request
                .clusters
                .iter()
                .map(|name| parse("clusters", name))
                .collect::<Result<BTreeSet<ClusterName>, _>>()?;
            let fleet = self.snapshots.fleet(Default::default(), PATIENCE).await?;
            let lost = |name: &ClusterName| {
                fleet
                    .snapshots
                    .get(name)
                    .map(|it| &it.cluster.health)
                    .filter(|it| !it.ready)
                    .map(|it| it.since)
            };
            if let Some(name) = named.iter().find(|name| lost(name).is_none()) {
                return Err(ServiceError::Precondition(format!(
                    "{name} is not among the unreachable clusters"
                )));
            }
            let names = if named.is_empty() {
                fleet
                    .failover_holds()
                    .map(|(cluster, _)| cluster.name.clone())
                    .collect()
            } else {
                named
            };
            self.control(|controls| {
                controls
                    .confirmed_outages
                    .retain(|name, since| lost(name) == Some(*since));
                controls.confirmed_outages.extend(
                    names
                        .iter()
                        .filter_map(|name| Some((name.clone(), lost(name)?))),
                );
            })
            .await?;
            let clusters = Vec::from_iter(names.iter().map(ToString::to_string));
            tracing::warn!(
                actor = caller.name,
                ?clusters,
                "failover was told to proceed"
            );
            Ok(v1::ProceedFailoverResponse { clusters })
        })
        .await
    }

    async fn rotate_key(&self, _: Request<v1::RotateKeyRequest>) -> Reply<v1::KeyStatus> {
        reply(async {
            let (new, replicas) = (&self.vault.fingerprints()[0], self.store.replicas().await?);
            let behind = replicas.iter().filter(|it| it.keys.first().is_some_and(|first| first != new));
            let behind = text::list_up_to(behind.map(|it| format!("the {} at {}", it.service, it.address)), 3);
            if !behind.is_empty() {
                return Err(ServiceError::Precondition(format!(
                    "the replicas were started with different keys: this planner's first is not that of {behind}; \
                     restart all with the new file"
                )));
            }
            let mut tx = self.store.begin().await?;
            if !tx.rotate_keys(&self.vault).await? {
                return Err(ServiceError::Precondition("the database is at its limit of 255 data keys".into()));
            }
            tx.commit().await?;
            self.key_status().await
        })
        .await
    }

    async fn get_key_status(&self, _: Request<v1::GetKeyStatusRequest>) -> Reply<v1::KeyStatus> {
        reply(self.key_status()).await
    }

    async fn simulate(&self, request: Request<v1::SimulateRequest>) -> Reply<v1::Forecast> {
        let (caller, request) = request::caller_and_message(request);
        reply(async {
            match request
                .change
                .ok_or_else(|| Invalid::at("change", "required"))?
            {
                Change::Apply(apply) => {
                    self.forecast(&ProposedChange::Apply(
                        &self.read_change(caller, apply, true).await?,
                    ))
                    .await
                }
                Change::Policy(policy) => {
                    let (id, spec) = (
                        resource::parse_policy("policy.name", &policy.name)?,
                        parse_spec(policy.spec)?,
                    );
                    self.forecast(&ProposedChange::Policy(&id, &spec)).await
                }
                Change::Cluster(cluster) => {
                    self.forecast(&ProposedChange::Cluster(&parse_cluster(cluster)?))
                        .await
                }
                Change::Loss(loss) => {
                    self.forecast(&ProposedChange::Loss(&self.lost(loss).await?))
                        .await
                }
                Change::Rebalance(name) => {
                    self.forecast(&ProposedChange::Rebalance(&resource::parse_application(
                        "rebalance",
                        &name,
                    )?))
                    .await
                }
            }
        })
        .await
    }
}
