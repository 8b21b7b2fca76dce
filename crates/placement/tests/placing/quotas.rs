//! Tests which pods and claims a ResourceQuota counts, and so how much room it leaves.

use serde_json::Value;

use crate::scenario::*;

fn quota(spec: &str) -> Value {
    yaml(&format!(
        "{{apiVersion: v1, kind: ResourceQuota, metadata: {{name: team}}, spec: {spec}}}"
    ))
}

/// Returns a fleet of one cluster, which has `objects` and a node of 64 CPUs.
fn one_cluster(objects: impl IntoIterator<Item = Value>) -> [Value; 1] {
    [cluster("a", objects.into_iter().chain([node("n", 64)]))]
}

/// Returns how many replicas of the first workload fit in a cluster that contains `objects`.
fn room(manifests: &[Value], objects: impl IntoIterator<Item = Value>) -> u32 {
    Scenario::new(manifests, &one_cluster(objects))
        .verdict("a")
        .workloads[0]
        .room
        .unwrap()
}

/// Returns a StatefulSet in which each replica claims 10Gi.
fn stateful_set(name: &str, replicas: u32) -> Value {
    let claims = "[{metadata: {name: data}, spec: {resources: {requests: {storage: 10Gi}}}}]";
    deployment(name, replicas, 1)
        .with("kind", "StatefulSet")
        .with("spec.volumeClaimTemplates", claims)
}

fn claim(name: &str, size: &str) -> Value {
    yaml("{apiVersion: v1, kind: PersistentVolumeClaim}")
        .with("metadata.name", name)
        .with("spec.resources.requests.storage", size)
}

#[test]
fn a_storage_quota_counts_claim_templates_by_size_number_and_class() {
    let class = yaml("{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: fast}}")
        .with(
            "metadata.annotations",
            "{storageclass.kubernetes.io/is-default-class: 'true'}",
        );
    let cases = [
        ("requests.storage: 35Gi", 3),
        ("persistentvolumeclaims: 2", 2),
        ("count/persistentvolumeclaims: 4", 4),
        ("fast.storageclass.storage.k8s.io/requests.storage: 50Gi", 5),
        (
            "fast.storageclass.storage.k8s.io/persistentvolumeclaims: 1",
            1,
        ),
        ("slow.storageclass.storage.k8s.io/requests.storage: 0", 64),
    ];
    for (line, expected) in cases {
        let objects = [quota(&format!("{{hard: {{{line}}}}}")), class.clone()];
        assert_eq!(room(&[stateful_set("db", 1)], objects), expected, "{line}");
    }
}

#[test]
fn a_stateful_sets_own_claims_are_not_charged_again_even_without_their_pods() {
    let disks = quota("{hard: {requests.storage: 45Gi}}");
    let set = [stateful_set("db", 1)];
    assert_eq!(
        room(
            &set,
            [
                disks.clone(),
                claim("data-db-0", "10Gi"),
                claim("data-db-1", "10Gi")
            ]
        ),
        4
    );
    assert_eq!(
        room(
            &set,
            [
                disks.clone(),
                claim("data-db-old-0", "10Gi"),
                claim("other", "10Gi")
            ]
        ),
        2
    );
    assert_eq!(room(&set, [disks, claim("data-db-0", "30Gi")]), 2);
}

#[test]
fn an_ephemeral_volume_is_charged_for_each_replica() {
    let template = "{spec: {resources: {requests: {storage: 10Gi}}}}";
    let scratch = [web(1).with_pod_spec(&format!(
        "volumes: [{{name: tmp, ephemeral: {{volumeClaimTemplate: {template}}}}}]"
    ))];
    let disks = quota("{hard: {requests.storage: 35Gi}}");
    assert_eq!(room(&scratch, [disks.clone()]), 3);
    assert_eq!(
        room(
            &scratch,
            [disks, pod("web-1", "n", 1), claim("web-1-tmp", "10Gi")]
        ),
        3
    );
}

