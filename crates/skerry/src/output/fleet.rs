//! Formats the summary of the whole fleet, and the alerts that need an operator.

use skerry_api::v1;
use skerry_model::text;

use super::{
    namespaced_name,
    status::{counts, state},
    table,
};

/// The states of an application that is in trouble.
pub const TROUBLED: [v1::State; 3] = [v1::State::Failed, v1::State::Degraded, v1::State::Unknown];

/// The totals of clusters, applications and replicas, on a line each. `not_ready` has the names of
/// some of the clusters that are not ready.
pub fn totals(summary: &v1::FleetSummary, not_ready: &[String]) -> String {
    let clusters = match summary.clusters {
        Some(counts) => describe_clusters(counts, not_ready),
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

/// For example: "1/3 ready; not ready: eu-1, us-1".
fn describe_clusters(counts: v1::ClusterCounts, not_ready: &[String]) -> String {
    let mut text = format!("{}/{} ready", counts.ready, counts.total);
    if not_ready.is_empty() {
        return text;
    }
    text += &format!("; not ready: {}", not_ready.join(", "));
    let total = counts.total.saturating_sub(counts.ready) as usize;
    if total > not_ready.len() {
        text += &format!(" and {} more", total - not_ready.len());
    }
    text
}

/// A table of the `worst` applications, and how many more are in trouble. It is empty if none is.
pub fn in_trouble(summary: &v1::FleetSummary, worst: &[v1::Status]) -> String {
    if worst.is_empty() {
        return String::new();
    }
    let rows = worst.iter().map(|status| {
        [
            namespaced_name(&status.name),
            state(status.state()),
            counts(status.replicas),
            status.message.clone(),
        ]
    });
    let mut text = format!(
        "\n\n{}",
        table(["IN TROUBLE", "STATE", "READY", "MESSAGE"], rows)
    );
    let troubled = summary
        .states
        .iter()
        .filter(|count| TROUBLED.contains(&count.state()));
    let total: usize = troubled.map(|count| count.applications as usize).sum();
    if total > worst.len() {
        text += &format!("\nand {} more", total - worst.len());
    }
    text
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
