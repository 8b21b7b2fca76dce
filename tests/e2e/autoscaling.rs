//! Tests of workloads with a HorizontalPodAutoscaler, whose replica count the member owns.

use serde_json::{Value, json};
use skerry_api::v1;

use crate::harness::{manifests::*, *};

/// A HorizontalPodAutoscaler for the Deployment `web`.
fn autoscaler(min: u32, max: u32) -> Value {
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    object(
        "autoscaling/v2",
        "HorizontalPodAutoscaler",
        "web",
        json!({"scaleTargetRef": target, "minReplicas": min, "maxReplicas": max}),
    )
}

/// An autoscaler that scales on an external metric, the length of a queue.
fn on_queue() -> Value {
    let queue = json!({"metric": {"name": "queue"}, "target": {"type": "AverageValue", "averageValue": "30"}});
    with(
        autoscaler(3, 10),
        "spec.metrics",
        json!([{"type": "External", "external": queue}]),
    )
}

/// The Deployment `web` with this image tag and no `spec.replicas`.
fn uncounted(tag: &str) -> Value {
    image(
        with(deployment("web", 0), "spec.replicas", Value::Null),
        &format!("example:{tag}"),
    )
}

#[test]
fn adding_changing_or_removing_an_autoscaler_never_resets_the_count() {
    let skerry = Skerry::start("hpa", &["a"]);
    let member = skerry.member("a");
    let state = || {
        ["/spec/replicas", "/metadata/generation"]
            .map(|field| member.field("deployment/web", field))
    };
    skerry.apply("web", &[deployment("web", 2)]);
    let pods = member.pods();

    skerry.apply("web", &[uncounted("1"), autoscaler(1, 8)]);
    assert_eq!(
        (state(), member.pods()),
        ([json!(2), json!(2)], pods),
        "one write, to the markers"
    );
    assert_eq!(
        member.applied_by("skerry", "deployment/web")["f:spec"].get("f:replicas"),
        None
    );
    assert_says(
        skerry.run("scale web --replicas 3", "").unwrap_err(),
        "an autoscaler sets the count",
    );

    member.autoscale("deployment/web", 4);
    eventually(json!({"a": 4}), || skerry.target("web"));
    skerry.apply("web", &[uncounted("2"), autoscaler(1, 8)]);
    assert_eq!(
        state(),
        [4, 4],
        "one write by the autoscaler, and one for the image"
    );
    assert_eq!(
        skerry.json("history web")["decisions"]
            .as_array()
            .unwrap()
            .len(),
        3
    );

    skerry.apply("web", &[uncounted("2")]);
    assert_says(skerry.apply("web", &[uncounted("2")]), "unchanged");
    assert_eq!(
        (state(), member.get("hpa/web")),
        ([json!(4), json!(5)], Value::Null)
    );
    skerry.apply("web", &[image(deployment("web", 3), "example:2")]);
    assert_eq!(state()[0], 3);
}

#[test]
fn bounds_are_divided_and_a_move_takes_the_count_last_seen() {
    let skerry = Skerry::start("hpa-move", &["a", "b", "c"]);
    let bounds =
        || ["min", "max"].map(|bound| skerry.fields("hpa/web", &format!("/spec/{bound}Replicas")));
    skerry.apply(
        "web",
        &[uncounted("1"), autoscaler(2, 10), only(&["a", "b"])],
    );
    assert_eq!(bounds(), [json!([1, 1, null]), json!([5, 5, null])]);
    skerry.member("a").autoscale("deployment/web", 4);
    eventually(json!({"a": 4, "b": 1}), || skerry.target("web"));

    skerry.apply("web", &[with(only(&["b"]), "spec.moveDelay", "1h")]);
    eventually(5, || {
        skerry
            .member("b")
            .field("deployment/web", "/status/readyReplicas")
    });
    skerry.await_status("web", "READY", "removal pending on a");
    assert_eq!(
        bounds()[0],
        json!([4, 5, null]),
        "neither end may shrink before traffic has followed"
    );
    skerry.member("a").autoscale("deployment/web", 5);
    eventually(json!({"b": 6}), || skerry.target("web"));

    skerry.try_apply("web", &[only(&["b"])]).unwrap();
    eventually([json!([null, 2, null]), json!([null, 10, null])], bounds);
    // An autoscaler is deleted before its workload.
    eventually(json!([null, 6, null]), || {
        skerry.fields("deployment/web", "/status/readyReplicas")
    });
}

