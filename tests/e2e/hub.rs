//! Tests of the hub, through which users manage applications with kubectl. The cluster `c` is the
//! hub, and `a` and `b` are the members.

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use skerry_sandbox::UNREADY_TAG;

use crate::harness::{hub::Hub, manifests::*, *};

const WEB: &str = "fleetdeployment/web";

/// The FleetDeployment `web`, which uses the policy `rules`.
fn web(replicas: u32, tag: &str) -> Value {
    let web = with(fleet_deployment("web", replicas), "spec.policy", "rules");
    with(
        web,
        "spec.deployment.template.spec.containers.0.image",
        format!("example:{tag}"),
    )
}

#[test]
fn kubectl_applies_scales_waits_and_deletes_and_ready_is_only_of_what_runs() {
    let skerry = Skerry::up("door", &["a", "b"]);
    let hub = Hub::start(&skerry, "");
    let in_members = |pointer: &str| {
        json!(["a", "b"].map(|cluster| skerry.member(cluster).field("deployment/web", pointer)))
    };
    hub.apply(&[web(3, "1")]);
    hub.await_reason(WEB, "Refused", "policy door/rules does not exist");
    hub.apply(&[two_to_one()]);
    hub.await_ready(WEB);
    assert_eq!(in_members("/status/readyReplicas"), json!([2, 1]));
    hub.api.kubectl("scale fleetdeployment/web --replicas 6");
    hub.await_ready(WEB);
    assert_eq!(in_members("/status/readyReplicas"), json!([4, 2]));
    let table = hub.api.kubectl("get fleetdeployments");
    assert_says(
        table.split_whitespace().collect::<Vec<_>>().join(" "),
        "CLUSTERS POLICY AGE web True Ready 6 6 2 rules",
    );
    assert_eq!(
        hub.api
            .kubectl("get fleetdeployment/web --subresource scale -o jsonpath={.status}"),
        r#"{"replicas":6,"selector":"app=web"}"#
    );

    // With the aggregator stopped, Skerry's stored status still says that the former revision is
    // ready.
    let paused = skerry.pause("status-aggregator");
    hub.apply(&[web(6, UNREADY_TAG)]);
    eventually(json!(vec![format!("example:{UNREADY_TAG}"); 2]), || {
        in_members("/spec/template/spec/containers/0/image")
    });
    drop(paused);
    hub.await_reason(WEB, "Progressing", "Deployment/web");
    assert_says(
        hub.api
            .attempt(
                "wait --for=condition=Ready --timeout 3s fleetdeployment/web",
                "",
            )
            .unwrap_err(),
        "timed out",
    );
    hub.apply(&[web(6, "2")]);
    hub.await_ready(WEB);
    assert_eq!(
        [
            in_members("/status/updatedReplicas"),
            in_members("/status/replicas")
        ],
        [json!([4, 2]), json!([4, 2])]
    );
    assert_eq!(
        in_members("/spec/template/spec/containers/0/image"),
        json!(["example:2", "example:2"])
    );
    assert_says(
        hub.api.kubectl("events --for fleetdeployment/web"),
        "Deployment/web scaled from 3 to 6",
    );

    // A policy that is refused holds back the manifests that were meant to go out under it.
    hub.apply(&[
        policy(json!({"replicas": {"strategy": "Weigted"}})),
        web(6, "3"),
    ]);
    let status = hub.await_reason(
        WEB,
        "Refused",
        "PlacementPolicy rules: spec.replicas.strategy",
    );
    assert_eq!(
        [&status["readyReplicas"], &status["conditions"][1]["type"]],
        [&json!(6), &json!("Stalled")]
    );
    let staged =
        json!({"rollout": {"stages": [{"clusters": {"names": ["a"]}}, {"approval": true}]}});
    hub.apply(&[with(
        two_to_one(),
        "spec.rollout",
        staged["rollout"].clone(),
    )]);
    hub.await_reason(WEB, "Progressing", "run `skerry rollout approve web -n ");
    assert_eq!(
        in_members("/spec/template/spec/containers/0/image"),
        json!(["example:3", "example:2"])
    );
    skerry.ok("rollout approve web");
    hub.await_ready(WEB);

    hub.api.kubectl("delete placementpolicy/rules --wait=false");
    hub.await_reason("placementpolicy/rules", "Deleting", "is used by web");
    hub.api
        .kubectl("delete placementpolicy/rules fleetdeployment/web");
    assert_eq!(in_members(""), json!([null, null]));
    assert_eq!(
        [skerry.json("get applications"), skerry.json("get policies")],
        [json!({"applications": []}), json!({"policies": []})]
    );
}

