//! Pods, and the templates that they are made from.

use std::sync::Arc;

use super::{Affinity, Condition, Meta, Named, Resources, TopologySpread, Volume};
use crate::{selector::Labels, toleration::Toleration};

/// Set to "true" on a workload, it has room counted as if the fields that Skerry does not model were not there.
pub const ASSUME_SCHEDULABLE: &str = "skerry.dev/assume-schedulable";

trimmed! {
    pub struct Pod {
        pub metadata: Meta,
        pub spec: PodSpec,
        pub status: PodStatus,
    }

    pub struct PodSpec {
        pub node_name: String,
        pub containers: Arc<[Container]>,
        pub init_containers: Arc<[Container]>,
        pub resources: Requirements,
        pub overhead: Resources,
        pub node_selector: Labels,
        pub affinity: Option<Box<Affinity>>,
        pub topology_spread_constraints: Vec<TopologySpread>,
        pub tolerations: Vec<Toleration>,
        pub volumes: Vec<Volume>,
        pub host_network: bool,
        pub priority_class_name: String,
        pub runtime_class_name: String,
        pub active_deadline_seconds: Option<i64>,
        /// Empty for the default scheduler.
        pub scheduler_name: String,
        pub scheduling_gates: Vec<Named>,
        pub resource_claims: Vec<Named>,
    }

    pub struct Container {
        pub image: String,
        pub resources: Requirements,
        pub ports: Vec<Port>,
        /// "Always" makes an init container a sidecar.
        pub restart_policy: String,
    }

    pub struct Requirements {
        pub requests: Resources,
        pub limits: Resources,
    }

    pub struct Port {
        pub container_port: i64,
        pub host_port: i64,
        #[serde(rename = "hostIP")]
        pub host_ip: String,
        pub protocol: String,
    }

    pub struct PodStatus {
        pub phase: String,
        pub conditions: Vec<Condition>,
    }
}

impl Pod {
    /// What is left does not change as a pod starts, or as it becomes ready or unready.
    pub fn trimmed(mut self) -> Self {
        let (host_network, spec) = (self.spec.host_network, &mut self.spec);
        for container in spec.containers_mut() {
            for port in container.ports.iter_mut().filter(|_| host_network) {
                port.host_port = port.container_port;
            }
            container.ports.retain(|port| port.host_port != 0);
        }
        spec.volumes.retain(|volume| *volume != Volume::default());
        if !spec.node_name.is_empty() && !self.metadata.name.is_empty() {
            // These decided its node, and do not bear on other pods.
            (
                spec.tolerations,
                spec.node_selector,
                spec.topology_spread_constraints,
            ) = Default::default();
        }
        if spec.scheduler_name == "default-scheduler" {
            spec.scheduler_name = String::new();
        }
        // A template has no name, and its labels are not complete until its controller makes a pod of it.
        if !self.metadata.name.is_empty() {
            self.merge_label_keys();
            self.forget_unmodelled();
        }
        self.status
            .conditions
            .retain(|c| c.r#type == "PodScheduled" && c.status == "False");
        self.status.conditions.shrink_to_fit();
        self.spec.volumes.shrink_to_fit();
        if !self.is_finished() {
            self.status.phase = String::new();
        }
        self
    }

    /// The field that leaves its scheduling to something that Skerry does not model, if it has one.
    pub fn unmodelled_field(&self) -> Option<&'static str> {
        if !self.spec.resource_claims.is_empty() {
            return Some("resourceClaims");
        }
        if !self.spec.scheduler_name.is_empty() {
            return Some("schedulerName");
        }
        if !self.spec.scheduling_gates.is_empty() {
            return Some("schedulingGates");
        }
        None
    }

    pub fn is_assumed_schedulable(&self) -> bool {
        self.metadata
            .annotations
            .get(ASSUME_SCHEDULABLE)
            .is_some_and(|value| value == "true")
    }

    /// Those fields decide whether a pod is placed. They do not bear on the room that it takes from others.
    pub fn forget_unmodelled(&mut self) {
        self.spec.resource_claims = Vec::new();
        self.spec.scheduler_name = String::new();
        self.spec.scheduling_gates = Vec::new();
        self.metadata.annotations.remove(ASSUME_SCHEDULABLE);
    }

    /// Init containers too.
    pub fn all_containers(&self) -> impl Iterator<Item = &Container> {
        self.spec
            .containers
            .iter()
            .chain(&*self.spec.init_containers)
    }

    pub fn is_finished(&self) -> bool {
        ["Succeeded", "Failed"].contains(&self.status.phase.as_str())
    }

    pub fn is_terminating(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    /// It has terms about other pods.
    pub fn has_pod_affinity(&self) -> bool {
        self.spec
            .affinity
            .as_ref()
            .is_some_and(|affinity| affinity.pod_terms().next().is_some())
    }

    /// The containers that run for as long as the pod does.
    pub fn long_running_containers(&self) -> impl Iterator<Item = &Container> {
        self.spec
            .containers
            .iter()
            .chain(self.spec.init_containers.iter().filter(|c| c.is_sidecar()))
    }

    pub fn host_ports(&self) -> impl Iterator<Item = &Port> {
        self.long_running_containers()
            .flat_map(|container| &container.ports)
    }
}

impl PodSpec {
    /// Init containers too.
    pub fn containers_mut(&mut self) -> impl Iterator<Item = &mut Container> {
        Arc::make_mut(&mut self.containers)
            .iter_mut()
            .chain(Arc::make_mut(&mut self.init_containers))
    }
}

impl Container {
    pub fn is_sidecar(&self) -> bool {
        self.restart_policy == "Always"
    }
}

impl Port {
    pub fn clashes_with(&self, other: &Self) -> bool {
        let is_tcp = |port: &Self| ["", "TCP"].contains(&port.protocol.as_str());
        let everywhere = |port: &Self| ["", "0.0.0.0"].contains(&port.host_ip.as_str());
        self.host_port == other.host_port
            && (self.protocol == other.protocol || is_tcp(self) && is_tcp(other))
            && (self.host_ip == other.host_ip || everywhere(self) || everywhere(other))
    }
}
