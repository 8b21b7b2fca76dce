//! Formats the summary of the whole fleet, and the alerts that need an operator.

use skerry_api::v1;
use skerry_model::text;

use super::{
    namespaced_name,
    status::{counts, state},
};

/// The totals of clusters, applications and replicas, on a line each.
pub fn totals(summary: &v1::FleetSummary) -> String {
    let clusters = match summary.clusters {
        Some(clusters) => format!("{}/{} ready", clusters.ready, clusters.total),
        None => "unknown".into(),
    };
    let applications = summary.applications;
    let mut states = String::new();
    for count in &summary.states {
        states += &format!(", {} {}", count.applications, state(count.state()));
    }
    let replicas = counts(summary.replicas);
    format!(
        "Clusters:        {clusters}\nApplications:    {applications}{states}\nReplicas ready:  {replicas}"
    )
}

/// The conditions that need an operator. `controls` is `None` if the planner did not answer.
pub fn alerts(controls: Option<v1::Controls>, degraded: &[v1::Status]) -> Vec<String> {
    let mut alerts = Vec::new();
    if controls.is_none() {
        alerts.push("the planner does not answer".to_owned());
    }
    let controls = controls.unwrap_or_default();
    if controls.frozen {
        alerts.push("the fleet is frozen, until `skerry unfreeze`".into());
    }
    if let Some(hold) = controls.failover_holds.first() {
        let clusters = controls.failover_holds.iter().map(|hold| &hold.cluster);
        let names = text::list_up_to(clusters, 10);
        alerts.push(format!(
            "failover from {names} is stopped, since {}; `skerry failover proceed` overrides that",
            hold.reason
        ));
    }
    // A status has no uid if its application runs in the members but is not in the database.
    let orphans = degraded
        .iter()
        .filter(|status| status.uid.is_empty())
        .map(|status| namespaced_name(&status.name));
    let orphans = text::list_up_to(orphans, 50);
    if !orphans.is_empty() {
        alerts.push(format!(
            "these run, and the database does not know them; apply each with --adopt: {orphans}"
        ));
    }
    alerts
}
