//! Decides which clusters an application may use, before counting how many replicas fit in them.
//!
//! A cluster is filtered in two steps. The rules of the application's policy say whether the
//! application may be in the cluster at all, and in which [`Tier`] of preference. The cluster's
//! present state then says whether it can take anything new.
//!
//! A *rule set* is either the policy's primary rules or one of its fallbacks, which select further
//! clusters for the replicas that do not fit in those before them.

mod dependencies;
mod distance;
mod grant;
mod policy_rules;
mod readiness;
mod reason;

use distance::Distance;
pub(crate) use grant::taints_to_keep;
use policy_rules::RuleSet;
pub use policy_rules::policy_allows;
pub(crate) use reason::Reason;
use skerry_estimate::required_inventory_kinds;
use skerry_kinds::manifest::cluster_values::missing_values_message;
use skerry_model::{
    SmallString,
    inventory::InventoryKinds,
    kubernetes::taint::TaintEffect,
    plan::explanation::Rule,
    spec::{
        cluster::Cluster,
        distances::Distances,
        policy::{NearStrategy, PolicySpec},
    },
    text,
};

use crate::{failover, fleet::ClusterSnapshot, plan::PlaceInput};

/// How far down the policy's preferences a cluster is. A cluster takes only what does not fit in
/// those of a lower tier. Tiers are compared field by field.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Tier {
    /// 0 if it meets the policy's `clusters`, and otherwise the number of its fallback, from 1.
    pub fallback: usize,
    /// Whether it has a `PreferNoSchedule` taint that the policy does not tolerate.
    pub has_soft_taint: bool,
    /// Set if the policy prefers the clusters that are nearest to a region.
    pub distance: Option<Distance>,
}

/// What an application may do in one cluster.
pub(crate) enum FilterResult {
    /// The application may be in the cluster, and the cluster can take more replicas.
    Schedulable(Tier),
    /// What the application has in the cluster may stay, but the cluster takes nothing new.
    Unschedulable(Tier, Reason),
    /// The application must not be in the cluster, and leaves if it is there now.
    Forbidden(Reason),
}

/// Filters the clusters for one decision.
pub(crate) struct ClusterFilter<'a> {
    input: &'a PlaceInput<'a>,
    policy: &'a PolicySpec,
    /// The kinds that a cluster's inventory must have synced for this application.
    required_kinds: InventoryKinds,
    distances: &'a Distances,
    /// The message for a cluster that fails the selector. It is formatted only once, because it may
    /// be given to most of the fleet.
    selector_message: SmallString,
}

impl<'a> ClusterFilter<'a> {
    pub fn new(
        input: &'a PlaceInput<'a>,
        policy: &'a PolicySpec,
        distances: &'a Distances,
    ) -> Self {
        let selector = &policy.clusters.selector;
        let message = format!("its labels do not match the selector {selector}");
        Self {
            input,
            policy,
            required_kinds: required_inventory_kinds(input.contents, input.profile),
            distances,
            selector_message: text::sanitize(&message).into(),
        }
    }

    pub fn filter(&self, snapshot: &ClusterSnapshot) -> FilterResult {
        let cluster = &snapshot.cluster;
        let rule_set = match self.check_allowed(cluster) {
            Ok(rule_set) => rule_set,
            Err(reason) => return FilterResult::Forbidden(reason),
        };
        if let Some(secret) = self.input.contents.without_values.get(&cluster.name) {
            let message = missing_values_message(secret);
            return FilterResult::Forbidden(Reason::new(Rule::Values, message));
        }
        if let Some(deadline) = failover::deadline(snapshot, self.input, self.policy)
            && deadline <= self.input.now
        {
            let since = cluster.health.since;
            // A forecast dates the loss of a healthy cluster in the future.
            let message = if since > self.input.now {
                "it would be unreachable".to_owned()
            } else {
                format!("it has been unreachable since {since:.0}")
            };
            return FilterResult::Forbidden(Reason::new(Rule::Lost, message));
        }
        let tier = self.tier(cluster, rule_set);
        let can_take_more = rule_set
            .check_taints(cluster, TaintEffect::NoSchedule)
            .and_then(|()| grant::check_may_grow(self.input, cluster))
            .and_then(|()| readiness::check(snapshot, self.input, self.required_kinds))
            .and_then(|()| dependencies::check_ready(self.input, &cluster.name));
        match can_take_more {
            Ok(()) => FilterResult::Schedulable(tier),
            Err(reason) => FilterResult::Unschedulable(tier, reason),
        }
    }

    /// Checks that both the grant and the policy let the application be in a cluster.
    fn check_allowed(&self, cluster: &Cluster) -> Result<RuleSet<'a>, Reason> {
        grant::check_cluster(self.input, cluster)?;
        if self.input.contents.excluded.contains(&cluster.name) {
            let message = "the application was taken out of it with `skerry exclude`";
            return Err(Reason::new(Rule::Exclude, message));
        }
        let rule_set = self.matching_rule_set(cluster)?;
        grant::check_may_stay(self.input, cluster)?;
        dependencies::check_placed(self.input, &cluster.name)?;
        Ok(rule_set)
    }

    /// The first rule set that a cluster meets and that tolerates its `NoSchedule` taints, or else
    /// the first that it meets. If it meets none, the error is why it fails the primary rules.
    fn matching_rule_set(&self, cluster: &Cluster) -> Result<RuleSet<'a>, Reason> {
        let primary = RuleSet::primary(self.policy);
        let mut first_met = primary
            .check(cluster, &self.selector_message)
            .map(|()| primary);
        if first_met.is_ok() && primary.tolerates(cluster, TaintEffect::NoSchedule) {
            return first_met;
        }
        for fallback in RuleSet::fallbacks(self.policy) {
            if !fallback.is_met_by(cluster) {
                continue;
            }
            if fallback.tolerates(cluster, TaintEffect::NoSchedule) {
                return Ok(fallback);
            }
            if first_met.is_err() {
                first_met = Ok(fallback);
            }
        }
        first_met
    }

    fn tier(&self, cluster: &Cluster, rule_set: RuleSet<'_>) -> Tier {
        let distance = match &rule_set.rules.near {
            Some(near) if near.strategy == NearStrategy::MinimalDistance => {
                Some(Distance::of(near, &cluster.spec, self.distances))
            }
            _ => None,
        };
        Tier {
            fallback: rule_set.fallback,
            has_soft_taint: !rule_set.tolerates(cluster, TaintEffect::PreferNoSchedule)
                || grant::has_soft_taint(self.input, cluster),
            distance,
        }
    }
}
