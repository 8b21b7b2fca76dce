//! Stores the objects of one cluster, trimmed to the fields that scheduling reads, and keeps a
//! running total of what each node's pods request. It is like kube-scheduler's informer caches.

use std::{
    collections::{BTreeMap, HashSet},
    ops::Bound,
    sync::Arc,
};

use skerry_model::{
    SmallString,
    inventory::{InventoryKind, InventoryObject, LivePod, Pod, ServedKind},
    kubernetes::selector::Selector,
    names::object::ApiKind,
    plan::workload::Workload,
};

use crate::{node_info::NodeInfo, requests::PodRequests};

/// A map by name. The names are shared, so that cloning an inventory is cheap.
type ByName<T> = BTreeMap<Arc<str>, T>;

/// The objects in one cluster that scheduling depends on, such as nodes, pods and quotas.
#[derive(Clone, Default)]
pub struct Inventory {
    /// By kind, and then by namespace. A namespace with no objects has no entry.
    objects: [BTreeMap<SmallString, ByName<InventoryObject>>; InventoryKind::COUNT],
    /// A pod may be seen before its node is, so an entry need not have a Node object.
    nodes: ByName<NodeInfo>,
    /// How many API versions discovery marks as stale.
    stale_versions: u32,
}

/// The requests of the pod template that was last inserted. In a listing, the next pod mostly has
/// the same template, so its requests need not be summed again.
#[derive(Default)]
struct LastRequests(Option<(Arc<Pod>, PodRequests)>);

impl LastRequests {
    fn of(&mut self, template: &Arc<Pod>) -> &PodRequests {
        if let Some((last, _)) = &self.0
            && !Arc::ptr_eq(last, template)
        {
            self.0 = None;
        }
        let (_, requests) = self
            .0
            .get_or_insert_with(|| (template.clone(), PodRequests::of(template)));
        requests
    }
}

impl FromIterator<InventoryObject> for Inventory {
    fn from_iter<I: IntoIterator<Item = InventoryObject>>(objects: I) -> Self {
        let mut inventory = Self::default();
        let mut last_requests = LastRequests::default();
        for object in objects {
            inventory.insert_with(object, &mut last_requests);
        }
        inventory.compact();
        inventory
    }
}

/// Changing the inventory.
impl Inventory {
    /// Adds or replaces an object. A pod that has finished is removed instead.
    pub fn insert(&mut self, object: InventoryObject) {
        self.insert_with(object, &mut LastRequests::default());
    }

    /// Replaces all the objects of a kind. Returns whether that changed anything.
    pub fn replace_kind(&mut self, kind: InventoryKind, objects: Vec<InventoryObject>) -> bool {
        let listed: HashSet<_> = objects.iter().map(InventoryObject::identity).collect();
        let present = self.objects[kind as usize]
            .values()
            .flat_map(ByName::values);
        let gone: Vec<InventoryObject> = present
            .filter(|object| !listed.contains(&object.identity()))
            .cloned()
            .collect();
        let mut has_changed = !gone.is_empty();
        for object in gone {
            self.remove(object.identity());
        }

        let mut last_requests = LastRequests::default();
        for object in objects {
            let (kind, namespace, name) = object.identity();
            if self.get(kind, namespace, name) != Some(&object) {
                self.insert_with(object, &mut last_requests);
                has_changed = true;
            }
        }
        if has_changed {
            self.compact();
        }
        has_changed
    }

    /// Rebuilds each map, because one that is built in one go takes half the memory.
    fn compact(&mut self) {
        for by_name in self.objects.iter_mut().flat_map(BTreeMap::values_mut) {
            *by_name = std::mem::take(by_name).into_iter().collect();
        }
        self.nodes = std::mem::take(&mut self.nodes).into_iter().collect();
    }

    fn insert_with(&mut self, mut object: InventoryObject, last_requests: &mut LastRequests) {
        self.remove(object.identity());
        match &mut object {
            InventoryObject::Pod(pod) if pod.template.is_finished() => return,
            InventoryObject::Pod(pod) => {
                self.deduplicate(Arc::make_mut(pod));
                if !pod.node.is_empty() {
                    let requests = last_requests.of(&pod.template);
                    self.node_entry(&pod.node).add_pod(pod, requests);
                }
            }
            InventoryObject::Node(node) => {
                self.node_entry(&node.metadata.name).set_node(node.clone());
            }
            InventoryObject::Served(served) if served.stale => self.stale_versions += 1,
            _ => {}
        }
        let (kind, namespace, name) = object.identity();
        let name = match &object {
            InventoryObject::Pod(pod) => pod.name.clone(),
            _ => name.into(),
        };
        self.objects[kind as usize]
            .entry(namespace.into())
            .or_default()
            .insert(name, object);
    }

