//! The rules that follow a workload's Service over the whole fleet.

use std::collections::BTreeMap;

use skerry_model::{
    inventory::{InventoryKind, InventoryObject, Node, Pod},
    profile::Predicate,
    selector::{Labels, Selector},
};

use super::{FitContext, NodeSnapshot, WorkloadInfo};
use crate::{filter::Tier, fleet::ClusterSnapshot};

impl FitContext<'_> {
    /// The objects of a topic that select the workload's pods, with their selectors.
    pub fn selecting(
        &self,
        topic: InventoryKind,
    ) -> impl Iterator<Item = (&InventoryObject, Selector)> {
        self.list(topic).filter_map(|fact| {
            let selector = match fact {
                InventoryObject::Service(it) | InventoryObject::ReplicationController(it) => {
                    it.selector()
                }
                InventoryObject::ReplicaSet(it) => it.spec.selector.clone(),
                _ => return None,
            };
            (!selector.is_empty() && selector.matches(&self.pod.metadata.labels))
                .then_some((fact, selector))
        })
    }

    pub fn is_peer(&self, selector: &Selector, pod: &Pod) -> bool {
        pod.metadata.namespace == self.namespace()
            && !pod.is_terminating()
            && selector.matches(&pod.metadata.labels)
    }
}

/// The selector of the first Service, by name, that selects the workload.
pub(crate) fn first<'t>(trials: impl Iterator<Item = &'t FitContext<'t>>) -> Option<Selector> {
    let services = trials.flat_map(|trial| trial.selecting(InventoryKind::Services));
    services
        .min_by_key(|(service, _)| service.identity().2)
        .map(|(_, selector)| selector)
}

pub(crate) fn is_anchored(subject: &WorkloadInfo<'_>) -> bool {
    subject
        .profile
        .predicates
        .values()
        .any(|predicate| matches!(predicate, Predicate::ServiceAffinity { .. }))
}

/// The values that `serviceAffinity` holds a workload to: those in its node selector, and else those of the node of
/// its Service's oldest pod. If there is no such pod, they are those that hold it in the best tier, and then
/// the roomiest, so that a first plan straddles none. A cluster with no tier takes none of the workload.
pub(crate) fn anchor(
    subject: &WorkloadInfo<'_>,
    sites: &[(&ClusterSnapshot, &NodeSnapshot, Option<Tier>)],
) -> Labels {
    let keys = subject
        .profile
        .predicates
        .values()
        .flat_map(|predicate| match predicate {
            Predicate::ServiceAffinity { labels } => labels.as_slice(),
            _ => &[],
        });
    let keys = Vec::from_iter(keys);

    let trials = Vec::from_iter(
        sites
            .iter()
            .map(|(site, floor, _)| (FitContext::new(site, subject), *floor)),
    );
    let values = |trial: &FitContext<'_>, node: &Node| -> Labels {
        keys.iter()
            .filter_map(|key| Some(((*key).clone(), trial.label(node, key)?.into())))
            .collect()
    };
    let oldest = |service: &Selector| {
        let hosts = trials
            .iter()
            .flat_map(|(trial, floor)| floor.nodes.iter().map(move |host| (trial, host)));
        let peers = hosts.filter_map(|(trial, host)| {
            Some((host.oldest(|pod| trial.is_peer(service, pod))?, trial, host))
        });
        peers
            .min_by_key(|(created, ..)| *created)
            .map(|(_, trial, host)| values(trial, host.node()))
    };
    let roomiest = || {
        let mut open = Vec::from_iter(
            trials
                .iter()
                .zip(sites)
                .filter_map(|(it, (.., tier))| Some(((*tier)?, it))),
        );
        open.sort_by_key(|(tier, _)| *tier);
        let mut room = BTreeMap::<Labels, u64>::new();
        for tier in open.chunk_by(|a, b| a.0 == b.0) {
            for (_, (trial, floor)) in tier {
                for (host, slots) in floor.nodes.iter().zip(trial.fit(floor).1.slots) {
                    *room.entry(values(trial, host.node())).or_default() += slots;
                }
            }
            if room
                .values()
                .any(|room| *room >= subject.workload.replicas.into())
            {
                break;
            }
        }
        let enough = |room: u64| room.min(subject.workload.replicas.into());
        room.into_iter()
            .rev()
            .max_by_key(|(values, room)| (enough(*room), values.len(), *room))
            .map(|(values, _)| values)
    };
    let service = first(trials.iter().map(|(trial, _)| trial));
    let mut anchor = service
        .and_then(|service| oldest(&service).or_else(roomiest))
        .unwrap_or_default();
    anchor.extend(
        subject
            .workload
            .pod
            .spec
            .node_selector
            .clone()
            .into_iter()
            .filter(|(key, _)| keys.contains(&key)),
    );
    anchor
}
