//! The predicates, and those that look at one node alone.

use skerry_model::{
    LabelSet,
    cluster::TaintEffect,
    inventory::{Node, Pod},
    profile::Predicate,
    quantity::Quantity,
};

use super::{
    FitContext, NodeInfo, NodeSnapshot, UNLIMITED, gate,
    requests::{self, COMMON},
    volumes::Attachable,
};

pub(super) type Slots<'a> = Box<dyn Fn(&NodeInfo) -> u64 + 'a>;

/// A label, where the zone and the region go by any of their names.
pub(super) fn label<'a>(labels: &'a LabelSet, key: &str) -> Option<&'a str> {
    const PREFIXES: [&str; 3] = [
        "topology.kubernetes.io/",
        "failure-domain.beta.kubernetes.io/",
        "",
    ];
    let alias = || {
        let name = PREFIXES
            .iter()
            .find_map(|prefix| key.strip_prefix(prefix))
            .filter(|name| ["zone", "region"].contains(name))?;
        PREFIXES[..2]
            .iter()
            .find_map(|prefix| labels.get(&format!("{prefix}{name}")))
    };
    labels.get(key).or_else(alias)
}

pub(super) fn is_schedulable(node: &Node) -> bool {
    let sound = [
        ("Ready", "True"),
        ("OutOfDisk", "False"),
        ("NetworkUnavailable", "False"),
    ];
    !node.spec.unschedulable
        && sound
            .into_iter()
            .all(|(name, good)| node.condition(name).is_none_or(|status| status == good))
}

pub(super) fn is_selected(pod: &Pod, node: &Node) -> bool {
    let required = pod
        .spec
        .affinity
        .as_ref()
        .and_then(|affinity| affinity.node_affinity.required.as_ref());
    pod.spec
        .node_selector
        .iter()
        .all(|(key, value)| node.metadata.labels.get(key) == Some(value.as_str()))
        && required.is_none_or(|selector| selector.matches(node))
}

pub(super) fn is_tolerated(pod: &Pod, node: &Node) -> bool {
    node.untolerated(&pod.spec.tolerations)
        .all(|effect| effect == TaintEffect::PreferNoSchedule)
}

impl FitContext<'_> {
    /// `None` if it can rule out no node for this pod.
    pub(super) fn predicate<'s>(
        &'s self,
        predicate: &'s Predicate,
        floor: &'s NodeSnapshot,
    ) -> Option<Slots<'s>> {
        fn passes<'s>(test: impl Fn(&Node) -> bool + 's) -> Slots<'s> {
            Box::new(move |host| gate(test(host.node())))
        }
        let (pod, spec) = (&*self.pod, &self.pod.spec);
        Some(match predicate {
            Predicate::HostPorts if pod.host_ports().next().is_none() => return None,
            Predicate::NodeSelector if spec.node_selector.is_empty() && spec.affinity.is_none() => {
                return None;
            }
            Predicate::HostName if spec.node_name.is_empty() => return None,
            Predicate::MemoryPressure if !requests::is_best_effort(pod) => return None,
            Predicate::Taints if !floor.nodes.iter().any(|host| host.traits.tainted) => {
                return None;
            }
            Predicate::DiskPressure
                if !floor.nodes.iter().any(|host| host.traits.short_of_disk) =>
            {
                return None;
            }
            Predicate::InterPodAffinity if !self.involves_pod_affinity(floor) => return None,
            Predicate::DiskConflict | Predicate::VolumeZone if spec.volumes.is_empty() => {
                return None;
            }
            Predicate::Resources => Box::new(|host| self.by_resources(host)),
            Predicate::HostPorts => Box::new(|host| {
                let mut taken = host.pods().flat_map(|(resident, _)| resident.host_ports());
                (!taken.any(|taken| pod.host_ports().any(|port| port.clashes_with(taken)))).into()
            }),
            Predicate::NodeSelector => passes(|node| is_selected(pod, node)),
            Predicate::HostName => passes(|node| spec.node_name == node.metadata.name),
            Predicate::Taints => {
                Box::new(|host| gate(!host.traits.tainted || is_tolerated(pod, host.node())))
            }
            Predicate::MemoryPressure => Box::new(|host| gate(!host.traits.short_of_memory)),
            Predicate::DiskPressure => Box::new(|host| gate(!host.traits.short_of_disk)),
            Predicate::DiskConflict => {
                Box::new(|host| gate(host.count(|resident| self.clashes_on_disk(resident)) == 0))
            }
            Predicate::VolumeZone => passes(|node| self.reaches_its_volumes(node)),
            Predicate::EbsVolumes => self.by_attachments(Attachable::EBS)?,
            Predicate::GcePdVolumes => self.by_attachments(Attachable::GCE_PD)?,
            Predicate::InterPodAffinity => self.by_other_pods(floor),
            Predicate::LabelsPresence { labels, presence } => passes(move |node| {
                labels
                    .iter()
                    .all(|key| self.label(node, key).is_some() == *presence)
            }),
            Predicate::ServiceAffinity { labels } => passes(move |node| {
                labels.iter().all(|key| {
                    self.workload_info
                        .anchor
                        .get(key)
                        .is_none_or(|value| self.label(node, key) == Some(value))
                })
            }),
        })
    }

    fn by_resources(&self, host: &NodeInfo) -> u64 {
        // One resource usually decides, and a product costs less than a quotient.
        let narrow = |most: u64, (spare, wanted): (Quantity, Quantity)| match wanted
            .0
            .saturating_mul(most as i64)
            < spare.0
        {
            true => most,
            false => most.min(requests::times(spare, Quantity(0), wanted)),
        };
        let spare =
            |i: usize| Quantity(host.allocatable[i].0.saturating_sub(host.load.common[i].0));
        let most = (0..COMMON.len())
            .map(|i| (spare(i), self.load.totals.common[i]))
            .fold(UNLIMITED, narrow);
        if self.load.others.is_empty() {
            return most;
        }
        self.load
            .others
            .iter()
            .map(|(name, wanted)| (host.spare(name), *wanted))
            .fold(most, narrow)
    }
}
