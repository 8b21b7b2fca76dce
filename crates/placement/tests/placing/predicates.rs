//! Tests each scheduler predicate: alone in a profile, it changes how many of four replicas a
//! cluster takes.

use serde_json::Value;

use crate::scenario::*;

/// Asserts that a cluster with `objects` takes all four replicas under no predicate, and that the
/// placement is `expected` under `predicate` alone.
#[track_caller]
fn assert_placement_under(predicate: &str, manifests: &[Value], objects: &[Value], expected: &str) {
    let scenario = Scenario::new(manifests, &[cluster("a", objects.to_vec())]);
    assert_eq!(scenario.clone().profile("predicates: []").replicas(), "a=4");
    assert_eq!(
        scenario
            .profile(&format!("predicates: [{{name: {predicate}}}]"))
            .replicas(),
        expected
    );
}

fn plain_node() -> Value {
    node("n", 8)
}

fn web_with_host_port() -> Value {
    web(4).with(
        "spec.template.spec.containers.0.ports",
        "[{containerPort: 80, hostPort: 80}]",
    )
}

#[test]
fn pod_fits_resources() {
    assert_placement_under(
        "PodFitsResources",
        &[web(4)],
        &[plain_node(), pod("other-1", "n", 5)],
        "a=3 +1",
    );
}

#[test]
fn pod_fits_host_ports_under_both_names() {
    let taken = pod("other-1", "m", 0).with(
        "spec.containers.0.ports",
        "[{containerPort: 1, hostPort: 80}]",
    );
    for name in ["PodFitsHostPorts", "PodFitsPorts"] {
        assert_placement_under(
            name,
            &[web_with_host_port()],
            &[plain_node(), node("m", 8), taken.clone()],
            "a=1 +3",
        );
    }
}

#[test]
fn match_node_selector() {
    assert_placement_under(
        "MatchNodeSelector",
        &[web(4).with_pod_spec("nodeSelector: {disk: ssd}")],
        &[plain_node()],
        "+4",
    );
    let terms =
        "{nodeSelectorTerms: [{matchExpressions: [{key: cores, operator: Gt, values: ['8']}]}]}";
    let workload = web(4).with_pod_spec(&format!(
        "affinity: {{nodeAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: {terms}}}}}"
    ));
    assert_placement_under(
        "MatchNodeSelector",
        &[workload],
        &[plain_node().with("metadata.labels.cores", "'8'")],
        "+4",
    );
}

#[test]
fn host_name() {
    assert_placement_under(
        "HostName",
        &[web(4).with_pod_spec("nodeName: elsewhere")],
        &[plain_node()],
        "+4",
    );
}

#[test]
fn general_predicates() {
    assert_placement_under("GeneralPredicates", &[web(4)], &[node("n", 2)], "a=2 +2");
    assert_placement_under(
        "GeneralPredicates",
        &[web_with_host_port()],
        &[plain_node()],
        "a=1 +3",
    );
    for spec in ["nodeName: elsewhere", "nodeSelector: {disk: ssd}"] {
        assert_placement_under(
            "GeneralPredicates",
            &[web(4).with_pod_spec(spec)],
            &[plain_node()],
            "+4",
        );
    }
}

#[test]
fn no_disk_conflict() {
    let disk = |read_only: bool| {
        format!(
            "volumes: [{{name: v, gcePersistentDisk: {{pdName: data, readOnly: {read_only}}}}}]"
        )
    };
    assert_placement_under(
        "NoDiskConflict",
        &[web(4).with_pod_spec(&disk(true))],
        &[
            plain_node(),
            pod("other-1", "n", 0).with("spec", &disk(false)),
        ],
        "+4",
    );
    assert_placement_under(
        "NoDiskConflict",
        &[web(4).with_pod_spec(&disk(true))],
        &[
            plain_node(),
            pod("other-1", "n", 0).with("spec", &disk(true)),
        ],
        "a=4",
    );
}

#[test]
fn no_volume_zone_conflict() {
    let zone = |name: &str| format!("{{topology.kubernetes.io/zone: {name}}}");
    let claim = yaml(
        "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, \
         spec: {volumeName: pv}}",
    );
    let volume = yaml("{apiVersion: v1, kind: PersistentVolume, metadata: {name: pv}}")
        .with("metadata.labels", &zone("p"));
    let workload =
        [web(4).with_pod_spec("volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]")];
    for (node_zone, expected) in [("q", "+4"), ("p", "a=4")] {
        assert_placement_under(
            "NoVolumeZoneConflict",
            &workload,
            &[
                plain_node().with("metadata.labels", &zone(node_zone)),
                claim.clone(),
                volume.clone(),
            ],
            expected,
        );
    }
}

