//! Plans and their reasons, in words.

use std::collections::BTreeMap;

use skerry_api::v1;
use skerry_model::text;

use super::{join, label, table};

pub fn pairs(counts: &BTreeMap<String, u32>) -> String {
    join(
        counts.iter().map(|(name, count)| format!("{name}={count}")),
        " ",
    )
}

pub fn plan(plan: &v1::Plan) -> String {
    let rows = plan.workloads.iter().map(|workload| {
        let unplaced =
            (workload.unplaced > 0).then(|| format!(" ({} unplaced)", workload.unplaced));
        let planned = pairs(&workload.replicas) + &unplaced.unwrap_or_default();
        let now = if workload.current.is_empty() {
            "-".into()
        } else {
            pairs(&workload.current)
        };
        [
            format!("{}/{}", workload.kind, workload.name),
            now,
            planned.trim().into(),
        ]
    });
    let workloads = if plan.workloads.is_empty() {
        String::new()
    } else {
        table(["WORKLOAD", "NOW", "PLANNED"], rows) + "\n\n"
    };
    workloads
        + &reasons(
            &plan.explanation.clone().unwrap_or_default(),
            &plan.shortfalls,
        )
}

pub fn reasons(explanation: &v1::Explanation, shortfalls: &[String]) -> String {
    let mut lines = vec![format!("Summary: {}", explanation.summary)];
    lines.extend(
        shortfalls
            .iter()
            .map(|shortfall| format!("Not met: {shortfall}")),
    );
    lines.extend(explanation.notes.iter().map(|note| format!("Note: {note}")));

    let verdicts = explanation.verdicts.iter();
    let rows = verdicts.clone().flat_map(|it| {
        it.clusters
            .iter()
            .map(|name| [name.clone(), it.rule.clone(), it.message.clone()])
    });
    let mut parts = vec![lines.join("\n")];
    parts.extend((verdicts.len() > 0).then(|| table(["CLUSTER", "VERDICT", "WHY"], rows)));

    let details = Vec::from_iter(verdicts.flat_map(|it| {
        it.workloads
            .iter()
            .map(|detail| (it.clusters.join(", "), detail))
    }));
    let rows = details.iter().map(|(cluster, detail)| {
        let room = detail
            .room
            .map_or("no limit".into(), |room| room.to_string());
        [
            cluster.clone(),
            label(&detail.object),
            detail.replicas.to_string(),
            room,
            detail.weight.to_string(),
            detail.score.to_string(),
        ]
    });
    parts.extend((!details.is_empty()).then(|| {
        table(
            ["CLUSTER", "WORKLOAD", "REPLICAS", "ROOM", "WEIGHT", "SCORE"],
            rows,
        )
    }));
    if let [only] = explanation.verdicts.as_slice() {
        parts.extend(only.workloads.iter().map(in_full));
    }
    parts.join("\n\n")
}

fn in_full(detail: &v1::WorkloadVerdict) -> String {
    let mut lines = vec![format!(
        "{}, on {}:",
        label(&detail.object),
        text::count(detail.nodes, "node")
    )];
    lines.extend(
        detail
            .rejected_nodes
            .iter()
            .map(|(rule, nodes)| format!("{rule} rules out {}", text::count(*nodes, "node"))),
    );
    lines.extend(
        (!detail.limit.is_empty()).then(|| format!("its room is limited by {}", detail.limit)),
    );
    lines.extend(
        detail
            .scores
            .iter()
            .map(|(rule, score)| format!("{rule} scores {score} of 10")),
    );
    lines.join("\n  ")
}
