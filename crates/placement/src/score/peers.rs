//! The priorities that look at where other pods are.

use std::collections::BTreeMap;

use skerry_model::{
    inventory::{InventoryKind, Pod, PodTerm},
    selector::Selector,
};

use super::{NodeFit, Scores, each};
use crate::fit::{NodeInfo, service};

/// A pod's preferences about other pods, with those against them negative.
fn preferences(pod: &Pod) -> impl Iterator<Item = (&PodTerm, i64)> {
    let sides = pod.spec.affinity.iter().flat_map(|affinity| {
        [
            (&affinity.pod_affinity, 1),
            (&affinity.pod_anti_affinity, -1),
        ]
    });
    sides.flat_map(|(side, sign)| {
        side.preferred
            .iter()
            .map(move |it| (&it.pod_affinity_term, sign * i64::from(it.weight)))
    })
}

/// How much the pods in each feasible node's domains and this pod want one another.
pub(super) fn attraction(survey: &NodeFit<'_>) -> Vec<i64> {
    let (trial, ours) = (&survey.trial, &*survey.trial.pod);
    if !trial.involves_pod_affinity(&survey.floor) {
        return vec![0; survey.feasible().count()];
    }
    let mut pull = BTreeMap::<&str, BTreeMap<&str, i64>>::new();
    for host in survey
        .floor
        .nodes
        .iter()
        .filter(|host| host.pods_with_affinity > 0 || preferences(ours).next().is_some())
    {
        for (theirs, count) in host.pods() {
            let required = theirs
                .spec
                .affinity
                .iter()
                .flat_map(|affinity| &affinity.pod_affinity.required);
            let inward = preferences(theirs)
                .chain(required.map(|term| (term, 1)))
                .filter(|(term, _)| trial.selects(theirs, term, ours));
            for (term, weight) in preferences(ours)
                .filter(|(term, _)| trial.selects(ours, term, theirs))
                .chain(inward)
            {
                if let Some(domain) = host.domain(&term.topology_key) {
                    *pull
                        .entry(&term.topology_key)
                        .or_default()
                        .entry(domain)
                        .or_default() += weight * count as i64;
                }
            }
        }
    }
    let at = |host: &NodeInfo| {
        pull.iter()
            .filter_map(|(key, domains)| domains.get(host.domain(key)?))
            .sum()
    };
    survey.feasible().map(|(host, _)| at(host)).collect()
}

fn count(survey: &NodeFit<'_>, host: &NodeInfo, selectors: &[Selector]) -> i64 {
    host.count(|pod| {
        selectors
            .iter()
            .any(|selector| survey.trial.is_peer(selector, pod))
    }) as i64
}

/// Away from the pods that share a Service or a controller: a third by cluster, and two thirds by region.
pub(super) fn spread(surveys: &[NodeFit<'_>], topics: &[InventoryKind]) -> Scores {
    let mut regions = BTreeMap::<&str, i64>::new();
    let counts = Vec::from_iter(surveys.iter().map(|survey| {
        let selectors = Vec::from_iter(
            topics
                .iter()
                .flat_map(|topic| survey.trial.selecting(*topic))
                .map(|(_, it)| it),
        );
        let peers: i64 = survey
            .floor
            .nodes
            .iter()
            .map(|host| count(survey, host, &selectors))
            .sum();
        let region = survey.trial.cluster.cluster.label("region");
        region.inspect(|region| *regions.entry(region).or_default() += peers);
        (peers, region)
    }));
    let most = counts.iter().map(|(peers, _)| *peers).fold(1, i64::max);
    let most_regional = regions.values().copied().fold(1, i64::max);
    let score = |(peers, region): (i64, Option<&str>)| match region.map(|region| regions[region]) {
        Some(regional) => {
            10 * ((most - peers) * most_regional + 2 * (most_regional - regional) * most)
                / (3 * most * most_regional)
        }
        None => 10 * (most - peers) / most,
    };
    surveys
        .iter()
        .zip(counts)
        .map(|(survey, counts)| vec![score(counts); survey.feasible().count()])
        .collect()
}

/// Away from the values of a label under which the workload's Service already has pods.
pub(super) fn apart_by_label(surveys: &[NodeFit<'_>], label: &str) -> Scores {
    let service = Vec::from_iter(service::first(surveys.iter().map(|survey| &survey.trial)));
    let (mut all, mut by_value) = (0, BTreeMap::<&str, i64>::new());
    for survey in surveys {
        all += survey
            .floor
            .nodes
            .iter()
            .map(|host| count(survey, host, &service))
            .sum::<i64>();
        for (host, _) in survey.feasible() {
            survey.trial.label(host.node(), label).inspect(|value| {
                *by_value.entry(value).or_default() += count(survey, host, &service)
            });
        }
    }
    each(surveys, |trial, host| {
        trial.label(host.node(), label).map_or(0, |value| {
            (10 * (all - by_value[value]))
                .checked_div(all)
                .unwrap_or(10)
        })
    })
}
