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
    args::Global,
    output::join,
    session::{Refusal, Session, list},
};

const CLUSTERS_AT_ONCE: usize = 16;
/// A service that is down has been reported already, so what depends on it is not waited for long.
const PATIENCE: Duration = Duration::from_secs(15);

pub async fn run(global: &Global) -> Result<()> {
    let session = Session::open(global)?;
    let own = match session
        .call(async |client| client.diagnosis().diagnose(v1::DiagnoseRequest {}).await)
        .await
    {
        Ok(diagnosis) => diagnosis.findings,
        Err(error) => Findings::only_problem("connection", format!("{error:#}"), advice(&error)),
    };
    let is_up = |service: &str| {
        let mut found = own.iter().filter(|it| it.subject == service).peekable();
        found.peek().is_some() && found.all(|it| it.message != "no replica is working")
    };
    let (fleet, members) = tokio::join!(
        async {
            if is_up("planner") && is_up("cluster-watcher") {
                checked("fleet", fleet(&session)).await
            } else {
                Vec::new()
            }
        },
        async {
            if is_up("cluster-watcher") {
                members(&session).await
            } else {
                Ok(Vec::new())
            }
        },
    );
    let members = members.unwrap_or_else(|error| unchecked("clusters", &error));
    let findings = [own, fleet, members].concat();
    let problems = findings
        .iter()
        .filter(|it| it.severity() == Severity::Problem)
        .count();
    global
        .output
        .print(&v1::Diagnosis::from(findings.clone()), || {
            join(findings.iter().map(line), "\n")
        })?;
    ensure!(problems == 0, "found {}", text::count(problems, "problem"));
    Ok(())
}

fn line(finding: &Finding) -> String {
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

fn advice(error: &anyhow::Error) -> &'static str {
    match error.downcast_ref::<Refusal>().map(|refusal| refusal.code) {
        Some(Code::Unauthenticated | Code::PermissionDenied) => {
            "put an admin's token in the config file"
        }
        _ => {
            "check the addresses and `tls` in the config file; a service that cannot reach Postgres says so in its log"
        }
    }
}

fn unchecked(subject: &str, error: &anyhow::Error) -> Vec<Finding> {
    Findings::only_problem(
        subject,
        format!("it could not be checked: {error:#}"),
        "mend the services first, and run this again",
    )
}

async fn checked(subject: &str, check: impl Future<Output = Result<Vec<Finding>>>) -> Vec<Finding> {
    let found = tokio::time::timeout(PATIENCE, check)
        .await
        .unwrap_or_else(|_| Err(anyhow!("no answer came")));
    found.unwrap_or_else(|error| unchecked(subject, &error))
}

async fn fleet(session: &Session) -> Result<Vec<Finding>> {
    let (mut findings, (controls, key)) = (
        Findings::on("fleet"),
        tokio::try_join!(controls::get(session), key::status(session))?,
    );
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
    if let Some(summary) = restore::summary(&restore::differences(session).await?) {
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

async fn members(session: &Session) -> Result<Vec<Finding>> {
    let clusters = list!(
        session,
        clusters.list_clusters,
        ListClustersRequest {},
        clusters
    );
    let check = async |v1::Cluster { name, .. }| {
        let (subject, request) = (
            name.replace("clusters/", "cluster "),
            v1::DiagnoseClusterRequest { name },
        );
        let diagnosis =
            session.call(async |client| client.clusters().diagnose_cluster(request.clone()).await);
        checked(&subject, async { Ok(diagnosis.await?.findings) }).await
    };
    Ok(stream::iter(clusters)
        .map(check)
        .buffered(CLUSTERS_AT_ONCE)
        .concat()
        .await)
}
