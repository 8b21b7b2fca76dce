//! Converts the `placement` and `failover` of a Karmada PropagationPolicy into a policy of
//! Skerry's.
//!
//! A note tells the user of each setting that is not carried over exactly.

use std::cmp::Reverse;

use serde::Deserialize;
use skerry_model::{
    kubernetes::{duration::Duration, toleration::Toleration},
    spec::policy::{
        ClusterCount, ClusterMatch, ClusterRules, PolicySpec, Preference, Spread, Strategy,
    },
};

use super::select::Affinity;
use crate::source::{Notes, Source};

/// The taints that Karmada puts on a cluster that it has lost.
const LOST_CLUSTER_TAINTS: [&str; 2] = [
    "cluster.karmada.io/not-ready",
    "cluster.karmada.io/unreachable",
];
/// Karmada's default for how long an application may be unhealthy before it is moved.
const DEFAULT_TOLERATION_SECONDS: u32 = 300;

/// A PropagationPolicy's `spec.placement`.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Placement {
    cluster_affinity: Affinity,
    cluster_affinities: Vec<Affinity>,
    cluster_tolerations: Vec<Toleration>,
    spread_constraints: Vec<Constraint>,
    replica_scheduling: Option<Scheduling>,
}

/// An item of `spreadConstraints`. A `max_groups` of zero sets no limit.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Constraint {
    spread_by_field: Option<String>,
    spread_by_label: Option<String>,
    min_groups: u32,
    max_groups: u32,
}

/// A placement's `replicaScheduling`. Without it, Karmada duplicates the replicas.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Scheduling {
    replica_scheduling_type: SchedulingType,
    replica_division_preference: Division,
    weight_preference: Option<Weights>,
}

/// Whether each cluster runs all of the replicas or a part of them.
#[derive(Default, PartialEq, Deserialize)]
enum SchedulingType {
    Duplicated,
    #[default]
    Divided,
}

/// Whether divided replicas are packed into few clusters or spread by weight.
#[derive(Default, PartialEq, Deserialize)]
enum Division {
    Aggregated,
    #[default]
    Weighted,
}

/// A `weightPreference`. A dynamic weight wins over the static list.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Weights {
    static_weight_list: Vec<Weight>,
    dynamic_weight: Option<DynamicWeight>,
}

/// What Karmada measures to weigh a cluster.
#[derive(Deserialize)]
enum DynamicWeight {
    AvailableReplicas,
}

/// An item of `staticWeightList`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Weight {
    target_cluster: Affinity,
    weight: u32,
}

/// A PropagationPolicy's `spec.failover`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Failover {
    /// What happens when the application is unhealthy in a cluster.
    application: Option<Leaving>,
    /// What happens when a cluster is lost.
    cluster: Option<Leaving>,
}

/// When and how replicas leave a cluster in a failover.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Leaving {
    decision_conditions: Conditions,
    purge_mode: Option<String>,
}

/// The `decisionConditions` of a failover, which say how long Karmada waits before it starts.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Conditions {
    toleration_seconds: Option<u32>,
}

impl Constraint {
    /// Returns the label or field by which the constraint groups clusters.
    fn key(&self) -> &str {
        self.spread_by_label
            .as_deref()
            .or(self.spread_by_field.as_deref())
            .unwrap_or("cluster")
    }
}

impl Placement {
    /// Converts the placement of the PropagationPolicy `source`.
    pub fn to_policy(
        &self,
        failover: Option<&Failover>,
        source: &Source,
        notes: &mut Notes,
    ) -> PolicySpec {
        let mut policy = PolicySpec::default();
        self.convert_affinities(&mut policy, source, notes);
        self.convert_replica_scheduling(&mut policy);
        self.convert_spread_constraints(&mut policy, source, notes);
        self.convert_tolerations(&mut policy, source, notes);
        self.convert_failover(failover, &mut policy, source, notes);
        policy
    }

    /// Makes the first group of clusters the policy's own, and each further group a fallback, which
    /// takes the replicas that do not fit in the groups before it.
    fn convert_affinities(&self, policy: &mut PolicySpec, source: &Source, notes: &mut Notes) {
        let mut groups = Vec::new();
        for affinity in &self.cluster_affinities {
            groups.push(affinity);
            groups.extend(&affinity.overflow_affinities);
        }
        if groups.is_empty() {
            groups.push(&self.cluster_affinity);
        }
        let first = groups[0];
        let rest = &groups[1..];
        if rest.is_empty() {
            policy.clusters = cluster_rules(first.included());
            policy.clusters.exclude = first.exclude.clone();
        } else {
            // A fallback would inherit `exclude`, so each group's exclusions go in its selector.
            policy.clusters = cluster_rules(first.clusters());
            policy.fallbacks = rest
                .iter()
                .map(|group| cluster_rules(group.clusters()))
                .collect();
        }
        if self.cluster_affinities.len() > 1 {
            let how = "a later group now takes what does not fit in an earlier one, where Karmada would move all of it";
            notes.add(source, "spec.placement.clusterAffinities", how);
        }
    }

    /// Chooses the strategy by which replicas are duplicated or divided, and converts static
    /// weights.
    fn convert_replica_scheduling(&self, policy: &mut PolicySpec) {
        let scheduling = match &self.replica_scheduling {
            Some(scheduling) if scheduling.replica_scheduling_type == SchedulingType::Divided => {
                scheduling
            }
            _ => {
                policy.replicas.strategy = Some(Strategy::Duplicate);
                return;
            }
        };
        let weights = scheduling.weight_preference.as_ref();
        let strategy = if scheduling.replica_division_preference == Division::Aggregated {
            Strategy::Packed
        } else if weights.is_some_and(|weights| weights.dynamic_weight.is_some()) {
            Strategy::Capacity
        } else {
            Strategy::Weighted
        };
        policy.replicas.strategy = Some(strategy);
        if strategy == Strategy::Weighted
            && let Some(weights) = weights
        {
            policy.replicas.preferences = weight_preferences(&weights.static_weight_list);
        }
    }

