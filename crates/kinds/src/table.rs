//! One entry for each kind that Skerry treats specially.

use k8s_openapi::api::{apps::v1 as apps, autoscaling, batch::v1 as batch, core::v1 as core};
use k8s_openapi::api::{networking::v1 as networking, policy::v1 as policy, rbac::v1 as rbac};
use serde_json::Value;
use skerry_model::{ObjectKey, status::Health, workload::Nature};

use crate::{
    health,
    merge::Merge::{self, Addresses, ByCluster, Earliest, Joined, Latest, LatestOfAll, Sum, Worst},
    schema::{self, Schema},
};

pub struct Kind {
    group: &'static str,
    kind: &'static str,
    pub cluster_scoped: bool,
    /// Lower goes first, so that what a pod needs is there before it starts.
    pub order: u8,
    /// It holds data, or others depend on it, so it stays when the application goes.
    pub left_behind: bool,
    /// Applications may hold identical copies of it.
    pub shared: bool,
    /// It has no status, so watching its metadata is enough.
    pub inert: bool,
    /// It runs to completion, and is not made again when it disappears.
    pub runs_once: bool,
    pub nature: Option<Nature>,
    /// A JSON pointer to the pod template.
    pub template: Option<&'static str>,
    pub(crate) health: fn(&Value) -> Health,
    pub(crate) merge: &'static [Merge],
    /// The fields of `spec` that Skerry divides over clusters, or reads in order to. No override may touch them.
    pub(crate) divided: &'static [&'static str],
    /// The version that can be checked field by field, and its schema.
    pub(crate) schema: Option<(&'static str, Schema)>,
}

const OTHER: Kind = Kind {
    group: "",
    kind: "",
    cluster_scoped: false,
    order: 5,
    left_behind: false,
    shared: false,
    inert: false,
    runs_once: false,
    nature: None,
    template: None,
    health: health::by_conditions,
    merge: &[],
    divided: &[],
    schema: None,
};

const fn named(group: &'static str, kind: &'static str) -> Kind {
    Kind { group, kind, health: health::exists, ..OTHER }
}

const fn typed<K: k8s_openapi::Resource + schemars::JsonSchema>() -> Kind {
    Kind { schema: Some((K::VERSION, schema::of::<K>)), ..named(K::GROUP, K::KIND) }
}

const fn setting(kind: Kind) -> Kind {
    Kind { inert: true, order: 2, ..kind }
}

const fn global(kind: Kind) -> Kind {
    Kind { cluster_scoped: true, ..kind }
}

const fn foundation(kind: Kind) -> Kind {
    Kind { order: 0, left_behind: true, shared: true, ..global(kind) }
}

const fn runs_pods(kind: Kind, nature: Option<Nature>, health: fn(&Value) -> Health, merge: &'static [Merge]) -> Kind {
    Kind { order: 4, template: Some("/spec/template"), nature, health, merge, ..kind }
}

const ADMISSION: &str = "admissionregistration.k8s.io";
const SET_COUNTS: &[Merge] = &[Sum(&["replicas", "readyReplicas", "availableReplicas"])];

