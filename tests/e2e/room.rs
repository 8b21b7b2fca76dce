//! Tests that Skerry's estimate of a cluster's room agrees with the real kube-scheduler.

use serde_json::{Value, json};

use crate::harness::{manifests::*, pool::*, *};

/// How many of an application's pods the scheduler has bound, and how many it has given up on.
fn scheduled(member: &Member, app: &str) -> (usize, usize) {
    let pods = member.get(&format!("pods -l app={app}"));
    let pods = || pods["items"].as_array().into_iter().flatten();
    let refused = pods().filter(|pod| pod["status"]["conditions"][0]["reason"] == "Unschedulable");
    (
        pods()
            .filter(|pod| pod["spec"]["nodeName"].is_string())
            .count(),
        refused.count(),
    )
}

/// Adds nodes of many shapes to the cluster `c`, and runs pods on three of them.
fn add_varied_nodes(skerry: &Skerry, member: &Member) {
    let gpus = json!({"cpu": "6", "memory": "6Gi", "pods": "110", "example.com/gpu": "3"});
    let fast = |node| with(node, "metadata.labels.disk", "fast");
    add_node(skerry, "c", "large", "7500m", fast);
    add_node(skerry, "c", "small", "1900m", fast);
    add_node(skerry, "c", "gpu", "6", |node| {
        with(
            with(node, "status.capacity", gpus.clone()),
            "status.allocatable",
            gpus,
        )
    });
    add_node(skerry, "c", "few-pods", "16", |node| {
        with(node, "status.allocatable.pods", "3")
    });
    add_node(skerry, "c", "cordoned", "16", |node| {
        with(node, "spec.unschedulable", true)
    });
    add_node(skerry, "c", "tainted", "4", |node| {
        with(node, "spec.taints.0.key", "special")
    });
    let resident = |node: &str, cpu: &str| {
        let requests = json!({"cpu": cpu, "memory": "1Gi"});
        pooled(
            skerry,
            &format!("on-{node}"),
            1,
            requests,
            json!({"nodeName": format!("fit-{node}")}),
        )
    };
    member.create(&[
        resident("large", "2200m"),
        resident("gpu", "500m"),
        resident("few-pods", "100m"),
    ]);
    member.kubectl("wait deployment --all --for condition=Available --timeout 150s");
}

