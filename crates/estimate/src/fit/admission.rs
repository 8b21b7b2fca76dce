//! Models admission: how a member cluster's API server changes or refuses a new pod, before any
//! scheduler sees it.
//!
//! The cluster's objects come from its inventory, which is either read from the real cluster or
//! from a *fleet file*. Such a file describes clusters for offline planning, and may be incomplete.

use std::{collections::BTreeSet, sync::Arc};

use skerry_model::{
    inventory::{EXTENDED_RESOURCE_TOLERATION, InventoryKind, InventoryObject, Pod},
    kubernetes::{taint::TaintEffect, toleration::Toleration},
};

use super::FitContext;
use crate::{node_snapshot::NodeSnapshot, requests};

/// Whether a member's API server runs an admission plugin.
#[derive(PartialEq)]
enum PluginState {
    Enabled,
    Disabled,
    /// The member refused the dry run with which Skerry tests whether the plugin is enabled.
    Unknown,
}

/// Whether a pod names a PriorityClass that a cluster may lack. Every cluster has the classes whose
/// names start with `system-`.
pub(crate) fn names_custom_priority_class(pod: &Pod) -> bool {
    let name = &pod.spec.priority_class_name;
    !name.is_empty() && !name.starts_with("system-")
}

/// The resources for which ExtendedResourceToleration would give the pod a toleration that it
/// lacks.
pub(crate) fn untolerated_extended_resources(pod: &Pod) -> BTreeSet<&str> {
    let mut names = BTreeSet::new();
    for container in pod.all_containers() {
        let resources = &container.resources;
        for name in resources.requests.keys().chain(resources.limits.keys()) {
            if requests::is_extended(name) && !tolerates_every_value(pod, name) {
                names.insert(name.as_str());
            }
        }
    }
    names
}

fn tolerates_every_value(pod: &Pod, key: &str) -> bool {
    pod.spec.tolerations.iter().any(|toleration| {
        toleration.operator == "Exists" && toleration.tolerates(key, "", TaintEffect::NoSchedule)
    })
}

