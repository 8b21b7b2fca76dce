//! The public `ControlService`, with which an operator freezes the fleet, lets a held failover
//! proceed, rotates the encryption keys, and forecasts what a change would do.
//!
//! A freeze stops all writes to the member clusters. Skerry holds a failover back when most
//! clusters are lost at once, or when it gets no reports of their health.

use std::collections::BTreeSet;

use skerry_api::{
    convert::{parse, parse_all, to_timestamp},
    resource,
    v1::{self, control_service_server::ControlService, simulate_request::Change},
};
use skerry_kinds::contents::workload;
use skerry_model::{
    Invalid,
    kubernetes::duration::Duration,
    spec::controls::{Controls, Retention},
};
use skerry_runtime::{Reply, ServiceError, reply, request};
use tonic::Request;

use super::parse::{ApplyPurpose, parse_apply, parse_cluster, parse_grant, parse_policy_spec};
use crate::{
    apply::EditPreparer,
    dry_run::forecast::{Forecaster, ProposedChange, select_lost_clusters},
    fleet_reader::FleetReader,
    settings::{ControlsUpdate, EncryptionKeys, FleetControls},
};

/// Serves `ControlService`.
pub(crate) struct ControlApi {
    pub controls: FleetControls,
    pub keys: EncryptionKeys,
    pub fleet: FleetReader,
    /// Validates the manifests of an apply that is to be forecast.
    pub preparer: EditPreparer,
    pub forecaster: Forecaster,
}

impl ControlApi {
    /// If the fleet is frozen, this waits a moment for the reconcilers to confirm the freeze.
    async fn controls_to_wire(&self, controls: Controls) -> v1::Controls {
        let freeze_confirmed = controls.frozen && self.controls.is_freeze_confirmed().await;
        let retention = v1::Retention {
            period: Some(controls.retention.period.0.unsigned_abs().into()),
            decisions: controls.retention.decisions,
        };
        v1::Controls {
            frozen: controls.frozen,
            freeze_confirmed,
            retention: Some(retention),
            failover_holds: Vec::new(),
        }
    }

    async fn key_status(&self) -> Result<v1::KeyStatus, ServiceError> {
        let status = self.keys.status().await?;
        Ok(v1::KeyStatus {
            version: status.version.into(),
            remaining: status.remaining.try_into().unwrap_or(u32::MAX),
            first_key_suffices: status.first_key_suffices,
            operator_keys: self.keys.operator_key_count() as u32,
        })
    }
}

#[tonic::async_trait]
impl ControlService for ControlApi {
    async fn get_controls(&self, _: Request<v1::GetControlsRequest>) -> Reply<v1::Controls> {
        reply(async {
            let controls = self.controls.get().await?;
            let mut response = self.controls_to_wire(controls).await;
            let fleet = self.fleet.current().await?;
            for (cluster, hold) in fleet.failover_holds() {
                response.failover_holds.push(v1::FailoverHold {
                    cluster: cluster.name.to_string(),
                    lost_time: to_timestamp(cluster.health.since),
                    reason: hold.reason().into(),
                });
            }
            Ok(response)
        })
        .await
    }

    async fn update_controls(
        &self,
        request: Request<v1::UpdateControlsRequest>,
    ) -> Reply<v1::Controls> {
        let (caller, request) = request::caller_and_message(request);
        reply(async {
            let update = parse_controls_update(request)?;
            let controls = self.controls.update(&caller, update).await?;
            Ok(self.controls_to_wire(controls).await)
        })
        .await
    }

    async fn proceed_failover(
        &self,
        request: Request<v1::ProceedFailoverRequest>,
    ) -> Reply<v1::ProceedFailoverResponse> {
        let (caller, request) = request::caller_and_message(request);
        reply(async {
            let mut names = BTreeSet::new();
            for name in &request.clusters {
                names.insert(parse("clusters", name)?);
            }
            let clusters = self.controls.proceed_with_failover(&caller, names).await?;
            Ok(v1::ProceedFailoverResponse { clusters })
        })
        .await
    }

    async fn list_host_grants(
        &self,
        _: Request<v1::ListHostGrantsRequest>,
    ) -> Reply<v1::HostGrants> {
        reply(async { Ok((&self.controls.get().await?.host_grants).into()) }).await
    }

