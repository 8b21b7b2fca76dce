//! Decides which clusters an application may use, before any room is counted.

mod distance;

pub(crate) use distance::Distance;
use ipnet::IpNet;
use skerry_model::{
    cluster::{Cluster, Taint, TaintEffect},
    distances::Distances,
    explanation::Rule,
    inventory::InventoryKinds,
    policy::{ClusterRules, NearStrategy, PolicySpec},
    text,
};

use crate::{PlaceInput, fleet::ClusterSnapshot, place::failover};

/// A cluster takes only what does not fit in those of a lower tier.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Tier {
    /// 0 for `clusters`, and then each of `fallbacks`.
    pub fallback: usize,
    /// It has a `PreferNoSchedule` taint.
    pub shunned: bool,
    pub distance: Option<Distance>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Reason {
    pub rule: Rule,
    pub message: String,
}

pub(crate) struct FilterResult {
    /// An error means that the application must leave.
    pub tier: Result<Tier, Reason>,
    /// Why it takes nothing new, although what it has may stay.
    pub frozen: Option<Reason>,
}

fn require(holds: bool, rule: Rule, message: impl FnOnce() -> String) -> Result<(), Reason> {
    if holds {
        Ok(())
    } else {
        Err(Reason {
            rule,
            message: message(),
        })
    }
}

fn or_none(name: &str) -> &str {
    if name.is_empty() { "not set" } else { name }
}

/// `rules` are `primary` or a fallback. The primary's exclusions, networks and tolerations hold for both.
/// `unselected` is what to say if the selector does not match.
fn meets(
    cluster: &Cluster,
    rules: &ClusterRules,
    primary: &ClusterRules,
    unselected: &str,
) -> Result<(), Reason> {
    let Cluster { name, spec, .. } = cluster;
    require(
        !rules.exclude.contains(name) && !primary.exclude.contains(name),
        Rule::Exclude,
        || "the policy excludes it".into(),
    )?;
    require(
        rules.names.is_empty() || rules.names.contains(name),
        Rule::Names,
        || "it is not among the policy's names".into(),
    )?;
    require(
        cluster.matches_selector(&rules.selector),
        Rule::Selector,
        || unselected.into(),
    )?;
    let provider = || {
        format!(
            "its provider is {}, which the policy does not allow",
            or_none(&spec.provider)
        )
    };
    require(
        rules.allows_provider(&spec.provider),
        Rule::Providers,
        provider,
    )?;
    if let Some(near) = rules
        .near
        .as_ref()
        .filter(|near| near.strategy == NearStrategy::SameRegion)
    {
        require(
            near.provider.is_empty() || near.provider == spec.provider,
            Rule::Providers,
            provider,
        )?;
        require(
            near.region.is_empty() || near.region == spec.region,
            Rule::Near,
            || {
                format!(
                    "its region is {}, and the policy wants {}",
                    or_none(&spec.region),
                    near.region
                )
            },
        )?;
    }
    let zones = || std::collections::BTreeSet::from_iter(&spec.zones).len();
    require(
        rules.min_zones == 0 || zones() >= rules.min_zones as usize,
        Rule::MinZones,
        || {
            format!(
                "it has {}, and the policy wants {}",
                text::count(zones(), "zone"),
                rules.min_zones
            )
        },
    )?;
    let overlap = |a: &IpNet, b: &IpNet| a.contains(b) || b.contains(a);
    for (ours, theirs) in rules
        .networks
        .iter()
        .chain(&primary.networks)
        .flat_map(|ours| spec.networks.iter().map(move |theirs| (ours, theirs)))
    {
        require(!overlap(ours, theirs), Rule::Networks, || {
            format!("its network {theirs} overlaps {ours}")
        })?;
    }
    tolerates(cluster, [rules, primary], TaintEffect::NoExecute)
}

/// Whether a policy lets an application be in a cluster, whatever the cluster's state.
pub fn policy_allows(policy: &PolicySpec, cluster: &Cluster) -> bool {
    policy
        .fallbacks
        .iter()
        .chain([&policy.clusters])
        .any(|rules| meets(cluster, rules, &policy.clusters, "").is_ok())
}

fn tolerates(
    cluster: &Cluster,
    rules: [&ClusterRules; 2],
    effect: TaintEffect,
) -> Result<(), Reason> {
    let tolerated = |taint: &Taint| {
        rules
            .iter()
            .flat_map(|rules| &rules.tolerations)
            .any(|t| t.tolerates(&taint.key, &taint.value, effect))
    };
    let mut taints = cluster
        .spec
        .taints
        .iter()
        .filter(|taint| taint.effect == effect);
    taints.try_for_each(|taint| {
        require(tolerated(taint), Rule::Taints, || {
            format!("its taint {taint} is not tolerated")
        })
    })
}

/// Gives clusters their standing in one decision.
pub(crate) struct ClusterFilter<'a> {
    request: &'a PlaceInput<'a>,
    policy: &'a PolicySpec,
    topics: InventoryKinds,
    table: &'a Distances,
    /// Written once, since it may be said of most of the fleet.
    unselected: String,
}

