//! Serves `DiagnosisService`, which is behind `skerry doctor`. It checks the database, each
//! service's replicas, the stored roles and the encryption keys. Every replica serves it, so it
//! answers as long as any replica does.
//!
//! A replica is one process that runs one of Skerry's services. A service's work is split into
//! shards, each of which should be leased to one replica.

use std::{collections::BTreeSet, error::Error, time::Duration};

use futures::future::join_all;
use jiff::SignedDuration;
use skerry_api::{
    finding::Findings,
    internal::{
        DescribeConsumersRequest, DiagnosePlanningRequest, GetWorkHealthRequest, WorkHealth,
    },
    v1::{self, Finding, diagnosis_service_server::DiagnosisService},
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

/// How long another replica gets to answer.
const PEER_TIMEOUT: Duration = Duration::from_secs(4);
const MAX_CLOCK_SKEW: SignedDuration = SignedDuration::from_secs(2);

/// The handler of `DiagnosisService`.
pub(super) struct DiagnosisApi {
    pub store: Store,
    pub peers: Peers,
}

#[tonic::async_trait]
impl DiagnosisService for DiagnosisApi {
    async fn diagnose(&self, _: Request<v1::DiagnoseRequest>) -> Reply<v1::Diagnosis> {
        let findings = match self.check_all().await {
            Ok(findings) => findings,
            Err(error) => Findings::only_problem(
                "database",
                error,
                "check that Postgres is up and that SKERRY_DATABASE_URL is right; \
                 the members keep running meanwhile",
            ),
        };
        Ok(Response::new(findings.into()))
    }
}

impl DiagnosisApi {
    async fn check_all(&self) -> skerry_store::Result<Vec<Finding>> {
        let mut findings = check_database(&self.store.database_stats().await?);
        let replicas = self.store.replicas().await?;
        let service_checks =
            Component::ALL.map(|component| self.check_service(component, &replicas));
        let (services, planning, traffic) = tokio::join!(
            join_all(service_checks),
            self.check_planning(),
            self.check_traffic()
        );
        for service_findings in services {
            findings.extend(service_findings?);
        }
        findings.extend(planning);
        findings.extend(traffic);
        for error in self.store.unreadable_grants().await? {
            findings.extend(Findings::only_problem(
                "access",
                error,
                "it grants nothing until the release that wrote it runs",
            ));
        }
        findings.extend(check_encryption_keys(&replicas));
        Ok(findings)
    }

    /// Checks that a service's replicas hold all its shards, answer, and run one release.
    async fn check_service(
        &self,
        component: Component,
        all_replicas: &[Replica],
    ) -> skerry_store::Result<Vec<Finding>> {
        let mut findings = Findings::on(component);
        let replicas: Vec<&Replica> = all_replicas
            .iter()
            .filter(|replica| replica.service == component.name())
            .collect();
        let working = count_in_mode(&replicas, ReplicaMode::Working);
        let reading = count_in_mode(&replicas, ReplicaMode::Reading);

        let holders = self.store.holders(component.name()).await?;
        let unheld_shards = Shard::COUNT as usize - holders.len();
        if working == 0 {
            findings.problem(
                "no replica is working",
                format!("start one with `skerry serve {component}`, or read its log"),
            );
        } else if unheld_shards > 0 {
            findings.warning(
                format!("{} held by no replica", text::count(unheld_shards, "shard")),
                "a handover takes up to 10 s; if this lasts, read the replicas' logs",
            );
        }

        let answers = join_all(replicas.iter().map(|replica| self.work_health(replica))).await;
        for (replica, answer) in replicas.iter().zip(answers) {
            check_work_health(&mut findings, &replica.address, answer);
        }
        check_versions(&mut findings, &replicas);

        let mut summary = text::count(working, "replica");
        if reading > 0 {
            summary.push_str(&format!(", and {reading} read-only"));
        }
        Ok(findings.or_healthy(summary))
    }

    /// Asks a replica how its work is going. The error says why it did not answer.
    async fn work_health(&self, replica: &Replica) -> Result<WorkHealth, String> {
        let mut client = self
            .peers
            .client_at(&replica.address)
            .map_err(|error| error.to_string())?
            .replica();
        let request = GetWorkHealthRequest {
            service: replica.service.clone(),
        };
        match timeout(PEER_TIMEOUT, client.get_work_health(request)).await {
            Ok(Ok(health)) => Ok(health.into_inner()),
            // A replica of a release that lacks this method has still shown that it answers.
            Ok(Err(status)) if status.code() == tonic::Code::Unimplemented => {
                Ok(WorkHealth::default())
            }
            Ok(Err(status)) => {
                let root_cause =
                    std::iter::successors(status.source(), |error| (*error).source()).last();
                Err(root_cause.map_or(status.message().into(), ToString::to_string))
            }
            Err(_) => Err("it timed out".into()),
        }
    }

    /// Names the consumers of traffic weights that have rejected an update. It finds nothing if
    /// there are no consumers.
    async fn check_traffic(&self) -> Vec<Finding> {
        let replicas = self.peers.each_serving(Component::StatusAggregator);
        let answers = join_all(replicas.iter().map(async |replica| {
            let mut client = replica.consumers();
            timeout(
                PEER_TIMEOUT,
                client.describe_consumers(DescribeConsumersRequest {}),
            )
            .await
        }));
        let mut findings = Findings::on("traffic");
        let mut consumers = 0;
        for answer in answers.await {
            let Ok(Ok(described)) = answer else {
                continue;
            };
            let described = described.into_inner();
            consumers += described.consumers as usize;
            for rejection in described.rejections {
                findings.problem(
                    format!("an update was rejected by the consumer {rejection}"),
                    "it steers by old weights until it accepts one; read its log",
                );
            }
        }
        if consumers == 0 {
            return Vec::new();
        }
        findings.or_healthy(format!(
            "{} of the weights",
            text::count(consumers, "consumer")
        ))
    }

    /// Asks a planner for its findings on the applications and settings. `check_service` reports a
    /// planner that does not answer.
    async fn check_planning(&self) -> Vec<Finding> {
        let Ok(planner) = self.peers.any(Component::Planner).await else {
            return Vec::new();
        };
        let mut client = planner.planning();
        let diagnose = client.diagnose_planning(DiagnosePlanningRequest {});
        match timeout(PEER_TIMEOUT, diagnose).await {
            Ok(Ok(diagnosis)) => diagnosis.into_inner().findings,
            Ok(Err(status)) if status.code() == tonic::Code::Internal => {
                Findings::only_problem("planning", status.message(), "read the planner's log")
            }
            _ => Vec::new(),
        }
    }
}

fn count_in_mode(replicas: &[&Replica], mode: ReplicaMode) -> usize {
    replicas
        .iter()
        .filter(|replica| replica.duty == mode)
        .count()
}

/// Adds a problem if the replica at `address` gave no answer, or says that its work keeps failing.
fn check_work_health(findings: &mut Findings, address: &str, answer: Result<WorkHealth, String>) {
    match answer {
        Ok(WorkHealth { recurring_error }) if recurring_error.is_empty() => {}
        Ok(WorkHealth { recurring_error }) => findings.problem(
            format!("the work of the replica at {address} keeps failing: {recurring_error}"),
            "mend the cause, and read that replica's log; it tries again by itself",
        ),
        Err(cause) => findings.problem(
            format!("the replica at {address} does not answer: {cause}"),
            "check its --advertise, the network policy, \
             and that all replicas have certificates from one authority",
        ),
    }
}

/// Adds a warning unless all these replicas run the same release as this process.
fn check_versions(findings: &mut Findings, replicas: &[&Replica]) {
    let mut versions = BTreeSet::from([crate::VERSION]);
    for replica in replicas {
        if replica.version.is_empty() {
            versions.insert("unknown");
        } else {
            versions.insert(&replica.version);
        }
    }
    if versions.len() > 1 {
        findings.warning(
            format!("versions {} are running", text::list_up_to(versions, 4)),
            "finish the upgrade",
        );
    }
}

/// Warns if the replicas disagree on which encryption key is the present one.
fn check_encryption_keys(replicas: &[Replica]) -> Vec<Finding> {
    let present_keys: BTreeSet<_> = replicas
        .iter()
        .filter_map(|replica| replica.keys.first())
        .collect();
    if present_keys.len() <= 1 {
        return Vec::new();
    }
    let mut findings = Findings::on("encryption");
    findings.warning(
        "the replicas were started with different keys",
        "restart all with the same key file",
    );
    findings.or_healthy("")
}

fn check_database(stats: &DatabaseStats) -> Vec<Finding> {
    let DatabaseStats {
        version,
        connections,
        max_connections,
        ..
    } = stats;
    let mut findings = Findings::on("database");
    if !stats.durable {
        findings.problem(
            "a crash could lose changes that were acknowledged",
            "turn on fsync and synchronous_commit",
        );
    }
    if stats.skew > MAX_CLOCK_SKEW {
        findings.warning(
            format!("its clock is {:#} from this replica's", stats.skew),
            "run NTP on both",
        );
    }
    let is_over_80_percent = connections * 5 > max_connections * 4;
    if is_over_80_percent {
        let message = format!("{connections} of its {max_connections} connections are in use");
        findings.warning(
            message,
            "raise max_connections, or lower each replica's --database-connections",
        );
    }
    if !stats.hears_notifications {
        findings.warning(
            "notifications do not arrive, so each step of a change can take 2 s",
            "behind a transaction pooler, give --database-listen-url",
        );
    }
    if stats.has_newer_schema {
        findings.warning("a later release has migrated it", "finish the upgrade");
    }
    findings.or_healthy(format!(
        "Postgres {version}, with {connections} of {max_connections} connections in use"
    ))
}
