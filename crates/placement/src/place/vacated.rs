//! Remembers the clusters that an application left in a failover or a drain, and says when it could go back.

use std::collections::BTreeSet;

use skerry_model::{
    ClusterName,
    decision::{Target, WorkloadTarget},
    explanation::{Explanation, Rule},
    text,
};

use super::{PlaceInput, Plan, decide};
use crate::fleet::Fleet;

fn rule_for(explanation: &Explanation, cluster: &ClusterName) -> Option<Rule> {
    explanation
        .verdicts
        .iter()
        .find(|verdict| verdict.clusters.contains(cluster))
        .map(|verdict| verdict.rule)
}

/// Sets the plan's `vacated` and `advice`. It moves nothing.
pub(super) fn conclude(request: &PlaceInput<'_>, fleet: &Fleet, plan: &mut Plan) {
    let mut vacated = request.previous.vacated.clone();
    for cluster in request.previous.clusters.difference(&plan.target.clusters) {
        if matches!(
            rule_for(&plan.explanation, cluster),
            Some(Rule::Lost | Rule::Taints)
        ) {
            vacated.insert(cluster.clone());
        }
    }
    vacated.retain(|cluster| fleet.snapshots.contains_key(cluster));

    let mut back = BTreeSet::new();
    for cluster in &vacated {
        if matches!(
            rule_for(&plan.explanation, cluster),
            Some(Rule::Chosen | Rule::NotNeeded)
        ) {
            back.insert(cluster.clone());
        }
    }
    // With an origin the policy fails back, and nobody has to do anything.
    if !back.is_empty() && plan.target.failback.is_none() {
        let fresh = divided_afresh(request, fleet, &plan.target);
        let mut short = Vec::new();
        for cluster in back {
            if gains(&plan.target, &fresh, &cluster) {
                short.push(cluster);
            } else {
                vacated.remove(&cluster);
            }
        }
        if !short.is_empty() {
            advise(request, &short, &fresh, plan);
        }
    }
    plan.target.vacated = vacated;
}

/// What `skerry rebalance` would give.
fn divided_afresh(request: &PlaceInput<'_>, fleet: &Fleet, target: &Target) -> Target {
    let mut previous = target.clone();
    previous
        .workloads
        .values_mut()
        .for_each(WorkloadTarget::reset_policy_hash);
    decide(
        &PlaceInput {
            previous: &previous,
            ..*request
        },
        fleet,
    )
    .target
}

fn gains(present: &Target, fresh: &Target, cluster: &ClusterName) -> bool {
    present.workloads.iter().any(|(key, share)| {
        let Some(other) = fresh.workloads.get(key) else {
            return false;
        };
        // Within its bounds, an autoscaler sets each cluster's count.
        let is_autoscaled_there = share.autoscaler.is_some() && share.replicas_in(cluster) > 0;
        !is_autoscaled_there && other.replicas_in(cluster) > share.replicas_in(cluster)
    })
}

fn advise(request: &PlaceInput<'_>, short: &[ClusterName], fresh: &Target, plan: &mut Plan) {
    let command = format!("`skerry rebalance {}`", request.application.name);
    // This is stored with the placement, so it leaves out the counts, which change with room.
    plan.target.advice = format!(
        "it has fewer replicas in {} than its policy would give, since none go back by themselves after a failover or a \
         drain; {command} divides them afresh",
        text::list_up_to(short, 3),
    );
    let counts = |share: &WorkloadTarget| {
        text::list_up_to(
            share
                .replicas
                .iter()
                .map(|(name, count)| format!("{name}={count}")),
            6,
        )
    };
    for (key, share) in &plan.target.workloads {
        if let Some(other) = fresh
            .workloads
            .get(key)
            .filter(|other| other.replicas != share.replicas)
        {
            plan.explanation.notes.push(format!(
                "{} runs as {} since a failover or a drain, and the policy would now give {}. {command} moves it.",
                key.label(),
                counts(share),
                counts(other),
            ));
        }
    }
}