impl<'a> ClusterFilter<'a> {
    pub fn new(
        request: &'a PlaceInput<'a>,
        policy: &'a PolicySpec,
        topics: InventoryKinds,
        table: &'a Distances,
    ) -> Self {
        let unselected = text::sanitize(&format!(
            "its labels do not match the selector {}",
            policy.clusters.selector
        ));
        Self {
            request,
            policy,
            topics,
            table,
            unselected,
        }
    }

    pub fn filter(&self, site: &ClusterSnapshot) -> FilterResult {
        let Self {
            request,
            policy,
            topics,
            table,
            ..
        } = *self;
        let (cluster, primary) = (&site.cluster, &policy.clusters);
        let first = meets(cluster, primary, primary, &self.unselected);
        let fallbacks = || {
            (1..)
                .zip(&policy.fallbacks)
                .filter(|(_, rules)| meets(cluster, rules, primary, "").is_ok())
        };
        let met = || {
            first
                .is_ok()
                .then_some((0, primary))
                .into_iter()
                .chain(fallbacks())
        };
        let welcoming = met().find(|(_, rules)| {
            tolerates(cluster, [rules, primary], TaintEffect::NoSchedule).is_ok()
        });
        let Some((fallback, rules)) = welcoming.or_else(|| met().next()) else {
            return FilterResult {
                tier: first.map(|()| Tier::default()),
                frozen: None,
            };
        };
        if let Some(secret) = request.contents.without_values.get(&cluster.name) {
            let message = skerry_kinds::cluster_values::missing_values_message(secret);
            return FilterResult {
                tier: Err(Reason {
                    rule: Rule::Values,
                    message,
                }),
                frozen: None,
            };
        }
        if failover::deadline(site, request, policy).is_some_and(|deadline| deadline <= request.now)
        {
            let message = format!("it has been unreachable since {:.0}", cluster.health.since);
            return FilterResult {
                tier: Err(Reason {
                    rule: Rule::Lost,
                    message,
                }),
                frozen: None,
            };
        }
        let near = rules
            .near
            .as_ref()
            .filter(|near| near.strategy == NearStrategy::MinimalDistance);
        let tier = Tier {
            fallback,
            shunned: tolerates(cluster, [rules, primary], TaintEffect::PreferNoSchedule).is_err(),
            distance: near.map(|near| Distance::of(near, &cluster.spec, table)),
        };
        let frozen = tolerates(cluster, [rules, primary], TaintEffect::NoSchedule)
            .and_then(|()| takes_more(site, request, topics));
        FilterResult {
            tier: Ok(tier),
            frozen: frozen.err(),
        }
    }
}

fn takes_more(
    site: &ClusterSnapshot,
    request: &PlaceInput<'_>,
    topics: InventoryKinds,
) -> Result<(), Reason> {
    let Cluster {
        name, spec, health, ..
    } = &site.cluster;
    require(health.ready, Rule::NotReady, || {
        format!("it is not ready: {}", health.message)
            .trim_end_matches(": ")
            .into()
    })?;
    if let Some(unreadable) = &site.cluster.unreadable {
        return Err(Reason {
            rule: Rule::Unknown,
            message: unreadable.reason.clone(),
        });
    }
    require(site.has_synced(topics), Rule::Unknown, || {
        let unread = site.unread().filter(|topic| topics.contains(*topic));
        format!(
            "Skerry cannot read these there at present: {}",
            text::list_up_to(unread.map(|topic| topic.name()), 5)
        )
    })?;
    for (kind, object) in &request.contents.kinds {
        require(!site.inventory().is_stale(kind), Rule::Unknown, || {
            format!(
                "{}: the API {} does not answer there, and its discovery is stale",
                object.label(),
                kind.api_version()
            )
        })?;
        require(site.inventory().serves(kind), Rule::Kinds, || {
            let served = site
                .inventory()
                .alternative(kind)
                .map(|version| format!("; it serves {version}"))
                .unwrap_or_default();
            format!(
                "{}: the cluster does not serve {} in {}{served}",
                object.label(),
                kind.kind,
                kind.api_version()
            )
        })?;
    }
    for (kind, object) in &request.contents.edited_kinds {
        let Some(served) = site.inventory().served(kind) else {
            continue;
        };
        require(served.editable != Some(false), Rule::Kinds, || {
            skerry_kinds::reach::not_editable(object, name)
        })?;
        // The reconciler refuses a kind that turns out to be cluster-scoped, and says so.
        let is_known =
            served.editable.is_some() || skerry_kinds::reach::is_in_stock_edit_role(object);
        require(is_known || !served.namespaced, Rule::Unknown, || {
            skerry_kinds::reach::UNREADABLE_ROLE.into()
        })?;
    }
    let fault = request.contents.unrenderable.get(name);
    require(fault.is_none(), Rule::Overrides, || {
        fault.cloned().unwrap_or_default()
    })?;
    let full = spec
        .max_applications
        .filter(|most| site.other_applications(request.application) >= *most);
    require(
        full.is_none() || request.previous.clusters.contains(name),
        Rule::MaxApplications,
        || {
            format!(
                "it has reached its limit of {}",
                text::count(full.unwrap_or(0), "application")
            )
        },
    )
}
