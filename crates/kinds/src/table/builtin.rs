//! The rows of the table of kinds, one for each kind that is built into Kubernetes.
//!
//! A row is built from the small functions at the end of this file, each of which sets a few fields
//! of a [`Kind`].
//!
//! A row's `order` is the kind's rank among an application's stored manifests, and `left_behind`
//! keeps an object when its application is deleted. `divided` names the fields of `spec` that
//! Skerry divides over clusters, or reads in order to divide.

use k8s_openapi::api::{
    apps::v1 as apps, autoscaling, batch::v1 as batch, core::v1 as core,
    networking::v1 as networking, policy::v1 as policy, rbac::v1 as rbac,
};
use serde_json::Value;
use skerry_model::{observed::status::Health, plan::workload::WorkloadClass};

use super::{
    CUSTOM, HealthCheck, Kind,
    MergeRule::{self, Addresses, ByCluster, Earliest, Joined, Latest, LatestOfAll, Sum, Worst},
    schema::Schema,
};
use crate::health::builtin::{cluster, network, storage, workloads};

const ADMISSION: &str = "admissionregistration.k8s.io";
const FLOW_CONTROL: &str = "flowcontrol.apiserver.k8s.io";
const REPLICA_SET_COUNTS: &[MergeRule] =
    &[Sum(&["replicas", "readyReplicas", "availableReplicas"])];

