//! Tests that placement allows for what a member's API server adds to a pod, and for the pods that
//! it refuses.

use serde_json::Value;
use skerry_model::{inventory::InventoryKind, plan::explanation::Rule};
use skerry_placement::required_inventory_kinds;

use crate::scenario::*;

fn limit_range(limits: &str) -> Value {
    yaml(&format!(
        "{{apiVersion: v1, kind: LimitRange, metadata: {{name: bounds}}, \
         spec: {{limits: [{limits}]}}}}"
    ))
}

/// Returns 99 replicas of `web`, whose container has these `resources`.
fn with_resources(resources: &str) -> Value {
    web(99).with_pod_spec(&format!(
        "containers: [{{name: c, image: i, resources: {resources}}}]"
    ))
}

/// Returns how many replicas of the first workload fit in cluster a.
fn room(scenario: &Scenario) -> Option<u32> {
    scenario.verdict("a").workloads[0].room
}

#[test]
fn a_limit_range_gives_the_same_defaults_in_the_member_and_among_the_manifests() {
    let cases = [
        ("max: {cpu: 2}", "{}", 4),
        ("default: {cpu: 4}", "{}", 2),
        ("min: {cpu: 500m}", "{}", 16),
        ("min: {cpu: 500m}, max: {cpu: 2}", "{}", 4),
        ("max: {cpu: 2}, defaultRequest: {cpu: 1}", "{}", 8),
        ("max: {cpu: 2}", "{requests: {cpu: 1}}", 8),
        ("defaultRequest: {cpu: 1}", "{limits: {cpu: 4}}", 2),
    ];
    for (limit, resources, expected) in cases {
        let range = limit_range(&format!("{{type: Container, {limit}}}"));
        let in_manifests = Scenario::new(
            &[with_resources(resources), range.clone()],
            &[cpu_cluster("a", 8)],
        );
        let in_member = Scenario::new(
            &[with_resources(resources)],
            &[cluster("a", [node("n", 8), range])],
        );
        assert_eq!(
            [room(&in_manifests), room(&in_member)],
            [Some(expected); 2],
            "{limit} for {resources}"
        );
    }
}

#[test]
fn a_pod_that_a_limit_range_refuses_has_no_room_and_the_bound_is_named() {
    let cases = [
        (
            "{type: Container, max: {cpu: 2}}",
            "{limits: {cpu: 3}}",
            "a cpu limit of at most 2 per Container",
        ),
        (
            "{type: Container, min: {cpu: 2}}",
            "{requests: {cpu: 1}}",
            "a cpu request of at least 2 per Container",
        ),
        (
            "{type: Container, maxLimitRequestRatio: {cpu: 2}}",
            "{requests: {cpu: 1}, limits: {cpu: 3}}",
            "2 times",
        ),
        (
            "{type: Container, maxLimitRequestRatio: {cpu: 2}}",
            "{requests: {cpu: 1}}",
            "2 times",
        ),
        (
            "{type: Container, default: {cpu: 1}}",
            "{requests: {cpu: 2}}",
            "more cpu than its limit of 1",
        ),
        (
            "{type: Pod, max: {cpu: 2}}",
            "{requests: {cpu: 1}}",
            "a cpu limit of at most 2 per Pod",
        ),
        (
            "{type: Pod, min: {memory: 1Gi}}",
            "{requests: {cpu: 1}}",
            "a memory request of at least 1Gi per Pod",
        ),
    ];
    for (limit, resources, reason) in cases {
        let elastic = cpu_cluster("a", 8).with("spec.elastic", "true");
        let scenario = Scenario::new(&[with_resources(resources), limit_range(limit)], &[elastic]);
        assert_eq!(scenario.replicas(), "+99", "{limit}");
        assert_contains(scenario.verdict("a").message, "LimitRange bounds");
        assert_contains(scenario.verdict("a").message, reason);
    }
}

#[test]
fn a_limit_of_type_pod_bounds_the_sum_of_the_containers() {
    let container =
        |name: &str| format!("{{name: {name}, image: i, resources: {{limits: {{cpu: 1}}}}}}");
    let pair = web(99).with_pod_spec(&format!(
        "containers: [{}, {}]",
        container("x"),
        container("z")
    ));
    let under = |max: &str| {
        let range = limit_range(&format!("{{type: Pod, max: {{cpu: {max}}}}}"));
        room(&Scenario::new(
            &[pair.clone(), range],
            &[cpu_cluster("a", 8)],
        ))
    };
    assert_eq!([under("2"), under("1999m")], [Some(4), Some(0)]);
}

#[test]
fn a_limit_range_bounds_the_claims_of_a_stateful_set() {
    let claims = "[{metadata: {name: data}, spec: {resources: {requests: {storage: 10Gi}}}}]";
    let set = web(3)
        .with("kind", "StatefulSet")
        .with("spec.volumeClaimTemplates", claims);
    let under = |bound: &str| {
        let range = limit_range(&format!("{{type: PersistentVolumeClaim, {bound}}}"));
        Scenario::new(&[set.clone(), range], &[cpu_cluster("a", 8)]).replicas()
    };
    assert_eq!(under("max: {storage: 10Gi}"), "a=3");
    assert_eq!(under("max: {storage: 5Gi}"), "+3");
    assert_eq!(under("min: {storage: 20Gi}"), "+3");
}

