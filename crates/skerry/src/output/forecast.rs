//! Formats a forecast: which replicas a change would move, and what would no longer fit.
//!
//! Unplaced replicas fit in no cluster. Stranded replicas would stay in a lost cluster, since they
//! do not fail over. A held application would not move for the time being, as during a freeze. A
//! shortfall is something that a policy asks for and the fleet cannot give.

use std::collections::{BTreeMap, BTreeSet};

use skerry_api::v1;
use skerry_model::text;

use super::{explanation::replicas_by_cluster, join, namespaced_name, table};

/// The remarks in parentheses that follow a workload's planned replicas or, for an application with
/// no workload, its clusters.
fn notes(application: &v1::ApplicationForecast, workload: Option<&v1::PlannedWorkload>) -> String {
    let list_relevant = |clusters: &[String]| {
        join(
            clusters.iter().filter(|name| {
                workload.is_none_or(|workload| workload.replicas.contains_key(*name))
            }),
            ", ",
        )
    };
    let mut notes = String::new();
    if let Some(workload) = workload.filter(|workload| workload.unplaced > 0) {
        notes += &format!(" ({} unplaced)", workload.unplaced);
    }
    let stranded_in = list_relevant(&application.stranded_in);
    if !stranded_in.is_empty() {
        notes += &format!(" (stranded in {stranded_in})");
    }
    let stays_in = list_relevant(&application.stays_in);
    if !stays_in.is_empty() {
        notes += &format!(" (stays in {stays_in})");
    }
    if !application.held_by.is_empty() {
        notes += &format!(" (held: {})", application.held_by);
    }
    notes
}

/// One table row for each workload, or a single row if the application has none.
fn rows(application: &v1::ApplicationForecast) -> Vec<[String; 4]> {
    let name = namespaced_name(&application.name);
    let plan = application.plan.clone().unwrap_or_default();
    if plan.workloads.is_empty() {
        let planned = text::list_up_to(&plan.clusters, 8) + &notes(application, None);
        return vec![[name, String::new(), String::new(), planned.trim().into()]];
    }
    let row = |workload: &v1::PlannedWorkload| {
        let planned = replicas_by_cluster(&workload.replicas) + &notes(application, Some(workload));
        [
            name.clone(),
            format!("{}/{}", workload.kind, workload.name),
            replicas_by_cluster(&workload.current),
            planned.trim().into(),
        ]
    };
    plan.workloads.iter().map(row).collect()
}

/// One line for each shortfall, with the applications that have it.
fn shortfalls(applications: &[v1::ApplicationForecast]) -> Vec<String> {
    let mut names_by_reason = BTreeMap::<&str, BTreeSet<String>>::new();
    for application in applications {
        for reason in application.plan.iter().flat_map(|plan| &plan.shortfalls) {
            names_by_reason
                .entry(reason)
                .or_default()
                .insert(namespaced_name(&application.name));
        }
    }
    let mut lines = BTreeSet::new();
    for (reason, names) in &names_by_reason {
        lines.insert(format!(
            "Not met for {}: {reason}",
            text::list_up_to(names, 10)
        ));
    }
    lines.into_iter().collect()
}

/// A table of the affected applications, followed by the shortfalls and the totals.
pub fn describe(forecast: &v1::Forecast) -> String {
    let v1::Forecast {
        applications,
        affected,
        removed,
        unplaced,
        stranded,
        fleet_replicas,
        unknown,
        ..
    } = forecast;
    let mut lines = shortfalls(applications);
    for application in unknown {
        lines.push(format!(
            "No forecast for {}: {}",
            namespaced_name(&application.name),
            application.reason
        ));
    }
    if applications.is_empty() {
        let conclusion = if unknown.is_empty() {
            "Nothing would move."
        } else {
            "Nothing else would move."
        };
        lines.push(conclusion.into());
        return lines.join("\n");
    }
    let stranded = if *stranded > 0 {
        format!(", and {stranded} would be stranded")
    } else {
        String::new()
    };
    lines.push(format!(
        "In {}, {removed} of the fleet's {fleet_replicas} replicas would leave their cluster. {unplaced} would fit nowhere{stranded}.",
        text::count(affected, "application"),
    ));
    let staying = applications
        .iter()
        .filter(|application| !application.stays_in.is_empty());
    let staying = text::list_up_to(
        staying.map(|application| namespaced_name(&application.name)),
        10,
    );
    if !staying.is_empty() {
        lines.push(format!("These would not leave: {staying}."));
    }
    if forecast.needs_confirmation {
        lines.push("This needs --confirm.".into());
    }
    let table = table(
        ["APPLICATION", "WORKLOAD", "NOW", "THEN"],
        applications.iter().flat_map(rows),
    );
    format!("{table}\n\n{}", lines.join("\n"))
}
