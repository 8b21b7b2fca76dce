use skerry_model::{
    Invalid, ObjectKey,
    decision::{Target, WorkloadTarget},
    explanation::{Explanation, Verdict, WorkloadDetail},
};

use super::{parse_all, parse_map, text_map, texts};
use crate::v1;

impl From<Explanation> for v1::Explanation {
    fn from(explanation: Explanation) -> Self {
        let verdict = |Verdict {
                           clusters,
                           rule,
                           message,
                           workloads,
                       }| v1::Verdict {
            clusters: texts(clusters),
            rule: format!("{rule:?}"),
            message,
            workloads: workloads.into_iter().map(Into::into).collect(),
        };
        Self {
            summary: explanation.summary(),
            counts: explanation
                .count_by_rule()
                .into_iter()
                .map(|(rule, count)| (format!("{rule:?}"), count as u32))
                .collect(),
            notes: explanation.notes,
            verdicts: explanation.verdicts.into_iter().map(verdict).collect(),
        }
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
        let [scores, rejected_nodes] =
            [scores, rejected_nodes].map(std::sync::Arc::unwrap_or_clone);
        Self {
            object: Some((&workload).into()),
            replicas,
            room,
            weight,
            score,
            scores,
            nodes,
            rejected_nodes,
            limit,
        }
    }
}

impl v1::Plan {
    pub fn new(
        previous: &Target,
        target: Target,
        explanation: Explanation,
        warnings: Vec<String>,
    ) -> Self {
        let counts = |share: &WorkloadTarget| text_map(&share.replicas, |count| *count);
        let workloads = target
            .workloads
            .into_iter()
            .map(|(key, share)| v1::PlannedWorkload {
                kind: key.kind().into(),
                name: key.name().into(),
                namespace: key.namespace().into(),
                replicas: counts(&share),
                unplaced: share.unplaced,
                current: previous.workloads.get(&key).map(counts).unwrap_or_default(),
                state: serde_json::json!(WorkloadTarget {
                    replicas: Default::default(),
                    ..share
                })
                .to_string(),
            });
        Self {
            clusters: texts(&target.clusters),
            workloads: workloads.collect(),
            shortfalls: target.shortfalls,
            warnings,
            explanation: Some(explanation.into()),
        }
    }

    /// The target that this describes. Workloads that are not among `known` are left out.
    pub fn into_target(self, known: &[&ObjectKey]) -> Result<Target, Invalid> {
        let mut target = Target {
            clusters: parse_all("clusters", &self.clusters)?,
            ..Target::default()
        };
        for (i, wire) in self.workloads.into_iter().enumerate() {
            let at = |field: &str| format!("workloads[{i}].{field}");
            if wire.kind.is_empty() || wire.name.is_empty() {
                return Err(Invalid::at(
                    format!("workloads[{i}]"),
                    "give its kind and its name",
                ));
            }
            let key = known.iter().find(|key| {
                (key.kind(), key.name()) == (&wire.kind, &wire.name)
                    && ["", key.namespace()].contains(&&*wire.namespace)
            });
            let state = Some(&wire.state)
                .filter(|state| !state.is_empty())
                .map(|state| serde_json::from_str::<WorkloadTarget>(state));
            let state = state
                .transpose()
                .map_err(|_| Invalid::at(at("state"), "this is not what a plan printed"))?;
            let mut share = WorkloadTarget {
                replicas: parse_map(&at("replicas"), wire.replicas, Ok)?,
                ..state.unwrap_or_default()
            };
            let runs = share.placed() > 0;
            share.replicas.retain(|_, count| *count > 0 || !runs);
            target.clusters.extend(share.replicas.keys().cloned());
            if key.is_some_and(|key| target.workloads.insert((*key).clone(), share).is_some()) {
                return Err(Invalid::at(at("name"), "it is given twice"));
            }
        }
        Ok(target)
    }
}