#[test]
fn a_claim_among_the_manifests_is_charged_once() {
    let mounting =
        web(1).with_pod_spec("volumes: [{name: v, persistentVolumeClaim: {claimName: shared}}]");
    let manifests = [mounting, claim("shared", "20Gi")];
    let disks = |size: &str| quota(&format!("{{hard: {{requests.storage: {size}}}}}"));
    assert_eq!(room(&manifests, [disks("10Gi")]), 0);
    assert_eq!(room(&manifests, [disks("20Gi")]), 64);
    assert_eq!(
        room(&manifests, [disks("20Gi"), claim("shared", "20Gi")]),
        64
    );
}

#[test]
fn storage_that_is_reserved_is_not_given_out_again() {
    let first = Scenario::new(
        &[stateful_set("db", 2)],
        &one_cluster([quota("{hard: {requests.storage: 35Gi}}")]),
    )
    .commit();
    let second = Scenario {
        fleet: first.fleet,
        ..Scenario::new(&[stateful_set("queue", 2)], &[]).named("queue")
    };
    assert_contains(
        second.verdict("a").message,
        "room for 1 of the 2 replicas of StatefulSet/queue, because of ResourceQuota team",
    );
}

/// Returns a quota of two pods for the PriorityClass `name`.
fn quota_for_class(name: &str) -> Value {
    let scope = format!("{{scopeName: PriorityClass, operator: In, values: [{name}]}}");
    quota(&format!(
        "{{hard: {{pods: 2}}, scopeSelector: {{matchExpressions: [{scope}]}}}}"
    ))
}

#[test]
fn a_pod_with_no_priority_class_is_in_the_scope_of_the_default_one() {
    let class = yaml(
        "{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: standard}, \
         value: 1}",
    );
    let default = class.clone().with("globalDefault", "true");
    assert_eq!(
        room(&[web(1)], [quota_for_class("standard"), default.clone()]),
        2
    );
    assert_eq!(
        room(&[web(1), default.clone()], [quota_for_class("standard")]),
        2
    );
    assert_eq!(room(&[web(1)], [quota_for_class("high"), default]), 64);
    assert_eq!(room(&[web(1)], [quota_for_class("standard"), class]), 64);
}

#[test]
fn a_quota_by_priority_class_is_taken_to_apply_while_the_classes_cannot_be_read() {
    let [member] = one_cluster([quota_for_class("standard")]);
    let scenario = Scenario::new(
        &[web(3)],
        &[member.with("snapshot.unread", "[PriorityClasses]")],
    );
    assert_eq!(scenario.replicas(), "a=2 +1");
    assert_contains(
        &scenario.verdict("a").workloads[0].limit,
        "Skerry cannot read the PriorityClasses there",
    );
}

#[test]
fn a_quota_counts_only_what_kubernetes_does() {
    let gpu = [web(1).with(
        "spec.template.spec.containers.0.resources",
        "{limits: {example.com/gpu: 1}}",
    )];
    let gpus = node("gpus", 64).with("status.allocatable", "{example.com/gpu: 8}");
    assert_eq!(
        room(
            &gpu,
            [gpus.clone(), quota("{hard: {requests.example.com/gpu: 2}}")]
        ),
        2
    );
    assert_eq!(
        room(&gpu, [gpus, quota("{hard: {limits.example.com/gpu: 2}}")]),
        8
    );

    let whole = web(1).with_pod_spec("resources: {requests: {cpu: 1}}");
    assert_eq!(room(&[whole], [quota("{hard: {limits.memory: 1Gi}}")]), 64);

    let across = quota("{hard: {pods: 0}, scopes: [CrossNamespacePodAffinity]}");
    let term = "{topologyKey: zone, labelSelector: {}, namespaces: [other]}";
    let affinity = format!(
        "affinity: {{podAntiAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: \
         [{term}]}}}}"
    );
    assert_eq!(
        room(&[web(1).with_pod_spec(&affinity)], [across.clone()]),
        0
    );
    assert_eq!(room(&[web(1)], [across]), 64);
}
