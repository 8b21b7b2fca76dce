//! A cluster's trimmed objects, with a running total for each node.

use std::{collections::BTreeMap, ops::Bound, sync::Arc};

use skerry_model::{
    SmallString,
    inventory::{InventoryKind, InventoryObject, LivePod, Pod, ServedKind},
    object::ApiKind,
    selector::Selector,
    workload::Workload,
};

use crate::fit::{Load, NodeInfo};

/// Names are shared, so that a copy of an inventory is cheap.
type ByName<T> = BTreeMap<Arc<str>, T>;

#[derive(Clone, Default)]
pub struct Inventory {
    /// By topic, and then by namespace. No namespace is empty.
    facts: [BTreeMap<SmallString, ByName<InventoryObject>>; InventoryKind::COUNT],
    /// Pods may be heard of before their node is.
    hosts: ByName<NodeInfo>,
    /// How many API versions discovery marks as stale.
    stale_versions: u32,
}

impl FromIterator<InventoryObject> for Inventory {
    fn from_iter<I: IntoIterator<Item = InventoryObject>>(facts: I) -> Self {
        let mut inventory = Self::default();
        let mut weighed = None;
        facts
            .into_iter()
            .for_each(|fact| inventory.insert_after(fact, &mut weighed));
        // A map that is built in one go takes half the room.
        let maps = inventory.facts.iter_mut().flat_map(BTreeMap::values_mut);
        maps.for_each(|facts| *facts = std::mem::take(facts).into_iter().collect());
        inventory.hosts = inventory.hosts.into_iter().collect();
        inventory
    }
}

impl Inventory {
    pub fn insert(&mut self, fact: InventoryObject) {
        self.insert_after(fact, &mut None);
    }

    /// `weighed` is the form of the pod before, with its load. In a listing the next is mostly the same.
    fn insert_after(&mut self, mut fact: InventoryObject, weighed: &mut Option<(Arc<Pod>, Load)>) {
        self.remove(fact.identity());
        match &mut fact {
            InventoryObject::Pod(pod) if pod.template.is_finished() => return,
            InventoryObject::Pod(pod) => {
                self.share(Arc::make_mut(pod));
                if !pod.node.is_empty() {
                    weighed.take_if(|(form, _)| !Arc::ptr_eq(form, &pod.template));
                    let (_, load) = weighed
                        .get_or_insert_with(|| (pod.template.clone(), Load::of(&pod.template)));
                    self.host(&pod.node).add_pod(pod, load);
                }
            }
            InventoryObject::Node(node) => self.host(&node.metadata.name).set_node(node.clone()),
            InventoryObject::Served(served) if served.stale => self.stale_versions += 1,
            _ => {}
        }
        let (topic, namespace, name) = fact.identity();
        let name = if let InventoryObject::Pod(pod) = &fact {
            pod.name.clone()
        } else {
            name.into()
        };
        self.facts[topic as usize]
            .entry(namespace.into())
            .or_default()
            .insert(name, fact);
    }

    /// Has a pod use the copies that are here of its node's name and, from a neighbour by name, of its form.
    fn share(&self, pod: &mut LivePod) {
        self.hosts
            .get_key_value(&pod.node)
            .inspect(|(name, _)| pod.node = Arc::clone(name));
        let Some(pods) =
            self.facts[InventoryKind::Pods as usize].get(&*pod.template.metadata.namespace)
        else {
            return;
        };
        let before = pods.range::<Arc<str>, _>(..&pod.name).next_back();
        let after =
            std::iter::once_with(|| pods.range::<Arc<str>, _>(&pod.name..).next()).flatten();
        let mut forms = before
            .into_iter()
            .chain(after)
            .filter_map(|(_, fact)| Some(&as_pod(fact)?.template));
        if let Some(form) =
            forms.find(|form| Arc::ptr_eq(form, &pod.template) || **form == pod.template)
        {
            pod.template = form.clone();
        }
    }

    pub fn remove(&mut self, (topic, namespace, name): (InventoryKind, &str, &str)) {
        let namespaces = &mut self.facts[topic as usize];
        let Some(fact) = namespaces
            .get_mut(namespace)
            .and_then(|facts| facts.remove(name))
        else {
            return;
        };
        if namespaces[namespace].is_empty() {
            namespaces.remove(namespace);
        }
        let name = match &fact {
            InventoryObject::Pod(pod) => {
                self.host(&pod.node).remove_pod(pod);
                &pod.node
            }
            InventoryObject::Node(_) => {
                self.host(name).set_node(Arc::default());
                name
            }
            InventoryObject::Served(served) if served.stale => {
                self.stale_versions -= 1;
                return;
            }
            _ => return,
        };
        if self
            .hosts
            .get(name)
            .is_some_and(|host| !host.traits.named && host.pods().next().is_none())
        {
            self.hosts.remove(name);
        }
    }