impl FitContext<'_> {
    /// Changes the pod as mutating admission would. A step that changes nothing does not clone it.
    pub(super) fn apply_mutating_admission(&mut self) {
        self.apply_limit_range_defaults();
        self.apply_default_priority_class();
        self.apply_extended_resource_tolerations();
        self.apply_runtime_class();
        self.apply_label_keys();
    }

    /// Why the API server would refuse every pod of the workload. Quotas are counted elsewhere.
    pub(super) fn admission_refusal(&self) -> Option<String> {
        self.limit_range_refusal()
            .or_else(|| self.priority_class_refusal())
            .or_else(|| self.runtime_class_refusal())
    }

    /// Gives the pod the global default class with the lowest value. Preemption is not modelled, so
    /// only a quota's scope reads the class, and nothing is done if there is no quota.
    fn apply_default_priority_class(&mut self) {
        if !self.pod.spec.priority_class_name.is_empty() || !self.has_quota() {
            return;
        }
        let mut defaults = Vec::new();
        for inventory in [self.cluster.inventory, self.info.bundled_objects] {
            for object in inventory.list(InventoryKind::PriorityClasses, "", "") {
                if let InventoryObject::PriorityClass(class) = object
                    && class.global_default
                {
                    defaults.push(class);
                }
            }
        }
        if let Some(lowest) = defaults.into_iter().min_by_key(|class| class.value) {
            Arc::make_mut(&mut self.pod).spec.priority_class_name = lowest.metadata.name.clone();
        }
    }

    /// Whether the member may give the pod a default class that Skerry has not been able to read.
    pub(super) fn is_priority_class_unknown(&self) -> bool {
        let classes = InventoryKind::PriorityClasses;
        self.pod.spec.priority_class_name.is_empty()
            && !self.cluster.inventory.has_any(classes, "")
            && !self.cluster.inventory_state.has_synced(classes.into())
    }

    fn priority_class_refusal(&self) -> Option<String> {
        let classes = InventoryKind::PriorityClasses;
        // A real cluster lists at least the system's classes. A fleet file that lists none says
        // nothing about which exist.
        if !names_custom_priority_class(&self.pod) || !self.cluster.inventory.has_any(classes, "") {
            return None;
        }
        let name = &self.pod.spec.priority_class_name;
        if self.find(classes, "", name).is_some() {
            return None;
        }
        Some(format!(
            "PriorityClass {name}, which is neither there nor among the manifests"
        ))
    }

    /// A cluster from a fleet file that does not list the plugin does not have it.
    fn extended_resource_toleration_plugin(&self) -> PluginState {
        let inventory = self.cluster.inventory;
        let object = inventory.get(
            InventoryKind::AdmissionPlugins,
            "",
            EXTENDED_RESOURCE_TOLERATION,
        );
        let Some(InventoryObject::AdmissionPlugin(plugin)) = object else {
            return PluginState::Disabled;
        };
        match plugin.enabled {
            Some(true) => PluginState::Enabled,
            Some(false) => PluginState::Disabled,
            None => PluginState::Unknown,
        }
    }

    fn apply_extended_resource_tolerations(&mut self) {
        if self.extended_resource_toleration_plugin() != PluginState::Enabled {
            return;
        }
        let tolerations: Vec<Toleration> = untolerated_extended_resources(&self.pod)
            .into_iter()
            .map(|resource| Toleration {
                key: resource.into(),
                operator: "Exists".into(),
                effect: "NoSchedule".into(),
                ..Toleration::default()
            })
            .collect();
        if !tolerations.is_empty() {
            let spec = &mut Arc::make_mut(&mut self.pod).spec;
            spec.tolerations.extend(tolerations);
        }
    }

    /// Names a taint that keeps the pod off some node, if it is not known whether the member would
    /// add the toleration for it.
    pub(super) fn possibly_tolerated_taint(&self, snapshot: &NodeSnapshot) -> Option<String> {
        if self.extended_resource_toleration_plugin() != PluginState::Unknown {
            return None;
        }
        let resources = untolerated_extended_resources(&self.pod);
        let is_tolerated = |key: &str, value: &str| {
            let mut tolerations = self.pod.spec.tolerations.iter();
            tolerations.any(|toleration| toleration.tolerates(key, value, TaintEffect::NoSchedule))
        };
        let mut taints = snapshot
            .nodes
            .iter()
            .flat_map(|node| &node.node().spec.taints);
        let taint = taints.find(|taint| {
            resources.contains(taint.key.as_str()) && !is_tolerated(&taint.key, &taint.value)
        })?;
        Some(format!(
            "the taint {}, for which the pods need a toleration: the cluster refused the dry run \
             that shows whether {EXTENDED_RESOURCE_TOLERATION} adds one",
            taint.key
        ))
    }

    /// Adds the overhead, tolerations and node selector of the pod's RuntimeClass.
    fn apply_runtime_class(&mut self) {
        let name = &self.pod.spec.runtime_class_name;
        let object = self.find(InventoryKind::RuntimeClasses, "", name);
        let Some(InventoryObject::RuntimeClass(class)) = object else {
            return;
        };
        let spec = &mut Arc::make_mut(&mut self.pod).spec;
        spec.overhead = class.overhead.pod_fixed.clone();
        spec.tolerations
            .extend(class.scheduling.tolerations.clone());
        for (key, value) in &class.scheduling.node_selector {
            spec.node_selector
                .entry(key.clone())
                .or_insert_with(|| value.clone());
        }
    }

    fn runtime_class_refusal(&self) -> Option<String> {
        let name = &self.pod.spec.runtime_class_name;
        if name.is_empty() {
            return None;
        }
        let object = self.find(InventoryKind::RuntimeClasses, "", name);
        let Some(InventoryObject::RuntimeClass(class)) = object else {
            // A fleet file with no discovery was written by hand, and need not list the classes.
            if !self.cluster.inventory.has_any(InventoryKind::Discovery, "") {
                return None;
            }
            return Some(format!(
                "RuntimeClass {name}, which is neither there nor among the manifests"
            ));
        };
        for (key, value) in &class.scheduling.node_selector {
            if self.pod.spec.node_selector.get(key) != Some(value) {
                return Some(format!(
                    "RuntimeClass {name}, which selects another value of {key} than the pods do"
                ));
            }
        }
        None
    }
}
