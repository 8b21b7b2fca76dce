//! Decides where an application should run, and says why.

mod autoscale;
mod bid;
mod data;
mod explain;
pub(crate) mod failover;
mod jobs;
mod problem;
mod room;
mod round;
mod shortfall;
mod stuck;
mod terms;
mod vacated;

use std::borrow::Cow;

use jiff::Timestamp;
use round::SchedulingCycle;
use skerry_model::{
    AppId,
    decision::Target,
    explanation::Explanation,
    policy::{BudgetScope, FailoverRules, PolicySpec, Strategy},
    profile::Profile,
    workload::Contents,
};

use crate::fleet::{Fleet, Inventory};

#[derive(Clone, Copy)]
pub struct PlaceInput<'a> {
    pub application: &'a AppId,
    pub contents: &'a Contents,
    /// With none, the workloads' own annotations hold.
    pub policy: Option<&'a PolicySpec>,
    pub profile: &'a Profile,
    pub previous: &'a Target,
    pub now: Timestamp,
}

#[derive(Clone, Debug)]
pub struct Plan {
    pub target: Target,
    pub explanation: Explanation,
    /// When the same inputs would give another target.
    pub replan_time: Option<Timestamp>,
    /// More room would give another target.
    pub needs_room: bool,
}

/// Bounds the search for a target that planning again would keep. One more pass is nearly always enough.
const PASSES: usize = 4;

pub fn place(request: &PlaceInput<'_>, fleet: &Fleet) -> Plan {
    let mut plan = decide(request, fleet);
    if let Some(policy) = request
        .policy
        .filter(|policy| failover::drops_a_copy(request, policy, &plan))
    {
        let failover = FailoverRules {
            enabled: Some(false),
            ..policy.failover
        };
        let patient = PolicySpec {
            failover,
            ..policy.clone()
        };
        plan = Plan {
            needs_room: true,
            ..decide(
                &PlaceInput {
                    policy: Some(&patient),
                    ..*request
                },
                fleet,
            )
        };
    }
    vacated::conclude(request, fleet, &mut plan);
    plan
}

fn decide(request: &PlaceInput<'_>, fleet: &Fleet) -> Plan {
    let implied = request.contents.implied_policy();
    let policy = request.policy.unwrap_or(&implied);
    let restored = failover::restored(request, policy, fleet);
    let request = &PlaceInput {
        previous: restored.as_ref().unwrap_or(request.previous),
        ..*request
    };
    let contents = with_totals(request, policy);
    let request = &PlaceInput {
        contents: &contents,
        ..*request
    };
    let brought = Inventory::from_iter(request.contents.bundled_objects.iter().cloned());
    let pass = |previous: &Target| {
        SchedulingCycle::new(
            &PlaceInput {
                previous,
                ..*request
            },
            policy,
            &brought,
            fleet,
        )
        .run()
    };

    // Workloads that compete for room can leave some unused. A later replanning must not be the one to find it.
    let mut plan = pass(request.previous);
    for _ in 1..PASSES {
        let may_differ = plan.needs_room && !plan.target.has_same_placement(request.previous);
        match may_differ
            .then(|| pass(&plan.target))
            .filter(|next| !next.target.has_same_placement(&plan.target))
        {
            Some(next) => plan = next,
            None => break,
        }
    }
    let is_copied = |key| policy.strategy_for(key) == Strategy::Duplicate;
    let budgets = contents.budgets.iter().filter(|(_, budget)| {
        policy
            .disruptions
            .scope
            .map_or(!budget.workloads.iter().all(is_copied), |scope| {
                scope == BudgetScope::Fleet
            })
    });
    plan.target.budgets = budgets
        .map(|(key, budget)| (key.clone(), budget.clone()))
        .collect();
    let stale = contents
        .unrenderable
        .iter()
        .filter(|(name, _)| plan.target.clusters.contains(name));
    let stale = Vec::from_iter(
        stale
            .take(3)
            .map(|(name, fault)| format!("{name} keeps the revision that it has: {fault}")),
    );
    plan.target.shortfalls.extend(stale);
    failover::conclude(request, policy, fleet, &mut plan);
    plan
}

/// The contents, with the counts that do not come from a manifest's `replicas`.
fn with_totals<'a>(request: &PlaceInput<'a>, policy: &PolicySpec) -> Cow<'a, Contents> {
    let mut contents = Cow::Borrowed(request.contents);
    for (i, workload) in request.contents.workloads.iter().enumerate() {
        let parallelism =
            jobs::divided(request.contents, policy, &workload.key).map(|work| work.parallelism);
        if let Some(total) = parallelism.or_else(|| autoscale::total(request, policy, workload)) {
            contents.to_mut().workloads[i].replicas = total;
        }
    }
    contents
}
