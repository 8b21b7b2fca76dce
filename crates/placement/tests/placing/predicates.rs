//! Each predicate, alone in a profile, changes how many of four replicas a cluster takes.

use serde_json::Value;

use crate::case::*;

#[track_caller]
fn lowers(entry: &str, manifests: &[Value], objects: &[Value], to: &str) {
    let case = Case::new(manifests, &[cluster("a", objects.to_vec())]);
    assert_eq!(case.clone().profile("predicates: []").shares(), "a=4");
    assert_eq!(
        case.profile(&format!("predicates: [{{name: {entry}}}]"))
            .shares(),
        to
    );
}

fn plain() -> Value {
    node("n", 8)
}

fn listening() -> Value {
    web(4).with(
        "spec.template.spec.containers.0.ports",
        "[{containerPort: 80, hostPort: 80}]",
    )
}

#[test]
fn pod_fits_resources() {
    lowers(
        "PodFitsResources",
        &[web(4)],
        &[plain(), pod("other-1", "n", 5)],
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
        lowers(
            name,
            &[listening()],
            &[plain(), node("m", 8), taken.clone()],
            "a=1 +3",
        );
    }
}

#[test]
fn match_node_selector() {
    lowers(
        "MatchNodeSelector",
        &[web(4).pod("nodeSelector: {disk: ssd}")],
        &[plain()],
        "+4",
    );
    let terms =
        "{nodeSelectorTerms: [{matchExpressions: [{key: cores, operator: Gt, values: ['8']}]}]}";
    let workload = web(4).pod(&format!(
        "affinity: {{nodeAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: {terms}}}}}"
    ));
    lowers(
        "MatchNodeSelector",
        &[workload],
        &[plain().with("metadata.labels.cores", "'8'")],
        "+4",
    );
}

#[test]
fn host_name() {
    lowers(
        "HostName",
        &[web(4).pod("nodeName: elsewhere")],
        &[plain()],
        "+4",
    );
}

#[test]
fn general_predicates() {
    lowers("GeneralPredicates", &[web(4)], &[node("n", 2)], "a=2 +2");
    lowers("GeneralPredicates", &[listening()], &[plain()], "a=1 +3");
    for spec in ["nodeName: elsewhere", "nodeSelector: {disk: ssd}"] {
        lowers("GeneralPredicates", &[web(4).pod(spec)], &[plain()], "+4");
    }
}

#[test]
fn no_disk_conflict() {
    let disk = |read_only: bool| {
        format!(
            "volumes: [{{name: v, gcePersistentDisk: {{pdName: data, readOnly: {read_only}}}}}]"
        )
    };
    lowers(
        "NoDiskConflict",
        &[web(4).pod(&disk(true))],
        &[plain(), pod("other-1", "n", 0).with("spec", &disk(false))],
        "+4",
    );
    lowers(
        "NoDiskConflict",
        &[web(4).pod(&disk(true))],
        &[plain(), pod("other-1", "n", 0).with("spec", &disk(true))],
        "a=4",
    );
}

#[test]
fn no_volume_zone_conflict() {
    let zone = |name: &str| format!("{{topology.kubernetes.io/zone: {name}}}");
    let claim = yaml(
        "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {volumeName: pv}}",
    );
    let volume = yaml("{apiVersion: v1, kind: PersistentVolume, metadata: {name: pv}}")
        .with("metadata.labels", &zone("p"));
    let workload = [web(4).pod("volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]")];
    for (place, to) in [("q", "+4"), ("p", "a=4")] {
        lowers(
            "NoVolumeZoneConflict",
            &workload,
            &[
                plain().with("metadata.labels", &zone(place)),
                claim.clone(),
                volume.clone(),
            ],
            to,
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
        for (attached, to) in [(limit, "+4"), (limit - 1, "a=4")] {
            let others =
                (0..attached).map(|i| pod(&format!("other-{i}"), "n", 0).with("spec", &disk(i)));
            lowers(
                name,
                &[web(4).pod(&disk(99))],
                &Vec::from_iter(others.chain([plain()])),
                to,
            );
        }
    }
}

#[test]
fn pod_tolerates_node_taints() {
    let tainted = [plain().with("spec.taints", "[{key: gpu, effect: NoSchedule}]")];
    lowers("PodToleratesNodeTaints", &[web(4)], &tainted, "+4");
    lowers(
        "PodToleratesNodeTaints",
        &[web(4).pod("tolerations: [{key: gpu, operator: Exists}]")],
        &tainted,
        "a=4",
    );
}

#[test]
fn check_node_memory_pressure() {
    let pressed = [plain().with(
        "status.conditions",
        "[{type: MemoryPressure, status: 'True'}]",
    )];
    lowers(
        "CheckNodeMemoryPressure",
        &[deployment("web", 4, 0)],
        &pressed,
        "+4",
    );
    lowers("CheckNodeMemoryPressure", &[web(4)], &pressed, "a=4");
}

#[test]
fn check_node_disk_pressure() {
    lowers(
        "CheckNodeDiskPressure",
        &[web(4)],
        &[plain().with(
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
            "{{topologyKey: kubernetes.io/hostname, labelSelector: {{matchLabels: {{app: {app}}}}}}}"
        );
        format!(
            "affinity: {{{side}: {{requiredDuringSchedulingIgnoredDuringExecution: [{term}]}}}}"
        )
    };
    let name = "MatchInterPodAffinity";
    lowers(
        name,
        &[web(4).pod(&term("podAntiAffinity", "web"))],
        &[plain(), node("m", 8)],
        "a=2 +2",
    );
    lowers(
        name,
        &[web(4).pod(&term("podAffinity", "db"))],
        &[plain()],
        "+4",
    );
    lowers(
        name,
        &[web(4).pod(&term("podAffinity", "db"))],
        &[plain(), pod("db-1", "n", 0)],
        "a=4",
    );
    lowers(
        name,
        &[web(4)],
        &[
            plain(),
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
    lowers(&rule(true), &[web(4)], &[plain()], "+4");
    lowers(
        &rule(false),
        &[web(4)],
        &[plain().with("metadata.labels.rack", "r1")],
        "+4",
    );
}

#[test]
fn service_affinity() {
    let site = |name: &str, more: Vec<Value>| {
        cluster(
            name,
            [vec![plain().with("metadata.labels.region", name)], more].concat(),
        )
    };
    let peer = pod("older-1", "n", 0)
        .with("metadata.labels.app", "web")
        .with("metadata.ownerReferences", "[{kind: Job, name: older}]");
    let case = Case::new(
        &[web(4), service("web")],
        &[site("a", vec![]), site("b", vec![peer])],
    );
    assert_eq!(case.clone().profile("predicates: []").shares(), "a=2 b=2");
    assert_eq!(
        case.profile(
            "predicates: [{name: OneRegion, argument: {serviceAffinity: {labels: [region]}}}]"
        )
        .shares(),
        "b=4"
    );
}
