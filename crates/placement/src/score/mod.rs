//! The priorities. Each scores the nodes that have a slot, from 0 to 10, and a cluster gets their mean.
//!
//! A relative score is scaled over the nodes of all clusters. Scaling within each would make them all look alike.

mod memo;
mod node;
mod peers;

use std::{borrow::Cow, collections::BTreeMap, sync::Arc};

pub(crate) use memo::EstimateCache;

use skerry_model::{
    inventory::InventoryKind,
    profile::{Priority, Profile},
};

use crate::{
    fit::{Fit, FitContext, NodeInfo, NodeSnapshot, WorkloadInfo},
    fleet::{ClusterSnapshot, InventoryState},
};

/// How one workload fares in one cluster.
pub(crate) struct Estimate {
    /// Without its slots, and with its rejections in `rejected`.
    pub fit: Fit,
    pub rejected: Option<Arc<BTreeMap<String, u32>>>,
    pub nodes: u32,
    /// In order of priority.
    marks: Vec<RawScore>,
}

/// A value that a priority gives to some of a cluster's nodes, before any scaling, and how much those nodes count.
struct RawScore {
    priority: usize,
    value: i64,
    weight: i64,
}

/// One workload in one cluster, on a floor without its own pods.
struct NodeFit<'a> {
    trial: FitContext<'a>,
    floor: Cow<'a, NodeSnapshot>,
    fit: Fit,
}

impl NodeFit<'_> {
    fn feasible(&self) -> impl Iterator<Item = (&NodeInfo, u64)> {
        self.floor
            .nodes
            .iter()
            .zip(&self.fit.slots)
            .filter(|(_, slots)| **slots > 0)
            .map(|(host, slots)| (host, *slots))
    }
}

/// By cluster, and then by feasible node.
type Scores = Vec<Vec<i64>>;

fn each(surveys: &[NodeFit<'_>], score: impl Fn(&FitContext<'_>, &NodeInfo) -> i64) -> Scores {
    let nodes = |survey: &NodeFit<'_>| {
        let mut values = Vec::with_capacity(survey.fit.slots.len());
        values.extend(
            survey
                .feasible()
                .map(|(host, _)| score(&survey.trial, host)),
        );
        values
    };
    surveys.iter().map(nodes).collect()
}

/// How a relative priority's value becomes a score, given the lowest and the highest of its values and 0.
fn scale(priority: &Priority) -> Option<fn(i64, i64, i64) -> i64> {
    match priority {
        Priority::NodeAffinity | Priority::InterPodAffinity => {
            Some(|value, low, high| (10 * (value - low)).checked_div(high - low).unwrap_or(0))
        }
        Priority::TaintToleration => {
            Some(|taints, _, most| (10 * (most - taints)).checked_div(most).unwrap_or(10))
        }
        _ => None,
    }
}

/// Whether a priority is sure to give every node 0. Most pods state no preference, and most nodes have no taint.
fn is_silent(priority: &Priority, NodeFit { trial, floor, .. }: &NodeFit<'_>) -> bool {
    match priority {
        Priority::NodeAffinity => trial.pod.spec.affinity.is_none(),
        Priority::InterPodAffinity => !trial.involves_pod_affinity(floor),
        Priority::TaintToleration => !floor.nodes.iter().any(|host| host.traits.tainted),
        _ => false,
    }
}