    fn host(&mut self, name: &str) -> &mut NodeInfo {
        let name = self
            .hosts
            .get_key_value(name)
            .map_or_else(|| name.into(), |(known, _)| known.clone());
        self.hosts.entry(name).or_default()
    }

    /// In order of name.
    pub(crate) fn hosts(&self) -> impl Iterator<Item = &NodeInfo> {
        self.hosts.values().filter(|host| host.traits.named)
    }

    pub fn facts(&self) -> impl Iterator<Item = &InventoryObject> {
        self.facts
            .iter()
            .flat_map(BTreeMap::values)
            .flat_map(ByName::values)
    }

    pub fn get(
        &self,
        topic: InventoryKind,
        namespace: &str,
        name: &str,
    ) -> Option<&InventoryObject> {
        self.facts[topic as usize].get(namespace)?.get(name)
    }

    pub(crate) fn has_any(&self, topic: InventoryKind, namespace: &str) -> bool {
        self.facts[topic as usize].contains_key(namespace)
    }

    /// The objects in a namespace whose names start with `prefix`.
    pub(crate) fn list<'a>(
        &'a self,
        topic: InventoryKind,
        namespace: &str,
        prefix: &'a str,
    ) -> impl Iterator<Item = &'a InventoryObject> + use<'a> {
        let facts = self.facts[topic as usize].get(namespace).into_iter();
        let onward = facts.flat_map(move |facts| {
            facts.range::<str, _>((Bound::Included(prefix), Bound::Unbounded))
        });
        onward
            .take_while(move |(name, _)| name.starts_with(prefix))
            .map(|(_, fact)| fact)
    }

    pub(crate) fn pods<'a>(
        &'a self,
        namespace: &str,
        prefix: &'a str,
    ) -> impl Iterator<Item = &'a Arc<LivePod>> + use<'a> {
        self.list(InventoryKind::Pods, namespace, prefix)
            .filter_map(as_pod)
    }

    pub(crate) fn pods_of<'a>(
        &'a self,
        workload: &'a Workload,
    ) -> impl Iterator<Item = &'a Arc<LivePod>> {
        self.pods(workload.key.namespace(), workload.pod_prefix())
            .filter(|pod| workload.owns(pod))
    }

    pub fn is_cordoned(&self, node: &str) -> bool {
        self.hosts
            .get(node)
            .is_some_and(|host| host.node().spec.unschedulable)
    }

    /// How many of the selected pods a drain has yet to evict.
    pub(crate) fn on_cordoned_nodes(&self, namespace: &str, selector: &Selector) -> u64 {
        if !self
            .hosts
            .values()
            .any(|host| host.node().spec.unschedulable)
        {
            return 0;
        }
        let waiting = self
            .pods(namespace, "")
            .filter(|pod| pod.is_running() && self.is_cordoned(&pod.node));
        waiting
            .filter(|pod| selector.matches(&pod.template.metadata.labels))
            .count() as u64
    }

    /// What a CRD in this cluster says of a kind. `None` if the kind is not served.
    pub(crate) fn served(&self, kind: &ApiKind) -> Option<&ServedKind> {
        let InventoryObject::Served(served) =
            self.get(InventoryKind::Discovery, "", &kind.api_version())?
        else {
            return None;
        };
        served
            .resources
            .iter()
            .find(|resource| resource.kind == kind.kind)
    }

    /// Whether the cluster's `edit` role covers a kind. `None` if that is not known.
    pub fn is_editable(&self, kind: &ApiKind) -> Option<bool> {
        self.served(kind)?.editable
    }

    /// Whether the cluster cannot say at present what it serves in a kind's API version.
    pub(crate) fn is_stale(&self, kind: &ApiKind) -> bool {
        // Naming the version allocates, and a cluster rarely has any that is stale.
        self.stale_versions > 0
            && matches!(self.get(InventoryKind::Discovery, "", &kind.api_version()), Some(InventoryObject::Served(it)) if it.stale)
    }

    /// With no discovery at all, as in a fleet file written by hand, every kind counts as served.
    pub fn serves(&self, kind: &ApiKind) -> bool {
        !self.has_any(InventoryKind::Discovery, "") || self.served(kind).is_some()
    }

    /// Another API version in which a kind is served.
    pub(crate) fn alternative(&self, kind: &ApiKind) -> Option<&str> {
        let versions = self
            .list(InventoryKind::Discovery, "", "")
            .filter(|fact| has_kind(fact, &kind.kind));
        // Kubernetes emptied its old `extensions` group into several others.
        let related = |version: &&str| {
            kind.group == "extensions" || ApiKind::new(version, "").group == kind.group
        };
        versions.map(|fact| fact.identity().2).find(related)
    }
}

fn as_pod(fact: &InventoryObject) -> Option<&Arc<LivePod>> {
    if let InventoryObject::Pod(pod) = fact {
        Some(pod)
    } else {
        None
    }
}

fn has_kind(fact: &InventoryObject, kind: &str) -> bool {
    matches!(fact, InventoryObject::Served(served) if served.resources.iter().any(|resource| resource.kind == kind))
}