    async fn update_host_grants(
        &self,
        request: Request<v1::UpdateHostGrantsRequest>,
    ) -> Reply<v1::HostGrants> {
        let request = request.into_inner();
        reply(async {
            let namespace = parse("namespace", &request.namespace)?;
            let grant = parse_all("grant", &request.grant)?;
            let revoke: Vec<_> = parse_all("revoke", &request.revoke)?;
            let grants = self.controls.update_host_grants(&namespace, grant, &revoke);
            Ok((&grants.await?).into())
        })
        .await
    }

    async fn rotate_key(&self, _: Request<v1::RotateKeyRequest>) -> Reply<v1::KeyStatus> {
        reply(async {
            self.keys.rotate().await?;
            self.key_status().await
        })
        .await
    }

    async fn get_key_status(&self, _: Request<v1::GetKeyStatusRequest>) -> Reply<v1::KeyStatus> {
        reply(self.key_status()).await
    }

    async fn simulate(&self, request: Request<v1::SimulateRequest>) -> Reply<v1::Forecast> {
        let (caller, request) = request::caller_and_message(request);
        let forecaster = &self.forecaster;
        reply(async {
            match request.change {
                None => Err(Invalid::at("change", "required").into()),
                Some(Change::Apply(apply)) => {
                    let apply = parse_apply(caller, apply, ApplyPurpose::DryRun)?;
                    let edit = self.preparer.prepare(apply).await?;
                    forecaster.forecast(&ProposedChange::Apply(&edit)).await
                }
                Some(Change::Policy(policy)) => {
                    let id = resource::parse_policy("policy.name", &policy.name)?;
                    let spec = parse_policy_spec(policy.spec)?;
                    forecaster
                        .forecast(&ProposedChange::Policy(&id, &spec, &caller))
                        .await
                }
                Some(Change::Cluster(cluster)) => {
                    let cluster = parse_cluster(cluster)?;
                    forecaster
                        .forecast(&ProposedChange::Cluster(&cluster))
                        .await
                }
                Some(Change::Loss(loss)) => {
                    let selectors = [loss.clusters, loss.labels].concat();
                    let lost = select_lost_clusters(&self.fleet.current().await?, &selectors)?;
                    forecaster.forecast(&ProposedChange::Loss(&lost)).await
                }
                Some(Change::Grant(grant)) => {
                    let grant = parse_grant(&grant)?;
                    forecaster.forecast(&ProposedChange::Grant(&grant)).await
                }
                Some(Change::Removal(name)) => {
                    let name = resource::parse_cluster("removal", &name)?;
                    forecaster.forecast(&ProposedChange::Removal(&name)).await
                }
                Some(Change::Scale(scale)) => {
                    let change = ProposedChange::Scale {
                        id: &resource::parse_application("scale.name", &scale.name)?,
                        workload: &scale.workload,
                        replicas: workload::replica_count(scale.replicas.map(Into::into))
                            .map_err(|invalid| invalid.under("scale.replicas"))?,
                    };
                    forecaster.forecast(&change).await
                }
                Some(Change::Rebalance(name)) => {
                    let id = resource::parse_application("rebalance", &name)?;
                    forecaster.forecast(&ProposedChange::Rebalance(&id)).await
                }
            }
        })
        .await
    }
}

fn parse_controls_update(request: v1::UpdateControlsRequest) -> Result<ControlsUpdate, Invalid> {
    let given = request.controls.unwrap_or_default();
    let fields = [
        ("frozen", given.frozen),
        ("retention", given.retention.is_some()),
    ];
    let [updates_frozen, updates_retention] =
        request::fields_to_update(request.update_mask, fields)?;
    let mut update = ControlsUpdate {
        frozen: updates_frozen.then_some(given.frozen),
        retention: None,
    };
    if updates_retention {
        let retention = parse_retention(given.retention);
        update.retention = Some(retention.map_err(|invalid| invalid.under("controls.retention"))?);
    }
    Ok(update)
}

/// A retention that is in the update mask but not in the request goes back to the default.
fn parse_retention(given: Option<v1::Retention>) -> Result<Retention, Invalid> {
    let Some(given) = given else {
        return Ok(Retention::default());
    };
    let Some(period) = given.period else {
        return Err(Invalid::at("period", "required"));
    };
    if given.decisions == 0 {
        return Err(Invalid::at("decisions", "expected 1 or more"));
    }
    Ok(Retention {
        period: parse::<Duration>("period", &format!("{}s", period.seconds))?,
        decisions: given.decisions,
    })
}