fn by_node(priority: &Priority, surveys: &[NodeFit<'_>]) -> Scores {
    match priority {
        Priority::Equal => each(surveys, |_, _| 1),
        Priority::LeastRequested => each(surveys, |trial, host| {
            node::by_load(trial, host, |used| 1.0 - used)
        }),
        Priority::MostRequested => each(surveys, |trial, host| {
            node::by_load(trial, host, |used| used)
        }),
        Priority::Balanced => each(surveys, node::by_balance),
        Priority::ImageLocality => each(surveys, node::by_images),
        Priority::PreferAvoidPods => each(
            surveys,
            |trial, host| if node::avoids(trial, host) { 0 } else { 10 },
        ),
        Priority::LabelPreference { label, presence } => each(surveys, |trial, host| {
            if trial.label(host.node(), label).is_some() == *presence {
                10
            } else {
                0
            }
        }),
        Priority::NodeAffinity => each(surveys, node::preferred_weight),
        Priority::TaintToleration => each(surveys, node::soft_taints),
        Priority::InterPodAffinity => surveys.iter().map(peers::attraction).collect(),
        Priority::ServiceSpreading => peers::spread(surveys, &[InventoryKind::Services]),
        Priority::SelectorSpread => peers::spread(
            surveys,
            &[
                InventoryKind::Services,
                InventoryKind::ReplicaSets,
                InventoryKind::ReplicationControllers,
            ],
        ),
        Priority::ServiceAntiAffinity { label } => peers::apart_by_label(surveys, label),
    }
}

/// One for each cluster, on the floor that comes with it.
pub(crate) fn appraise(
    subject: &WorkloadInfo<'_>,
    clusters: &[(&ClusterSnapshot, &NodeSnapshot)],
) -> Vec<Arc<Estimate>> {
    let Some(shape) = memo::PodSignature::of(subject) else {
        return appraise_afresh(subject, clusters);
    };
    // A pass of its own, with no lock in it, lets the processor fetch several clusters at once.
    let is_new = Vec::from_iter(
        clusters
            .iter()
            .map(|(site, floor)| shape.is_new_to(site, floor)),
    );
    let each = clusters.iter().zip(is_new).map(|(&(site, floor), is_new)| {
        let afresh = || appraise_afresh(subject, &[(site, floor)]).remove(0);
        if is_new {
            shape.recall(site, floor, afresh)
        } else {
            afresh()
        }
    });
    each.collect()
}

fn appraise_afresh(
    subject: &WorkloadInfo<'_>,
    clusters: &[(&ClusterSnapshot, &NodeSnapshot)],
) -> Vec<Arc<Estimate>> {
    let surveys = Vec::from_iter(clusters.iter().map(|(site, floor)| {
        let trial = FitContext::new(site, subject);
        let (floor, fit) = trial.fit(floor);
        NodeFit { trial, floor, fit }
    }));
    let mut marks = Vec::from_iter(
        surveys
            .iter()
            .map(|_| Vec::with_capacity(subject.profile.priorities.len())),
    );
    for (i, (priority, _)) in subject.profile.priorities.values().enumerate() {
        if surveys.iter().all(|survey| is_silent(priority, survey)) {
            let open = surveys
                .iter()
                .zip(&mut marks)
                .filter(|(survey, _)| survey.feasible().next().is_some());
            open.for_each(|(_, marks)| {
                marks.push(RawScore {
                    priority: i,
                    value: 0,
                    weight: 1,
                })
            });
            continue;
        }
        // Weighing by slots would hide the full nodes that MostRequested looks for.
        let most = if *priority == Priority::MostRequested {
            1
        } else {
            subject.workload.replicas.max(1)
        };
        for ((survey, values), marks) in surveys
            .iter()
            .zip(by_node(priority, &surveys))
            .zip(&mut marks)
        {
            let weights = survey
                .fit
                .slots
                .iter()
                .filter(|slots| **slots > 0)
                .map(|slots| (*slots).min(most.into()) as i64);
            let nodes = values.into_iter().zip(weights);
            if scale(priority).is_none() {
                marks.push(RawScore {
                    priority: i,
                    value: mean(nodes).into(),
                    weight: 1,
                });
                continue;
            }
            for (value, weight) in nodes {
                match marks
                    .last_mut()
                    .filter(|last| (last.priority, last.value) == (i, value))
                {
                    Some(last) => last.weight += weight,
                    None => marks.push(RawScore {
                        priority: i,
                        value,
                        weight,
                    }),
                }
            }
        }
    }
    let each = surveys.into_iter().zip(marks).map(
        |(
            NodeFit {
                trial,
                floor,
                mut fit,
            },
            marks,
        )| {
            let nodes = match trial.cluster.inventory_state {
                InventoryState::Of(_) => floor.nodes.len(),
                InventoryState::Uncounted => trial.cluster.inventory().hosts().count(),
            } as u32;
            let rejected = Some(std::mem::take(&mut fit.rejected))
                .filter(|it| !it.is_empty())
                .map(Arc::new);
            Estimate {
                fit: Fit {
                    slots: Vec::new(),
                    ..fit
                },
                rejected,
                nodes,
                marks,
            }
            .into()
        },
    );
    each.collect()
}

/// Of scores with their weights.
fn mean(scores: impl Iterator<Item = (i64, i64)>) -> u32 {
    let (sum, weights) = scores.fold((0, 0), |(sum, weights), (score, weight)| {
        (sum + score * weight, weights + weight)
    });
    i64::checked_div(sum, weights).unwrap_or(0).clamp(0, 10) as u32
}

/// A cluster's score under each priority, and their weighted sum.
pub(crate) type ClusterScore = (Arc<BTreeMap<String, u32>>, u64);

pub(crate) fn scores(profile: &Profile, appraisals: &[Arc<Estimate>]) -> Vec<ClusterScore> {
    let mut scales = Vec::from_iter(
        profile
            .priorities
            .values()
            .map(|(priority, _)| (scale(priority), 0, 0)),
    );
    for mark in appraisals.iter().flat_map(|appraisal| &appraisal.marks) {
        let (_, low, high) = &mut scales[mark.priority];
        (*low, *high) = (mark.value.min(*low), mark.value.max(*high));
    }
    // Most clusters score alike, and share a card.
    let (mut cards, mut scores) = (
        BTreeMap::<Vec<u32>, ClusterScore>::new(),
        vec![0; scales.len()],
    );
    let card = |appraisal: &Arc<Estimate>| {
        scores.fill(0);
        for marks in appraisal.marks.chunk_by(|a, b| a.priority == b.priority) {
            let (scale, low, high) = scales[marks[0].priority];
            let scaled = marks.iter().map(|it| {
                (
                    scale.map_or(it.value, |scale| scale(it.value, low, high)),
                    it.weight,
                )
            });
            scores[marks[0].priority] = mean(scaled);
        }
        cards.get(&scores).cloned().unwrap_or_else(|| {
            let each = || profile.priorities.iter().zip(&scores);
            let total = each()
                .map(|((_, (_, weight)), score)| u64::from(*weight) * u64::from(*score))
                .sum();
            let card = (
                Arc::new(
                    each()
                        .map(|((name, _), score)| (name.clone(), *score))
                        .collect(),
                ),
                total,
            );
            cards.entry(scores.clone()).or_insert(card).clone()
        })
    };
    appraisals.iter().map(card).collect()
}
