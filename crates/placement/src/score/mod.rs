//! The priorities. Each scores the nodes that have a slot, from 0 to 10, and a cluster gets their mean.
//!
//! A relative score is scaled over the nodes of all clusters. Scaling within each would make them all look alike.

mod node;
mod peers;

use std::collections::BTreeMap;

use skerry_model::{
    inventory::Topic,
    profile::{Priority, Profile},
};

use crate::fit::{Fit, Floor, Host, Trial};

/// One workload in one cluster, on a floor without its own pods.
pub(crate) struct Survey<'a> {
    pub trial: Trial<'a>,
    pub floor: Floor,
    pub fit: Fit,
}

impl Survey<'_> {
    fn feasible(&self) -> impl Iterator<Item = (&Host, u64)> {
        self.floor
            .hosts
            .iter()
            .zip(&self.fit.slots)
            .filter(|(_, slots)| **slots > 0)
            .map(|(host, slots)| (&**host, *slots))
    }
}

/// By cluster, and then by feasible node.
type Scores = Vec<Vec<i64>>;

fn each(surveys: &[Survey<'_>], score: impl Fn(&Trial<'_>, &Host) -> i64) -> Scores {
    surveys.iter().map(|survey| survey.feasible().map(|(host, _)| score(&survey.trial, host)).collect()).collect()
}

/// Rescales values, given the lowest and the highest of them and 0.
fn relative(mut values: Scores, scale: impl Fn(i64, i64, i64) -> i64) -> Scores {
    let (low, high) = values.iter().flatten().fold((0, 0), |(low, high), value| (low.min(*value), high.max(*value)));
    values.iter_mut().flatten().for_each(|value| *value = scale(*value, low, high));
    values
}

fn by_node(priority: &Priority, surveys: &[Survey<'_>]) -> Scores {
    let highest_wins = |value: i64, low: i64, high: i64| (10 * (value - low)).checked_div(high - low).unwrap_or(0);
    match priority {
        Priority::Equal => each(surveys, |_, _| 1),
        Priority::LeastRequested => each(surveys, |trial, host| node::by_load(trial, host, |used, all| all - used)),
        Priority::MostRequested => each(surveys, |trial, host| node::by_load(trial, host, |used, _| used)),
        Priority::Balanced => each(surveys, node::by_balance),
        Priority::ImageLocality => each(surveys, node::by_images),
        Priority::PreferAvoidPods => each(surveys, |trial, host| if node::avoids(trial, host) { 0 } else { 10 }),
        Priority::LabelPreference { label, presence } => {
            each(surveys, |trial, host| if trial.label(&host.node, label).is_some() == *presence { 10 } else { 0 })
        }
        Priority::NodeAffinity => relative(each(surveys, node::preferred_weight), highest_wins),
        Priority::TaintToleration => relative(each(surveys, node::soft_taints), |taints, _, most| {
            (10 * (most - taints)).checked_div(most).unwrap_or(10)
        }),
        Priority::InterPodAffinity => relative(surveys.iter().map(peers::attraction).collect(), highest_wins),
        Priority::ServiceSpreading => peers::spread(surveys, &[Topic::Services]),
        Priority::SelectorSpread => {
            peers::spread(surveys, &[Topic::Services, Topic::ReplicaSets, Topic::ReplicationControllers])
        }
        Priority::ServiceAntiAffinity { label } => peers::apart_by_label(surveys, label),
    }
}

/// Each cluster's score under each priority.
pub(crate) fn scores(profile: &Profile, surveys: &[Survey<'_>]) -> Vec<BTreeMap<String, u32>> {
    let mut all = vec![BTreeMap::new(); surveys.len()];
    for (name, (priority, _)) in &profile.priorities {
        for ((survey, nodes), scores) in surveys.iter().zip(by_node(priority, surveys)).zip(&mut all) {
            // Weighing by slots would hide the full nodes that MostRequested looks for.
            let most =
                if *priority == Priority::MostRequested { 1 } else { survey.trial.subject.workload.replicas.max(1) };
            let weights = || survey.feasible().map(|(_, slots)| slots.min(most.into()) as i64);
            let sum: i64 = weights().zip(nodes).map(|(weight, score)| weight * score).sum();
            scores.insert(name.clone(), sum.checked_div(weights().sum()).unwrap_or(0).clamp(0, 10) as u32);
        }
    }
    all
}

pub(crate) fn total(profile: &Profile, scores: &BTreeMap<String, u32>) -> u64 {
    profile
        .priorities
        .values()
        .zip(scores.values())
        .map(|((_, weight), score)| u64::from(*weight) * u64::from(*score))
        .sum()
}
