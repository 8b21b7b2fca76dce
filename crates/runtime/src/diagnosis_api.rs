//! `DiagnosisService`. Every replica serves it, so it answers as long as any does.

use std::{collections::BTreeSet, error::Error, time::Duration};

use futures::future::join_all;
use jiff::SignedDuration;
use skerry_api::{
    finding::Findings,
    internal::{DiagnosePlanningRequest, GetWorkHealthRequest, WorkHealth},
    v1::{
        Finding,
        diagnosis_service_server::DiagnosisService,
        {self},
    },
};
use skerry_model::{names::shard::Shard, text};
use skerry_store::{
    Store,
    db::stats::DatabaseStats,
    leases::{Replica, ReplicaMode},
};
use tokio::time::timeout;
use tonic::{Request, Response};

use crate::{Component, Peers, Reply};

const PATIENCE: Duration = Duration::from_secs(4);

pub(crate) struct Doctor {
    pub store: Store,
    pub peers: Peers,
}

#[tonic::async_trait]
impl DiagnosisService for Doctor {
    async fn diagnose(&self, _: Request<v1::DiagnoseRequest>) -> Reply<v1::Diagnosis> {
        let findings = self.examine().await.unwrap_or_else(|error| {
            let advice =
                "check that Postgres is up and that SKERRY_DATABASE_URL is right; the members keep running meanwhile";
            Findings::only_problem("database", error, advice)
        });
        Ok(Response::new(findings.into()))
    }
}

impl Doctor {
    async fn examine(&self) -> skerry_store::Result<Vec<Finding>> {
        let (mut findings, replicas) = (
            database(&self.store.database_stats().await?),
            self.store.replicas().await?,
        );
        let services = join_all(Component::ALL.map(|role| self.service(role, &replicas)));
        let (services, planning) = tokio::join!(services, self.planning());
        for found in services {
            findings.extend(found?);
        }
        findings.extend(planning);
        for error in self.store.unreadable_grants().await? {
            findings.extend(Findings::only_problem(
                "access",
                error,
                "it grants nothing until the release that wrote it runs",
            ));
        }
        if BTreeSet::from_iter(replicas.iter().filter_map(|it| it.keys.first())).len() > 1 {
            let mut keys = Findings::on("encryption");
            keys.warning(
                "the replicas were started with different keys",
                "restart all with the same key file",
            );
            findings.extend(keys.or_healthy(""));
        }
        Ok(findings)
    }

    async fn service(
        &self,
        role: Component,
        all: &[Replica],
    ) -> skerry_store::Result<Vec<Finding>> {
        let (mut findings, replicas) = (
            Findings::on(role),
            Vec::from_iter(all.iter().filter(|it| it.service == role.name())),
        );
        let [working, reading] = [ReplicaMode::Working, ReplicaMode::Reading]
            .map(|duty| replicas.iter().filter(|it| it.duty == duty).count());
        let free = Shard::COUNT as usize - self.store.holders(role.name()).await?.len();
        if working == 0 {
            findings.problem(
                "no replica is working",
                format!("start one with `skerry serve {role}`, or read its log"),
            );
        } else if free > 0 {
            findings.warning(
                format!("{} held by no replica", text::count(free, "shard")),
                "a handover takes up to 10 s; if this lasts, read the replicas' logs",
            );
        }
        for (replica, health) in replicas
            .iter()
            .zip(join_all(replicas.iter().map(|it| self.work_health(it))).await)
        {
            let address = &replica.address;
            match health {
                Ok(WorkHealth { recurring_error }) if recurring_error.is_empty() => {}
                Ok(WorkHealth { recurring_error }) => findings.problem(
                    format!("the work of the replica at {address} keeps failing: {recurring_error}"),
                    "mend the cause, and read that replica's log; it tries again by itself",
                ),
                Err(why) => findings.problem(
                    format!("the replica at {address} does not answer: {why}"),
                    "check its --advertise, the network policy, and that all replicas have certificates from one authority",
                ),
            }
        }
        let versions = BTreeSet::from_iter(
            replicas
                .iter()
                .map(|it| {
                    if it.version.is_empty() {
                        "unknown"
                    } else {
                        &it.version
                    }
                })
                .chain([crate::VERSION]),
        );
        if versions.len() > 1 {
            findings.warning(
                format!("versions {} are running", text::list_up_to(versions, 4)),
                "finish the upgrade",
            );
        }
        let reading = if reading == 0 {
            String::new()
        } else {
            format!(", and {reading} read-only")
        };
        Ok(findings.or_healthy(format!("{}{reading}", text::count(working, "replica"))))
    }

    /// Fails with the reason if the replica does not answer.
    async fn work_health(&self, replica: &Replica) -> Result<WorkHealth, String> {
        let mut client = self
            .peers
            .at(&replica.address)
            .map_err(|fault| fault.to_string())?
            .replica();
        let request = GetWorkHealthRequest {
            service: replica.service.clone(),
        };
        match timeout(PATIENCE, client.get_work_health(request)).await {
            Ok(Ok(health)) => Ok(health.into_inner()),
            // One that is too old to know the call has still answered it.
            Ok(Err(status)) if status.code() == tonic::Code::Unimplemented => {
                Ok(WorkHealth::default())
            }
            Ok(Err(status)) => {
                let cause =
                    std::iter::successors(status.source(), |error| (*error).source()).last();
                Err(cause.map_or(status.message().into(), ToString::to_string))
            }
            Err(_) => Err("it timed out".into()),
        }
    }

    /// What a planner says of the applications and settings. A planner that does not answer is reported elsewhere.
    async fn planning(&self) -> Vec<Finding> {
        let Ok(planner) = self.peers.any(Component::Planner).await else {
            return Vec::new();
        };
        match timeout(
            PATIENCE,
            planner
                .planning()
                .diagnose_planning(DiagnosePlanningRequest {}),
        )
        .await
        {
            Ok(Ok(diagnosis)) => diagnosis.into_inner().findings,
            Ok(Err(status)) if status.code() == tonic::Code::Internal => {
                Findings::only_problem("planning", status.message(), "read the planner's log")
            }
            _ => Vec::new(),
        }
    }
}

fn database(vitals: &DatabaseStats) -> Vec<Finding> {
    let (
        mut findings,
        DatabaseStats {
            version,
            connections,
            max_connections,
            ..
        },
    ) = (Findings::on("database"), vitals);
    if !vitals.durable {
        findings.problem(
            "a crash could lose changes that were acknowledged",
            "turn on fsync and synchronous_commit",
        );
    }
    if vitals.skew > SignedDuration::from_secs(2) {
        findings.warning(
            format!("its clock is {:#} from this replica's", vitals.skew),
            "run NTP on both",
        );
    }
    if connections * 5 > max_connections * 4 {
        let message = format!("{connections} of its {max_connections} connections are in use");
        findings.warning(
            message,
            "raise max_connections, or lower each replica's --database-connections",
        );
    }
    if vitals.is_ahead {
        findings.warning("a later release has migrated it", "finish the upgrade");
    }
    findings.or_healthy(format!(
        "Postgres {version}, with {connections} of {max_connections} connections in use"
    ))
}