/// Every kind that Kubernetes serves.
pub(super) static KINDS: &[Kind] = &[
    runs_pods(
        with_schema::<apps::Deployment>(),
        Some(WorkloadClass::Stateless),
        HealthCheck::Status(workloads::deployment),
        &[Sum(&[
            "replicas",
            "updatedReplicas",
            "readyReplicas",
            "availableReplicas",
            "unavailableReplicas",
        ])],
    ),
    runs_pods(
        with_schema::<apps::ReplicaSet>(),
        Some(WorkloadClass::Stateless),
        HealthCheck::Status(workloads::replica_set),
        REPLICA_SET_COUNTS,
    ),
    runs_pods(
        with_schema::<core::ReplicationController>(),
        Some(WorkloadClass::Stateless),
        HealthCheck::Status(workloads::replica_set),
        REPLICA_SET_COUNTS,
    ),
    runs_pods(
        with_schema::<apps::StatefulSet>(),
        Some(WorkloadClass::Stateful),
        HealthCheck::Status(workloads::stateful_set),
        &[Sum(&[
            "replicas",
            "readyReplicas",
            "currentReplicas",
            "updatedReplicas",
            "availableReplicas",
        ])],
    ),
    runs_pods(
        with_schema::<apps::DaemonSet>(),
        None,
        HealthCheck::Status(workloads::daemon_set),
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
            with_schema::<batch::Job>(),
            Some(WorkloadClass::Batch),
            HealthCheck::Status(workloads::job),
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
            with_schema::<batch::CronJob>(),
            Some(WorkloadClass::Batch),
            // A CronJob's status only lists its runs, and the first may be months away.
            HealthCheck::StatusWithoutHealth,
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
            with_schema::<core::Pod>(),
            Some(WorkloadClass::Single),
            HealthCheck::Status(workloads::pod),
            &[],
        )
    },
    Kind {
        order: 3,
        health: HealthCheck::Status(network::service),
        merge: &[Addresses],
        ..with_schema::<core::Service>()
    },
    Kind {
        health: HealthCheck::Status(network::ingress),
        merge: &[Addresses],
        ..with_schema::<networking::Ingress>()
    },
    Kind {
        order: 2,
        left_behind: true,
        health: HealthCheck::Status(storage::volume_claim),
        merge: &[Worst("phase", &["Bound", "Pending", "Lost"])],
        ..with_schema::<core::PersistentVolumeClaim>()
    },
    Kind {
        order: 2,
        left_behind: true,
        ..cluster_scoped(with_health_check(
            without_schema("", "PersistentVolume"),
            storage::volume,
        ))
    },
    shared_prerequisite(with_health_check(
        with_schema::<core::Namespace>(),
        cluster::namespace,
    )),
    shared_prerequisite(with_health_check(
        without_schema("apiextensions.k8s.io", "CustomResourceDefinition"),
        cluster::custom_resource_definition,
    )),
    Kind {
        health: HealthCheck::Status(workloads::autoscaler),
        merge: &[Sum(&["currentReplicas", "desiredReplicas"])],
        divided: &["minReplicas", "maxReplicas", "scaleTargetRef"],
        ..with_schema::<autoscaling::v2::HorizontalPodAutoscaler>()
    },
    Kind {
        order: 3,
        health: HealthCheck::Status(workloads::disruption_budget),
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
        ..with_schema::<policy::PodDisruptionBudget>()
    },
    configuration(with_schema::<core::ConfigMap>()),
    configuration(with_schema::<core::Secret>()),
    configuration(with_schema::<core::ServiceAccount>()),
    configuration(with_schema::<core::LimitRange>()),
    Kind {
        order: 2,
        ..with_health_check(with_schema::<core::ResourceQuota>(), cluster::quota)
    },
    configuration(with_schema::<networking::NetworkPolicy>()),
    configuration(with_schema::<rbac::Role>()),
    configuration(with_schema::<rbac::RoleBinding>()),
    cluster_scoped(configuration(with_schema::<rbac::ClusterRole>())),
    cluster_scoped(configuration(with_schema::<rbac::ClusterRoleBinding>())),
    cluster_scoped(configuration(without_schema(
        "scheduling.k8s.io",
        "PriorityClass",
    ))),
    cluster_scoped(configuration(without_schema("node.k8s.io", "RuntimeClass"))),
    cluster_scoped(configuration(without_schema(
        "storage.k8s.io",
        "StorageClass",
    ))),
    cluster_scoped(configuration(without_schema("storage.k8s.io", "CSIDriver"))),
    cluster_scoped(configuration(without_schema(
        "networking.k8s.io",
        "IngressClass",
    ))),
    cluster_scoped(with_health_check(
        without_schema("apiregistration.k8s.io", "APIService"),
        cluster::api_service,
    )),
    cluster_scoped(without_schema(ADMISSION, "MutatingWebhookConfiguration")),
    cluster_scoped(without_schema(ADMISSION, "ValidatingWebhookConfiguration")),
    cluster_scoped(with_health_check(
        without_schema(ADMISSION, "ValidatingAdmissionPolicy"),
        cluster::admission_policy,
    )),
    cluster_scoped(without_schema(
        ADMISSION,
        "ValidatingAdmissionPolicyBinding",
    )),
    cluster_scoped(metadata_only(ADMISSION, "MutatingAdmissionPolicy")),
    cluster_scoped(metadata_only(ADMISSION, "MutatingAdmissionPolicyBinding")),
    metadata_only("", "Binding"),
    cluster_scoped(metadata_only("", "ComponentStatus")),
    metadata_only("", "Endpoints"),
    metadata_only("", "Event"),
    cluster_scoped(with_health_check(without_schema("", "Node"), cluster::node)),
    metadata_only("", "PodTemplate"),
    metadata_only("apps", "ControllerRevision"),
    cluster_scoped(review("authentication.k8s.io", "SelfSubjectReview")),
    cluster_scoped(review("authentication.k8s.io", "TokenReview")),
    review("authorization.k8s.io", "LocalSubjectAccessReview"),
    cluster_scoped(review("authorization.k8s.io", "SelfSubjectAccessReview")),
    cluster_scoped(review("authorization.k8s.io", "SelfSubjectRulesReview")),
    cluster_scoped(review("authorization.k8s.io", "SubjectAccessReview")),
    cluster_scoped(with_health_check(
        without_schema("certificates.k8s.io", "CertificateSigningRequest"),
        cluster::signing_request,
    )),
    cluster_scoped(metadata_only("certificates.k8s.io", "ClusterTrustBundle")),
    with_health_check(
        without_schema("certificates.k8s.io", "PodCertificateRequest"),
        cluster::pod_certificate_request,
    ),
    metadata_only("coordination.k8s.io", "Lease"),
    metadata_only("coordination.k8s.io", "LeaseCandidate"),
    metadata_only("discovery.k8s.io", "EndpointSlice"),
    metadata_only("events.k8s.io", "Event"),
    cluster_scoped(with_health_check(
        without_schema(FLOW_CONTROL, "FlowSchema"),
        cluster::flow_schema,
    )),
    // No controller writes the status of a PriorityLevelConfiguration.
    Kind {
        health: HealthCheck::StatusWithoutHealth,
        ..cluster_scoped(without_schema(FLOW_CONTROL, "PriorityLevelConfiguration"))
    },
    cluster_scoped(with_health_check(
        without_schema("internal.apiserver.k8s.io", "StorageVersion"),
        cluster::storage_version,
    )),
    cluster_scoped(metadata_only("networking.k8s.io", "IPAddress")),
    cluster_scoped(with_health_check(
        without_schema("networking.k8s.io", "ServiceCIDR"),
        network::service_cidr,
    )),
    cluster_scoped(metadata_only("resource.k8s.io", "DeviceClass")),
    cluster_scoped(metadata_only("resource.k8s.io", "DeviceTaintRule")),
    with_health_check(
        without_schema("resource.k8s.io", "ResourceClaim"),
        storage::resource_claim,
    ),
    metadata_only("resource.k8s.io", "ResourceClaimTemplate"),
    cluster_scoped(metadata_only("resource.k8s.io", "ResourceSlice")),
    cluster_scoped(metadata_only("storage.k8s.io", "CSINode")),
    metadata_only("storage.k8s.io", "CSIStorageCapacity"),
    cluster_scoped(with_health_check(
        without_schema("storage.k8s.io", "VolumeAttachment"),
        storage::attachment,
    )),
    cluster_scoped(metadata_only("storage.k8s.io", "VolumeAttributesClass")),
    cluster_scoped(with_health_check(
        without_schema("storagemigration.k8s.io", "StorageVersionMigration"),
        cluster::storage_migration,
    )),
];

