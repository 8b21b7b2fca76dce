//! Tests `TrafficService`, diversions, and who may see what over xDS.

use futures::channel::mpsc;
use serde_json::json;
use skerry_api::v1;
use skerry_xds::ResourceType::{Cluster, Endpoints};
use tonic::Code;

use super::{moving_after, weights};
use crate::harness::{manifests::*, served::*, xds::XdsClient, *};

fn apply_web(skerry: &Skerry, policy: serde_json::Value) {
    skerry.apply(
        "web",
        &[deployment("web", 3), load_balancer("web", 80), policy],
    );
    eventually(json!({"a": 2, "b": 1}), || weights(skerry));
}

#[test]
fn a_diversion_is_forecast_recorded_watched_and_refused_where_nothing_else_can_serve() {
    let skerry = Skerry::start("divert", &["a", "b"]);
    apply_web(&skerry, moving_after("0s"));
    skerry
        .try_apply("quiet --wait", &[config_map("quiet", "x")])
        .unwrap();
    let address = skerry.config()["addresses"][0].as_str().unwrap().to_owned();
    let (_, listed) = get_json(&address, "/v1/traffic", &skerry.token());
    assert_eq!(listed["traffic"], json!([skerry.json("traffic web")]));
    assert_says(skerry.ok("traffic web"), "xds:///web.divert:80");
    assert_says(skerry.ok("traffic quiet"), "It has no route");

    let watch = |cursor: String| {
        let request = v1::WatchTrafficRequest {
            cursor,
            ..Default::default()
        };
        let mut batches = call(skerry.client().traffic().watch_traffic(request)).unwrap();
        RUNTIME.block_on(batches.message()).unwrap().unwrap()
    };
    let listing = watch(String::new());
    assert_eq!((listing.traffic.len(), listing.removed.len()), (1, 0));

    assert_says(
        skerry.ok("cluster divert a --dry-run"),
        "33% -> 100%  1         3.00x",
    );
    assert_eq!(skerry.json("get cluster a")["diverted"], false);
    skerry.ok("cluster divert a");
    eventually(json!({"a": 0, "b": 1}), || weights(&skerry));
    assert_eq!(skerry.target("web"), json!({"a": 2, "b": 1}));
    assert_says(skerry.ok("get clusters"), "Ready, diverted");
    eventually(true, || {
        skerry.ok("history web").contains("cluster a was diverted")
    });
    let resumed = watch(listing.position.unwrap().cursor);
    assert!(!resumed.position.unwrap().reset);
    assert_eq!(resumed.traffic[0].routes[0].clusters[0].weight, 0);

    let refused = skerry.run("cluster divert b", "").unwrap_err();
    assert_says(refused, "b keeps the traffic of 1 route");
    eventually(true, || {
        skerry
            .ok("traffic web")
            .contains("no other cluster can serve")
    });
    assert_eq!(weights(&skerry), json!({"a": 0, "b": 1}));
    skerry.ok("cluster undivert a");
    eventually(json!({"a": 2, "b": 0}), || weights(&skerry));
}

#[test]
fn replicas_stay_until_a_follower_acknowledges_and_a_silent_one_holds_them_only_so_long() {
    let skerry = Skerry::bare("follow", database());
    let served = skerry.serve_all("");
    skerry.join("a", "");
    skerry.join("b", "");
    let waiting = |timeout| with(moving_after("0s"), "spec.traffic.ackTimeout", timeout);
    apply_web(&skerry, waiting("10m"));
    let (answers, requests) = mpsc::unbounded();
    let answer = |nonce: String| {
        let request = v1::FollowTrafficRequest {
            nonce,
            ..Default::default()
        };
        answers.unbounded_send(request).unwrap();
    };
    answer(String::new());
    let mut batches = call(skerry.client().traffic().follow_traffic(requests)).unwrap();
    let mut receive = || RUNTIME.block_on(batches.message()).unwrap().unwrap();
    answer(receive().nonce);

    skerry.ok("scale web --replicas 2");
    let lowered = receive();
    assert_eq!(lowered.traffic[0].routes[0].clusters[0].weight, 1);
    assert!(
        skerry
            .run("scale web --replicas 2 --wait --timeout 2s", "")
            .is_err()
    );
    assert_eq!(
        skerry.fields("deployment/web", "/spec/replicas"),
        json!([2, 1, null])
    );
    answer(lowered.nonce);
    eventually(json!([1, 1, null]), || {
        skerry.fields("deployment/web", "/spec/replicas")
    });
    assert_eq!(served.metric("skerry_traffic_ack_timeouts_total"), 0);

    skerry
        .run("policy apply -f -", &waiting("1s").to_string())
        .unwrap();
    skerry.ok("cluster drain b --wait");
    assert!(served.metric("skerry_traffic_ack_timeouts_total") > 0);
}

#[test]
fn every_replica_serves_the_same_xds_to_those_who_may_see_it_and_reports_a_nack() {
    let skerry = Skerry::up("xds", &["a", "b"]);
    apply_web(&skerry, moving_after("0s"));
    let by_name = r#"{"status":{"loadBalancer":{"ingress":[{"hostname":"localhost"}]}}}"#;
    skerry.member("b").kubectl(&format!(
        "patch service web --subresource status --type merge -p {by_name}"
    ));
    eventually(true, || skerry.ok("traffic web").contains("localhost"));

    let subscribe = |service: &str, token: &str, resource_type| {
        let client = client(&skerry.address(service), token);
        let names = vec!["web.xds:80".into()];
        RUNTIME.block_on(XdsClient::subscribe(client, &[resource_type], names))
    };
    let refused = subscribe("planner", "wrong", Cluster).err().unwrap();
    assert_eq!(refused.code(), Code::Unauthenticated);
    let other = skerry.create_token("other", "--role viewer:other");
    let mut outsider = subscribe("planner", &other, Cluster).unwrap();
    assert!(RUNTIME.block_on(outsider.receive()).resources.is_empty());

    let viewer = skerry.create_token("viewer", "--role viewer:xds");
    let mut forwarded = subscribe("planner", &viewer, Endpoints).unwrap();
    let response = RUNTIME.block_on(forwarded.receive());
    assert_eq!(xds::weights(&response), [("web.xds:80".into(), vec![2, 1])]);
    forwarded.answer(&response, Some("not today"));
    eventually(true, || skerry.failed_doctor().contains("not today"));
    assert_says(skerry.failed_doctor(), "\"bare\" of");

    // The replica that takes its place has to load the weights before it may answer.
    skerry.kill("status-aggregator");
    let mut restarted = None;
    eventually(true, || {
        restarted = subscribe("status-aggregator", &viewer, Endpoints).ok();
        restarted.is_some()
    });
    assert_eq!(RUNTIME.block_on(restarted.unwrap().receive()), response);
}
