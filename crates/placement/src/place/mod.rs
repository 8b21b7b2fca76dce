//! Decides where an application should run, and says why.

mod bid;
mod explain;
mod problem;
mod room;
mod round;
mod shortfall;
mod stuck;
mod terms;

use jiff::Timestamp;
use round::Round;
use skerry_model::{
    AppId, decision::Target, explanation::Explanation, policy::PolicySpec, profile::Profile, workload::Contents,
};

use crate::fleet::{Fleet, Inventory};

#[derive(Clone, Copy)]
pub struct Request<'a> {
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
    pub wake: Option<Timestamp>,
    /// More room would give another target.
    pub waiting: bool,
}

/// Bounds the search for a target that planning again would keep. One more pass is nearly always enough.
const PASSES: usize = 4;

pub fn place(request: &Request<'_>, fleet: &Fleet) -> Plan {
    let implied = request.contents.implied_policy();
    let policy = request.policy.unwrap_or(&implied);
    let brought = Inventory::from_iter(request.contents.brought.iter().cloned());
    let pass = |previous: &Target| Round::new(&Request { previous, ..*request }, policy, &brought, fleet).run();

    // Workloads that compete for room can leave some unused. A later replanning must not be the one to find it.
    let mut plan = pass(request.previous);
    for _ in 1..PASSES {
        let may_differ = plan.waiting && !plan.target.places_like(request.previous);
        match may_differ.then(|| pass(&plan.target)).filter(|next| !next.target.places_like(&plan.target)) {
            Some(next) => plan = next,
            None => break,
        }
    }
    plan
}