#[test]
fn max_ebs_and_gce_pd_volume_counts() {
    for (name, source, limit) in [
        ("MaxEBSVolumeCount", "awsElasticBlockStore: {volumeID", 39),
        ("MaxGCEPDVolumeCount", "gcePersistentDisk: {pdName", 16),
    ] {
        let disk = |id: u32| format!("volumes: [{{name: v, {source}: d{id}}}}}]");
        for (attached, expected) in [(limit, "+4"), (limit - 1, "a=4")] {
            let mut objects = Vec::new();
            for index in 0..attached {
                objects.push(pod(&format!("other-{index}"), "n", 0).with("spec", &disk(index)));
            }
            objects.push(plain_node());
            assert_placement_under(name, &[web(4).with_pod_spec(&disk(99))], &objects, expected);
        }
    }
}

#[test]
fn pod_tolerates_node_taints() {
    let tainted = [plain_node().with("spec.taints", "[{key: gpu, effect: NoSchedule}]")];
    assert_placement_under("PodToleratesNodeTaints", &[web(4)], &tainted, "+4");
    assert_placement_under(
        "PodToleratesNodeTaints",
        &[web(4).with_pod_spec("tolerations: [{key: gpu, operator: Exists}]")],
        &tainted,
        "a=4",
    );
}

#[test]
fn check_node_memory_pressure() {
    let pressed = [plain_node().with(
        "status.conditions",
        "[{type: MemoryPressure, status: 'True'}]",
    )];
    assert_placement_under(
        "CheckNodeMemoryPressure",
        &[deployment("web", 4, 0)],
        &pressed,
        "+4",
    );
    assert_placement_under("CheckNodeMemoryPressure", &[web(4)], &pressed, "a=4");
}

#[test]
fn check_node_disk_pressure() {
    assert_placement_under(
        "CheckNodeDiskPressure",
        &[web(4)],
        &[plain_node().with(
            "status.conditions",
            "[{type: DiskPressure, status: 'True'}]",
        )],
        "+4",
    );
}

#[test]
fn match_inter_pod_affinity() {
    let term = |side: &str, app: &str| {
        let term = format!(
            "{{topologyKey: kubernetes.io/hostname, \
             labelSelector: {{matchLabels: {{app: {app}}}}}}}"
        );
        format!(
            "affinity: {{{side}: {{requiredDuringSchedulingIgnoredDuringExecution: [{term}]}}}}"
        )
    };
    let name = "MatchInterPodAffinity";
    assert_placement_under(
        name,
        &[web(4).with_pod_spec(&term("podAntiAffinity", "web"))],
        &[plain_node(), node("m", 8)],
        "a=2 +2",
    );
    assert_placement_under(
        name,
        &[web(4).with_pod_spec(&term("podAffinity", "db"))],
        &[plain_node()],
        "+4",
    );
    assert_placement_under(
        name,
        &[web(4).with_pod_spec(&term("podAffinity", "db"))],
        &[plain_node(), pod("db-1", "n", 0)],
        "a=4",
    );
    assert_placement_under(
        name,
        &[web(4)],
        &[
            plain_node(),
            pod("db-1", "n", 0).with("spec", &term("podAntiAffinity", "web")),
        ],
        "+4",
    );
}

#[test]
fn labels_presence() {
    let rule = |presence: bool| {
        format!("Racked, argument: {{labelsPresence: {{labels: [rack], presence: {presence}}}}}")
    };
    assert_placement_under(&rule(true), &[web(4)], &[plain_node()], "+4");
    assert_placement_under(
        &rule(false),
        &[web(4)],
        &[plain_node().with("metadata.labels.rack", "r1")],
        "+4",
    );
}

#[test]
fn service_affinity() {
    let member = |name: &str, more: Vec<Value>| {
        cluster(
            name,
            [
                vec![plain_node().with("metadata.labels.region", name)],
                more,
            ]
            .concat(),
        )
    };
    let peer = pod("older-1", "n", 0)
        .with("metadata.labels.app", "web")
        .with("metadata.ownerReferences", "[{kind: Job, name: older}]");
    let scenario = Scenario::new(
        &[web(4), service("web")],
        &[member("a", vec![]), member("b", vec![peer])],
    );
    assert_eq!(
        scenario.clone().profile("predicates: []").replicas(),
        "a=2 b=2"
    );
    assert_eq!(
        scenario
            .profile(
                "predicates: [{name: OneRegion, argument: {serviceAffinity: {labels: [region]}}}]"
            )
            .replicas(),
        "b=4"
    );
}
