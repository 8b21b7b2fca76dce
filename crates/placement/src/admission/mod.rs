//! Keeps a plan within its namespace's quota, and within the PriorityClasses of its grant.
//!
//! Nothing that runs is removed for either. What does not pass is left out in this order: replicas
//! and clusters that the application would gain, and then its new revision. The replicas that are
//! left out do not count as unplaced, so they hold up no move.
//!
//! A plan's *target* has each workload's replica count in each cluster, and its *charge* is what
//! that counts against the quota. A *shortfall* tells the user what the target does not give.

mod charge;
mod refused;
mod size;

use std::borrow::Cow;

use charge::{Measured, measure, raise};
use size::Size;
use skerry_model::{
    Namespace,
    inventory::Resources,
    kubernetes::{duration::Duration, quantity::Quantity},
    plan::{
        contents::Contents,
        tenancy::{QuotaUse, amount},
    },
    spec::{namespace_grant::NamespaceGrant, quota::unstated_resource},
    text,
};

use crate::{
    decide::Decider,
    plan::{Charge, PlaceInput, Plan},
    preempt,
    transcript::Unanswered,
};

/// How soon an application is placed again if its namespace's use is still being counted.
const COUNTING_RETRY: Duration = Duration::seconds(1);
const MAX_NAMED: usize = 3;

/// Returns the plan, and the contents with the counts that it was made for.
pub(crate) fn admit<'a>(
    input: &PlaceInput<'a>,
    decider: &mut Decider<'_>,
) -> Result<(Plan, Cow<'a, Contents>), Unanswered> {
    let tenancy = input.tenancy;
    let namespace = &input.application.namespace;
    let quota = tenancy.quota.as_ref();
    let hard = quota.map(|quota| &quota.hard);
    let refusal = refusal_of_pods(namespace, input.contents, tenancy.grant.as_ref(), hard);

    if quota.is_none() && refusal.is_none() {
        let plan = preempt::decide(input, decider)?;
        return Ok((plan, Cow::Borrowed(input.contents)));
    }
    let whole = Attempt::at(Size::wanted(input), input, decider)?;
    let Some(reason) = refusal.clone().or_else(|| whole.excess(input)) else {
        return Ok(whole.into_plan(input));
    };

    let mut attempt = Attempt::at(Size::present(input), input, decider)?;
    if refusal.is_none() && attempt.excess(input).is_none() {
        let size = attempt.size.grown(&whole, &attempt.measured, input);
        if size != attempt.size {
            let grown = Attempt::at(size, input, decider)?;
            if grown.excess(input).is_none() {
                attempt = grown;
            }
        }
    } else {
        attempt = refused::keep_what_runs(attempt, input, decider)?;
    }

    let withheld = if attempt.plan.target.is_revision_blocked {
        Some("its latest revision is held back".into())
    } else if attempt.plan.target.workloads.is_empty() && attempt.plan.target.clusters.is_empty() {
        Some("it is not placed".into())
    } else {
        attempt.describe_against(&whole)
    };
    let plan = &mut attempt.plan;
    if let Some(withheld) = withheld {
        let shortfall = format!("{withheld}, since {reason}");
        plan.target.shortfalls.insert(0, shortfall);
        plan.needs_room = true;
        plan.is_limited = true;
        if quota.is_some_and(|quota| quota.uncharged > 0) {
            plan.replan_by(COUNTING_RETRY.after(input.now));
        }
    }
    decider.max_clusters = attempt.size.clusters;
    Ok(attempt.into_plan(input))
}

/// Why a namespace's grant or quota refuses an application's pods, whatever their number.
pub fn refusal_of_pods(
    namespace: &Namespace,
    contents: &Contents,
    grant: Option<&NamespaceGrant>,
    hard: Option<&Resources>,
) -> Option<String> {
    if let Some(grant) = grant {
        for (class, object) in &contents.priority_classes {
            if !grant.priority_classes.contains(class) {
                return Some(format!(
                    "{} names the PriorityClass {class}, which the grant of namespace {namespace} \
                     does not include",
                    object.label()
                ));
            }
        }
    }
    for workload in contents.workloads.iter().chain(&contents.daemon_sets) {
        for pod in workload.pods() {
            if let Some(resource) = unstated_resource(hard?, pod) {
                return Some(format!(
                    "the quota of namespace {namespace} limits {resource}, which a container of \
                     {} does not state",
                    workload.key.label()
                ));
            }
        }
    }
    None
}

