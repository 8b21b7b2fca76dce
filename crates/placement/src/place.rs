//! Decides where an application should run.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use skerry_model::{
    AppId, ClusterName,
    cluster::Cluster,
    decision::{Share, Target},
    hash,
    policy::{PolicySpec, Preference, Strategy},
    workload::{Nature, Workload},
};

use crate::divide::webster::{self, Seat};

pub struct Request<'a> {
    pub application: &'a AppId,
    pub workloads: &'a [Workload],
    pub policy: &'a PolicySpec,
    pub previous: &'a Target,
}

pub fn place(request: &Request<'_>, fleet: &BTreeMap<ClusterName, Cluster>) -> Target {
    let rules = &request.policy.clusters;
    let in_use = |cluster: &Cluster| request.previous.clusters.contains(&cluster.name);
    let mut open: Vec<&Cluster> = fleet.values().filter(|c| c.health.ready || in_use(c)).collect();
    open.retain(|c| rules.selector.matches(&c.labels) && !rules.exclude.contains(&c.name));
    open.retain(|c| rules.names.is_empty() || rules.names.contains(&c.name));

    let mut workloads: Vec<&Workload> = request.workloads.iter().collect();
    workloads
        .sort_by_key(|w| (w.replicas == 0 || w.nature == Nature::Batch, w.nature == Nature::Stateless, w.replicas));
    let mut target = Target::default();
    for workload in workloads {
        let bound = request.policy.together() && !target.clusters.is_empty();
        let within = open.iter().copied().filter(|c| !bound || target.clusters.contains(&c.name)).collect();
        let share = share(request, workload, within, bound && workload.nature != Nature::Batch);
        target.clusters.extend(share.replicas.keys().cloned());
        target.workloads.insert(workload.key.clone(), share);
    }
    if target.workloads.is_empty() {
        target.clusters = open.iter().map(|cluster| cluster.name.clone()).collect::<BTreeSet<_>>();
    }
    target
}

fn share(request: &Request<'_>, workload: &Workload, mut open: Vec<&Cluster>, everywhere: bool) -> Share {
    let rules = &request.policy.replicas;
    let basis = hash::stable([serde_json::json!([request.policy.clusters, rules]).to_string().as_str()]).to_string();
    let before = request.previous.workloads.get(&workload.key).cloned().unwrap_or_default();
    let preference = |cluster: &Cluster| match rules.preferences.as_slice() {
        [] => Some(Preference::default()),
        preferences => preferences.iter().find(|preference| preference.clusters.matches(cluster)).cloned(),
    };
    open.retain(|cluster| preference(cluster).is_some());
    open.sort_by_key(|c| {
        let tie = hash::stable([c.name.as_str(), &request.application.to_string(), workload.key.name()]);
        (before.on(&c.name) == 0, Reverse(preference(c).map(|p| p.weight())), tie)
    });
    let total = workload.replicas;
    let mut share = Share { requested: total, basis, ..Share::default() };
    if workload.nature != Nature::Stateless {
        share.home = before.home.or_else(|| open.first().map(|cluster| cluster.name.clone()));
        share.replicas = share.home.iter().map(|home| (home.clone(), total)).collect();
    } else if total == 0 || rules.strategy == Some(Strategy::Duplicate) {
        share.replicas = open.iter().map(|cluster| (cluster.name.clone(), total)).collect();
    } else {
        let kept: u32 = open.iter().map(|cluster| before.on(&cluster.name)).sum();
        let seats = Vec::from_iter(open.iter().map(|cluster| {
            let (preference, held) = (preference(cluster).unwrap_or_default(), before.on(&cluster.name));
            let (mut low, mut high) = (preference.min.max(everywhere.into()), preference.max.unwrap_or(total));
            match before.basis == share.basis {
                true if kept <= total => low = low.max(held),
                true => high = held,
                false => {}
            }
            Seat { weight: preference.weight(), low: low.into(), high: high.into() }
        }));
        let counts = open.iter().zip(webster::divide(total.into(), &seats)).filter(|(_, count)| *count > 0);
        share.replicas = counts.map(|(cluster, count)| (cluster.name.clone(), count as u32)).collect();
    }
    share.unplaced = total.saturating_sub(share.placed() as u32);
    share
}