#[test]
fn replicas_stay_when_a_limit_range_would_refuse_new_ones() {
    let placed = Scenario::new(&[web(3)], &[cpu_cluster("a", 8)]).commit();
    let with_limit_range = cluster(
        "a",
        [
            node("n", 8),
            limit_range("{type: Container, min: {cpu: 2}}"),
        ],
    );
    assert_eq!(
        placed
            .fleet(&[with_limit_range, cpu_cluster("b", 8)])
            .scaled(5)
            .replicas(),
        "a=3 b=2"
    );
}

/// Returns a cluster with one tainted node of two GPUs. `plugin_enabled` is what the cluster is
/// known to say about the ExtendedResourceToleration plugin, as YAML.
fn gpu_cluster(plugin_enabled: Option<&str>) -> Value {
    let taints = "[{key: nvidia.com/gpu, value: present, effect: NoSchedule}]";
    let gpu_node = node("n", 8)
        .with("status.allocatable", "{nvidia.com/gpu: 2}")
        .with("spec.taints", taints);
    let mut objects = vec![gpu_node];
    if let Some(enabled) = plugin_enabled {
        let plugin = yaml("{apiVersion: skerry.dev/v1, kind: AdmissionPlugin}")
            .with("metadata.name", "ExtendedResourceToleration")
            .with("enabled", enabled);
        objects.push(plugin);
    }
    cluster("a", objects)
}

#[test]
fn a_gpu_request_tolerates_its_taint_only_where_the_member_is_known_to_add_the_toleration() {
    let gpu_workload = [with_resources("{limits: {nvidia.com/gpu: 1}}")];
    for (plugin, expected) in [
        (Some("true"), 2),
        (Some("false"), 0),
        (Some("null"), 0),
        (None, 0),
    ] {
        assert_eq!(
            room(&Scenario::new(&gpu_workload, &[gpu_cluster(plugin)])),
            Some(expected),
            "{plugin:?}"
        );
    }
    assert_contains(
        Scenario::new(&gpu_workload, &[gpu_cluster(Some("null"))])
            .verdict("a")
            .message,
        "the cluster refused the dry run",
    );
    assert_eq!(
        room(&Scenario::new(&[web(2)], &[gpu_cluster(Some("true"))])),
        Some(0)
    );
}

#[test]
fn a_member_is_asked_about_its_plugin_only_for_a_pod_that_lacks_the_toleration() {
    let needs_plugins = |workload: Value| {
        let scenario = Scenario::new(&[workload], &[]);
        required_inventory_kinds(&scenario.contents, &scenario.profile)
            .contains(InventoryKind::AdmissionPlugins)
    };
    let gpu_workload = with_resources("{limits: {nvidia.com/gpu: 1}}");
    assert!(needs_plugins(gpu_workload.clone()));
    assert!(!needs_plugins(gpu_workload.with_pod_spec(
        "tolerations: [{key: nvidia.com/gpu, operator: Exists}]"
    )));
    assert!(!needs_plugins(web(1)));
}

/// Returns the discovery document of an API version that serves one kind.
fn discovery(version: &str, kind: &str) -> Value {
    yaml(&format!(
        "{{apiVersion: v1, kind: APIResourceList, groupVersion: {version}, \
         resources: [{{kind: {kind}}}]}}"
    ))
}

#[test]
fn a_pod_that_names_a_class_which_the_member_lacks_has_no_room() {
    let system = yaml(
        "{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, \
         metadata: {name: system-node-critical}}",
    );
    let objects = [
        node("n", 8),
        system.clone(),
        discovery("apps/v1", "Deployment"),
    ];
    let runtime = yaml("{apiVersion: node.k8s.io/v1, kind: RuntimeClass}");
    for (field, class) in [("priorityClassName", system), ("runtimeClassName", runtime)] {
        let workload = [web(2).with_pod_spec(&format!("{field}: special"))];
        let lacking = Scenario::new(&workload, &[cluster("a", objects.clone())]);
        assert_contains(
            lacking.verdict("a").message,
            "Class special, which is neither there nor among the manifests",
        );
        let having = cluster(
            "a",
            objects
                .iter()
                .cloned()
                .chain([class.with("metadata.name", "special")]),
        );
        assert_eq!(Scenario::new(&workload, &[having]).replicas(), "a=2");
    }
}

#[test]
fn a_kind_whose_discovery_is_stale_is_unknown_and_its_replicas_stay() {
    let manifests = [
        web(2),
        yaml("{apiVersion: example.com/v1, kind: Widget, metadata: {name: one}}"),
    ];
    let member = |widgets: Value| {
        [cluster(
            "a",
            [node("n", 8), discovery("apps/v1", "Deployment"), widgets],
        )]
    };
    let current = discovery("example.com/v1", "Widget");
    let placed = Scenario::new(&manifests, &member(current.clone())).commit();
    let stale = current.with("stale", "true");
    for widgets in [stale.clone(), stale.with("resources", "[]")] {
        let fresh = Scenario::new(&manifests, &member(widgets.clone()));
        assert_eq!(
            (fresh.replicas(), fresh.verdict("a").rule),
            ("+2".into(), Rule::Unknown)
        );
        assert_eq!(
            placed.clone().fleet(&member(widgets.clone())).replicas(),
            "a=2"
        );
        assert_eq!(Scenario::new(&[web(2)], &member(widgets)).replicas(), "a=2");
    }
}
