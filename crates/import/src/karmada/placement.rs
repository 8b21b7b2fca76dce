//! Karmada's `placement` and `failover`, as a policy.

use serde::Deserialize;
use skerry_model::{
    kubernetes::{duration::Duration, toleration::Toleration},
    spec::policy::{
        ClusterCount, ClusterMatch, ClusterRules, PolicySpec, Preference, Spread, Strategy,
    },
};

use super::select::Affinity;

/// Takes a field, and what to say of it.
type Note<'a> = &'a mut dyn FnMut(String, &str);

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Placement {
    cluster_affinity: Affinity,
    cluster_affinities: Vec<Affinity>,
    cluster_tolerations: Vec<Toleration>,
    spread_constraints: Vec<Constraint>,
    replica_scheduling: Option<Scheduling>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Constraint {
    spread_by_field: Option<String>,
    spread_by_label: Option<String>,
    min_groups: u32,
    max_groups: u32,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Scheduling {
    replica_scheduling_type: SchedulingType,
    replica_division_preference: Division,
    weight_preference: Option<Weights>,
}

#[derive(Default, PartialEq, Deserialize)]
enum SchedulingType {
    Duplicated,
    #[default]
    Divided,
}

#[derive(Default, PartialEq, Deserialize)]
enum Division {
    Aggregated,
    #[default]
    Weighted,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Weights {
    static_weight_list: Vec<Weight>,
    dynamic_weight: Option<DynamicWeight>,
}

#[derive(Deserialize)]
enum DynamicWeight {
    AvailableReplicas,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Weight {
    target_cluster: Affinity,
    weight: u32,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Failover {
    application: Option<Leaving>,
    cluster: Option<Leaving>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Leaving {
    decision_conditions: Conditions,
    purge_mode: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Conditions {
    toleration_seconds: Option<u32>,
}

impl Placement {
    pub fn policy(&self, failover: Option<&Failover>, note: Note) -> PolicySpec {
        let mut policy = PolicySpec::default();
        self.tiers(&mut policy, note);
        self.divide(&mut policy);
        self.spread(&mut policy, note);
        self.tolerate(&mut policy, failover, note);
        policy
    }

    fn tiers(&self, policy: &mut PolicySpec, note: Note) {
        let rules = |ClusterMatch { selector, names }| ClusterRules {
            selector,
            names,
            ..ClusterRules::default()
        };
        let groups = self
            .cluster_affinities
            .iter()
            .flat_map(|it| [it].into_iter().chain(&it.overflow_affinities));
        match Vec::from_iter(groups)
            .split_first()
            .unwrap_or((&&self.cluster_affinity, &[]))
        {
            (only, []) => {
                policy.clusters = ClusterRules {
                    exclude: only.exclude.clone(),
                    ..rules(only.included())
                }
            }
            // A fallback would inherit `exclude`.
            (first, rest) => {
                (policy.clusters, policy.fallbacks) = (
                    rules(first.clusters()),
                    rest.iter().map(|it| rules(it.clusters())).collect(),
                )
            }
        }
        if self.cluster_affinities.len() > 1 {
            let how = "a later group now takes what does not fit in an earlier one, where Karmada would move all of it";
            note("spec.placement.clusterAffinities".into(), how);
        }
    }

    fn divide(&self, policy: &mut PolicySpec) {
        let divided = self
            .replica_scheduling
            .as_ref()
            .filter(|it| it.replica_scheduling_type == SchedulingType::Divided);
        let weights = divided.and_then(|it| it.weight_preference.as_ref());
        policy.replicas.strategy = Some(match divided {
            None => Strategy::Duplicate,
            Some(it) if it.replica_division_preference == Division::Aggregated => Strategy::Packed,
            Some(_) if weights.is_some_and(|it| it.dynamic_weight.is_some()) => Strategy::Capacity,
            Some(_) => Strategy::Weighted,
        });
        if policy.replicas.strategy == Some(Strategy::Weighted) {
            // In Karmada the largest weight that matches counts, and in Skerry the first.
            let mut weights = Vec::from_iter(
                weights
                    .iter()
                    .flat_map(|it| &it.static_weight_list)
                    .filter(|it| it.weight > 0),
            );
            weights.sort_by_key(|it| std::cmp::Reverse(it.weight));
            let preference = |it: &Weight| Preference {
                clusters: it.target_cluster.clusters(),
                weight: Some(it.weight),
                min: 0,
                max: None,
            };
            policy.replicas.preferences = weights.into_iter().map(preference).collect();
        }
    }

    fn spread(&self, policy: &mut PolicySpec, note: Note) {
        let key = |it: &Constraint| {
            it.spread_by_label
                .clone()
                .or(it.spread_by_field.clone())
                .unwrap_or("cluster".into())
        };
        let most_clusters = self
            .spread_constraints
            .iter()
            .find(|it| key(it) == "cluster" && it.max_groups > 0)
            .map(|it| it.max_groups);
        for (i, it) in self.spread_constraints.iter().enumerate() {
            let field = format!("spec.placement.spreadConstraints[{i}]");
            if policy.replicas.strategy == Some(Strategy::Weighted) {
                note(
                    field,
                    "left out, as Karmada ignores it under static weights",
                );
            } else if key(it) == "cluster" {
                policy.clusters.count = ClusterCount {
                    min: it.min_groups,
                    max: most_clusters,
                };
            } else {
                policy.clusters.spread.push(Spread {
                    key: key(it),
                    min_groups: Some(it.min_groups.max(1)),
                    max_skew: None,
                });
                if it.max_groups > 0 && most_clusters.is_none_or(|most| most > it.max_groups) {
                    note(
                        field + ".maxGroups",
                        "not carried over: Skerry limits only the number of clusters",
                    );
                }
            }
        }
    }

    /// Karmada says how long it waits for a lost cluster by tolerating a taint of its own.
    fn tolerate(&self, policy: &mut PolicySpec, failover: Option<&Failover>, note: Note) {
        let lost = [
            "cluster.karmada.io/not-ready",
            "cluster.karmada.io/unreachable",
        ];
        let mut stays = false;
        for (i, it) in self.cluster_tolerations.iter().enumerate() {
            if lost.contains(&&*it.key) {
                stays |= it.toleration_seconds.is_none();
                policy.failover.after = policy
                    .failover
                    .after
                    .max(it.toleration_seconds.map(|it| Duration::seconds(it.max(0))));
                continue;
            }
            policy.clusters.tolerations.push(Toleration {
                toleration_seconds: None,
                ..it.clone()
            });
            if it.toleration_seconds.is_some() {
                note(
                    format!("spec.placement.clusterTolerations[{i}].tolerationSeconds"),
                    "not carried over: it is tolerated for ever",
                );
            }
        }
        let [application, cluster] = failover
            .map_or([&None, &None], |it| [&it.application, &it.cluster])
            .map(Option::as_ref);
        let patience = |it: &Leaving| {
            Duration::seconds(
                it.decision_conditions
                    .toleration_seconds
                    .unwrap_or(300)
                    .into(),
            )
        };
        policy.failover.unhealthy_after = application.map(patience);
        if stays || application.or(cluster).is_none() && policy.failover.after.is_none() {
            policy.failover.enabled = Some(false);
        } else if cluster.is_none() {
            let why = "replicas now leave a lost cluster, as in Karmada only with its Failover gate; see failover.enabled";
            note("spec.failover".into(), why);
        }
        for (name, it) in [("application", application), ("cluster", cluster)] {
            if it
                .and_then(|it| it.purge_mode.as_ref())
                .is_some_and(|mode| !mode.starts_with("Grac"))
            {
                note(
                    format!("spec.failover.{name}.purgeMode"),
                    "not carried over: replicas go once their replacements are ready",
                );
            }
        }
    }
}
