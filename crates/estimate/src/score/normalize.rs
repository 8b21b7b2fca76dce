//! Scales the raw scores of several clusters to the range from 0 to 10, and sums them with the
//! profile's weights, like the NormalizeScore step of kube-scheduler.
//!
//! A priority is a score plugin, and a profile lists the priorities with their weights. A raw score
//! is the value that one priority gave to some of a cluster's nodes.

use std::{collections::BTreeMap, sync::Arc};

use skerry_model::spec::{
    cluster::Cluster,
    profile::{Priority, Profile},
};

use super::spreading::{PeersByDomain, PeersByRegion};
use crate::estimate::{Estimate, RawScore};

/// The highest score that a priority gives.
pub(super) const MAX_SCORE: i64 = 10;

/// How well one cluster suits a workload, compared with the other clusters.
#[derive(Clone)]
pub struct ClusterScore {
    /// From 0 to 10, by the name of the priority.
    pub by_priority: Arc<BTreeMap<String, u32>>,
    /// The sum of `by_priority`, weighted as the profile says.
    pub total: u64,
}

/// How a priority's values become scores.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Scaling {
    /// The values are scores already.
    Absolute,
    /// The highest value in any cluster gets the best score.
    HigherIsBetter,
    /// The highest value in any cluster gets the worst score.
    LowerIsBetter,
}

impl Scaling {
    pub fn of(priority: &Priority) -> Self {
        match priority {
            Priority::NodeAffinity | Priority::InterPodAffinity => Self::HigherIsBetter,
            Priority::TaintToleration => Self::LowerIsBetter,
            _ => Self::Absolute,
        }
    }
}

/// Turns one priority's values into scores, given its values in all clusters.
enum Scale<'a> {
    /// The range of the values includes 0.
    Range {
        scaling: Scaling,
        min: i64,
        max: i64,
    },
    Regions(PeersByRegion<'a>),
    Domains(PeersByDomain<'a>),
}

impl<'a> Scale<'a> {
    fn new(priority: &Priority) -> Self {
        match priority {
            Priority::ServiceSpreading | Priority::SelectorSpread => {
                Self::Regions(PeersByRegion::default())
            }
            Priority::ServiceAntiAffinity { .. } => Self::Domains(PeersByDomain::default()),
            _ => Self::Range {
                scaling: Scaling::of(priority),
                min: 0,
                max: 0,
            },
        }
    }

    fn add(&mut self, raw: &'a RawScore, cluster: &'a Cluster) {
        match self {
            Self::Range { min, max, .. } => {
                *min = raw.value.min(*min);
                *max = raw.value.max(*max);
            }
            Self::Regions(peers) => peers.add(raw, cluster.label("region")),
            Self::Domains(peers) => peers.add(raw),
        }
    }

    fn score(&self, raw: &RawScore, cluster: &Cluster) -> i64 {
        match self {
            Self::Range { scaling, min, max } => match scaling {
                Scaling::Absolute => raw.value,
                Scaling::HigherIsBetter => (MAX_SCORE * (raw.value - min))
                    .checked_div(max - min)
                    .unwrap_or(0),
                Scaling::LowerIsBetter => (MAX_SCORE * (max - raw.value))
                    .checked_div(*max)
                    .unwrap_or(MAX_SCORE),
            },
            Self::Regions(peers) => peers.score(raw, cluster.label("region")),
            Self::Domains(peers) => peers.score(raw),
        }
    }
}

/// The mean of pairs of a score and its weight.
pub(super) fn weighted_mean(scores: impl Iterator<Item = (i64, i64)>) -> u32 {
    let mut sum: i64 = 0;
    let mut total_weight = 0;
    for (score, weight) in scores {
        sum += score * weight;
        total_weight += weight;
    }
    let mean = sum.checked_div(total_weight).unwrap_or(0);
    mean.clamp(0, MAX_SCORE) as u32
}

/// Scores each cluster against the others. The estimates must be of one workload, and have been
/// made with this profile.
pub fn score_clusters(
    profile: &Profile,
    estimates: &[(&Cluster, Arc<Estimate>)],
) -> Vec<ClusterScore> {
    let scales = find_scales(profile, estimates);
    // Most clusters score alike, so those with equal scores share one map.
    let mut distinct = BTreeMap::<Vec<u32>, ClusterScore>::new();
    let mut scores = vec![0; scales.len()];
    let mut cluster_scores = Vec::with_capacity(estimates.len());
    for (cluster, estimate) in estimates {
        scores.fill(0);
        for raw_scores in estimate
            .raw_scores
            .chunk_by(|a, b| a.priority == b.priority)
        {
            let priority = raw_scores[0].priority;
            let scale = &scales[priority];
            let scaled = raw_scores
                .iter()
                .map(|raw| (scale.score(raw, cluster), raw.weight));
            scores[priority] = weighted_mean(scaled);
        }
        if let Some(known) = distinct.get(&scores) {
            cluster_scores.push(known.clone());
        } else {
            let cluster_score = name_and_sum(profile, &scores);
            distinct.insert(scores.clone(), cluster_score.clone());
            cluster_scores.push(cluster_score);
        }
    }
    cluster_scores
}

/// The scale of each priority, in the profile's order.
fn find_scales<'a>(
    profile: &Profile,
    estimates: &'a [(&Cluster, Arc<Estimate>)],
) -> Vec<Scale<'a>> {
    let priorities = profile.priorities.values();
    let mut scales: Vec<Scale<'_>> = priorities
        .map(|(priority, _)| Scale::new(priority))
        .collect();
    for (cluster, estimate) in estimates {
        for raw in &estimate.raw_scores {
            scales[raw.priority].add(raw, cluster);
        }
    }
    scales
}

/// Builds a cluster's result from its scores, which are in the order of the profile's priorities.
fn name_and_sum(profile: &Profile, scores: &[u32]) -> ClusterScore {
    let mut by_priority = BTreeMap::new();
    let mut total = 0;
    for ((name, (_, weight)), &score) in profile.priorities.iter().zip(scores) {
        by_priority.insert(name.clone(), score);
        total += u64::from(*weight) * u64::from(score);
    }
    ClusterScore {
        by_priority: Arc::new(by_priority),
        total,
    }
}
