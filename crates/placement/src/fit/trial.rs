//! Tries one workload in one cluster.

use std::{borrow::Cow, sync::Arc};

use skerry_model::{
    inventory::{InventoryKind, InventoryObject, Node, Pod},
    profile::{Predicate, Profile},
    selector::Labels,
    workload::Workload,
};

use super::{
    Fit, NodeInfo, NodeSnapshot, UNLIMITED, gate, nodes, oversized, requests::Load, unmodelled,
};
use crate::fleet::{ClusterSnapshot, Inventory};

/// A workload, and what its application adds to any cluster that it goes to.
pub(crate) struct WorkloadInfo<'a> {
    pub workload: &'a Workload,
    pub siblings: &'a [Workload],
    pub bundled_objects: &'a Inventory,
    pub profile: &'a Profile,
    /// The label values that `serviceAffinity` holds it to.
    pub anchor: Labels,
    /// Of its own template, which most clusters admit as it is.
    load: Load,
}

impl<'a> WorkloadInfo<'a> {
    pub fn new(
        workload: &'a Workload,
        siblings: &'a [Workload],
        brought: &'a Inventory,
        profile: &'a Profile,
    ) -> Self {
        Self {
            workload,
            siblings,
            bundled_objects: brought,
            profile,
            anchor: Labels::new(),
            load: Load::of(&workload.pod),
        }
    }
}

pub(crate) struct FitContext<'a> {
    pub cluster: &'a ClusterSnapshot,
    pub workload_info: &'a WorkloadInfo<'a>,
    /// The template, as this cluster would admit it.
    pub pod: Arc<Pod>,
    pub load: Cow<'a, Load>,
}

impl<'a> FitContext<'a> {
    pub fn new(site: &'a ClusterSnapshot, subject: &'a WorkloadInfo<'a>) -> Self {
        let pod = subject.workload.pod_in(&site.cluster.name).clone();
        let mut trial = Self {
            cluster: site,
            workload_info: subject,
            pod,
            load: Cow::Borrowed(&subject.load),
        };
        trial.admit();
        if !Arc::ptr_eq(&trial.pod, &subject.workload.pod) {
            trial.load = Cow::Owned(Load::of(&trial.pod));
        }
        trial
    }

