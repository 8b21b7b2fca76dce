//! One entry for each built-in kind.

use k8s_openapi::api::{apps::v1 as apps, autoscaling, batch::v1 as batch, core::v1 as core};
use k8s_openapi::api::{networking::v1 as networking, policy::v1 as policy, rbac::v1 as rbac};
use serde_json::Value;
use skerry_model::{ObjectKey, status::Health, workload::WorkloadClass};

use crate::{
    health::{Check, cluster, network, storage, workloads},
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
    pub has_no_status: bool,
    /// It runs to completion, and is not made again when it disappears.
    pub runs_once: bool,
    pub class: Option<WorkloadClass>,
    /// A JSON pointer to the pod template.
    pub template: Option<&'static str>,
    pub(crate) health: Check,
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
    has_no_status: false,
    runs_once: false,
    class: None,
    template: None,
    health: Check::Custom,
    merge: &[],
    divided: &[],
    schema: None,
};

const fn named(group: &'static str, kind: &'static str) -> Kind {
    Kind {
        group,
        kind,
        health: Check::NoStatus,
        ..OTHER
    }
}

const fn typed<K: k8s_openapi::Resource + schemars::JsonSchema>() -> Kind {
    Kind {
        schema: Some((K::VERSION, schema::of::<K>)),
        ..named(K::GROUP, K::KIND)
    }
}

const fn setting(kind: Kind) -> Kind {
    Kind {
        has_no_status: true,
        order: 2,
        ..kind
    }
}

const fn inert(group: &'static str, kind: &'static str) -> Kind {
    Kind {
        has_no_status: true,
        ..named(group, kind)
    }
}

const fn checked(kind: Kind, health: fn(&Value) -> Health) -> Kind {
    Kind {
        health: Check::Status(health),
        ..kind
    }
}

/// A request that the API server answers and does not store. Its status is the answer.
const fn review(group: &'static str, kind: &'static str) -> Kind {
    Kind {
        health: Check::StatusWithoutHealth,
        ..named(group, kind)
    }
}

const fn global(kind: Kind) -> Kind {
    Kind {
        cluster_scoped: true,
        ..kind
    }
}

const fn foundation(kind: Kind) -> Kind {
    Kind {
        order: 0,
        left_behind: true,
        shared: true,
        ..global(kind)
    }
}

const fn runs_pods(
    kind: Kind,
    nature: Option<WorkloadClass>,
    health: Check,
    merge: &'static [Merge],
) -> Kind {
    Kind {
        order: 4,
        template: Some("/spec/template"),
        class: nature,
        health,
        merge,
        ..kind
    }
}

const ADMISSION: &str = "admissionregistration.k8s.io";
const FLOW_CONTROL: &str = "flowcontrol.apiserver.k8s.io";
const SET_COUNTS: &[Merge] = &[Sum(&["replicas", "readyReplicas", "availableReplicas"])];

