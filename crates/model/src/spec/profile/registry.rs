//! The predicates and priorities that a scheduler profile can use, under kube-scheduler's names.
//!
//! A variant that has fields is read from the `argument` of a profile's entry. Serde skips the
//! others, which an entry can only name, through [`PREDICATES`] and [`PRIORITIES`].

use serde::Deserialize;

/// A check that a node must pass to take a pod, like a filter plugin in today's kube-scheduler.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub enum Predicate {
    /// The node has all of these labels if `presence` is true, and none of them if it is false.
    LabelsPresence {
        labels: Vec<String>,
        #[serde(default)]
        presence: bool,
    },
    /// The node has the same values for these labels as the nodes of the Service's other pods.
    ServiceAffinity { labels: Vec<String> },
    /// The node has enough unrequested resources.
    #[serde(skip)]
    Resources,
    /// The pod's host ports are free on the node.
    #[serde(skip)]
    HostPorts,
    /// The node matches the pod's node selector and its required node affinity.
    #[serde(skip)]
    NodeSelector,
    /// The node is the one in the pod's `nodeName`, if it has one.
    #[serde(skip)]
    HostName,
    /// No other pod on the node uses one of the pod's disks in a way that conflicts.
    #[serde(skip)]
    DiskConflict,
    /// The node is in the zone of the pod's volumes.
    #[serde(skip)]
    VolumeZone,
    /// The node can attach the pod's AWS EBS volumes.
    #[serde(skip)]
    EbsVolumes,
    /// The node can attach the pod's GCE persistent disks.
    #[serde(skip)]
    GcePdVolumes,
    /// The pod tolerates the node's taints.
    #[serde(skip)]
    Taints,
    /// The node's `MemoryPressure` condition does not keep the pod away.
    #[serde(skip)]
    MemoryPressure,
    /// The node does not have the `DiskPressure` condition.
    #[serde(skip)]
    DiskPressure,
    /// The required pod affinity and anti-affinity of the pod, and of other pods, allow the node.
    #[serde(skip)]
    InterPodAffinity,
}

/// A way to score the nodes that can take a pod, like a score plugin in today's kube-scheduler.
/// Each variant says which nodes it favours.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub enum Priority {
    /// Those whose value for this label has the fewest of the Service's pods.
    ServiceAntiAffinity { label: String },
    /// Those that have this label if `presence` is true, and those that lack it if it is false.
    LabelPreference {
        label: String,
        #[serde(default)]
        presence: bool,
    },
    /// Those with the least CPU and memory requested.
    #[serde(skip)]
    LeastRequested,
    /// Those with the most CPU and memory requested.
    #[serde(skip)]
    MostRequested,
    /// Those whose CPU and memory would be used in equal proportion.
    #[serde(skip)]
    Balanced,
    /// None: every node gets the same score.
    #[serde(skip)]
    Equal,
    /// Those with the fewest pods of the same Service or controller.
    #[serde(skip)]
    SelectorSpread,
    /// Those with the fewest pods of the same Service.
    #[serde(skip)]
    ServiceSpreading,
    /// Those that match the pod's preferred node affinity.
    #[serde(skip)]
    NodeAffinity,
    /// Those that already have the pod's images.
    #[serde(skip)]
    ImageLocality,
    /// Those with the fewest `PreferNoSchedule` taints that the pod does not tolerate.
    #[serde(skip)]
    TaintToleration,
    /// Those that match the preferred pod affinity and anti-affinity.
    #[serde(skip)]
    InterPodAffinity,
    /// Those whose `preferAvoidPods` annotation does not name the pod's controller.
    #[serde(skip)]
    PreferAvoidPods,
}

/// The names of the predicates that take no argument, and the checks that each stands for.
pub const PREDICATES: &[(&str, &[Predicate])] = &[
    ("PodFitsResources", &[Predicate::Resources]),
    ("PodFitsHostPorts", &[Predicate::HostPorts]),
    ("PodFitsPorts", &[Predicate::HostPorts]),
    ("MatchNodeSelector", &[Predicate::NodeSelector]),
    ("HostName", &[Predicate::HostName]),
    ("NoDiskConflict", &[Predicate::DiskConflict]),
    ("NoVolumeZoneConflict", &[Predicate::VolumeZone]),
    ("MaxEBSVolumeCount", &[Predicate::EbsVolumes]),
    ("MaxGCEPDVolumeCount", &[Predicate::GcePdVolumes]),
    ("PodToleratesNodeTaints", &[Predicate::Taints]),
    ("CheckNodeMemoryPressure", &[Predicate::MemoryPressure]),
    ("CheckNodeDiskPressure", &[Predicate::DiskPressure]),
    ("MatchInterPodAffinity", &[Predicate::InterPodAffinity]),
    (
        "GeneralPredicates",
        &[
            Predicate::Resources,
            Predicate::HostName,
            Predicate::HostPorts,
            Predicate::NodeSelector,
        ],
    ),
];

/// The names of the priorities that take no argument.
pub const PRIORITIES: &[(&str, Priority)] = &[
    ("LeastRequestedPriority", Priority::LeastRequested),
    ("MostRequestedPriority", Priority::MostRequested),
    ("BalancedResourceAllocation", Priority::Balanced),
    ("EqualPriority", Priority::Equal),
    ("SelectorSpreadPriority", Priority::SelectorSpread),
    ("ServiceSpreadingPriority", Priority::ServiceSpreading),
    ("NodeAffinityPriority", Priority::NodeAffinity),
    ("ImageLocalityPriority", Priority::ImageLocality),
    ("TaintTolerationPriority", Priority::TaintToleration),
    ("InterPodAffinityPriority", Priority::InterPodAffinity),
    ("NodePreferAvoidPodsPriority", Priority::PreferAvoidPods),
];

impl Predicate {
    /// The predicate with the first name that stands for it alone, so that a profile which uses two
    /// names for one check gets one entry.
    pub(super) fn with_canonical_name(&self) -> (String, Self) {
        let name = PREDICATES
            .iter()
            .find(|(_, predicates)| *predicates == std::slice::from_ref(self))
            .map_or("", |(name, _)| name);
        (name.into(), self.clone())
    }
}