#[test]
fn what_the_hub_manages_changes_hands_only_on_purpose_and_stays_in_its_namespace() {
    let skerry = Skerry::start("hands", &["a"]);
    let mut hub = Hub::start(&skerry, "--admin-namespace hands-platform");
    let value = || skerry.member("a").field("configmap/web", "/data/key");
    hub.apply(&[
        policy(json!({})),
        application("web", &[config_map("web", "hub"), deployment("web", 1)]),
    ]);
    for object in ["application/web", "placementpolicy/rules"] {
        hub.await_ready(object);
    }
    for words in [
        "scale web --replicas 2",
        "delete web",
        "rollback web --to 1",
        "policy delete rules",
        "policy apply -f -",
    ] {
        assert_says(
            skerry.run(words, &only(&["a"]).to_string()).unwrap_err(),
            "is managed by hub; change it there, or use --take-over",
        );
    }
    let by_hand = [config_map("web", "hand"), deployment("web", 1)];
    assert_says(
        skerry.try_apply("web", &by_hand).unwrap_err(),
        "is managed by hub",
    );
    for words in ["pause web", "resume web", "rebalance web"] {
        skerry.ok(words);
    }

    skerry
        .try_apply("web --take-over --wait", &by_hand)
        .unwrap();
    hub.await_reason(
        "application/web",
        "Refused",
        "is managed by hand; to take it, add the annotation skerry.dev/take-over",
    );
    assert_says(skerry.ok("audit"), "take_over");
    hub.api.kubectl("delete application/web");
    assert_eq!(value(), "hand");
    let again = application("web", &[config_map("web", "hub"), deployment("web", 1)]);
    hub.apply(&[with(
        again,
        "metadata.annotations",
        json!({"skerry.dev/take-over": "true"}),
    )]);
    hub.await_ready("application/web");
    assert_eq!(value(), "hub");

    // Of two resources with one name, the first owns the application. The second takes it over with
    // no pod restarted.
    let pods = skerry.member("a").pods();
    hub.apply(&[fleet_deployment("web", 1)]);
    hub.await_reason(WEB, "Refused", "its name is taken by the Application web");
    hub.api.kubectl("delete application/web");
    hub.await_ready(WEB);
    assert_eq!(
        (value(), skerry.member("a").pods()),
        (Value::Null, pods.clone())
    );

    // If both resources are deleted at once, the deletion policy of the owner applies.
    hub.apply(&[
        with(fleet_deployment("web", 1), "spec.deletionPolicy", "Orphan"),
        application("web", &[deployment("web", 1)]),
    ]);
    hub.await_reason(
        "application/web",
        "Refused",
        "its name is taken by the FleetDeployment web",
    );
    hub.daemon = None;
    hub.api
        .kubectl("delete application/web fleetdeployment/web --wait=false");
    hub.restart();
    eventually("", || {
        hub.api
            .kubectl("get applications.skerry.dev,fleetdeployments -o name")
    });
    assert_eq!(skerry.member("a").pods(), pods);

    let elsewhere = application(
        "reach",
        &[with(
            config_map("reach", "1"),
            "metadata.namespace",
            "hands-other",
        )],
    );
    let global = application(
        "global",
        &[json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "hands-other"}})],
    );
    hub.apply(&[elsewhere, global.clone()]);
    for object in ["application/reach", "application/global"] {
        hub.await_reason(object, "Refused", "takes an admin");
    }
    let platform = hub.api.within("hands-platform");
    platform.create(&[global]);
    platform.kubectl("wait --for=condition=Ready --timeout 150s application/global");
}

