//! Gives each cluster its verdict.

use skerry_model::{
    explanation::{Explanation, Rule, Verdict},
    text,
};

use super::{
    problem::Rank,
    round::{CandidateCluster, SchedulingCycle},
};
use crate::filter::{Reason, Tier};

/// The worst tier, and the worst rank, among the clusters that were chosen.
type Worst = (Option<Tier>, Option<Rank>);

impl SchedulingCycle<'_> {
    pub(super) fn explain(&mut self) -> Explanation {
        // Both are in order of name.
        let mut names = self.target.clusters.iter().peekable();
        let is_chosen = Vec::from_iter(self.candidates.iter().map(|stage| {
            while names
                .next_if(|name| **name < stage.snapshot.cluster.name)
                .is_some()
            {}
            names.next_if_eq(&&stage.snapshot.cluster.name).is_some()
        }));
        let chosen = || {
            self.candidates
                .iter()
                .zip(&is_chosen)
                .filter_map(|(stage, chosen)| chosen.then_some(stage))
        };
        let worst = (
            chosen().map(|stage| stage.tier).max(),
            chosen().filter_map(|stage| stage.rank).max(),
        );
        let reasons = Vec::from_iter(
            self.candidates
                .iter()
                .zip(&is_chosen)
                .map(|(stage, it)| self.reason(stage, *it, &worst)),
        );
        let staged =
            self.candidates
                .iter_mut()
                .zip(reasons)
                .map(|(stage, Reason { rule, message })| {
                    let mut workloads = std::mem::take(&mut stage.details);
                    workloads.sort_by(|a, b| a.workload.cmp(&b.workload));
                    Verdict {
                        clusters: vec![stage.snapshot.cluster.name.clone()],
                        rule,
                        message,
                        workloads,
                    }
                });
        let closed = self.closed.chunk_by(|(_, a), (_, b)| a == b).map(|alike| {
            let Reason { rule, message } = alike[0].1.clone();
            let clusters = alike
                .iter()
                .map(|(site, _)| site.cluster.name.clone())
                .collect();
            Verdict {
                clusters,
                rule,
                message,
                workloads: Vec::new(),
            }
        });
        Explanation::new(std::mem::take(&mut self.notes), staged.chain(closed))
    }

    fn reason(&self, stage: &CandidateCluster<'_>, is_chosen: bool, worst: &Worst) -> Reason {
        let (tier, mut remarks) = (stage.tier, Vec::new());
        remarks.extend((tier.fallback > 0).then(|| format!("it is in fallback {}", tier.fallback)));
        remarks.extend(
            tier.shunned
                .then(|| "it has a PreferNoSchedule taint".into()),
        );
        remarks.extend(tier.distance.map(|distance| format!("it is at {distance}")));

        let (rule, message) = match (&stage.refusal, &stage.obstacle) {
            (_, obstacle) if is_chosen => {
                remarks.extend(
                    obstacle
                        .as_ref()
                        .map(|obstacle| format!("it takes no more, because {}", obstacle.message)),
                );
                let counts = stage
                    .details
                    .iter()
                    .map(|detail| u64::from(detail.replicas));
                let beyond = stage
                    .details
                    .iter()
                    .any(|detail| detail.room.is_some_and(|room| detail.replicas > room));
                remarks.extend(
                    (beyond && stage.snapshot.cluster.spec.elastic)
                        .then(|| "its autoscaler must add nodes".into()),
                );
                let gets = format!("it gets {}", text::count(counts.sum::<u64>(), "replica"));
                (
                    Rule::Chosen,
                    if stage.details.is_empty() {
                        "it meets the policy".into()
                    } else {
                        gets
                    },
                )
            }
            (_, Some(obstacle)) => return obstacle.clone(),
            (Some(refusal), _) if !stage.usable => return refusal.clone(),
            _ => (Rule::NotNeeded, self.passed_over(stage, worst)),
        };
        Reason {
            rule,
            message: remarks
                .iter()
                .fold(message, |message, remark: &String| message + "; " + remark),
        }
    }

    fn passed_over(&self, stage: &CandidateCluster<'_>, &(tier, last): &Worst) -> String {
        if tier.is_some_and(|tier| tier < stage.tier) {
            return "the replicas fit in clusters that come before it".into();
        }
        let why = match stage
            .rank
            .zip(last)
            .and_then(|(own, last)| own.loses_to(&last))
        {
            Some(why) => why,
            None if self.request.previous.clusters.is_empty() => "meet more of the policy",
            None => "are in use, and nothing calls for a move",
        };
        match self.policy.clusters.count.max {
            Some(max) if self.target.clusters.len() >= max as usize => {
                ["count.max is reached with clusters that ", why].concat()
            }
            _ => ["the replicas went to clusters that ", why].concat(),
        }
    }

    /// Whether every cluster that might serve the application has dropped the version of one of its kinds.
    pub(super) fn is_rejected(&self) -> bool {
        let mut eligible = self
            .closed
            .iter()
            .filter(|(_, reason)| reason.rule >= Rule::NotReady)
            .peekable();
        let kinds = || self.request.contents.kinds.keys();
        self.candidates.is_empty()
            && eligible.peek().is_some()
            && eligible.all(|(site, reason)| {
                let inventory = site.inventory();
                reason.rule == Rule::Kinds
                    && kinds().any(|kind| {
                        !inventory.serves(kind) && inventory.alternative(kind).is_some()
                    })
            })
    }
}
