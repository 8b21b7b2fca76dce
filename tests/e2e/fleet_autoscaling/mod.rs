//! Tests the autoscaling scope `Fleet`, on metrics that come through a real aggregation layer.

mod metrics_api;

use metrics_api::set_load;
use serde_json::{Value, json};

use crate::harness::{manifests::*, observer::*, *};

/// A Deployment whose pods request 100m of CPU, and its autoscaler, from 1 to 12.
fn autoscaled(name: &str, replicas: u32, metrics: Value, behavior: Value) -> [Value; 2] {
    let requests = "spec.template.spec.containers.0.resources.requests.cpu";
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": name});
    let mut spec = json!({"scaleTargetRef": target, "maxReplicas": 12, "metrics": metrics});
    if !behavior.is_null() {
        spec["behavior"] = behavior;
    }
    [
        with(deployment(name, replicas), requests, "100m"),
        object("autoscaling/v2", "HorizontalPodAutoscaler", name, spec),
    ]
}

fn fleet_wide() -> Value {
    policy(json!({"autoscaling": {"scope": "Fleet", "interval": "1s"}, "moveDelay": "0s"}))
}

fn half_of_the_cpu() -> Value {
    let target = json!({"type": "Utilization", "averageUtilization": 50});
    json!({"type": "Resource", "resource": {"name": "cpu", "target": target}})
}

fn average(value: &str) -> Value {
    json!({"type": "AverageValue", "averageValue": value})
}

fn external(name: &str, target: Value) -> Value {
    json!({"type": "External", "external": {"metric": {"name": name}, "target": target}})
}

/// One row of the comparison with Kubernetes.
struct Case {
    name: &'static str,
    objects: [Value; 2],
    /// In thousandths.
    load: i64,
    expected: u32,
}

#[rustfmt::skip]
fn cases() -> Vec<Case> {
    let case = |name, start, metrics, behavior, load, expected| Case {
        name, objects: autoscaled(name, start, metrics, behavior), load, expected,
    };
    let cpu = || json!([half_of_the_cpu()]);
    let level = || json!({"type": "Value", "value": "10"});
    let object = |name, target| {
        let described = json!({"apiVersion": "v1", "kind": "Service", "name": name});
        json!([{"type": "Object", "object": {"metric": {"name": name}, "describedObject": described, "target": target}}])
    };
    let container = json!([{"type": "ContainerResource", "containerResource": {"name": "cpu", "container": "main", "target": average("40m")}}]);
    let memory = json!([{"type": "Resource", "resource": {"name": "memory", "target": average("1000")}}]);
    let of_pods = json!([{"type": "Pods", "pods": {"metric": {"name": "pods"}, "target": average("10")}}]);
    let once = |unit, value| json!({"type": unit, "value": value, "periodSeconds": 1800});
    let down = |rules: Value| json!({"scaleDown": with(rules, "stabilizationWindowSeconds", 0)});
    let none = || Value::Null;
    vec![
        case("utilization", 1, cpu(), none(), 250, 5),
        case("container", 1, container, none(), 120, 3),
        case("memory", 1, memory, none(), 1_700_000, 2),
        case("pods", 1, of_pods, none(), 30_000, 3),
        case("object-average", 1, object("object-average", average("10")), none(), 25_000, 3),
        case("object-value", 3, object("object-value", level()), down(json!({})), 6_000, 2),
        case("queue-average", 1, json!([external("queue-average", average("10"))]), none(), 30_000, 3),
        case("queue-value", 3, json!([external("queue-value", level())]), down(json!({})), 6_000, 2),
        case("greatest", 1, json!([half_of_the_cpu(), external("greatest", average("25m"))]), none(), 100, 4),
        case("one-unknown", 2, json!([half_of_the_cpu(), external("absent", average("1"))]), down(json!({})), 10, 2),
        case("tolerance", 1, cpu(), none(), 54, 1),
        case("down-window", 2, cpu(), none(), 10, 2),
        case("up-window", 1, cpu(), json!({"scaleUp": {"stabilizationWindowSeconds": 1800}}), 300, 1),
        case("up-max", 1, cpu(), json!({"scaleUp": {"policies": [once("Pods", 2), once("Percent", 50)]}}), 400, 3),
        case("up-min", 1, cpu(), json!({"scaleUp": {"selectPolicy": "Min", "policies": [once("Pods", 2), once("Percent", 50)]}}), 400, 2),
        case("down-percent", 4, cpu(), down(json!({"policies": [once("Percent", 30)]})), 10, 2),
        case("down-disabled", 2, cpu(), down(json!({"selectPolicy": "Disabled"})), 10, 2),
    ]
}

