//! Tries one workload in one cluster.

use std::{borrow::Cow, sync::Arc};

use skerry_model::{
    inventory::{Fact, Node, Pod, Topic},
    profile::{Predicate, Profile},
    selector::Labels,
    workload::Workload,
};

use super::{Fit, Floor, Host, UNLIMITED, gate, nodes, oversized, requests::Load, unmodelled};
use crate::fleet::{Inventory, Site};

/// A workload, and what its application adds to any cluster that it goes to.
pub(crate) struct Subject<'a> {
    pub workload: &'a Workload,
    pub siblings: &'a [Workload],
    pub brought: &'a Inventory,
    pub profile: &'a Profile,
    /// The label values that `serviceAffinity` holds it to.
    pub anchor: Labels,
    /// Of its own template, which most clusters admit as it is.
    load: Load,
}

impl<'a> Subject<'a> {
    pub fn new(workload: &'a Workload, siblings: &'a [Workload], brought: &'a Inventory, profile: &'a Profile) -> Self {
        Self { workload, siblings, brought, profile, anchor: Labels::new(), load: Load::of(&workload.pod) }
    }
}

pub(crate) struct Trial<'a> {
    pub site: &'a Site,
    pub subject: &'a Subject<'a>,
    /// The template, as this cluster would admit it.
    pub pod: Arc<Pod>,
    pub load: Cow<'a, Load>,
}

impl<'a> Trial<'a> {
    pub fn new(site: &'a Site, subject: &'a Subject<'a>) -> Self {
        let pod = subject.workload.pod_in(&site.cluster.name).clone();
        let mut trial = Self { site, subject, pod, load: Cow::Borrowed(&subject.load) };
        trial.admit();
        if !Arc::ptr_eq(&trial.pod, &subject.workload.pod) {
            trial.load = Cow::Owned(Load::of(&trial.pod));
        }
        trial
    }

    pub fn namespace(&self) -> &'a str {
        self.subject.workload.key.namespace()
    }

    /// The cluster's object, or else the application's own.
    pub(super) fn find(&self, topic: Topic, namespace: &str, name: &str) -> Option<&'a Fact> {
        self.site.inventory().get(topic, namespace, name).or_else(|| self.subject.brought.get(topic, namespace, name))
    }

    /// The objects that will be in the workload's namespace.
    pub fn list(&self, topic: Topic) -> impl Iterator<Item = &'a Fact> + use<'a> {
        let (namespace, brought) = (self.namespace(), self.subject.brought);
        let kept = move |fact: &&Fact| brought.get(topic, namespace, fact.identity().2).is_none();
        brought.list(topic, namespace, "").chain(self.site.inventory().list(topic, namespace, "").filter(kept))
    }

    /// A node's label under its present name or its old one, or else the cluster's.
    pub fn label<'n>(&'n self, node: &'n Node, key: &str) -> Option<&'n str> {
        nodes::label(&node.metadata.labels, key).or_else(|| self.site.cluster.label(key))
    }

    /// Whether this pod, or any on the floor, may have terms about other pods.
    pub fn meets_opinions(&self, floor: &Floor) -> bool {
        floor.opinionated || self.pod.is_opinionated()
    }

    /// The workload's room on a floor that has the rest of its application.
    pub fn fit<'f>(&self, floor: &'f Floor) -> (Cow<'f, Floor>, Fit) {
        let (floor, own) = floor.without(self.site, self.subject.workload);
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
    pub(super) fn count(&self, floor: &Floor, own: &[u64]) -> Fit {
        let mut fit = Fit { slots: vec![UNLIMITED; floor.hosts.len()], ..Fit::default() };
        let mut labelled = vec![true; floor.hosts.len()];
        let mut suited = labelled.clone();
        let mut narrow = |name: &str, on_labels: bool, on_load: bool, allows: &dyn Fn(&Host) -> u64| {
            let mut rejected = 0;
            for (i, host) in floor.hosts.iter().enumerate().filter(|(_, host)| on_labels || host.traits.named) {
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
        if !floor.hosts.iter().all(|host| host.traits.schedulable) {
            narrow("NodeReady", false, false, &|host| gate(host.traits.schedulable));
        }
        let predicates = &self.subject.profile.predicates;
        for (name, predicate) in predicates {
            let on_labels = matches!(predicate, Predicate::LabelsPresence { .. } | Predicate::ServiceAffinity { .. });
            let on_load = matches!(
                predicate,
                Predicate::Resources | Predicate::HostPorts | Predicate::EbsVolumes | Predicate::GcePdVolumes
            );
            self.predicate(predicate, floor).inspect(|allows| narrow(name, on_labels, on_load, &**allows));
        }
        fit.suits = suited.contains(&true);
        let uses = |wanted: Predicate| predicates.values().any(|predicate| *predicate == wanted);
        if floor.hosts.iter().all(|host| host.traits.named) {
            if uses(Predicate::InterPodAffinity) {
                self.cap_by_own_terms(floor, own, &mut fit.slots);
            }
            self.cap_by_topology_spread(floor, &mut fit);
        }
        if let Some(claim) = self.absent_claim().filter(|_| uses(Predicate::VolumeZone) && !fit.suits) {
            fit.limit = format!("claim {claim}, which is neither there nor among the manifests");
        }
        if uses(Predicate::Resources) && fit.slots.iter().all(|slots| *slots == 0) {
            let hosts = floor.hosts.iter().zip(&suited).filter(|(_, suits)| **suits).map(|(host, _)| host);
            fit.unmet_need = oversized::unmet_need(&self.load, &Vec::from_iter(hosts)).map(Into::into);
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
        let kept = fit.slots.iter().enumerate().map(|(i, slots)| own.get(i).map_or(*slots, |own| *own.max(slots)));
        fit.room = kept.sum::<u64>().min(UNLIMITED);
        fit.elastic_room = gate(labelled.is_empty() || labelled.contains(&true));
        let disk = (uses(Predicate::DiskConflict) && self.clashes_on_disk(&self.pod))
            .then(|| (1, "a disk that one pod can mount".into()));
        for (most, why) in self.quotas().map(|quota| self.quota_room(quota, floor)).chain(disk) {
            if most < fit.room {
                (fit.room, fit.limit) = (most, why);
            }
            fit.elastic_room = fit.elastic_room.min(most);
        }
        fit
    }
}