static KINDS: &[Kind] = &[
    runs_pods(
        typed::<apps::Deployment>(),
        Some(WorkloadClass::Stateless),
        Check::Status(workloads::deployment),
        &[Sum(&[
            "replicas",
            "updatedReplicas",
            "readyReplicas",
            "availableReplicas",
            "unavailableReplicas",
        ])],
    ),
    runs_pods(
        typed::<apps::ReplicaSet>(),
        Some(WorkloadClass::Stateless),
        Check::Status(workloads::replica_set),
        SET_COUNTS,
    ),
    runs_pods(
        typed::<core::ReplicationController>(),
        Some(WorkloadClass::Stateless),
        Check::Status(workloads::replica_set),
        SET_COUNTS,
    ),
    runs_pods(
        typed::<apps::StatefulSet>(),
        Some(WorkloadClass::Stateful),
        Check::Status(workloads::stateful_set),
        &[Sum(&[
            "replicas",
            "readyReplicas",
            "currentReplicas",
            "updatedReplicas",
            "availableReplicas",
        ])],
    ),
    runs_pods(
        typed::<apps::DaemonSet>(),
        None,
        Check::Status(workloads::daemon_set),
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
            Some(WorkloadClass::Batch),
            Check::Status(workloads::job),
            &[
                Sum(&["active", "succeeded", "failed"]),
                Earliest("startTime"),
                LatestOfAll("completionTime"),
            ],
        )
    },
    Kind {
        template: Some("/spec/jobTemplate/spec/template"),
        ..runs_pods(
            typed::<batch::CronJob>(),
            Some(WorkloadClass::Batch),
            // Its status only lists runs, and the first may be months away.
            Check::StatusWithoutHealth,
            &[
                Joined("active"),
                Latest("lastScheduleTime"),
                Latest("lastSuccessfulTime"),
            ],
        )
    },
    Kind {
        template: Some(""),
        runs_once: true,
        ..runs_pods(
            typed::<core::Pod>(),
            Some(WorkloadClass::Single),
            Check::Status(workloads::pod),
            &[],
        )
    },
    Kind {
        order: 3,
        health: Check::Status(network::service),
        merge: &[Addresses],
        ..typed::<core::Service>()
    },
    Kind {
        health: Check::Status(network::ingress),
        merge: &[Addresses],
        ..typed::<networking::Ingress>()
    },
    Kind {
        order: 2,
        left_behind: true,
        health: Check::Status(storage::claim),
        merge: &[Worst("phase", &["Bound", "Pending", "Lost"])],
        ..typed::<core::PersistentVolumeClaim>()
    },
    Kind {
        order: 2,
        left_behind: true,
        ..global(checked(named("", "PersistentVolume"), storage::volume))
    },
    foundation(checked(typed::<core::Namespace>(), cluster::namespace)),
    foundation(checked(
        named("apiextensions.k8s.io", "CustomResourceDefinition"),
        cluster::definition,
    )),
    Kind {
        health: Check::Status(workloads::autoscaler),
        merge: &[Sum(&["currentReplicas", "desiredReplicas"])],
        divided: &["minReplicas", "maxReplicas", "scaleTargetRef"],
        ..typed::<autoscaling::v2::HorizontalPodAutoscaler>()
    },
    Kind {
        order: 3,
        health: Check::Status(workloads::budget),
        merge: &[
            Sum(&[
                "currentHealthy",
                "desiredHealthy",
                "expectedPods",
                "disruptionsAllowed",
            ]),
            ByCluster("disruptedPods"),
        ],
        divided: &["minAvailable", "maxUnavailable", "selector"],
        ..typed::<policy::PodDisruptionBudget>()
    },
    setting(typed::<core::ConfigMap>()),
    setting(typed::<core::Secret>()),
    setting(typed::<core::ServiceAccount>()),
    setting(typed::<core::LimitRange>()),
    Kind {
        order: 2,
        ..checked(typed::<core::ResourceQuota>(), cluster::quota)
    },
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
    global(checked(
        named("apiregistration.k8s.io", "APIService"),
        cluster::api_service,
    )),
    global(named(ADMISSION, "MutatingWebhookConfiguration")),
    global(named(ADMISSION, "ValidatingWebhookConfiguration")),
    global(checked(
        named(ADMISSION, "ValidatingAdmissionPolicy"),
        cluster::admission_policy,
    )),
    global(named(ADMISSION, "ValidatingAdmissionPolicyBinding")),
    global(inert(ADMISSION, "MutatingAdmissionPolicy")),
    global(inert(ADMISSION, "MutatingAdmissionPolicyBinding")),
    inert("", "Binding"),
    global(inert("", "ComponentStatus")),
    inert("", "Endpoints"),
    inert("", "Event"),
    global(checked(named("", "Node"), cluster::node)),
    inert("", "PodTemplate"),
    inert("apps", "ControllerRevision"),
    global(review("authentication.k8s.io", "SelfSubjectReview")),
    global(review("authentication.k8s.io", "TokenReview")),
    review("authorization.k8s.io", "LocalSubjectAccessReview"),
    global(review("authorization.k8s.io", "SelfSubjectAccessReview")),
    global(review("authorization.k8s.io", "SelfSubjectRulesReview")),
    global(review("authorization.k8s.io", "SubjectAccessReview")),
    global(checked(
        named("certificates.k8s.io", "CertificateSigningRequest"),
        cluster::signing_request,
    )),
    global(inert("certificates.k8s.io", "ClusterTrustBundle")),
    checked(
        named("certificates.k8s.io", "PodCertificateRequest"),
        cluster::pod_certificate_request,
    ),
    inert("coordination.k8s.io", "Lease"),
    inert("coordination.k8s.io", "LeaseCandidate"),
    inert("discovery.k8s.io", "EndpointSlice"),
    inert("events.k8s.io", "Event"),
    global(checked(
        named(FLOW_CONTROL, "FlowSchema"),
        cluster::flow_schema,
    )),
    // No controller writes its status.
    Kind {
        health: Check::StatusWithoutHealth,
        ..global(named(FLOW_CONTROL, "PriorityLevelConfiguration"))
    },
    global(checked(
        named("internal.apiserver.k8s.io", "StorageVersion"),
        cluster::storage_version,
    )),
    global(inert("networking.k8s.io", "IPAddress")),
    global(checked(
        named("networking.k8s.io", "ServiceCIDR"),
        network::service_cidr,
    )),
    global(inert("resource.k8s.io", "DeviceClass")),
    global(inert("resource.k8s.io", "DeviceTaintRule")),
    checked(
        named("resource.k8s.io", "ResourceClaim"),
        storage::resource_claim,
    ),
    inert("resource.k8s.io", "ResourceClaimTemplate"),
    global(inert("resource.k8s.io", "ResourceSlice")),
    global(inert("storage.k8s.io", "CSINode")),
    inert("storage.k8s.io", "CSIStorageCapacity"),
    global(checked(
        named("storage.k8s.io", "VolumeAttachment"),
        storage::attachment,
    )),
    global(inert("storage.k8s.io", "VolumeAttributesClass")),
    global(checked(
        named("storagemigration.k8s.io", "StorageVersionMigration"),
        cluster::storage_migration,
    )),
];

/// The entry for a kind. One that is not listed is custom, and taken to be namespaced.
pub fn lookup(group: &str, kind: &str) -> &'static Kind {
    KINDS
        .iter()
        .find(|entry| entry.kind == kind && entry.group == group)
        .unwrap_or(&OTHER)
}

pub fn of(key: &ObjectKey) -> &'static Kind {
    lookup(key.group(), key.kind())
}

/// The listed kinds of a group.
pub(crate) fn in_group(group: &str) -> impl Iterator<Item = &'static str> {
    KINDS
        .iter()
        .filter(move |entry| entry.group == group)
        .map(|entry| entry.kind)
}

impl Kind {
    pub fn has_count(&self) -> bool {
        self.class.is_some_and(WorkloadClass::has_count)
    }

    /// The table does not list it, so a CRD or a `KindRule` may say more.
    pub fn is_custom(&self) -> bool {
        self.kind.is_empty()
    }
}

#[cfg(test)]
mod tests;
