//! Placements in words.

use skerry_api::v1;
use skerry_model::text;

use super::{join, label};

/// "eu-1=6 us-1=3", or with an autoscaler "eu-1=6(2..8) us-1=3(1..4)".
pub fn shares(workload: &v1::WorkloadPlacement) -> String {
    let bounds = |cluster| {
        workload
            .bounds
            .get(cluster)
            .map(|it| format!("({}..{})", it.min, it.max))
            .unwrap_or_default()
    };
    let placed = workload
        .target
        .iter()
        .map(|(cluster, count)| format!("{cluster}={count}{}", bounds(cluster)));
    join(
        placed.chain((workload.unplaced > 0).then(|| format!("({} unplaced)", workload.unplaced))),
        " ",
    )
}

/// A line for each of a few workloads, or else the clusters.
pub fn summary(clusters: &[String], workloads: &[v1::WorkloadPlacement]) -> String {
    match workloads {
        [] if clusters.is_empty() => "nowhere".into(),
        [] => text::list_up_to(clusters, 8),
        [only] => shares(only),
        [_, _] | [_, _, _] => join(
            workloads
                .iter()
                .map(|w| format!("{}: {}", label(&w.object), shares(w))),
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