#[test]
fn skerry_and_the_real_controller_reach_the_same_counts_from_the_same_samples() {
    let skerry = Skerry::start("oracle-skerry", &["a"]);
    metrics_api::install(&skerry);
    let own = skerry.member("a");
    let real = own.within("oracle-real");
    let cases = cases();
    let mut objects: Vec<Value> = cases.iter().flat_map(|case| case.objects.clone()).collect();
    real.create(&objects);
    objects.push(fleet_wide());
    skerry.apply("all", &objects);
    real.kubectl("wait --for condition=Available --timeout 150s deployments --all");
    assert!(!own.has("hpa/utilization"));

    for case in &cases {
        for namespace in ["oracle-skerry", "oracle-real"] {
            set_load(namespace, case.name, case.load, &["a"]);
        }
    }
    // A count that stays as it was means something only once both have seen the load.
    for case in &cases {
        let metrics = || {
            real.field(
                &format!("hpa/{}", case.name),
                "/status/currentMetrics/0/type",
            )
        };
        eventually(true, || {
            metrics().as_str().is_some_and(|kind| !kind.is_empty())
        });
    }
    eventually(cases.len(), || {
        skerry
            .ok("explain all")
            .lines()
            .filter(|line| line.contains("calls for"))
            .count()
    });
    let counts = |member: &Member| -> Vec<(&str, Value)> {
        let count_of = |name| member.field(&format!("deployment/{name}"), "/spec/replicas");
        cases
            .iter()
            .map(|case| (case.name, count_of(case.name)))
            .collect()
    };
    let expected: Vec<_> = cases
        .iter()
        .map(|case| (case.name, json!(case.expected)))
        .collect();
    eventually([expected.clone(), expected], || {
        [counts(&real), counts(&own)]
    });
    // On a busy machine one sample can be late, and the explanation then says that instead.
    let arithmetic = "cpu: 54% over 1 pod against 50% is 1.08, which calls for 1";
    eventually(true, || skerry.ok("explain all").contains(arithmetic));
    real.kubectl("delete hpa --all");
}

#[test]
fn the_survivor_grows_before_the_failover_which_then_replaces_nothing() {
    let skerry = Skerry::start("survivor", &["a"]);
    let link = Link::join(&skerry, "b");
    metrics_api::install(&skerry);
    let [workload, autoscaler] = autoscaled("web", 2, json!([half_of_the_cpu()]), Value::Null);
    let failing_over_after = |time| with(fleet_wide(), "spec.failover.after", time);
    skerry.apply("web", &[workload, autoscaler, failing_over_after("10m")]);
    set_load("survivor", "web", 300, &["a", "b"]);
    eventually([3, 3, 0], || ready_in_each(&skerry));
    // The steps in between depend on whether both clusters' first samples already had the load.
    let history = skerry.ok("history web");
    assert_says(&history, "Deployment/web autoscaled from 2 to ");
    assert_says(&history, " to 6 (cpu: ");

    link.cut();
    set_load("survivor", "web", 300, &["a"]);
    eventually([6, 3, 0], || ready_in_each(&skerry));
    assert_eq!(skerry.target("web"), json!({"a": 6, "b": 3}));
    assert_says(skerry.ok("explain web"), "b cannot be seen");
    let pods = skerry.member("a").pods();

    skerry
        .run("policy apply -f -", &failing_over_after("1s").to_string())
        .unwrap();
    eventually(json!({"a": 6}), || skerry.target("web"));
    link.mend();
    eventually([6, 0, 0], || ready_in_each(&skerry));
    assert_eq!(skerry.member("a").pods(), pods);
}

#[test]
fn a_queue_is_read_in_one_cluster_and_a_change_of_scope_restarts_no_pod() {
    let skerry = Skerry::start("one-queue", &["a", "b"]);
    metrics_api::install(&skerry);
    let objects = autoscaled(
        "web",
        2,
        json!([external("web", average("10"))]),
        Value::Null,
    );
    let apply_under = |policy: Value| {
        let [workload, autoscaler] = objects.clone();
        skerry.apply(
            "web",
            &[workload, with(autoscaler, "spec.minReplicas", 2), policy],
        );
    };
    apply_under(fleet_wide());
    set_load("one-queue", "web", 40_000, &[]);
    eventually([2, 2, 0], || ready_in_each(&skerry));
    assert_eq!(
        metrics_api::clusters_asked_for_external_metrics("one-queue"),
        ["a"]
    );

    let pods = || ["a", "b"].map(|cluster| skerry.member(cluster).pods());
    let before = pods();
    for (rules, members_have_it) in [(policy(json!({})), true), (fleet_wide(), false)] {
        apply_under(rules);
        eventually([members_have_it; 2], || {
            ["a", "b"].map(|name| skerry.member(name).has("hpa/web"))
        });
        assert_eq!(pods(), before);
    }
    set_load("one-queue", "web", 60_000, &[]);
    eventually([3, 3, 0], || ready_in_each(&skerry));
}