    /// Saves memory by pointing a pod at values that the inventory holds already: its node's name,
    /// and an equal template. Pods of one workload sort together, so only the pods just before and
    /// after it by name are compared.
    fn deduplicate(&self, pod: &mut LivePod) {
        if let Some((name, _)) = self.nodes.get_key_value(&pod.node) {
            pod.node = Arc::clone(name);
        }
        let namespace = &*pod.template.metadata.namespace;
        let Some(pods) = self.objects[InventoryKind::Pods as usize].get(namespace) else {
            return;
        };
        let equal_template = |(_, neighbor): (_, &InventoryObject)| {
            let template = &neighbor.as_pod()?.template;
            let is_equal = Arc::ptr_eq(template, &pod.template) || *template == pod.template;
            is_equal.then(|| template.clone())
        };
        let previous = || pods.range::<Arc<str>, _>(..&pod.name).next_back();
        let next = || pods.range::<Arc<str>, _>(&pod.name..).next();
        let shared = previous()
            .and_then(equal_template)
            .or_else(|| next().and_then(equal_template));
        if let Some(template) = shared {
            pod.template = template;
        }
    }

    /// Removes the object with this identity, if there is one.
    pub fn remove(&mut self, (kind, namespace, name): (InventoryKind, &str, &str)) {
        let namespaces = &mut self.objects[kind as usize];
        let Some(by_name) = namespaces.get_mut(namespace) else {
            return;
        };
        let Some(object) = by_name.remove(name) else {
            return;
        };
        if by_name.is_empty() {
            namespaces.remove(namespace);
        }
        match &object {
            InventoryObject::Pod(pod) => {
                self.node_entry(&pod.node).remove_pod(pod);
                self.remove_node_entry_if_unused(&pod.node);
            }
            InventoryObject::Node(_) => {
                self.node_entry(name).set_node(Arc::default());
                self.remove_node_entry_if_unused(name);
            }
            InventoryObject::Served(served) if served.stale => self.stale_versions -= 1,
            _ => {}
        }
    }

    /// The entry for a node, which is created if there is none.
    fn node_entry(&mut self, name: &str) -> &mut NodeInfo {
        let name = match self.nodes.get_key_value(name) {
            Some((known, _)) => known.clone(),
            None => name.into(),
        };
        self.nodes.entry(name).or_default()
    }

    fn remove_node_entry_if_unused(&mut self, name: &str) {
        if let Some(node) = self.nodes.get(name)
            && !node.flags.exists
            && node.pods().next().is_none()
        {
            self.nodes.remove(name);
        }
    }
}

/// Reading objects, nodes and pods.
impl Inventory {
    /// Every object, in order of kind, namespace and name.
    pub fn objects(&self) -> impl Iterator<Item = &InventoryObject> {
        self.objects
            .iter()
            .flat_map(BTreeMap::values)
            .flat_map(ByName::values)
    }

    /// One object. A cluster-scoped object has the namespace `""`.
    #[inline]
    pub fn get(
        &self,
        kind: InventoryKind,
        namespace: &str,
        name: &str,
    ) -> Option<&InventoryObject> {
        self.objects[kind as usize].get(namespace)?.get(name)
    }

    #[inline]
    pub(crate) fn has_any(&self, kind: InventoryKind, namespace: &str) -> bool {
        self.objects[kind as usize].contains_key(namespace)
    }

