//! Formats a plan, and the explanation of why each cluster was or was not chosen.
//!
//! A verdict says why one or more clusters were or were not chosen. Room is how many replicas of a
//! workload fit in a cluster. A shortfall is something that the policy asks for and the fleet
//! cannot give, such as unplaced replicas, which fit nowhere.

use std::collections::BTreeMap;

use skerry_api::v1;
use skerry_model::text;

use super::{join, object_label, table};

/// Formats replicas by cluster, as in "eu-1=6 us-1=3".
pub fn replicas_by_cluster(counts: &BTreeMap<String, u32>) -> String {
    join(
        counts.iter().map(|(name, count)| format!("{name}={count}")),
        " ",
    )
}

/// A table of each workload's current and planned replicas, followed by the explanation.
pub fn plan(plan: &v1::Plan) -> String {
    let explanation = plan.explanation.clone().unwrap_or_default();
    let reasons = reasons(&explanation, &plan.shortfalls);
    if plan.workloads.is_empty() {
        return reasons;
    }
    let rows = plan.workloads.iter().map(workload_row);
    table(["WORKLOAD", "NOW", "PLANNED"], rows) + "\n\n" + &reasons
}

fn workload_row(workload: &v1::PlannedWorkload) -> [String; 3] {
    let current = if workload.current.is_empty() {
        "-".into()
    } else {
        replicas_by_cluster(&workload.current)
    };
    let mut planned = replicas_by_cluster(&workload.replicas);
    if workload.unplaced > 0 {
        planned += &format!(" ({} unplaced)", workload.unplaced);
    }
    [
        format!("{}/{}", workload.kind, workload.name),
        current,
        planned.trim().into(),
    ]
}

/// The summary, then the verdict on each cluster, then each workload's numbers in each cluster.
pub fn reasons(explanation: &v1::Explanation, shortfalls: &[String]) -> String {
    let mut lines = vec![format!("Summary: {}", explanation.summary)];
    for shortfall in shortfalls {
        lines.push(format!("Not met: {shortfall}"));
    }
    for note in &explanation.notes {
        lines.push(format!("Note: {note}"));
    }

    let mut cluster_rows = Vec::new();
    let mut workload_rows = Vec::new();
    for verdict in &explanation.verdicts {
        for cluster in &verdict.clusters {
            cluster_rows.push([
                cluster.clone(),
                verdict.rule.clone(),
                verdict.message.clone(),
            ]);
        }
        for workload in &verdict.workloads {
            let room = match workload.room {
                Some(room) => room.to_string(),
                None => "no limit".into(),
            };
            workload_rows.push([
                verdict.clusters.join(", "),
                object_label(&workload.object),
                workload.replicas.to_string(),
                room,
                workload.weight.to_string(),
                workload.score.to_string(),
            ]);
        }
    }

    let mut sections = vec![lines.join("\n")];
    if !explanation.verdicts.is_empty() {
        sections.push(table(["CLUSTER", "VERDICT", "WHY"], cluster_rows));
    }
    if !workload_rows.is_empty() {
        let header = ["CLUSTER", "WORKLOAD", "REPLICAS", "ROOM", "WEIGHT", "SCORE"];
        sections.push(table(header, workload_rows));
    }
    if let [only] = explanation.verdicts.as_slice() {
        sections.extend(only.workloads.iter().map(node_details));
    }
    sections.join("\n\n")
}

/// Says how the nodes of one cluster were filtered and scored for a workload.
fn node_details(workload: &v1::WorkloadVerdict) -> String {
    let mut lines = vec![format!(
        "{}, on {}:",
        object_label(&workload.object),
        text::count(workload.nodes, "node")
    )];
    for (rule, nodes) in &workload.rejected_nodes {
        lines.push(format!("{rule} rules out {}", text::count(*nodes, "node")));
    }
    if !workload.limit.is_empty() {
        lines.push(format!("its room is limited by {}", workload.limit));
    }
    for (rule, score) in &workload.scores {
        lines.push(format!("{rule} scores {score} of 10"));
    }
    lines.join("\n  ")
}