#[test]
fn an_autoscaler_made_in_the_member_is_not_fought() {
    let skerry = Skerry::start("hpa-foreign", &["a"]);
    skerry.apply("web", &[deployment("web", 2)]);
    skerry.member("a").autoscale("deployment/web", 4);
    skerry.apply("web", &[image(deployment("web", 2), "example:2")]);
    assert_eq!(
        skerry.member("a").field("deployment/web", "/spec/replicas"),
        4
    );
}

#[test]
fn an_autoscaler_is_known_by_its_target_and_any_other_count_is_drift() {
    let skerry = Skerry::start("hpa-target", &["a"]);
    let member = skerry.member("a");
    let count = || member.field("deployment/web", "/spec/replicas");
    let scale = |manager: &str, count: u32| {
        let patch = json!({"spec": {"replicas": count}});
        member.kubectl(&format!(
            "patch deployment/web --subresource scale --type merge --field-manager {manager} -p {patch}"
        ));
    };
    let web = |tag: &str| image(deployment("web", 3), &format!("example:{tag}"));
    skerry.apply("web", &[web("1")]);
    member.create(&[with(autoscaler(1, 8), "spec.scaleTargetRef.name", "other")]);
    member.kubectl("scale deployment/web --replicas 2");
    eventually(3, count);

    member.kubectl(r#"patch hpa/web -p {"spec":{"scaleTargetRef":{"name":"web"}}}"#);
    scale("k3s", 2);
    skerry.apply("web", &[web("2")]);
    assert_eq!(count(), 2, "and the application is Ready");

    member.kubectl("delete hpa/web");
    member.kubectl("scale deployment/web --replicas 1");
    eventually(3, count);

    let keda = definition("keda.sh", "ScaledObject", "scaledobjects", json!({}));
    let scaled = object(
        "keda.sh/v1",
        "ScaledObject",
        "web",
        json!({"scaleTargetRef": {"name": "web"}}),
    );
    member.create(&[keda]);
    let said = skerry
        .try_apply("web", &[web("2"), scaled.clone()])
        .unwrap();
    assert_says(said, "ScaledObject/web goes unchanged to each cluster");
    eventually(true, || member.get("scaledobject/web").is_object());
    scale("keda", 0);
    skerry.try_apply("web", &[web("3"), scaled]).unwrap();
    eventually("example:3", || {
        member.field("deployment/web", "/spec/template/spec/containers/0/image")
    });
    eventually("STATE_READY", || {
        skerry.object("web", "Deployment")["state"].take()
    });
    assert_eq!(count(), 0);
}

#[test]
fn three_clusters_on_one_queue_run_what_one_would() {
    let skerry = Skerry::start("hpa-queue", &["a", "b", "c"]);
    let hpa = on_queue();
    assert_says(
        skerry
            .try_apply("web", &[uncounted("1"), hpa.clone()])
            .unwrap(),
        "one metric for the whole fleet",
    );
    let targets = || skerry.fields("hpa/web", "/spec/metrics/0/external/target/averageValue");
    // For 300 messages one cluster would run 10 replicas, and these run 4, 3 and 3.
    eventually(json!(["75", "100", "100"]), targets);

    let per_cluster = with(
        hpa,
        "metadata.annotations",
        json!({"skerry.dev/shared-metrics": ""}),
    );
    skerry
        .try_apply("web", &[uncounted("1"), per_cluster])
        .unwrap();
    eventually(json!(["30", "30", "30"]), targets);
}

#[test]
fn a_hub_that_applies_a_stored_autoscaler_again_does_not_start_dividing_its_metric() {
    let skerry = Skerry::start("hpa-managed", &[]);
    let apply_as_hub = |objects: &[Value]| {
        let application = v1::Application {
            name: "namespaces/hpa-managed/applications/web".into(),
            manifests: objects
                .iter()
                .map(|object| object.to_string().into_bytes())
                .collect(),
            ..Default::default()
        };
        let message = v1::ApplyApplicationRequest {
            application: Some(application),
            ..Default::default()
        };
        let mut request = tonic::Request::new(message);
        request
            .metadata_mut()
            .insert("skerry-manager", "hub".parse().unwrap());
        call(skerry.client().applications().apply_application(request))
            .unwrap()
            .change
    };
    // With no workload to scale, the autoscaler is stored without the annotation, as release 0.1.0
    // stored it.
    apply_as_hub(&[on_queue()]);
    assert_eq!(
        apply_as_hub(&[on_queue(), uncounted("1")]),
        "Deployment/web added"
    );
    let named = with(
        on_queue(),
        "metadata.annotations",
        json!({"skerry.dev/shared-metrics": "queue"}),
    );
    assert_eq!(
        apply_as_hub(&[named, uncounted("1")]),
        "HorizontalPodAutoscaler/web changed"
    );
}
