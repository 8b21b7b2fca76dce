//! Pods, and the templates that they are made from.

use std::sync::Arc;

use super::{Affinity, Condition, Meta, Named, Resources, TopologySpread, Volume};
use crate::kubernetes::{selector::Labels, toleration::Toleration};

/// When a workload has this annotation set to "true", the number of its replicas that fit in a
/// cluster is counted as if its pods had none of the fields that Skerry does not model. See
/// [`Pod::unmodelled_field`].
pub const ASSUME_SCHEDULABLE: &str = "skerry.dev/assume-schedulable";

trimmed! {
    /// A Pod, or a pod template. A template has no name.
    pub struct Pod {
        pub metadata: Meta,
        pub spec: PodSpec,
        pub status: PodStatus,
    }

    /// The fields of a pod's `spec` that bear on where it can run.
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
        /// It is empty for the default scheduler.
        pub scheduler_name: String,
        pub scheduling_gates: Vec<Named>,
        pub resource_claims: Vec<Named>,
    }

    /// A container or an init container.
    pub struct Container {
        pub image: String,
        pub resources: Requirements,
        pub ports: Vec<Port>,
        /// "Always" makes an init container a sidecar.
        pub restart_policy: String,
    }

    /// The `resources` of a container, a pod or a claim.
    pub struct Requirements {
        pub requests: Resources,
        pub limits: Resources,
    }

    /// A container's port. Trimming keeps only those that take a port on the node.
    pub struct Port {
        pub container_port: i64,
        pub host_port: i64,
        #[serde(rename = "hostIP")]
        pub host_ip: String,
        pub protocol: String,
    }

    /// A pod's `status`. Trimming keeps only a final phase, and why the pod is not scheduled.
    pub struct PodStatus {
        pub phase: String,
        pub conditions: Vec<Condition>,
    }
}

impl Pod {
    /// Drops what scheduling does not need, so that the result does not change as the pod starts,
    /// or as it becomes ready or unready.
    pub fn trimmed(mut self) -> Self {
        let is_template = self.metadata.name.is_empty();
        let spec = &mut self.spec;
        spec.keep_only_host_ports();
        spec.volumes.retain(|volume| *volume != Volume::default());
        spec.volumes.shrink_to_fit();
        if !is_template && !spec.node_name.is_empty() {
            // These fields decided the pod's node, and do not bear on other pods.
            spec.tolerations = Vec::new();
            spec.node_selector = Labels::new();
            spec.topology_spread_constraints = Vec::new();
        }
        if spec.scheduler_name == "default-scheduler" {
            spec.scheduler_name = String::new();
        }
        // A template's labels are not complete until its controller makes a pod of it.
        if !is_template {
            self.merge_label_keys();
            self.forget_unmodelled();
        }
        self.status
            .conditions
            .retain(|condition| condition.r#type == "PodScheduled" && condition.status == "False");
        self.status.conditions.shrink_to_fit();
        if !self.is_finished() {
            self.status.phase = String::new();
        }
        self
    }

    /// The name of a field that leaves the pod's scheduling to something that Skerry does not
    /// model, if the pod has one.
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

    /// Clears the fields that Skerry does not model. They decide whether the pod is scheduled, but
    /// do not bear on the space that it takes from other pods.
    pub fn forget_unmodelled(&mut self) {
        self.spec.resource_claims = Vec::new();
        self.spec.scheduler_name = String::new();
        self.spec.scheduling_gates = Vec::new();
        self.metadata.annotations.remove(ASSUME_SCHEDULABLE);
    }

    /// The containers, and then the init containers.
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

    /// Whether the pod has any affinity or anti-affinity term about other pods.
    pub fn has_pod_affinity(&self) -> bool {
        self.spec
            .affinity
            .as_ref()
            .is_some_and(|affinity| affinity.pod_terms().next().is_some())
    }

    /// The containers that run for as long as the pod does: the ordinary ones and the sidecars.
    pub fn long_running_containers(&self) -> impl Iterator<Item = &Container> {
        let sidecars = self
            .spec
            .init_containers
            .iter()
            .filter(|container| container.is_sidecar());
        self.spec.containers.iter().chain(sidecars)
    }

    /// The ports that a trimmed pod takes on its node.
    pub fn host_ports(&self) -> impl Iterator<Item = &Port> {
        self.long_running_containers()
            .flat_map(|container| &container.ports)
    }
}

impl PodSpec {
    /// The containers, and then the init containers.
    pub fn containers_mut(&mut self) -> impl Iterator<Item = &mut Container> {
        Arc::make_mut(&mut self.containers)
            .iter_mut()
            .chain(Arc::make_mut(&mut self.init_containers))
    }

    /// Drops the ports that take no port on the node. With `hostNetwork`, every port takes one.
    fn keep_only_host_ports(&mut self) {
        let host_network = self.host_network;
        for container in self.containers_mut() {
            if host_network {
                for port in &mut container.ports {
                    port.host_port = port.container_port;
                }
            }
            container.ports.retain(|port| port.host_port != 0);
        }
    }
}

impl Container {
    pub fn is_sidecar(&self) -> bool {
        self.restart_policy == "Always"
    }
}

impl Port {
    /// Whether two pods with these ports cannot run on one node.
    pub fn clashes_with(&self, other: &Self) -> bool {
        self.host_port == other.host_port
            && (self.protocol == other.protocol || (self.is_tcp() && other.is_tcp()))
            && (self.host_ip == other.host_ip
                || self.binds_every_address()
                || other.binds_every_address())
    }

    fn is_tcp(&self) -> bool {
        self.protocol.is_empty() || self.protocol == "TCP"
    }

    fn binds_every_address(&self) -> bool {
        self.host_ip.is_empty() || self.host_ip == "0.0.0.0"
    }
}