    pub fn namespace(&self) -> &'a str {
        self.workload_info.workload.key.namespace()
    }

    /// The cluster's object, or else the application's own.
    pub(super) fn find(
        &self,
        topic: InventoryKind,
        namespace: &str,
        name: &str,
    ) -> Option<&'a InventoryObject> {
        self.cluster
            .inventory()
            .get(topic, namespace, name)
            .or_else(|| {
                self.workload_info
                    .bundled_objects
                    .get(topic, namespace, name)
            })
    }

    /// The objects that will be in the workload's namespace.
    pub fn list(
        &self,
        topic: InventoryKind,
    ) -> impl Iterator<Item = &'a InventoryObject> + use<'a> {
        let (namespace, brought) = (self.namespace(), self.workload_info.bundled_objects);
        let kept = move |fact: &&InventoryObject| {
            brought.get(topic, namespace, fact.identity().2).is_none()
        };
        brought.list(topic, namespace, "").chain(
            self.cluster
                .inventory()
                .list(topic, namespace, "")
                .filter(kept),
        )
    }

    /// A node's label under its present name or its old one, or else the cluster's.
    pub fn label<'n>(&'n self, node: &'n Node, key: &str) -> Option<&'n str> {
        nodes::label(&node.metadata.labels, key).or_else(|| self.cluster.cluster.label(key))
    }

    /// Whether this pod, or any on the floor, may have terms about other pods.
    pub fn involves_pod_affinity(&self, floor: &NodeSnapshot) -> bool {
        floor.has_pod_affinity || self.pod.has_pod_affinity()
    }

    /// The workload's room on a floor that has the rest of its application.
    pub fn fit<'f>(&self, floor: &'f NodeSnapshot) -> (Cow<'f, NodeSnapshot>, Fit) {
        let (floor, own) = floor.without(self.cluster, self.workload_info.workload);
        let mut fit = self.count(&floor, &own);
        // This is no part of `count`, because replicas that were promised room hold it whatever keeps them waiting.
        if let Some(refusal) = unmodelled::refusal(&self.pod).or_else(|| self.admission_refusal()) {
            fit.room = fit.room.min(own.iter().sum());
            fit.elastic_room = fit.room;
            fit.slots.fill(0);
            fit.suits = false;
            fit.limit = refusal;
        }
        (floor, fit)
    }

    /// `own` pods, by node, have been taken off the floor. They keep their slots even where a new one would not go.
    pub(super) fn count(&self, floor: &NodeSnapshot, own: &[u64]) -> Fit {
        let mut fit = Fit {
            slots: vec![UNLIMITED; floor.nodes.len()],
            ..Fit::default()
        };
        let mut labelled = vec![true; floor.nodes.len()];
        let mut suited = labelled.clone();
        let mut narrow =
            |name: &str, on_labels: bool, on_load: bool, allows: &dyn Fn(&NodeInfo) -> u64| {
                let mut rejected = 0;
                for (i, host) in floor
                    .nodes
                    .iter()
                    .enumerate()
                    .filter(|(_, host)| on_labels || host.traits.named)
                {
                    let allowed = allows(host);
                    fit.slots[i] = fit.slots[i].min(allowed);
                    if allowed == 0 {
                        rejected += 1;
                        labelled[i] &= !on_labels;
                        suited[i] &= on_load;
                    }
                }
                if rejected > 0 {
                    *fit.rejected.entry(name.into()).or_default() += rejected;
                }
            };
        if !floor.nodes.iter().all(|host| host.traits.schedulable) {
            narrow("NodeReady", false, false, &|host| {
                gate(host.traits.schedulable)
            });
        }
        let predicates = &self.workload_info.profile.predicates;
        for (name, predicate) in predicates {
            let on_labels = matches!(
                predicate,
                Predicate::LabelsPresence { .. } | Predicate::ServiceAffinity { .. }
            );
            let on_load = matches!(
                predicate,
                Predicate::Resources
                    | Predicate::HostPorts
                    | Predicate::EbsVolumes
                    | Predicate::GcePdVolumes
            );
            self.predicate(predicate, floor)
                .inspect(|allows| narrow(name, on_labels, on_load, &**allows));
        }
        fit.suits = suited.contains(&true);
        let uses = |wanted: Predicate| predicates.values().any(|predicate| *predicate == wanted);
        if floor.nodes.iter().all(|host| host.traits.named) {
            if uses(Predicate::InterPodAffinity) {
                self.cap_by_own_terms(floor, own, &mut fit.slots);
            }
            self.cap_by_topology_spread(floor, &mut fit);
        }
        if let Some(claim) = self
            .absent_claim()
            .filter(|_| uses(Predicate::VolumeZone) && !fit.suits)
        {
            fit.limit = format!("claim {claim}, which is neither there nor among the manifests");
        }
        if uses(Predicate::Resources) && fit.slots.iter().all(|slots| *slots == 0) {
            let hosts = floor
                .nodes
                .iter()
                .zip(&suited)
                .filter(|(_, suits)| **suits)
                .map(|(host, _)| host);
            fit.unmet_need =
                oversized::unmet_need(&self.load, &Vec::from_iter(hosts)).map(Into::into);
        }
        if let Some(taint) = self.doubtful_taint(floor)
            && uses(Predicate::Taints)
        {
            fit.limit = taint;
        }
        if !floor.crowded_out.is_empty() {
            fit.slots.fill(0);
            fit.limit = "pods that were promised room there and have not started".into();
        }
        let kept = fit
            .slots
            .iter()
            .enumerate()
            .map(|(i, slots)| own.get(i).map_or(*slots, |own| *own.max(slots)));
        fit.room = kept.sum::<u64>().min(UNLIMITED);
        fit.elastic_room = gate(labelled.is_empty() || labelled.contains(&true));
        let disk = (uses(Predicate::DiskConflict) && self.clashes_on_disk(&self.pod))
            .then(|| (1, "a disk that one pod can mount".into()));
        for (most, why) in self
            .quotas()
            .map(|quota| self.quota_room(quota, floor))
            .chain(disk)
        {
            if most < fit.room {
                (fit.room, fit.limit) = (most, why);
            }
            fit.elastic_room = fit.elastic_room.min(most);
        }
        fit
    }
}
