//! What a member's API server adds to a pod, and which pods it refuses.

use serde_json::Value;
use skerry_model::{explanation::Rule, inventory::InventoryKind};
use skerry_placement::required_inventory_kinds;

use crate::case::*;

fn limit_range(limits: &str) -> Value {
    yaml(&format!(
        "{{apiVersion: v1, kind: LimitRange, metadata: {{name: bounds}}, spec: {{limits: [{limits}]}}}}"
    ))
}

fn with_resources(resources: &str) -> Value {
    web(99).pod(&format!(
        "containers: [{{name: c, image: i, resources: {resources}}}]"
    ))
}

fn room(case: &Case) -> Option<u32> {
    case.verdict("a").workloads[0].room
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
        let brought = Case::new(
            &[with_resources(resources), range.clone()],
            &[sized("a", 8)],
        );
        let present = Case::new(
            &[with_resources(resources)],
            &[cluster("a", [node("n", 8), range])],
        );
        assert_eq!(
            [room(&brought), room(&present)],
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
        let elastic = sized("a", 8).with("spec.elastic", "true");
        let case = Case::new(&[with_resources(resources), limit_range(limit)], &[elastic]);
        assert_eq!(case.shares(), "+99", "{limit}");
        assert_says(case.why("a").1, "LimitRange bounds");
        assert_says(case.why("a").1, reason);
    }
}

#[test]
fn a_limit_of_type_pod_bounds_the_sum_of_the_containers() {
    let container =
        |name: &str| format!("{{name: {name}, image: i, resources: {{limits: {{cpu: 1}}}}}}");
    let pair = web(99).pod(&format!(
        "containers: [{}, {}]",
        container("x"),
        container("z")
    ));
    let under = |max: &str| {
        let range = limit_range(&format!("{{type: Pod, max: {{cpu: {max}}}}}"));
        room(&Case::new(&[pair.clone(), range], &[sized("a", 8)]))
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
        Case::new(&[set.clone(), range], &[sized("a", 8)]).shares()
    };
    assert_eq!(under("max: {storage: 10Gi}"), "a=3");
    assert_eq!(under("max: {storage: 5Gi}"), "+3");
    assert_eq!(under("min: {storage: 20Gi}"), "+3");
}

#[test]
fn replicas_stay_when_a_limit_range_would_refuse_new_ones() {
    let placed = Case::new(&[web(3)], &[sized("a", 8)]).commit();
    let ruled = cluster(
        "a",
        [
            node("n", 8),
            limit_range("{type: Container, min: {cpu: 2}}"),
        ],
    );
    assert_eq!(
        placed.fleet(&[ruled, sized("b", 8)]).scaled(5).shares(),
        "a=3 b=2"
    );
}

fn gpu_cluster(plugin: Option<&str>) -> Value {
    let gpus = node("n", 8)
        .with("status.allocatable", "{nvidia.com/gpu: 2}")
        .with(
            "spec.taints",
            "[{key: nvidia.com/gpu, value: present, effect: NoSchedule}]",
        );
    let plugin = plugin.map(|enabled| {
        yaml("{apiVersion: skerry.dev/v1, kind: AdmissionPlugin, metadata: {name: ExtendedResourceToleration}}")
            .with("enabled", enabled)
    });
    cluster("a", [gpus].into_iter().chain(plugin))
}

#[test]
fn a_gpu_request_tolerates_its_taint_only_where_the_member_is_known_to_add_the_toleration() {
    let train = [with_resources("{limits: {nvidia.com/gpu: 1}}")];
    for (plugin, expected) in [
        (Some("true"), 2),
        (Some("false"), 0),
        (Some("null"), 0),
        (None, 0),
    ] {
        assert_eq!(
            room(&Case::new(&train, &[gpu_cluster(plugin)])),
            Some(expected),
            "{plugin:?}"
        );
    }
    assert_says(
        Case::new(&train, &[gpu_cluster(Some("null"))]).why("a").1,
        "the cluster refused the dry run",
    );
    assert_eq!(
        room(&Case::new(&[web(2)], &[gpu_cluster(Some("true"))])),
        Some(0)
    );
}

#[test]
fn a_member_is_asked_about_its_plugin_only_for_a_pod_that_lacks_the_toleration() {
    let asks = |workload: Value| {
        let case = Case::new(&[workload], &[]);
        required_inventory_kinds(&case.contents, &case.profile)
            .contains(InventoryKind::AdmissionPlugins)
    };
    let train = with_resources("{limits: {nvidia.com/gpu: 1}}");
    assert!(asks(train.clone()));
    assert!(!asks(
        train.pod("tolerations: [{key: nvidia.com/gpu, operator: Exists}]")
    ));
    assert!(!asks(web(1)));
}

fn discovery(version: &str, kind: &str) -> Value {
    yaml(&format!(
        "{{apiVersion: v1, kind: APIResourceList, groupVersion: {version}, resources: [{{kind: {kind}}}]}}"
    ))
}

#[test]
fn a_pod_that_names_a_class_which_the_member_lacks_has_no_room() {
    let system = yaml(
        "{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: system-node-critical}}",
    );
    let objects = [
        node("n", 8),
        system.clone(),
        discovery("apps/v1", "Deployment"),
    ];
    let runtime = yaml("{apiVersion: node.k8s.io/v1, kind: RuntimeClass}");
    for (field, class) in [("priorityClassName", system), ("runtimeClassName", runtime)] {
        let workload = [web(2).pod(&format!("{field}: special"))];
        let lacking = Case::new(&workload, &[cluster("a", objects.clone())]);
        assert_says(
            lacking.why("a").1,
            "Class special, which is neither there nor among the manifests",
        );
        let having = cluster(
            "a",
            objects
                .iter()
                .cloned()
                .chain([class.with("metadata.name", "special")]),
        );
        assert_eq!(Case::new(&workload, &[having]).shares(), "a=2");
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
    let placed = Case::new(&manifests, &member(current.clone())).commit();
    let remembered = current.with("stale", "true");
    for widgets in [remembered.clone(), remembered.with("resources", "[]")] {
        let fresh = Case::new(&manifests, &member(widgets.clone()));
        assert_eq!(
            (fresh.shares(), fresh.why("a").0),
            ("+2".into(), Rule::Unknown)
        );
        assert_eq!(
            placed.clone().fleet(&member(widgets.clone())).shares(),
            "a=2"
        );
        assert_eq!(Case::new(&[web(2)], &member(widgets)).shares(), "a=2");
    }
}