#[test]
fn the_replicas_said_to_fit_are_those_that_the_scheduler_binds() {
    let skerry = Skerry::start("fit", &[]);
    let member = skerry.member("c");
    add_varied_nodes(&skerry, &member);
    skerry.join("c", "");

    let helper = |name: &str, cpu: &str| json!({"name": name, "image": "example:1", "resources": {"requests": {"cpu": cpu}}});
    let helpers = [
        with(helper("sidecar", "400m"), "restartPolicy", "Always"),
        helper("setup", "1600m"),
    ];
    let apart = json!([{"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "apart"}}}]);
    let fast =
        json!([{"matchExpressions": [{"key": "disk", "operator": "In", "values": ["fast"]}]}]);
    let required = "requiredDuringSchedulingIgnoredDuringExecution";
    let skew = json!([{
        "maxSkew": 1, "topologyKey": "kubernetes.io/hostname", "whenUnsatisfiable": "DoNotSchedule",
        "nodeTaintsPolicy": "Ignore", "labelSelector": {"matchLabels": {"app": "skew"}},
    }]);
    let cpu = json!({"cpu": "1"});
    let shapes = [
        ("plain", cpu.clone(), json!({}), 13),
        (
            "memory",
            json!({"cpu": "100m", "memory": "6Gi"}),
            json!({}),
            6,
        ),
        (
            "helpers",
            json!({"cpu": "500m"}),
            json!({"initContainers": helpers}),
            6,
        ),
        ("gpu", json!({"example.com/gpu": 2}), json!({}), 1),
        (
            "tolerant",
            json!({"cpu": "2"}),
            json!({"tolerations.0.key": "special"}),
            2,
        ),
        (
            "port",
            cpu.clone(),
            json!({"containers.0.ports": [{"containerPort": 80, "hostPort": 8080}]}),
            4,
        ),
        (
            "apart",
            cpu.clone(),
            json!({"affinity": {"podAntiAffinity": {required: apart}}}),
            4,
        ),
        (
            "fast",
            cpu.clone(),
            json!({"affinity": {"nodeAffinity": {required: {"nodeSelectorTerms": fast}}}}),
            6,
        ),
        ("skew", cpu, json!({"topologySpreadConstraints": skew}), 4),
    ];
    for (name, requests, pod, fit) in shapes {
        let workload = pooled(&skerry, name, fit + 2, requests, pod);
        eventually(json!({"c": fit}), || {
            skerry.plan(name, std::slice::from_ref(&workload))["workloads"][0]["replicas"].take()
        });
        member.create(&[workload]);
        eventually((fit as usize, 2), || scheduled(&member, name));
        member.kubectl(&format!("delete deployment {name} --cascade=foreground"));
    }
}

#[test]
fn three_planners_spend_room_once_and_a_restart_forgets_none_of_it() {
    let mut skerry = Skerry::start("once", &[]);
    for cluster in ["a", "b"] {
        add_node(&skerry, cluster, "only", "2", |node| node);
        skerry.join(cluster, "");
    }
    let replicas = [skerry.serve("planner"), skerry.serve("planner")];
    let holders = "SELECT count(DISTINCT holder) FROM leases WHERE service = 'planner'";
    eventually(3, || skerry.count(holders));

    // With no reconciler no pod appears, and only the reservations hold the room.
    let reconciler = skerry.pause("reconciler");
    let apps: Vec<_> = (0..20).map(|i| format!("app-{i}")).collect();
    let apply = |skerry: &Skerry, app: &str| {
        skerry
            .try_apply(
                app,
                &[pooled(skerry, app, 1, json!({"cpu": "1"}), json!({}))],
            )
            .unwrap();
    };
    std::thread::scope(|scope| {
        for app in &apps {
            scope.spawn(|| apply(&skerry, app));
        }
    });
    let placed = |skerry: &Skerry| {
        let all = skerry.json("get placements");
        let shares: Vec<_> = all["placements"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|placement| &placement["workloads"][0])
            .collect();
        let count = |path: &str| {
            shares
                .iter()
                .filter(|share| share.pointer(path) == Some(&json!(1)))
                .count()
        };
        ["/target/a", "/target/b", "/unplaced"].map(count)
    };
    eventually([2, 2, 16], || placed(&skerry));

    drop(replicas);
    skerry.kill("planner");
    apply(&skerry, "late");
    eventually([2, 2, 17], || placed(&skerry));
    assert_says(skerry.ok("explain late"), "of 2 clusters, 2 are full");

    // Once the pods exist they are counted in place of their reservations, so one more CPU holds
    // one more.
    drop(reconciler);
    skerry.restart();
    eventually(2, || {
        skerry
            .member("a")
            .kubectl("get pods --field-selector status.phase=Running -o name")
            .lines()
            .count()
    });
    add_node(&skerry, "a", "more", "1", |node| node);
    eventually([3, 2, 16], || placed(&skerry));
}

#[test]
fn a_replica_that_stays_unschedulable_moves_and_does_not_bounce_back() {
    let skerry = Skerry::start("stuck", &["a", "b"]);
    for cluster in ["a", "b"] {
        add_node(&skerry, cluster, "only", "2", |node| node);
    }
    let rules = json!({"clusters": {"names": ["a"]}, "fallbacks": [{"names": ["b"]}], "unschedulableAfter": "2s"});
    let rules = with(with(rules, "moveDelay", "0s"), "replicas.rebalance", true);
    let web = [
        pooled(&skerry, "web", 1, json!({"cpu": "1"}), json!({})),
        policy(rules),
    ];
    eventually(json!(["a"]), || skerry.plan("web", &web)["clusters"].take());
    skerry.apply("web", &web);

    skerry.member("a").kubectl("cordon stuck-only");
    skerry.member("a").kubectl("delete pods --all");
    eventually((1, 0), || scheduled(&skerry.member("b"), "web"));
    eventually(Value::Null, || skerry.member("a").get("deployment/web"));
    assert_says(
        skerry.ok("history web"),
        "pods of Deployment/web stayed unschedulable in a",
    );

    skerry.member("a").kubectl("uncordon stuck-only");
    let other = [
        pooled(&skerry, "other", 1, json!({"cpu": "1"}), json!({})),
        only(&["a"]),
    ];
    eventually(json!(["a"]), || {
        skerry.plan("other", &other)["clusters"].take()
    });
    assert_eq!(skerry.json("plan web")["clusters"], json!(["b"]));
}