#[test]
fn a_deleted_namespace_a_removed_crd_and_a_hub_that_cannot_list_delete_nothing() {
    let skerry = Skerry::start("swept", &["a"]);
    let mut hub = Hub::start(&skerry, "");
    let kept = hub.api.within("swept-kept");
    hub.apply(&[application("one", &[deployment("one", 1)])]);
    kept.create(&[
        fleet_deployment("two", 1),
        with(
            application("three", &[deployment("three", 1)]),
            "spec.deletionPolicy",
            "Orphan",
        ),
    ]);
    hub.await_ready("application/one");
    kept.kubectl("wait --for=condition=Ready --timeout 150s fleetdeployment/two application/three");
    let running =
        || ["swept", "swept-kept"].map(|namespace| skerry.member("a").within(namespace).pods());
    let applications = || {
        ["get applications", "get applications -n swept-kept"]
            .iter()
            .flat_map(|command| {
                skerry.json(command)["applications"]
                    .as_array()
                    .unwrap()
                    .clone()
            })
            .collect::<Vec<_>>()
    };
    let pods = running();

    kept.kubectl("delete application/three");
    let before = applications();
    assert_eq!(before.len(), 2);

    let home = hub.api.within("hub-home");
    let binding = home.kubectl("get clusterrolebinding hub-home-skerry-hub -o json");
    home.kubectl("delete clusterrolebinding hub-home-skerry-hub");
    hub.restart();
    eventually(true, || {
        std::fs::read_to_string(skerry.home.join("hub.log"))
            .unwrap()
            .contains("cannot watch")
    });
    home.run(
        "create -f -",
        &with(
            serde_json::from_str(&binding).unwrap(),
            "metadata.resourceVersion",
            "",
        )
        .to_string(),
    );

    hub.api.kubectl("delete namespace swept");
    hub.api.kubectl("delete crd fleetdeployments.skerry.dev");
    assert_eq!((applications(), running()), (before.clone(), pods.clone()));

    // A resource that comes back finds its application as it was.
    kept.run("apply -f -", &skerry.ok("crds"));
    eventually(true, || {
        kept.attempt("apply -f -", &fleet_deployment("two", 1).to_string())
            .is_ok()
    });
    kept.kubectl("wait --for=condition=Ready --timeout 150s fleetdeployment/two");
    assert_eq!((applications(), running()), (before, pods));
}

#[test]
fn a_large_change_waits_for_its_own_confirmation_and_a_namespace_with_no_role_is_never_held() {
    let skerry = Skerry::start("consent", &["a", "b"]);
    let editor = skerry.as_bearer(&skerry.create_token("hub", "--role editor:consent"));
    let hub = Hub::start(&editor, "");
    let app = |name| with(fleet_deployment(name, 2), "spec.policy", "rules");
    hub.apply(&[only(&["a"]), app("one"), app("two")]);
    for object in ["fleetdeployment/one", "fleetdeployment/two"] {
        hub.await_ready(object);
    }

    hub.apply(&[only(&["b"])]);
    let status = hub.await_reason(
        "placementpolicy/rules",
        "Refused",
        "go ahead with the annotation",
    );
    let annotation = status["conditions"][0]["message"]
        .as_str()
        .unwrap()
        .split(' ')
        .find(|word| word.contains('='))
        .unwrap();
    hub.api
        .kubectl(&format!("annotate placementpolicy/rules {annotation}"));
    eventually(json!({"b": 2}), || skerry.target("one"));
    hub.apply(&[only(&["a"])]);
    hub.await_reason(
        "placementpolicy/rules",
        "Refused",
        "go ahead with the annotation",
    );

    let outside = hub.api.within("consent-outside");
    outside.create(&[fleet_deployment("web", 1)]);
    eventually(true, || {
        outside
            .get("fleetdeployment/web")
            .to_string()
            .contains("is no editor of this namespace")
    });
    outside.kubectl("delete fleetdeployment/web --timeout 60s");
}

#[test]
fn of_two_replicas_one_works_and_the_other_takes_over_when_it_hangs_or_stops() {
    let skerry = Skerry::start("hub-lease", &["a"]);
    let mut hub = Hub::start(&skerry, "--leader-elect");
    let holder = || {
        let lease = skerry
            .member("c")
            .within("hub-home")
            .get("lease/skerry-hub-hub");
        let identity = lease["spec"]["holderIdentity"].as_str()?;
        identity.rsplit('_').next()?.parse::<u32>().ok()
    };
    let mut first = hub.daemon.take().unwrap();
    eventually(Some(first.0.id()), holder);
    hub.restart();
    let second = hub.daemon.take().unwrap();
    hub.apply(&[fleet_deployment("web", 1)]);
    hub.await_ready(WEB);
    let log = std::fs::read_to_string(skerry.home.join("hub.log")).unwrap();
    assert_eq!(log.matches("serving").count(), 1, "{log}");

    kill_process(Pid::from_child(&first.0), Signal::STOP).unwrap();
    hub.apply(&[fleet_deployment("web", 2)]);
    eventually(serde_json::json!({"a": 2}), || skerry.target("web"));
    assert_eq!(holder(), Some(second.0.id()));
    kill_process(Pid::from_child(&first.0), Signal::CONT).unwrap();
    assert!(!first.0.wait().unwrap().success(), "a former leader exits");
    assert_eq!(holder(), Some(second.0.id()));

    drop(second);
    assert_eq!(holder(), None, "a replica that stops gives the Lease up");
}
