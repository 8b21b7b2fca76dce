//! The member owns an autoscaled count.

use serde_json::{Value, json};

use crate::harness::{manifests::*, *};

fn autoscaler(min: u32, max: u32) -> Value {
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    object(
        "autoscaling/v2",
        "HorizontalPodAutoscaler",
        "web",
        json!({"scaleTargetRef": target, "minReplicas": min, "maxReplicas": max}),
    )
}

fn uncounted(tag: &str) -> Value {
    image(with(deployment("web", 0), "spec.replicas", Value::Null), &format!("example:{tag}"))
}

#[test]
fn adding_changing_or_removing_an_autoscaler_never_resets_the_count() {
    let skerry = Skerry::start("hpa", &["a"]);
    let member = skerry.member("a");
    let state = || ["/spec/replicas", "/metadata/generation"].map(|field| member.field("deployment/web", field));
    skerry.apply("web", &[deployment("web", 2)]);
    let pods = member.pods();

    skerry.apply("web", &[uncounted("1"), autoscaler(1, 8)]);
    assert_eq!((state(), member.pods()), ([json!(2), json!(2)], pods), "one write, to the markers");
    assert_eq!(member.applied_by("skerry", "deployment/web")["f:spec"].get("f:replicas"), None);
    assert_says(skerry.run("scale web --replicas 3", "").unwrap_err(), "an autoscaler sets the count");

    member.autoscale("deployment/web", 4);
    eventually(json!({"a": 4}), || skerry.target("web"));
    skerry.apply("web", &[uncounted("2"), autoscaler(1, 8)]);
    assert_eq!(state(), [4, 4], "one write by the autoscaler, and one for the image");
    assert_eq!(skerry.json("history web")["decisions"].as_array().unwrap().len(), 3);

    skerry.apply("web", &[uncounted("2")]);
    assert_says(skerry.apply("web", &[uncounted("2")]), "unchanged");
    assert_eq!((state(), member.get("hpa/web")), ([json!(4), json!(5)], Value::Null));
    skerry.apply("web", &[image(deployment("web", 3), "example:2")]);
    assert_eq!(state()[0], 3);
}

#[test]
fn bounds_are_divided_and_a_move_takes_the_count_last_seen() {
    let skerry = Skerry::start("hpa-move", &["a", "b", "c"]);
    let bounds = || ["min", "max"].map(|it| skerry.fields("hpa/web", &format!("/spec/{it}Replicas")));
    skerry.apply("web", &[uncounted("1"), autoscaler(2, 10), only(&["a", "b"])]);
    assert_eq!(bounds(), [json!([1, 1, null]), json!([5, 5, null])]);
    skerry.member("a").autoscale("deployment/web", 4);
    eventually(json!({"a": 4, "b": 1}), || skerry.target("web"));

    skerry.apply("web", &[with(only(&["b"]), "spec.moveDelay", "1h")]);
    eventually(5, || skerry.member("b").field("deployment/web", "/status/readyReplicas"));
    skerry.await_status("web", "READY", "removal pending on a");
    assert_eq!(bounds()[0], json!([4, 5, null]), "neither end may shrink before traffic has followed");
    skerry.member("a").autoscale("deployment/web", 5);
    eventually(json!({"b": 6}), || skerry.target("web"));

    skerry.try_apply("web", &[only(&["b"])]).unwrap();
    eventually([json!([null, 2, null]), json!([null, 10, null])], bounds);
    assert_eq!(skerry.fields("deployment/web", "/status/readyReplicas"), json!([null, 6, null]));
}

#[test]
fn an_autoscaler_made_in_the_member_is_not_fought() {
    let skerry = Skerry::start("hpa-foreign", &["a"]);
    skerry.apply("web", &[deployment("web", 2)]);
    skerry.member("a").autoscale("deployment/web", 4);
    skerry.apply("web", &[image(deployment("web", 2), "example:2")]);
    assert_eq!(skerry.member("a").field("deployment/web", "/spec/replicas"), 4);
}