/// Tells the user if the policy asks for a priority or a reserve that it has not been granted.
pub(crate) fn advise_on_grant(input: &PlaceInput<'_>, plan: &mut Plan) {
    let Some(policy) = input.policy else {
        return;
    };
    let namespace = &input.application.namespace;
    let mut advise = |field: &str| {
        plan.advise(&format!(
            "its {field} has no effect, since the grant of namespace {namespace} does not include it"
        ));
    };
    if input.tenancy.priority(policy) != policy.priority() {
        advise("priority");
    }
    if input.tenancy.reserve(policy) != policy.failover.reserve {
        advise("failover.reserve");
    }
}

/// A plan for the application at one size.
struct Attempt {
    size: Size,
    contents: Contents,
    plan: Plan,
    measured: Measured,
    is_unavoidable: bool,
}

impl Attempt {
    fn at(
        size: Size,
        input: &PlaceInput<'_>,
        decider: &mut Decider<'_>,
    ) -> Result<Self, Unanswered> {
        let contents = size.apply_to(input.contents);
        let input = PlaceInput {
            contents: &contents,
            ..*input
        };
        decider.max_clusters = size.clusters;
        let plan = preempt::decide(&input, decider)?;
        let measured = measure(&input, &plan.target, decider)?;
        Ok(Self {
            size,
            contents,
            plan,
            measured,
            is_unavoidable: false,
        })
    }

    /// Says by how much the plan would exceed the quota, if it would.
    fn excess(&self, input: &PlaceInput<'_>) -> Option<String> {
        let quota = input.tenancy.quota.as_ref()?;
        let charge = &self.measured.charge;
        let exceeded = quota.exceeded_by(charge);
        if exceeded.is_empty() {
            return None;
        }
        let namespace = &input.application.namespace;
        if quota.uncharged > 0 {
            return Some(format!(
                "the use of the quota of namespace {namespace} is being counted"
            ));
        }
        let each = exceeded
            .iter()
            .map(|name| describe_excess(quota, charge, name));
        let each = text::list_up_to(each, MAX_NAMED);
        Some(format!(
            "it would exceed the quota of namespace {namespace} {each}"
        ))
    }

    /// Says what the plan lacks of the `whole` one, if anything.
    fn describe_against(&self, whole: &Self) -> Option<String> {
        let mut lacks = Vec::new();
        for (key, wanted) in &whole.size.counts {
            let count = self.size.counts.get(key).copied().unwrap_or(0);
            if count == *wanted {
                continue;
            }
            let label = key.label();
            lacks.push(if self.contents.autoscalers.contains_key(key) {
                format!("{label} may scale to {count} of its {wanted} replicas")
            } else {
                format!("{label} gets {count} of its {wanted} replicas")
            });
        }
        let used = self.plan.target.clusters.len();
        let wanted = whole.plan.target.clusters.len();
        if used < wanted && self.size.clusters.is_some() {
            lacks.push(format!("it is in {used} of its {wanted} clusters"));
        }
        if lacks.is_empty() && !self.plan.target.has_same_placement(&whole.plan.target) {
            lacks.push("it stays where it is".into());
        }
        (!lacks.is_empty()).then(|| text::list_up_to(lacks, MAX_NAMED))
    }

    fn into_plan<'a>(mut self, input: &PlaceInput<'_>) -> (Plan, Cow<'a, Contents>) {
        if let Some(quota) = &input.tenancy.quota {
            // A paused cluster goes on running the pods that a smaller target would remove.
            if input.tenancy.is_paused
                && let Some(own) = &quota.own
            {
                raise(&mut self.measured.charge, own.clone());
            }
            self.plan.target.admitted_pods = self.measured.pods;
            self.plan.charge = Some(Charge {
                amounts: self.measured.charge,
                is_unavoidable: self.is_unavoidable,
            });
        }
        (self.plan, Cow::Owned(self.contents))
    }
}

/// For example: "by 2 of requests.cpu (it needs 6, others use 6, and the limit is 10)".
fn describe_excess(quota: &QuotaUse, charge: &Resources, name: &str) -> String {
    let needed = amount(charge, name);
    let others = quota.used_by_others(name);
    let hard = amount(&quota.hard, name);
    let excess = Quantity(needed.0.saturating_add(others.0) - hard.0);
    format!(
        "by {excess} of {name} (it needs {needed}, others use {others}, and the limit is {hard})"
    )
}