    /// The objects of a kind in a namespace whose names start with `prefix`.
    #[inline]
    pub(crate) fn list<'a>(
        &'a self,
        kind: InventoryKind,
        namespace: &str,
        prefix: &'a str,
    ) -> impl Iterator<Item = &'a InventoryObject> + use<'a> {
        let from_prefix = (Bound::Included(prefix), Bound::Unbounded);
        let in_namespace = self.objects[kind as usize].get(namespace).into_iter();
        in_namespace
            .flat_map(move |by_name| by_name.range::<str, _>(from_prefix))
            .take_while(move |(name, _)| name.starts_with(prefix))
            .map(|(_, object)| object)
    }

    /// The nodes that have a Node object, in order of name.
    pub(crate) fn nodes(&self) -> impl Iterator<Item = &NodeInfo> {
        self.nodes.values().filter(|node| node.flags.exists)
    }

    pub fn has_nodes(&self) -> bool {
        self.nodes().next().is_some()
    }

    pub fn is_cordoned(&self, node: &str) -> bool {
        self.nodes
            .get(node)
            .is_some_and(|info| info.node().spec.unschedulable)
    }

    /// The pods in a namespace whose names start with `prefix`.
    #[inline]
    pub(crate) fn pods<'a>(
        &'a self,
        namespace: &str,
        prefix: &'a str,
    ) -> impl Iterator<Item = &'a Arc<LivePod>> + use<'a> {
        self.list(InventoryKind::Pods, namespace, prefix)
            .filter_map(InventoryObject::as_pod)
    }

    /// The pods that belong to a workload, whether or not they run.
    #[inline]
    pub fn pods_of<'a>(&'a self, workload: &'a Workload) -> impl Iterator<Item = &'a Arc<LivePod>> {
        self.pods(workload.key.namespace(), workload.pod_prefix())
            .filter(|pod| workload.owns(pod))
    }

    pub fn count_running_pods(&self, workload: &Workload) -> u64 {
        self.pods_of(workload)
            .filter(|pod| pod.is_running())
            .count() as u64
    }

    /// How many of the selected pods run on cordoned nodes, so that a drain has yet to evict them.
    pub fn count_pods_on_cordoned_nodes(&self, namespace: &str, selector: &Selector) -> u64 {
        let mut nodes = self.nodes.values();
        if !nodes.any(|info| info.node().spec.unschedulable) {
            return 0;
        }
        self.pods(namespace, "")
            .filter(|pod| pod.is_running() && self.is_cordoned(&pod.node))
            .filter(|pod| selector.matches(&pod.template.metadata.labels))
            .count() as u64
    }
}

/// Reading API discovery.
impl Inventory {
    /// What the cluster's discovery and CRDs say of a kind. `None` if the kind is not served.
    pub fn served(&self, kind: &ApiKind) -> Option<&ServedKind> {
        let version = self.get(InventoryKind::Discovery, "", &kind.api_version())?;
        let InventoryObject::Served(version) = version else {
            return None;
        };
        version
            .resources
            .iter()
            .find(|resource| resource.kind == kind.kind)
    }

    /// Whether the cluster serves a kind. With no discovery at all, as in a fleet file written by
    /// hand, every kind counts as served.
    #[inline]
    pub fn serves(&self, kind: &ApiKind) -> bool {
        !self.has_any(InventoryKind::Discovery, "") || self.served(kind).is_some()
    }

    /// Whether the cluster's `edit` role covers a kind. `None` if that is not known.
    pub fn is_editable(&self, kind: &ApiKind) -> Option<bool> {
        self.served(kind)?.editable
    }

    /// Whether the cluster cannot say at present what it serves in a kind's API version.
    #[inline]
    pub fn is_stale(&self, kind: &ApiKind) -> bool {
        // Return early, because naming the version allocates and few clusters have a stale one.
        if self.stale_versions == 0 {
            return false;
        }
        let version = self.get(InventoryKind::Discovery, "", &kind.api_version());
        matches!(version, Some(InventoryObject::Served(version)) if version.stale)
    }

    /// An API version of the same group in which the cluster serves a kind of this name.
    pub fn alternative_version(&self, kind: &ApiKind) -> Option<&str> {
        for version in self.list(InventoryKind::Discovery, "", "") {
            if !lists_kind(version, &kind.kind) {
                continue;
            }
            let (_, _, api_version) = version.identity();
            // Kubernetes moved the kinds of its old `extensions` group into several other groups.
            if kind.group == "extensions" || ApiKind::new(api_version, "").group == kind.group {
                return Some(api_version);
            }
        }
        None
    }
}

/// Whether an object is the discovery of an API version that has a kind of this name.
fn lists_kind(object: &InventoryObject, kind: &str) -> bool {
    let InventoryObject::Served(version) = object else {
        return false;
    };
    let mut resources = version.resources.iter();
    resources.any(|resource| resource.kind == kind)
}