    /// Converts a constraint on clusters into bounds on their number, and any other constraint into
    /// a spread rule. This reads the policy's strategy, so the replica scheduling must be converted
    /// first.
    fn convert_spread_constraints(
        &self,
        policy: &mut PolicySpec,
        source: &Source,
        notes: &mut Notes,
    ) {
        let max_clusters = self
            .spread_constraints
            .iter()
            .find(|constraint| constraint.key() == "cluster" && constraint.max_groups > 0)
            .map(|constraint| constraint.max_groups);
        for (i, constraint) in self.spread_constraints.iter().enumerate() {
            let field = format!("spec.placement.spreadConstraints[{i}]");
            if policy.replicas.strategy == Some(Strategy::Weighted) {
                let why = "left out, as Karmada ignores it under static weights";
                notes.add(source, field, why);
            } else if constraint.key() == "cluster" {
                policy.clusters.count = ClusterCount {
                    min: constraint.min_groups,
                    max: max_clusters,
                };
            } else {
                policy.clusters.spread.push(Spread {
                    key: constraint.key().into(),
                    min_groups: Some(constraint.min_groups.max(1)),
                    max_skew: None,
                });
                if constraint.max_groups > 0
                    && max_clusters.is_none_or(|max| max > constraint.max_groups)
                {
                    let why = "not carried over: Skerry limits only the number of clusters";
                    notes.add(source, field + ".maxGroups", why);
                }
            }
        }
    }

    /// A Karmada policy says how long to wait for a lost cluster by tolerating Karmada's own
    /// taints. Those tolerations become `failover.after`, and the others stay tolerations.
    fn convert_tolerations(&self, policy: &mut PolicySpec, source: &Source, notes: &mut Notes) {
        for (i, toleration) in self.cluster_tolerations.iter().enumerate() {
            if is_for_lost_cluster(toleration) {
                let wait = toleration
                    .toleration_seconds
                    .map(|seconds| Duration::seconds(seconds.max(0)));
                policy.failover.after = policy.failover.after.max(wait);
                continue;
            }
            policy.clusters.tolerations.push(Toleration {
                toleration_seconds: None,
                ..toleration.clone()
            });
            if toleration.toleration_seconds.is_some() {
                let field = format!("spec.placement.clusterTolerations[{i}].tolerationSeconds");
                notes.add(source, field, "not carried over: it is tolerated for ever");
            }
        }
    }

    /// Sets when replicas leave a cluster in which they are unhealthy, and switches failover off if
    /// the Karmada policy does not ask for it or tolerates a lost cluster for ever. This reads the
    /// policy's `failover.after`, so the tolerations must be converted first.
    fn convert_failover(
        &self,
        failover: Option<&Failover>,
        policy: &mut PolicySpec,
        source: &Source,
        notes: &mut Notes,
    ) {
        let application = failover.and_then(|failover| failover.application.as_ref());
        let cluster = failover.and_then(|failover| failover.cluster.as_ref());
        if let Some(application) = application {
            let seconds = application
                .decision_conditions
                .toleration_seconds
                .unwrap_or(DEFAULT_TOLERATION_SECONDS);
            policy.failover.unhealthy_after = Some(Duration::seconds(seconds.into()));
        }
        let tolerates_loss_for_ever = self.cluster_tolerations.iter().any(|toleration| {
            is_for_lost_cluster(toleration) && toleration.toleration_seconds.is_none()
        });
        let asks_for_failover =
            application.is_some() || cluster.is_some() || policy.failover.after.is_some();
        if tolerates_loss_for_ever || !asks_for_failover {
            policy.failover.enabled = Some(false);
        } else if cluster.is_none() {
            let why = "replicas now leave a lost cluster, as in Karmada only with its Failover gate; see failover.enabled";
            notes.add(source, "spec.failover", why);
        }
        for (name, behavior) in [("application", application), ("cluster", cluster)] {
            // Karmada has spelled its graceful mode both `Graciously` and `Gracefully`.
            if let Some(behavior) = behavior
                && let Some(mode) = &behavior.purge_mode
                && !mode.starts_with("Grac")
            {
                let why = "not carried over: replicas go once their replacements are ready";
                notes.add(source, format!("spec.failover.{name}.purgeMode"), why);
            }
        }
    }
}

fn cluster_rules(clusters: ClusterMatch) -> ClusterRules {
    ClusterRules {
        selector: clusters.selector,
        names: clusters.names,
        ..ClusterRules::default()
    }
}

/// Converts static weights, largest first. In Karmada the largest weight that matches a cluster
/// counts, and in Skerry the first does.
fn weight_preferences(weights: &[Weight]) -> Vec<Preference> {
    let mut weights: Vec<&Weight> = weights.iter().filter(|entry| entry.weight > 0).collect();
    weights.sort_by_key(|entry| Reverse(entry.weight));
    weights
        .into_iter()
        .map(|entry| Preference {
            clusters: entry.target_cluster.clusters(),
            weight: Some(entry.weight),
            min: 0,
            max: None,
        })
        .collect()
}

fn is_for_lost_cluster(toleration: &Toleration) -> bool {
    LOST_CLUSTER_TAINTS.contains(&&*toleration.key)
}
