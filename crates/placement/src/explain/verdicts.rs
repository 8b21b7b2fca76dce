//! Gives each cluster its verdict: whether it was chosen, and if not, which rule decided that.
//!
//! The *candidates* are the clusters that passed the filter or that the application must stay in,
//! and the *target* has those that were chosen. A cluster's *tier* is its level in the policy's
//! order of preference, and its *rank* orders it among all the candidates.

use skerry_model::{
    plan::explanation::{Rule, Verdict, WorkloadDetail},
    text,
};

use crate::{
    filter::{Reason, Tier},
    schedule::{CandidateCluster, Rank, SchedulingCycle},
};

/// The worst tier and the worst rank among the chosen clusters. A cluster that was not needed is
/// compared with these, to say what it lost by.
#[derive(Default)]
struct WorstChosen {
    tier: Option<Tier>,
    rank: Option<Rank>,
}

/// The verdicts of all clusters. The candidates' details are moved into them.
pub(super) fn take_verdicts(cycle: &mut SchedulingCycle<'_>) -> Vec<Verdict> {
    let is_chosen = chosen_flags(cycle);
    let mut worst = WorstChosen::default();
    for (candidate, &is_chosen) in cycle.candidates.iter().zip(&is_chosen) {
        if is_chosen {
            worst.tier = worst.tier.max(Some(candidate.tier));
            worst.rank = worst.rank.max(candidate.first_rank);
        }
    }

    let mut verdicts = Vec::with_capacity(cycle.candidates.len());
    for (index, is_chosen) in is_chosen.into_iter().enumerate() {
        let reason = if is_chosen {
            why_chosen(&cycle.candidates[index])
        } else {
            why_not_chosen(cycle, &cycle.candidates[index], &worst)
        };
        let candidate = &mut cycle.candidates[index];
        let mut workloads = std::mem::take(&mut candidate.details);
        workloads.sort_by(|a, b| a.workload.cmp(&b.workload));
        verdicts.push(Verdict {
            clusters: vec![candidate.name().clone()],
            rule: reason.rule,
            message: reason.message.into(),
            workloads,
        });
    }
    if !cycle.unevaluated.is_empty() {
        let clusters = cycle.unevaluated.iter();
        verdicts.push(Verdict {
            clusters: clusters
                .map(|cluster| cluster.snapshot.cluster.name.clone())
                .collect(),
            rule: Rule::NotEvaluated,
            message: "the policy is met with clusters that were evaluated first".into(),
            workloads: Vec::new(),
        });
    }
    // Neighbors that were excluded for the same reason share a verdict, which saves cloning it.
    for alike in cycle.excluded.chunk_by(|a, b| a.reason == b.reason) {
        let Reason { rule, message } = alike[0].reason.clone();
        let names = alike.iter().map(|excluded| &excluded.snapshot.cluster.name);
        verdicts.push(Verdict {
            clusters: names.cloned().collect(),
            rule,
            message: message.into(),
            workloads: Vec::new(),
        });
    }
    verdicts
}

/// Whether each candidate is in the target. Both are in order of name, so they are walked together
/// instead of looking up each candidate.
fn chosen_flags(cycle: &SchedulingCycle<'_>) -> Vec<bool> {
    let mut chosen = cycle.target.clusters.iter().peekable();
    let mut flags = Vec::with_capacity(cycle.candidates.len());
    for candidate in &cycle.candidates {
        while chosen.peek().is_some_and(|name| *name < candidate.name()) {
            chosen.next();
        }
        flags.push(chosen.next_if_eq(&candidate.name()).is_some());
    }
    flags
}

fn why_chosen(candidate: &CandidateCluster<'_>) -> Reason {
    let details = &candidate.details;
    let mut message = if details.is_empty() {
        "it meets the policy".into()
    } else {
        let replicas: u64 = details
            .iter()
            .map(|detail| u64::from(detail.replicas))
            .sum();
        format!("it gets {}", text::count(replicas, "replica"))
    };
    append_tier(&mut message, candidate.tier);
    if let Some(reason) = &candidate.blocked_by {
        message += "; it takes no more, because ";
        message += &reason.message;
    }
    let exceeds_room =
        |detail: &WorkloadDetail| detail.room.is_some_and(|room| detail.replicas > room);
    if candidate.cluster().spec.elastic && details.iter().any(exceeds_room) {
        message += "; its autoscaler must add nodes";
    }
    Reason::new(Rule::Chosen, message)
}

fn why_not_chosen(
    cycle: &SchedulingCycle<'_>,
    candidate: &CandidateCluster<'_>,
    worst: &WorstChosen,
) -> Reason {
    if let Some(reason) = &candidate.blocked_by {
        return reason.clone();
    }
    if !candidate.was_usable
        && let Some(refusal) = &candidate.first_refusal
    {
        return refusal.clone();
    }
    let mut message = why_not_needed(cycle, candidate, worst);
    append_tier(&mut message, candidate.tier);
    Reason::new(Rule::NotNeeded, message)
}

/// Says why the chosen clusters were preferred to one that could have been used.
fn why_not_needed(
    cycle: &SchedulingCycle<'_>,
    candidate: &CandidateCluster<'_>,
    worst: &WorstChosen,
) -> String {
    if worst.tier.is_some_and(|tier| tier < candidate.tier) {
        return "the replicas fit in clusters that come before it".into();
    }
    let advantage = if let (Some(own), Some(worst)) = (&candidate.first_rank, &worst.rank)
        && let Some(advantage) = own.loses_to(worst)
    {
        advantage
    } else if cycle.input.previous.clusters.is_empty() {
        "meet more of the policy"
    } else {
        "are in use, and nothing calls for a move"
    };
    let outcome = match cycle.policy.clusters.count.max {
        Some(max) if cycle.target.clusters.len() >= max as usize => {
            "count.max is reached with clusters that "
        }
        _ => "the replicas went to clusters that ",
    };
    [outcome, advantage].concat()
}

/// Appends a remark for each thing that sets a cluster's tier.
fn append_tier(message: &mut String, tier: Tier) {
    if tier.fallback > 0 {
        *message += &format!("; it is in fallback {}", tier.fallback);
    }
    if tier.has_soft_taint {
        *message += "; it has a PreferNoSchedule taint";
    }
    if let Some(distance) = tier.distance {
        *message += &format!("; it is at {distance}");
    }
}
