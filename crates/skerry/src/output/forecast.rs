//! A forecast in words.

use skerry_api::v1;
use skerry_model::text;

use super::{explanation::pairs, join, namespaced, table};

fn rows(application: &v1::ApplicationForecast) -> Vec<[String; 4]> {
    let (name, plan) = (namespaced(&application.name).join("/"), application.plan.clone().unwrap_or_default());
    let workloads = plan.workloads.iter().map(|it| {
        let stranded = join(application.stranded_in.iter().filter(|name| it.replicas.contains_key(*name)), ", ");
        let notes = [
            (it.unplaced > 0, format!("({} unplaced)", it.unplaced)),
            (!stranded.is_empty(), format!("(stranded in {stranded})")),
        ];
        let notes = notes.into_iter().filter_map(|(holds, note)| holds.then_some(note));
        let then = join([pairs(&it.replicas)].into_iter().chain(notes), " ");
        [name.clone(), format!("{}/{}", it.kind, it.name), pairs(&it.current), then.trim().into()]
    });
    let bare = plan
        .workloads
        .is_empty()
        .then(|| [name.clone(), String::new(), String::new(), text::some_of(&plan.clusters, 8)]);
    workloads.chain(bare).collect()
}

pub fn describe(forecast: &v1::Forecast) -> String {
    let v1::Forecast { applications, affected, removed, unplaced, stranded, fleet_replicas, .. } = forecast;
    if applications.is_empty() {
        return "Nothing would move.".into();
    }
    let shortfalls = applications.iter().flat_map(|it| {
        it.plan
            .iter()
            .flat_map(|plan| &plan.shortfalls)
            .map(|why| format!("Not met for {}: {why}", namespaced(&it.name)[1]))
    });
    let stranded = if *stranded > 0 { format!(", and {stranded} would be stranded") } else { String::new() };
    let total = format!(
        "In {}, {removed} of the fleet's {fleet_replicas} replicas would leave their cluster. {unplaced} would fit nowhere{stranded}.",
        text::count(affected, "application"),
    );
    let lines = shortfalls.chain([total]).chain(forecast.needs_confirmation.then(|| "This needs --confirm.".into()));
    format!(
        "{}\n\n{}",
        table(["APPLICATION", "WORKLOAD", "NOW", "THEN"], applications.iter().flat_map(rows)),
        join(lines, "\n")
    )
}
