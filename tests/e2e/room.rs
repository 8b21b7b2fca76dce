//! Tests that Skerry's estimate of a cluster's room agrees with the real kube-scheduler.

use rustix::process::Signal;
use serde_json::{Value, json};
use skerry_model::{ClusterName, names::shard::Shard};

use crate::harness::{manifests::*, pool::*, session::*, *};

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
fn three_planners_and_two_watchers_spend_room_once_although_one_of_each_is_killed() {
    let mut skerry = Skerry::up("once", &[]);
    for cluster in ["a", "b"] {
        add_node(&skerry, cluster, "only", "2", |node| node);
        skerry.join(cluster, "");
    }
    let replicas = ["planner", "planner", "cluster-watcher"].map(|service| skerry.serve(service));
    for (service, count) in [("planner", 3), ("cluster-watcher", 2)] {
        let holders =
            format!("SELECT count(DISTINCT holder) FROM leases WHERE service = '{service}'");
        eventually(count, || skerry.count(&holders));
    }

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
    // The planners queue up for the ledgers' locks, so that the two die in the middle of holds.
    let mut rival = Session::open(skerry.database.as_ref().unwrap());
    rival.run("BEGIN; LOCK ledgers IN EXCLUSIVE MODE");
    std::thread::scope(|scope| {
        for app in &apps {
            scope.spawn(|| apply(&skerry, app));
        }
    });
    eventually(true, || skerry.count(WAITING_FOR_LOCKS) >= 2);
    let shard_of_a = Shard::from(&"a".parse::<ClusterName>().unwrap());
    let watches_a = skerry.holders("cluster-watcher")[&shard_of_a] == replicas[2].internal;
    rival.run("COMMIT");
    replicas[0].signal(Signal::KILL);
    if watches_a {
        replicas[2].signal(Signal::KILL);
    } else {
        skerry.kill("cluster-watcher");
    }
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
    assert_eq!(skerry.count("SELECT sum(replicas)::bigint FROM ledgers"), 4);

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

#[test]
fn a_large_fleet_is_sampled_and_history_still_has_a_reason_for_every_cluster() {
    let skerry = Skerry::bare("sampled", database());
    let _served = skerry.serve_all("");
    let _fleet = simulated::join(&skerry, 210, Default::default());
    skerry.apply("web", &[deployment("web", 3)]);
    assert_says(
        skerry.ok("explain web --decision 1"),
        "of 210 clusters, 3 are chosen, 97 are eligible but not used, 110 are eligible but not evaluated",
    );
    let stored_by_reference = "SELECT count(*) FROM decisions WHERE cluster_list IS NOT NULL";
    assert_eq!(skerry.count(stored_by_reference), 1);
}

#[test]
fn room_that_a_planner_of_an_earlier_release_has_reserved_is_counted() {
    let skerry = Skerry::bare("earlier-planner", database());
    let _served = skerry.serve_all("");
    add_node(&skerry, "a", "only", "3", |node| node);
    skerry.join("a", "");
    let one_cpu = |name, replicas| pooled(&skerry, name, replicas, json!({"cpu": "1"}), json!({}));
    skerry.apply("first", &[one_cpu("first", 1)]);

    // Such a planner raises the ledger's version, and tells no cluster-watcher.
    skerry.execute(
        r#"UPDATE reservations SET document = replace(document::text, '"replicas":1', '"replicas":2')::json;
           UPDATE ledgers SET version = version + 1"#,
    );
    skerry.try_apply("second", &[one_cpu("second", 2)]).unwrap();
    eventually(json!({"a": 1}), || skerry.target("second"));
    assert_eq!(skerry.count("SELECT replicas FROM ledgers"), 3);
    assert_eq!(skerry.count("SELECT applications::bigint FROM ledgers"), 2);
}
