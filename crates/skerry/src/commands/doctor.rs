//! `skerry doctor`: checks the database, the services, the fleet and every member cluster, and
//! prints each finding with advice on fixing it.

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use futures::{StreamExt, stream};
use skerry_api::{
    finding::Findings,
    v1::{self, Finding, finding::Severity},
};
use skerry_model::text;
use tonic::Code;

use super::{controls, key, restore};
use crate::{
    api_client::{ApiClient, error_code, list},
    args::Global,
    output::join,
};

/// How many members are diagnosed at the same time.
const MAX_CONCURRENT_CHECKS: usize = 16;
/// How long one check may take. It is short, because a service that is down has already been
/// reported.
const CHECK_TIMEOUT: Duration = Duration::from_secs(15);

pub async fn run(global: &Global) -> Result<()> {
    let api = ApiClient::open(global)?;
    let diagnosis = api
        .call(async |client| client.diagnosis().diagnose(v1::DiagnoseRequest {}).await)
        .await;
    let services = match diagnosis {
        Ok(diagnosis) => diagnosis.findings,
        Err(error) => Findings::only_problem(
            "connection",
            format!("{error:#}"),
            connection_advice(&error),
        ),
    };
    let planner_is_up = is_up(&services, "planner");
    let watcher_is_up = is_up(&services, "cluster-watcher");
    let fleet = async {
        if !planner_is_up || !watcher_is_up {
            return Vec::new();
        }
        run_check("fleet", check_fleet(&api)).await
    };
    let members = async {
        if !watcher_is_up {
            return Vec::new();
        }
        check_members(&api)
            .await
            .unwrap_or_else(|error| could_not_check("clusters", &error))
    };
    let (fleet, members) = tokio::join!(fleet, members);

    let findings = [services, fleet, members].concat();
    let problems = findings
        .iter()
        .filter(|finding| finding.severity() == Severity::Problem)
        .count();
    global
        .output
        .print(&v1::Diagnosis::from(findings.clone()), || {
            join(findings.iter().map(format_finding), "\n")
        })?;
    ensure!(problems == 0, "found {}", text::count(problems, "problem"));
    Ok(())
}

/// Whether `findings` mention `service`, and do not say that all its replicas are down.
fn is_up(findings: &[Finding], service: &str) -> bool {
    let mut relevant = findings
        .iter()
        .filter(|finding| finding.subject == service)
        .peekable();
    relevant.peek().is_some() && relevant.all(|finding| finding.message != "no replica is working")
}

fn format_finding(finding: &Finding) -> String {
    let Finding {
        subject,
        message,
        advice,
        ..
    } = finding;
    match finding.severity() {
        Severity::Ok => format!("ok       {subject}: {message}"),
        Severity::Problem => format!("PROBLEM  {subject}: {message}\n         To fix: {advice}"),
        _ => format!("warning  {subject}: {message}\n         To fix: {advice}"),
    }
}

/// What to do when the first call to Skerry fails with `error`.
fn connection_advice(error: &anyhow::Error) -> &'static str {
    match error_code(error) {
        Some(Code::Unauthenticated | Code::PermissionDenied) => {
            "put an admin's token in the config file"
        }
        _ => {
            "check the addresses and `tls` in the config file; a service that cannot reach Postgres says so in its log"
        }
    }
}

/// The finding that `subject` could not be checked.
fn could_not_check(subject: &str, error: &anyhow::Error) -> Vec<Finding> {
    Findings::only_problem(
        subject,
        format!("it could not be checked: {error:#}"),
        "mend the services first, and run this again",
    )
}

/// Runs a check within the timeout, and turns its failure into a finding.
async fn run_check(
    subject: &str,
    check: impl Future<Output = Result<Vec<Finding>>>,
) -> Vec<Finding> {
    let result = tokio::time::timeout(CHECK_TIMEOUT, check)
        .await
        .unwrap_or_else(|_| Err(anyhow!("no answer came")));
    result.unwrap_or_else(|error| could_not_check(subject, &error))
}

/// Checks for a freeze, a stopped failover, differences after a restore and an unused key.
async fn check_fleet(api: &ApiClient) -> Result<Vec<Finding>> {
    let (controls, key) = tokio::try_join!(controls::get(api), key::status(api))?;
    let mut findings = Findings::on("fleet");
    if controls.frozen {
        findings.warning(
            "it is frozen, so nothing is written to any member",
            "run `skerry unfreeze`",
        );
    }
    if let Some(hold) = controls.failover_holds.first() {
        let clusters =
            text::list_up_to(controls.failover_holds.iter().map(|hold| &hold.cluster), 5);
        let advice =
            "restore the connection, or if they are really down, run `skerry failover proceed`";
        findings.problem(
            format!("failover from {clusters} is stopped: {}", hold.reason),
            advice,
        );
    }
    if let Some(summary) = restore::summary(&restore::differences(api).await?) {
        findings.problem(summary, "run `skerry restore status`, and choose for each");
    }
    if !key.first_key_suffices {
        findings.warning(
            "the first key in the key file is not in use yet",
            "run `skerry key rotate`",
        );
    }
    Ok(findings.or_healthy("not frozen, and no failover is stopped"))
}

/// Has the cluster-watcher diagnose each member.
async fn check_members(api: &ApiClient) -> Result<Vec<Finding>> {
    let clusters = list!(
        api,
        clusters.list_clusters,
        ListClustersRequest {},
        clusters
    );
    let check = async |v1::Cluster { name, .. }| {
        let subject = name.replace("clusters/", "cluster ");
        let request = v1::DiagnoseClusterRequest { name };
        let diagnosis =
            api.call(async |client| client.clusters().diagnose_cluster(request.clone()).await);
        run_check(&subject, async { Ok(diagnosis.await?.findings) }).await
    };
    Ok(stream::iter(clusters)
        .map(check)
        .buffered(MAX_CONCURRENT_CHECKS)
        .concat()
        .await)
}
