//! The rules that a profile can name. Those with fields are read from an entry's `argument`.

use serde::Deserialize;

macro_rules! rules {
    ($name:ident: $($plain:ident)*; $($argued:tt)*) => {
        #[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
        #[serde(rename_all = "camelCase", deny_unknown_fields)]
        pub enum $name {
            $($argued)*
            $(#[serde(skip)] $plain,)*
        }
    };
}

rules! {
    Predicate: Resources HostPorts NodeSelector HostName DiskConflict VolumeZone EbsVolumes GcePdVolumes Taints
        MemoryPressure DiskPressure InterPodAffinity;
    LabelsPresence { labels: Vec<String>, #[serde(default)] presence: bool },
    ServiceAffinity { labels: Vec<String> },
}

rules! {
    Priority: LeastRequested MostRequested Balanced Equal SelectorSpread ServiceSpreading NodeAffinity ImageLocality
        TaintToleration InterPodAffinity PreferAvoidPods;
    ServiceAntiAffinity { label: String },
    LabelPreference { label: String, #[serde(default)] presence: bool },
}

/// The names that take no argument, and what each stands for.
pub const PREDICATES: &[(&str, &[Predicate])] = {
    use Predicate::*;
    &[
        ("PodFitsResources", &[Resources]),
        ("PodFitsHostPorts", &[HostPorts]),
        ("PodFitsPorts", &[HostPorts]),
        ("MatchNodeSelector", &[NodeSelector]),
        ("HostName", &[HostName]),
        ("NoDiskConflict", &[DiskConflict]),
        ("NoVolumeZoneConflict", &[VolumeZone]),
        ("MaxEBSVolumeCount", &[EbsVolumes]),
        ("MaxGCEPDVolumeCount", &[GcePdVolumes]),
        ("PodToleratesNodeTaints", &[Taints]),
        ("CheckNodeMemoryPressure", &[MemoryPressure]),
        ("CheckNodeDiskPressure", &[DiskPressure]),
        ("MatchInterPodAffinity", &[InterPodAffinity]),
        (
            "GeneralPredicates",
            &[Resources, HostName, HostPorts, NodeSelector],
        ),
    ]
};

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
    /// Under its first name, so that two names for one check make one entry.
    pub(super) fn named(&self) -> (String, Self) {
        let name = PREDICATES
            .iter()
            .find(|(_, rules)| *rules == [self.clone()])
            .map_or("", |(name, _)| name);
        (name.into(), self.clone())
    }
}
