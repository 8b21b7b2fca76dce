//! Checks a cluster against a policy's rules on names, labels, providers, regions, zones, networks
//! and taints. None of these depends on the cluster's health or on what runs in it.
//!
//! A policy says where an application may run. Its *primary* rules, in `clusters`, select the
//! clusters to use first. Each of its `fallbacks` is a further set of rules, whose clusters take
//! the replicas that do not fit in those before it.

use std::collections::BTreeSet;

use ipnet::IpNet;
use skerry_model::{
    SmallString,
    kubernetes::taint::{Taint, TaintEffect},
    plan::explanation::Rule,
    spec::{
        cluster::{Cluster, ClusterSpec},
        policy::{ClusterRules, NearStrategy, PolicySpec},
    },
    text,
};

use super::reason::Reason;

/// Whether a policy lets an application be in a cluster, whatever the cluster's state.
pub fn policy_allows(policy: &PolicySpec, cluster: &Cluster) -> bool {
    RuleSet::fallbacks(policy).any(|fallback| fallback.is_met_by(cluster))
        || RuleSet::primary(policy).is_met_by(cluster)
}

/// A policy's primary rules, or one of its fallbacks.
#[derive(Clone, Copy)]
pub(super) struct RuleSet<'a> {
    /// 0 for the primary rules, and otherwise the number of the fallback, from 1.
    pub fallback: usize,
    pub rules: &'a ClusterRules,
    /// The exclusions, networks and tolerations of the primary rules hold for every fallback too.
    primary: &'a ClusterRules,
}

impl<'a> RuleSet<'a> {
    pub fn primary(policy: &'a PolicySpec) -> Self {
        Self {
            fallback: 0,
            rules: &policy.clusters,
            primary: &policy.clusters,
        }
    }

    pub fn fallbacks(policy: &'a PolicySpec) -> impl Iterator<Item = Self> {
        (1..).zip(&policy.fallbacks).map(|(fallback, rules)| Self {
            fallback,
            rules,
            primary: &policy.clusters,
        })
    }

    pub fn is_met_by(&self, cluster: &Cluster) -> bool {
        self.check(cluster, &SmallString::default()).is_ok()
    }

    /// Returns the first rule that a cluster fails. `selector_message` is the message to give if
    /// the cluster fails the selector.
    ///
    /// Of the taints, only `NoExecute` is checked, because only that effect forbids an application
    /// to be in a cluster. `NoSchedule` only keeps new replicas out, and `PreferNoSchedule` only
    /// makes the cluster less preferred, so the caller checks those two separately.
    pub fn check(&self, cluster: &Cluster, selector_message: &SmallString) -> Result<(), Reason> {
        let rules = self.rules;
        let name = &cluster.name;
        if rules.exclude.contains(name) || self.primary.exclude.contains(name) {
            return Err(Reason::new(Rule::Exclude, "the policy excludes it"));
        }
        if !rules.names.is_empty() && !rules.names.contains(name) {
            return Err(Reason::new(
                Rule::Names,
                "it is not among the policy's names",
            ));
        }
        if !cluster.matches_selector(&rules.selector) {
            return Err(Reason::new(Rule::Selector, selector_message.clone()));
        }
        self.check_provider_and_region(&cluster.spec)?;
        self.check_zones(&cluster.spec)?;
        self.check_networks(&cluster.spec)?;
        self.check_taints(cluster, TaintEffect::NoExecute)
    }

    /// Checks the allowed providers, and then `near`, which names the provider and region that the
    /// application wants to be close to. `near` rules clusters out only under `SameRegion`. Its
    /// other strategies only affect which clusters are preferred.
    fn check_provider_and_region(&self, spec: &ClusterSpec) -> Result<(), Reason> {
        if !self.rules.allows_provider(&spec.provider) {
            return Err(wrong_provider(spec));
        }
        let Some(near) = &self.rules.near else {
            return Ok(());
        };
        if near.strategy != NearStrategy::SameRegion {
            return Ok(());
        }
        if !near.provider.is_empty() && near.provider != spec.provider {
            return Err(wrong_provider(spec));
        }
        if !near.region.is_empty() && near.region != spec.region {
            let region = or_not_set(&spec.region);
            let message = format!(
                "its region is {region}, and the policy wants {}",
                near.region
            );
            return Err(Reason::new(Rule::Near, message));
        }
        Ok(())
    }

    fn check_zones(&self, spec: &ClusterSpec) -> Result<(), Reason> {
        let min_zones = self.rules.min_zones;
        if min_zones == 0 {
            return Ok(());
        }
        let distinct: BTreeSet<_> = spec.zones.iter().collect();
        if distinct.len() < min_zones as usize {
            let zones = text::count(distinct.len(), "zone");
            let message = format!("it has {zones}, and the policy wants {min_zones}");
            return Err(Reason::new(Rule::MinZones, message));
        }
        Ok(())
    }

    /// Fails if an address range that the cluster uses overlaps one of the policy's `networks`,
    /// which are the address ranges that the application itself uses.
    fn check_networks(&self, spec: &ClusterSpec) -> Result<(), Reason> {
        for of_policy in self.rules.networks.iter().chain(&self.primary.networks) {
            for of_cluster in spec.networks.iter() {
                if overlap(of_policy, of_cluster) {
                    let message = format!("its network {of_cluster} overlaps {of_policy}");
                    return Err(Reason::new(Rule::Networks, message));
                }
            }
        }
        Ok(())
    }

    /// Fails if the cluster has a taint with this effect that the rules do not tolerate.
    pub fn check_taints(&self, cluster: &Cluster, effect: TaintEffect) -> Result<(), Reason> {
        let Some(taint) = self.untolerated_taint(cluster, effect) else {
            return Ok(());
        };
        let message = format!("its taint {taint} is not tolerated");
        Err(Reason::new(Rule::Taints, message))
    }

    /// Whether the rules tolerate all the cluster's taints that have this effect.
    pub fn tolerates(&self, cluster: &Cluster, effect: TaintEffect) -> bool {
        self.untolerated_taint(cluster, effect).is_none()
    }

    fn untolerated_taint<'c>(
        &self,
        cluster: &'c Cluster,
        effect: TaintEffect,
    ) -> Option<&'c Taint> {
        let is_tolerated = |taint: &Taint| {
            let mut tolerations = self
                .rules
                .tolerations
                .iter()
                .chain(&self.primary.tolerations);
            tolerations.any(|toleration| toleration.tolerates(&taint.key, &taint.value, effect))
        };
        let mut taints = cluster.spec.taints.iter();
        taints.find(|taint| taint.effect == effect && !is_tolerated(taint))
    }
}

fn wrong_provider(spec: &ClusterSpec) -> Reason {
    let provider = or_not_set(&spec.provider);
    let message = format!("its provider is {provider}, which the policy does not allow");
    Reason::new(Rule::Providers, message)
}

fn or_not_set(value: &str) -> &str {
    if value.is_empty() { "not set" } else { value }
}

fn overlap(a: &IpNet, b: &IpNet) -> bool {
    a.contains(b) || b.contains(a)
}
