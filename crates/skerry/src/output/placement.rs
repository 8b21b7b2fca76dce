//! Formats where an application's replicas are placed, briefly enough for a table cell.

use skerry_api::v1;
use skerry_model::text;

use super::{join, object_label};

/// Formats a workload's replicas as in "eu-1=6 us-1=3", or, with the bounds of an autoscaler, as in
/// "eu-1=6(2..8) us-1=3(1..4)".
fn replicas_by_cluster(workload: &v1::WorkloadPlacement) -> String {
    let mut parts = Vec::new();
    for (cluster, count) in &workload.target {
        let mut part = format!("{cluster}={count}");
        if let Some(bounds) = workload.bounds.get(cluster) {
            part += &format!("({}..{})", bounds.min, bounds.max);
        }
        parts.push(part);
    }
    if workload.unplaced > 0 {
        parts.push(format!("({} unplaced)", workload.unplaced));
    }
    parts.join(" ")
}

/// One line for each workload if there are up to three, and otherwise the names of the clusters.
pub fn summary(clusters: &[String], workloads: &[v1::WorkloadPlacement]) -> String {
    match workloads {
        [] if clusters.is_empty() => "nowhere".into(),
        [] => text::list_up_to(clusters, 8),
        [only] => replicas_by_cluster(only),
        [_, _] | [_, _, _] => join(
            workloads.iter().map(|workload| {
                format!(
                    "{}: {}",
                    object_label(&workload.object),
                    replicas_by_cluster(workload)
                )
            }),
            "\n",
        ),
        _ if clusters.is_empty() => format!("{} workloads, unplaced", workloads.len()),
        _ => format!(
            "{} workloads on {}",
            workloads.len(),
            text::list_up_to(clusters, 8)
        ),
    }
}