static KINDS: &[Kind] = &[
    runs_pods(
        typed::<apps::Deployment>(),
        Some(Nature::Stateless),
        health::deployment,
        &[Sum(&["replicas", "updatedReplicas", "readyReplicas", "availableReplicas", "unavailableReplicas"])],
    ),
    runs_pods(typed::<apps::ReplicaSet>(), Some(Nature::Stateless), health::replica_set, SET_COUNTS),
    runs_pods(typed::<core::ReplicationController>(), Some(Nature::Stateless), health::replica_set, SET_COUNTS),
    runs_pods(
        typed::<apps::StatefulSet>(),
        Some(Nature::Stateful),
        health::stateful_set,
        &[Sum(&["replicas", "readyReplicas", "currentReplicas", "updatedReplicas", "availableReplicas"])],
    ),
    runs_pods(
        typed::<apps::DaemonSet>(),
        None,
        health::daemon_set,
        &[Sum(&[
            "currentNumberScheduled",
            "desiredNumberScheduled",
            "numberAvailable",
            "numberMisscheduled",
            "numberReady",
            "numberUnavailable",
            "updatedNumberScheduled",
        ])],
    ),
    Kind {
        runs_once: true,
        divided: &["parallelism", "completions", "completionMode"],
        ..runs_pods(
            typed::<batch::Job>(),
            Some(Nature::Batch),
            health::job,
            &[Sum(&["active", "succeeded", "failed"]), Earliest("startTime"), LatestOfAll("completionTime")],
        )
    },
    Kind {
        template: Some("/spec/jobTemplate/spec/template"),
        ..runs_pods(
            typed::<batch::CronJob>(),
            Some(Nature::Batch),
            health::exists,
            &[Joined("active"), Latest("lastScheduleTime"), Latest("lastSuccessfulTime")],
        )
    },
    Kind {
        template: Some(""),
        runs_once: true,
        ..runs_pods(typed::<core::Pod>(), Some(Nature::Single), health::pod, &[])
    },
    Kind { order: 3, health: health::service, merge: &[Addresses], ..typed::<core::Service>() },
    Kind { health: health::ingress, merge: &[Addresses], ..typed::<networking::Ingress>() },
    Kind {
        order: 2,
        left_behind: true,
        health: health::claim,
        merge: &[Worst("phase", &["Bound", "Pending", "Lost"])],
        ..typed::<core::PersistentVolumeClaim>()
    },
    Kind { order: 2, left_behind: true, ..global(named("", "PersistentVolume")) },
    foundation(typed::<core::Namespace>()),
    Kind { health: health::definition, ..foundation(named("apiextensions.k8s.io", "CustomResourceDefinition")) },
    Kind {
        merge: &[Sum(&["currentReplicas", "desiredReplicas"])],
        divided: &["minReplicas", "maxReplicas", "scaleTargetRef"],
        ..typed::<autoscaling::v2::HorizontalPodAutoscaler>()
    },
    Kind {
        order: 3,
        health: health::budget,
        merge: &[
            Sum(&["currentHealthy", "desiredHealthy", "expectedPods", "disruptionsAllowed"]),
            ByCluster("disruptedPods"),
        ],
        divided: &["minAvailable", "maxUnavailable", "selector"],
        ..typed::<policy::PodDisruptionBudget>()
    },
    setting(typed::<core::ConfigMap>()),
    setting(typed::<core::Secret>()),
    setting(typed::<core::ServiceAccount>()),
    setting(typed::<core::LimitRange>()),
    setting(typed::<core::ResourceQuota>()),
    setting(typed::<networking::NetworkPolicy>()),
    setting(typed::<rbac::Role>()),
    setting(typed::<rbac::RoleBinding>()),
    global(setting(typed::<rbac::ClusterRole>())),
    global(setting(typed::<rbac::ClusterRoleBinding>())),
    global(setting(named("scheduling.k8s.io", "PriorityClass"))),
    global(setting(named("node.k8s.io", "RuntimeClass"))),
    global(setting(named("storage.k8s.io", "StorageClass"))),
    global(setting(named("storage.k8s.io", "CSIDriver"))),
    global(setting(named("networking.k8s.io", "IngressClass"))),
    global(named("apiregistration.k8s.io", "APIService")),
    global(named(ADMISSION, "MutatingWebhookConfiguration")),
    global(named(ADMISSION, "ValidatingWebhookConfiguration")),
    global(named(ADMISSION, "ValidatingAdmissionPolicy")),
    global(named(ADMISSION, "ValidatingAdmissionPolicyBinding")),
];

/// The entry for a kind. One that is not listed is namespaced, and healthy by its conditions.
pub fn lookup(group: &str, kind: &str) -> &'static Kind {
    KINDS.iter().find(|entry| entry.kind == kind && entry.group == group).unwrap_or(&OTHER)
}

pub fn of(key: &ObjectKey) -> &'static Kind {
    lookup(key.group(), key.kind())
}

/// The listed kinds of a group.
pub(crate) fn in_group(group: &str) -> impl Iterator<Item = &'static str> {
    KINDS.iter().filter(move |entry| entry.group == group).map(|entry| entry.kind)
}

impl Kind {
    pub fn has_count(&self) -> bool {
        self.nature.is_some_and(Nature::has_count)
    }

    /// The table does not list it, so a CRD or a `KindRule` may say more.
    pub fn is_custom(&self) -> bool {
        self.kind.is_empty()
    }
}
