//! Checks one member now, and says how to fix what is wrong.

use futures::future::try_join_all;
use jiff::{SignedDuration, Timestamp};
use skerry_api::{finding::Findings, v1::Finding};
use skerry_member::{Error, Member};
use skerry_model::{edit_role::EditRole, text};
use skerry_store::clusters::ClusterRecord;

/// What every decision needs, and what nearly every application does.
const NEEDS: [(&[&str], &str, &[&str]); 5] = [
    (
        &["list", "watch"],
        "",
        &["nodes", "pods", "resourcequotas", "limitranges"],
    ),
    (
        &["list", "watch"],
        "apiextensions.k8s.io",
        &["customresourcedefinitions"],
    ),
    (&["list", "watch"], "apps", &["statefulsets"]),
    (
        &["get", "list", "watch", "create", "patch", "delete"],
        "apps",
        &["deployments"],
    ),
    (&["create", "patch"], "", &["namespaces"]),
];

async fn lacking(member: &Member) -> Result<Vec<String>, Error> {
    let each = NEEDS.into_iter().flat_map(|(verbs, group, resources)| {
        resources
            .iter()
            .flat_map(move |resource| verbs.iter().map(move |verb| (*verb, group, *resource)))
    });
    let each = Vec::from_iter(each);
    let allowed = try_join_all(
        each.iter()
            .map(|it| member.may(it.0, it.1, it.2))
            .collect::<Vec<_>>(),
    )
    .await?;
    Ok(each
        .iter()
        .zip(allowed)
        .filter(|(_, allowed)| !allowed)
        .map(|(it, _)| format!("{} {}", it.0, it.2))
        .collect())
}

pub(crate) async fn diagnose(
    member: &Member,
    ClusterRecord {
        cluster,
        identity,
        credential,
    }: &ClusterRecord,
) -> Vec<Finding> {
    let (name, server) = (&cluster.name, &cluster.server);
    let mut findings = Findings::on(format!("cluster {name}"));
    if let Some(unreadable) = &cluster.unreadable {
        findings.problem(
            &unreadable.reason,
            "run the release that wrote it; until then the cluster takes nothing new",
        );
    }
    let replace =
        format!("run `skerry cluster update {name} --kubeconfig FILE --create-service-account`");
    let grant = "grant it what `skerry cluster add --print-rbac` shows";
    match async { Ok((member.identity().await?, lacking(member).await?)) }.await {
        Ok((found, _)) if found != *identity => {
            findings.problem(
                format!("another cluster answers at {server}"),
                "if it was rebuilt, remove it and add it again",
            );
        }
        Ok((_, lacking)) if !lacking.is_empty() => {
            findings.problem(
                format!("its credential may not {}", text::list_up_to(lacking, 6)),
                grant,
            );
        }
        Ok(_) if !cluster.health.ready => findings.warning(
            format!(
                "it answers now, but is marked not ready: {}",
                cluster.health.message
            ),
            "it is ready again after three probes, about 15 s",
        ),
        Ok(_) => {
            for (kind, why) in &cluster.health.failed_watches {
                findings.problem(
                    format!("its watch on {kind} keeps failing: {why}"),
                    "see that the cluster serves the kind, and lets Skerry list and watch it",
                );
            }
        }
        Err(error @ Error::Unauthorized) => findings.problem(error, &replace),
        Err(error @ Error::Forbidden(_)) => {
            findings.problem(text::sanitize(&error.to_string()), grant)
        }
        Err(error @ Error::Throttled) => {
            findings.warning(error, "give Skerry's account a FlowSchema with more seats")
        }
        Err(error) => findings.problem(
            format!(
                "cannot reach {server}: {}",
                text::sanitize(&error.to_string())
            ),
            "check that its API server is up, and that the cluster-watcher's network reaches it",
        ),
    }
    if cluster.health.ready
        && member
            .may("watch", EditRole::GROUP, "clusterroles")
            .await
            .is_ok_and(|may| !may)
    {
        findings.warning(
            "its credential may not watch clusterroles, so it takes nothing from an editor",
            grant,
        );
    }
    let is_overdue =
        |time: Timestamp| Timestamp::now().duration_since(time) > SignedDuration::from_mins(1);
    if let Some(validity) = credential
        .validity
        .filter(|validity| is_overdue(validity.renew_time()))
    {
        let message = format!(
            "its token is not being renewed, and is good until {:.0}",
            validity.until
        );
        findings.warning(
            message,
            format!("the cluster-watcher's log has the cause; or {replace}"),
        );
    }
    if credential.insecure_skip_tls_verify {
        findings.warning(
            "its certificate is not checked",
            "update it with a kubeconfig that has a certificate authority",
        );
    }
    findings.or_healthy(format!(
        "Kubernetes {} at {server}",
        cluster.health.kubernetes_version
    ))
}
