//! What a member's API server does to a new pod, before any scheduler sees it.

use std::{collections::BTreeSet, sync::Arc};

use skerry_model::{
    cluster::TaintEffect,
    inventory::{EXTENDED_RESOURCE_TOLERATION, InventoryKind, InventoryObject, Pod},
    toleration::Toleration,
};

use super::{FitContext, NodeSnapshot, requests};

/// Every cluster has the classes whose names start with `system-`.
pub(super) fn names_custom_priority_class(pod: &Pod) -> bool {
    let name = &pod.spec.priority_class_name;
    !name.is_empty() && !name.starts_with("system-")
}

/// The resources for which ExtendedResourceToleration would give the pod a toleration that it lacks.
pub(super) fn untolerated_extended_resources(pod: &Pod) -> BTreeSet<&str> {
    let mut names = BTreeSet::new();
    for container in pod.all_containers() {
        for name in container
            .resources
            .requests
            .keys()
            .chain(container.resources.limits.keys())
        {
            if requests::is_extended(name) && !tolerates_every_value(pod, name) {
                names.insert(name.as_str());
            }
        }
    }
    names
}

fn tolerates_every_value(pod: &Pod, key: &str) -> bool {
    pod.spec
        .tolerations
        .iter()
        .any(|it| it.operator == "Exists" && it.tolerates(key, "", TaintEffect::NoSchedule))
}

impl FitContext<'_> {
    /// Changes the template as mutating admission would. A step that changes nothing does not copy it.
    pub(super) fn admit(&mut self) {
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

    /// Only a quota's scope reads the class, since preemption is not modelled.
    fn apply_default_priority_class(&mut self) {
        if !self.pod.spec.priority_class_name.is_empty() || self.quotas().next().is_none() {
            return;
        }
        let mut defaults = Vec::new();
        for inventory in [self.cluster.inventory(), self.workload_info.bundled_objects] {
            for fact in inventory.list(InventoryKind::PriorityClasses, "", "") {
                if let InventoryObject::PriorityClass(class) = fact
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
        self.pod.spec.priority_class_name.is_empty()
            && !self
                .cluster
                .inventory()
                .has_any(InventoryKind::PriorityClasses, "")
            && !self
                .cluster
                .has_synced(InventoryKind::PriorityClasses.into())
    }

    fn priority_class_refusal(&self) -> Option<String> {
        // A real cluster lists at least the system's classes. A fleet file that lists none says nothing about them.
        if !names_custom_priority_class(&self.pod)
            || !self
                .cluster
                .inventory()
                .has_any(InventoryKind::PriorityClasses, "")
        {
            return None;
        }
        let name = &self.pod.spec.priority_class_name;
        match self.find(InventoryKind::PriorityClasses, "", name) {
            Some(_) => None,
            None => Some(format!(
                "PriorityClass {name}, which is neither there nor among the manifests"
            )),
        }
    }

    /// `None` if the member refused to say. A fleet file that does not list the plugin does not have it.
    fn has_extended_resource_toleration(&self) -> Option<bool> {
        match self.cluster.inventory().get(
            InventoryKind::AdmissionPlugins,
            "",
            EXTENDED_RESOURCE_TOLERATION,
        ) {
            Some(InventoryObject::AdmissionPlugin(plugin)) => plugin.enabled,
            _ => Some(false),
        }
    }

    fn apply_extended_resource_tolerations(&mut self) {
        if self.has_extended_resource_toleration() != Some(true) {
            return;
        }
        let names = Vec::from_iter(
            untolerated_extended_resources(&self.pod)
                .into_iter()
                .map(String::from),
        );
        for key in names {
            let toleration = Toleration {
                key,
                operator: "Exists".into(),
                effect: "NoSchedule".into(),
                ..Toleration::default()
            };
            Arc::make_mut(&mut self.pod)
                .spec
                .tolerations
                .push(toleration);
        }
    }

    /// Names a taint that keeps the pod off some node, if the member might add the toleration for it.
    pub(super) fn doubtful_taint(&self, floor: &NodeSnapshot) -> Option<String> {
        if self.has_extended_resource_toleration().is_some() {
            return None;
        }
        let names = untolerated_extended_resources(&self.pod);
        let mut taints = floor.nodes.iter().flat_map(|host| &host.node().spec.taints);
        let taint = taints.find(|taint| {
            names.contains(taint.key.as_str())
                && !self
                    .pod
                    .spec
                    .tolerations
                    .iter()
                    .any(|it| it.tolerates(&taint.key, &taint.value, TaintEffect::NoSchedule))
        })?;
        Some(format!(
            "the taint {}, for which the pods need a toleration: the cluster refused the dry run that shows whether \
             {EXTENDED_RESOURCE_TOLERATION} adds one",
            taint.key
        ))
    }

    fn apply_runtime_class(&mut self) {
        let name = &self.pod.spec.runtime_class_name;
        let Some(InventoryObject::RuntimeClass(class)) =
            self.find(InventoryKind::RuntimeClasses, "", name)
        else {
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
        let Some(InventoryObject::RuntimeClass(class)) =
            self.find(InventoryKind::RuntimeClasses, "", name)
        else {
            // A fleet file with no discovery was written by hand, and need not list the classes.
            if !self
                .cluster
                .inventory()
                .has_any(InventoryKind::Discovery, "")
            {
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
