//! A cluster's trimmed objects, with a running total for each node.

use std::{collections::BTreeMap, sync::Arc};

use skerry_model::{
    inventory::{Fact, Pod, ServedKind, Topic},
    object::ApiKind,
    selector::Selector,
    workload::Workload,
};

use crate::fit::Host;

/// The text is `namespace/name`, shared so that a copy of an inventory is cheap.
type Key = (Topic, Arc<str>);

#[derive(Clone, Default)]
pub struct Inventory {
    facts: BTreeMap<Key, Fact>,
    /// By node name. Pods may be heard of before their node is.
    hosts: BTreeMap<String, Arc<Host>>,
}

impl FromIterator<Fact> for Inventory {
    fn from_iter<I: IntoIterator<Item = Fact>>(facts: I) -> Self {
        let mut inventory = Self::default();
        facts.into_iter().for_each(|fact| inventory.insert(fact));
        inventory
    }
}

fn key((topic, namespace, name): (Topic, &str, &str)) -> Key {
    (topic, [namespace, "/", name].concat().into())
}

impl Inventory {
    pub fn insert(&mut self, fact: Fact) {
        self.remove(&fact);
        match &fact {
            Fact::Pod(pod) if pod.is_finished() => return,
            Fact::Pod(pod) if !pod.spec.node_name.is_empty() => self.host(&pod.spec.node_name).admit(pod),
            Fact::Node(node) => self.host(&node.metadata.name).node = node.clone(),
            _ => {}
        }
        self.facts.insert(key(fact.identity()), fact);
    }

    /// Removes the object of the same name, whatever it holds.
    pub fn remove(&mut self, fact: &Fact) {
        let name = match self.facts.remove(&key(fact.identity())) {
            Some(Fact::Pod(pod)) => {
                self.host(&pod.spec.node_name).dismiss(&pod);
                pod.spec.node_name.clone()
            }
            Some(Fact::Node(node)) => {
                self.host(&node.metadata.name).node = Arc::default();
                node.metadata.name.clone()
            }
            _ => return,
        };
        if self.hosts.get(&name).is_some_and(|host| host.name().is_empty() && host.residents().next().is_none()) {
            self.hosts.remove(&name);
        }
    }

    fn host(&mut self, name: &str) -> &mut Host {
        Arc::make_mut(self.hosts.entry(name.into()).or_default())
    }

    /// In order of name.
    pub(crate) fn hosts(&self) -> impl Iterator<Item = &Arc<Host>> {
        self.hosts.values().filter(|host| !host.name().is_empty())
    }

    pub(crate) fn facts(&self) -> impl Iterator<Item = &Fact> {
        self.facts.values()
    }

    pub(crate) fn get(&self, topic: Topic, namespace: &str, name: &str) -> Option<&Fact> {
        self.facts.get(&key((topic, namespace, name)))
    }

    /// The objects in a namespace whose names start with `prefix`.
    pub(crate) fn list(&self, topic: Topic, namespace: &str, prefix: &str) -> impl Iterator<Item = &Fact> + use<'_> {
        let bounds = key((topic, namespace, prefix))..key((topic, namespace, &format!("{prefix}{}", char::MAX)));
        self.facts.range(bounds).map(|(_, fact)| fact)
    }

    pub(crate) fn pods(&self, namespace: &str, prefix: &str) -> impl Iterator<Item = &Arc<Pod>> + use<'_> {
        self.list(Topic::Pods, namespace, prefix)
            .filter_map(|fact| if let Fact::Pod(pod) = fact { Some(pod) } else { None })
    }

    pub(crate) fn pods_of<'a>(&'a self, workload: &'a Workload) -> impl Iterator<Item = &'a Arc<Pod>> {
        self.pods(workload.key.namespace(), workload.pod_prefix()).filter(|pod| workload.owns(pod))
    }

    pub fn is_cordoned(&self, node: &str) -> bool {
        self.hosts.get(node).is_some_and(|host| host.node.spec.unschedulable)
    }

    /// How many of the selected pods a drain has yet to evict.
    pub(crate) fn on_cordoned_nodes(&self, namespace: &str, selector: &Selector) -> u64 {
        if !self.hosts.values().any(|host| host.node.spec.unschedulable) {
            return 0;
        }
        let waiting = self.pods(namespace, "").filter(|pod| pod.is_running() && self.is_cordoned(&pod.spec.node_name));
        waiting.filter(|pod| selector.matches(&pod.metadata.labels)).count() as u64
    }

    /// What a CRD in this cluster says of a kind. `None` if the kind is not served.
    pub(crate) fn served(&self, kind: &ApiKind) -> Option<&ServedKind> {
        let Fact::Served(served) = self.get(Topic::Discovery, "", &kind.api_version())? else { return None };
        served.resources.iter().find(|resource| resource.kind == kind.kind)
    }

    /// With no discovery at all, as in a fleet file written by hand, every kind counts as served.
    pub fn serves(&self, kind: &ApiKind) -> bool {
        self.served(kind).is_some() || self.list(Topic::Discovery, "", "").next().is_none()
    }

    /// Another API version in which a kind is served.
    pub(crate) fn alternative(&self, kind: &ApiKind) -> Option<&str> {
        let versions = self.list(Topic::Discovery, "", "").filter(|fact| has_kind(fact, &kind.kind));
        // Kubernetes emptied its old `extensions` group into several others.
        let related = |version: &&str| kind.group == "extensions" || ApiKind::new(version, "").group == kind.group;
        versions.map(|fact| fact.identity().2).find(related)
    }
}

fn has_kind(fact: &Fact, kind: &str) -> bool {
    matches!(fact, Fact::Served(served) if served.resources.iter().any(|resource| resource.kind == kind))
}
