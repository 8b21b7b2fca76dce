//! A forecast in words.

use std::collections::{BTreeMap, BTreeSet};

use skerry_api::v1;
use skerry_model::text;

use super::{explanation::pairs, join, namespaced, table};

fn full_name(resource: &str) -> String {
    namespaced(resource).join("/")
}

/// What follows a workload's counts, or with no workload the application's clusters.
fn notes(application: &v1::ApplicationForecast, workload: Option<&v1::PlannedWorkload>) -> String {
    let among = |clusters: &[String]| {
        join(
            clusters
                .iter()
                .filter(|name| workload.is_none_or(|it| it.replicas.contains_key(*name))),
            ", ",
        )
    };
    let mut notes = String::new();
    if let Some(workload) = workload.filter(|workload| workload.unplaced > 0) {
        notes += &format!(" ({} unplaced)", workload.unplaced);
    }
    for (what, clusters) in [
        ("stranded", among(&application.stranded_in)),
        ("stays", among(&application.stays_in)),
    ] {
        if !clusters.is_empty() {
            notes += &format!(" ({what} in {clusters})");
        }
    }
    if !application.held_by.is_empty() {
        notes += &format!(" (held: {})", application.held_by);
    }
    notes
}

fn rows(application: &v1::ApplicationForecast) -> Vec<[String; 4]> {
    let name = full_name(&application.name);
    let plan = application.plan.clone().unwrap_or_default();
    if plan.workloads.is_empty() {
        let then = text::list_up_to(&plan.clusters, 8) + &notes(application, None);
        return vec![[name, String::new(), String::new(), then.trim().into()]];
    }
    let row = |workload: &v1::PlannedWorkload| {
        let then = pairs(&workload.replicas) + &notes(application, Some(workload));
        [
            name.clone(),
            format!("{}/{}", workload.kind, workload.name),
            pairs(&workload.current),
            then.trim().into(),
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
                .insert(full_name(&application.name));
        }
    }
    let lines = names_by_reason
        .iter()
        .map(|(reason, names)| format!("Not met for {}: {reason}", text::list_up_to(names, 10)));
    Vec::from_iter(BTreeSet::from_iter(lines))
}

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
            full_name(&application.name),
            application.reason
        ));
    }
    if applications.is_empty() {
        lines.push(
            if unknown.is_empty() {
                "Nothing would move."
            } else {
                "Nothing else would move."
            }
            .into(),
        );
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
    let staying = text::list_up_to(staying.map(|application| full_name(&application.name)), 10);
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
