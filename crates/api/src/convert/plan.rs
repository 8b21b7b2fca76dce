//! Converts the result of a dry run, with its explanation, to the public API's `Plan`, and reads a
//! plan back as the starting point of another dry run.
//!
//! A dry run asks the planner where an application would go. The answer is a target, which is the
//! replica count of each workload in each cluster. The explanation has verdicts, which say why each
//! cluster was or was not chosen, and how many replicas fit in it (its room).

use std::sync::Arc;

use skerry_model::{
    Invalid, ObjectKey,
    plan::{
        decision::{Target, WorkloadTarget},
        explanation::{Explanation, Verdict, WorkloadDetail},
    },
};

use super::{parse_all, parse_map, to_string_map, to_strings};
use crate::v1;

impl From<Explanation> for v1::Explanation {
    fn from(explanation: Explanation) -> Self {
        Self {
            summary: explanation.summary(),
            counts: explanation
                .count_by_rule()
                .into_iter()
                .map(|(rule, count)| (rule.name().to_owned(), count as u32))
                .collect(),
            notes: explanation.notes,
            verdicts: explanation
                .verdicts
                .into_iter()
                .map(verdict_to_wire)
                .collect(),
        }
    }
}

fn verdict_to_wire(verdict: Verdict) -> v1::Verdict {
    v1::Verdict {
        clusters: to_strings(verdict.clusters),
        rule: verdict.rule.name().to_owned(),
        message: verdict.message,
        workloads: verdict.workloads.into_iter().map(Into::into).collect(),
    }
}

impl From<WorkloadDetail> for v1::WorkloadVerdict {
    fn from(detail: WorkloadDetail) -> Self {
        let WorkloadDetail {
            workload,
            replicas,
            room,
            weight,
            score,
            scores,
            nodes,
            rejected_nodes,
            limit,
        } = detail;
        Self {
            object: Some((&workload).into()),
            replicas,
            room,
            weight,
            score,
            scores: Arc::unwrap_or_clone(scores),
            nodes,
            rejected_nodes: Arc::unwrap_or_clone(rejected_nodes),
            limit,
        }
    }
}

impl v1::Plan {
    /// Describes a move from `previous` to `target`. Each workload's `state` holds the rest of its
    /// target as JSON, so that `into_target` can restore it.
    pub fn new(
        previous: &Target,
        target: Target,
        explanation: Explanation,
        warnings: Vec<String>,
    ) -> Self {
        let counts = |workload: &WorkloadTarget| to_string_map(&workload.replicas, |count| *count);
        let workloads = target
            .workloads
            .into_iter()
            .map(|(key, workload)| v1::PlannedWorkload {
                kind: key.kind().into(),
                name: key.name().into(),
                namespace: key.namespace().into(),
                replicas: counts(&workload),
                unplaced: workload.unplaced,
                current: previous.workloads.get(&key).map(counts).unwrap_or_default(),
                state: serde_json::json!(WorkloadTarget {
                    replicas: Default::default(),
                    ..workload
                })
                .to_string(),
            });
        Self {
            clusters: to_strings(&target.clusters),
            workloads: workloads.collect(),
            shortfalls: target.shortfalls,
            warnings,
            explanation: Some(explanation.into()),
        }
    }

    /// Returns the target that this plan describes. Workloads that are not among `known` are left
    /// out.
    pub fn into_target(self, known: &[&ObjectKey]) -> Result<Target, Invalid> {
        let mut target = Target {
            clusters: parse_all("clusters", &self.clusters)?,
            ..Target::default()
        };
        for (i, wire) in self.workloads.into_iter().enumerate() {
            let field_path = |field: &str| format!("workloads[{i}].{field}");
            if wire.kind.is_empty() || wire.name.is_empty() {
                return Err(Invalid::at(
                    format!("workloads[{i}]"),
                    "give its kind and its name",
                ));
            }
            let key = known.iter().find(|key| {
                key.kind() == wire.kind
                    && key.name() == wire.name
                    && (wire.namespace.is_empty() || key.namespace() == wire.namespace)
            });
            let state = if wire.state.is_empty() {
                WorkloadTarget::default()
            } else {
                serde_json::from_str(&wire.state).map_err(|_| {
                    Invalid::at(field_path("state"), "this is not what a plan printed")
                })?
            };
            let mut workload = WorkloadTarget {
                replicas: parse_map(&field_path("replicas"), wire.replicas, Ok)?,
                ..state
            };
            // A workload that is scaled to zero keeps its clusters. Any other workload keeps only
            // the clusters in which it has replicas.
            if workload.placed() > 0 {
                workload.replicas.retain(|_, count| *count > 0);
            }
            target.clusters.extend(workload.replicas.keys().cloned());
            let Some(&key) = key else {
                continue;
            };
            if target.workloads.insert(key.clone(), workload).is_some() {
                return Err(Invalid::at(field_path("name"), "it is given twice"));
            }
        }
        Ok(target)
    }
}
