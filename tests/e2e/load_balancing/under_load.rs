//! Moves an application between two real clusters while real clients call it.

use serde_json::{Value, json};

use super::{
    backends::{ADDRESSES, Backends},
    load::Load,
    moving_after, weights,
};
use crate::harness::{manifests::*, served::*, *};

/// Applies nine replicas behind a load balancer, whose address in each cluster is a backend's.
fn apply_web(skerry: &Skerry, backends: &Backends, policy: Value) {
    let in_cluster = |name, ip| {
        let patch = json!({"spec": {"loadBalancerIP": ip}});
        json!({"clusters": {"names": [name]}, "target": {"kind": "Service"}, "patch": patch})
    };
    let overrides = json!([in_cluster("a", ADDRESSES[0]), in_cluster("b", ADDRESSES[1])]);
    let policy = with(policy, "spec.overrides", overrides);
    skerry.apply(
        "web",
        &[
            deployment("web", 9),
            load_balancer("web", backends.port),
            policy,
        ],
    );
    eventually(json!({"a": 6, "b": 3}), || weights(skerry));
}

/// Waits until each client sends about this part of its requests to `a`.
#[track_caller]
fn await_share_of_a(load: &Load, backends: &Backends, share: f64, requests: usize) {
    eventually(Ok::<_, Vec<[usize; 2]>>(()), || {
        backends.take_totals();
        load.run_for(requests);
        let totals = backends.take_totals();
        let is_near = |[a, b]: &[usize; 2]| (*a as f64 / (a + b) as f64 - share).abs() < 0.06;
        if totals.len() == 2 && totals.iter().all(is_near) {
            Ok(())
        } else {
            Err(totals)
        }
    });
}

#[test]
fn grpc_and_envoy_split_two_to_one_and_no_move_loses_a_request() {
    let skerry = Skerry::bare("under-load", database());
    let working = skerry.serve_all("");
    let reading = skerry.serve("status-aggregator --read-only");
    skerry.join("a", "");
    skerry.join("b", "");
    let backends = Backends::start(&skerry);
    apply_web(&skerry, &backends, moving_after("1s"));
    let load = Load::start(&skerry, &reading.public, backends.port);
    let assert_none_lost = |step: &str| {
        load.run_for(25);
        assert_eq!(load.failures(), [[""; 0]; 2], "after {step}");
    };
    await_share_of_a(&load, &backends, 2.0 / 3.0, 300);
    assert_none_lost("the start");

    skerry.ok("cluster drain a --wait");
    assert_eq!(skerry.member("a").get("deployment/web"), Value::Null);
    assert_none_lost("a drain");

    skerry.ok("cluster uncordon a");
    skerry.ok("rebalance web --wait");
    eventually([6, 3, 0], || observer::ready_in_each(&skerry));
    assert_none_lost("a rebalance");

    skerry.ok("scale web --replicas 6 --wait");
    eventually([4, 2, 0], || observer::ready_in_each(&skerry));
    assert_none_lost("a scale-down");

    skerry.ok("cluster divert b");
    await_share_of_a(&load, &backends, 1.0, 50);
    assert_none_lost("a diversion");
    skerry.ok("cluster undivert b");
    await_share_of_a(&load, &backends, 2.0 / 3.0, 100);

    assert_eq!(reading.metric("skerry_traffic_consumers"), 2);
    assert_eq!(reading.metric("skerry_traffic_rejections_total"), 0);
    assert_eq!(working.metric("skerry_traffic_ack_timeouts_total"), 0);
    drop::<[Served; 2]>([working, reading]);
    load.run_for(150);
    await_share_of_a(&load, &backends, 2.0 / 3.0, 100);
    assert_none_lost("all of Skerry stopped");
}

#[test]
fn with_the_wait_switched_off_a_drain_loses_requests() {
    let skerry = Skerry::start("no-wait", &["a", "b"]);
    let backends = Backends::start(&skerry);
    let no_wait = with(moving_after("0s"), "spec.traffic.ackTimeout", "0s");
    apply_web(&skerry, &backends, no_wait);
    let load = Load::start(
        &skerry,
        skerry.config()["addresses"][0].as_str().unwrap(),
        backends.port,
    );
    load.run_for(25);
    assert_eq!(load.failures(), [[""; 0]; 2]);

    skerry.ok("cluster drain a --wait");
    load.run_for(25);
    assert!(load.failures().iter().all(|failures| !failures.is_empty()));
}