/// A namespaced kind whose manifests are not checked field by field.
const fn without_schema(group: &'static str, kind: &'static str) -> Kind {
    Kind {
        group,
        kind,
        health: HealthCheck::NoStatus,
        ..CUSTOM
    }
}

/// A namespaced kind whose manifests are checked against the schema of `K`.
const fn with_schema<K: k8s_openapi::Resource + schemars::JsonSchema>() -> Kind {
    Kind {
        schema: Some(Schema::of::<K>()),
        ..without_schema(K::GROUP, K::KIND)
    }
}

/// A kind that has no status and that pods depend on, so it comes before the workloads.
const fn configuration(kind: Kind) -> Kind {
    Kind {
        has_no_status: true,
        order: 2,
        ..kind
    }
}

/// A kind that has no status, so only its metadata is watched.
const fn metadata_only(group: &'static str, kind: &'static str) -> Kind {
    Kind {
        has_no_status: true,
        ..without_schema(group, kind)
    }
}

const fn with_health_check(kind: Kind, health: fn(&Value) -> Health) -> Kind {
    Kind {
        health: HealthCheck::Status(health),
        ..kind
    }
}

/// A request that the API server answers and does not store. Its status is the answer.
const fn review(group: &'static str, kind: &'static str) -> Kind {
    Kind {
        health: HealthCheck::StatusWithoutHealth,
        ..without_schema(group, kind)
    }
}

const fn cluster_scoped(kind: Kind) -> Kind {
    Kind {
        cluster_scoped: true,
        ..kind
    }
}

/// A cluster-scoped kind that other objects cannot exist without. It comes first, applications may
/// share it, and it stays when they are deleted.
const fn shared_prerequisite(kind: Kind) -> Kind {
    Kind {
        order: 0,
        left_behind: true,
        shared: true,
        ..cluster_scoped(kind)
    }
}

/// A kind that has a pod template at `spec.template`. `class` says how freely the planner may
/// divide and move it, and `merge` says how its statuses in several clusters become one.
const fn runs_pods(
    kind: Kind,
    class: Option<WorkloadClass>,
    health: HealthCheck,
    merge: &'static [MergeRule],
) -> Kind {
    Kind {
        order: 4,
        template: Some("/spec/template"),
        class,
        health,
        merge,
        ..kind
    }
}
