//! Tests that Skerry applies valid manifests that a plain server-side apply would refuse.

use serde_json::{Value, json};

use crate::harness::{manifests::*, *};

const CONTAINER: &str = "/spec/template/spec/containers/0";

/// Sets a field of the workload's first container.
fn container(workload: Value, field: &str, value: Value) -> Value {
    with(
        workload,
        &format!("spec.template.spec.containers.0.{field}"),
        value,
    )
}

/// Applies a JSON patch to `object` directly in the member.
fn edit(member: &Member, object: &str, operations: Value) {
    member.kubectl(&format!("patch {object} --type json -p {operations}"));
}

/// One field of each item of a list.
fn each(list: Value, field: &str) -> Value {
    list.as_array()
        .into_iter()
        .flatten()
        .map(|item| item[field].clone())
        .collect()
}

#[test]
fn an_edited_list_key_or_alternative_is_repaired_and_additions_stay() {
    let skerry = Skerry::start("list-keys", &["a"]);
    let member = skerry.member("a");
    let service = |name, port| object("v1", "Service", name, json!({"ports": [port]}));
    let web = container(
        deployment("web", 1),
        "ports",
        json!([{"name": "http", "containerPort": 80}]),
    );
    let web = container(
        web,
        "env",
        json!([{"name": "A", "value": "1"}, {"name": "B", "value": "2"}]),
    );
    let web = container(web, "livenessProbe", json!({"httpGet": {"port": 80}}));
    let named = service("named", json!({"name": "http", "port": 80}));
    let unnamed = service("unnamed", json!({"port": 80}));
    skerry.apply("web", &[web.clone(), named.clone(), unnamed.clone()]);

    let renumber = json!({"op": "replace", "path": "/spec/ports/0/port", "value": 83});
    let add =
        json!({"op": "add", "path": "/spec/ports/0", "value": {"name": "theirs", "port": 90}});
    edit(&member, "service/named", json!([renumber, add]));
    edit(&member, "service/unnamed", json!([renumber]));
    let at = |path| format!("{CONTAINER}/{path}");
    let from_field =
        json!({"name": "B", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}});
    let operations = json!([
        {"op": "replace", "path": at("ports/0/containerPort"), "value": 83},
        {"op": "replace", "path": at("env/0/name"), "value": "RENAMED"},
        {"op": "replace", "path": at("env/1"), "value": from_field},
        {"op": "add", "path": at("env/-"), "value": {"name": "THEIRS", "value": "1"}},
        {"op": "replace", "path": at("livenessProbe"), "value": {"exec": {"command": ["true"]}, "periodSeconds": 7}},
    ]);
    edit(&member, "deployment/web", operations);
    let ports = |service| each(member.field(service, "/spec/ports"), "port");
    eventually([json!([90, 80]), json!([80])], || {
        [ports("service/named"), ports("service/unnamed")]
    });
    eventually(json!([80]), || {
        each(
            member.field("deployment/web", &at("ports")),
            "containerPort",
        )
    });
    let repaired = member.field("deployment/web", CONTAINER);
    let mut env = repaired["env"].as_array().unwrap().clone();
    env.sort_by_key(|variable| variable["name"].to_string());
    assert_eq!(
        env,
        [("A", "1"), ("B", "2"), ("THEIRS", "1")]
            .map(|(name, value)| json!({"name": name, "value": value}))
    );
    let probe = &repaired["livenessProbe"];
    assert_eq!(
        json!([
            probe["exec"],
            probe["httpGet"]["port"],
            probe["periodSeconds"]
        ]),
        json!([null, 80, 7])
    );

    // Drift that was only reported does not hold up a later revision either.
    let report = policy(json!({"drift": "Report"}));
    skerry.apply("web", std::slice::from_ref(&report));
    edit(
        &member,
        "deployment/web",
        json!([{"op": "replace", "path": at("ports/0/containerPort"), "value": 83}]),
    );
    skerry.await_status("web", "DEGRADED", "drifted");
    skerry
        .try_apply("web", &[image(web, "example:2"), named, unnamed, report])
        .unwrap();
    eventually("example:2", || member.field("deployment/web", &at("image")));
    assert_eq!(
        each(
            member.field("deployment/web", &at("ports")),
            "containerPort"
        ),
        json!([80])
    );
}

/// Checks that the defaults of the replaced settings are gone from the member, in a single change.
fn assert_old_defaults_are_gone(member: &Member) {
    let spec = member.field("deployment/web", "/spec");
    assert_eq!(spec["strategy"], json!({"type": "Recreate"}));
    assert_eq!(spec["template"]["spec"]["volumes"][0].get("emptyDir"), None);
    assert_eq!(spec["template"]["spec"].get("serviceAccountName"), None);
    assert_eq!(
        member.field("deployment/web", "/metadata/generation"),
        2,
        "the whole switch is one change"
    );
    assert_eq!(
        member.field("statefulset/db", "/spec/updateStrategy"),
        json!({"type": "OnDelete"})
    );
    assert_eq!(
        member.field("service/headless", "/spec/ipFamilies"),
        json!(["IPv4"])
    );
}

#[test]
fn a_switch_removes_the_defaults_of_what_it_replaces() {
    let skerry = Skerry::start("switches", &["a"]);
    let member = skerry.member("a");
    let web = with(
        deployment("web", 1),
        "spec.template.spec.volumes",
        json!([{"name": "files"}]),
    );
    let web = container(web, "env", json!([{"name": "A", "value": "1"}]));
    let web = container(web, "livenessProbe", json!({"httpGet": {"port": 80}}));
    let set = with(deployment("db", 1), "kind", "StatefulSet");
    let daemons = with(
        with(deployment("agent", 1), "kind", "DaemonSet"),
        "spec.replicas",
        Value::Null,
    );
    let service = |name, spec| {
        object(
            "v1",
            "Service",
            name,
            with(spec, "ports", json!([{"port": 80}])),
        )
    };
    let before = [
        with(
            web.clone(),
            "spec.template.spec.serviceAccountName",
            "default",
        ),
        set.clone(),
        daemons.clone(),
        service(
            "open",
            json!({"type": "NodePort", "sessionAffinity": "ClientIP"}),
        ),
        service("headless", json!({"clusterIP": "None"})),
        service("refused", json!({"clusterIP": "None"})),
    ];
    skerry.apply("web", &before);
    let objects = [
        "deployment/web",
        "statefulset/db",
        "daemonset/agent",
        "service/open",
        "service/headless",
    ];
    let uids = || objects.map(|object| member.field(object, "/metadata/uid"));
    let first_uids = uids();

    let web = with(web, "spec.strategy.type", "Recreate");
    let web = with(
        web,
        "spec.template.spec.volumes.0.configMap",
        json!({"name": "files", "optional": true}),
    );
    let web = container(
        web,
        "env",
        json!([{"name": "A", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}]),
    );
    let after = [
        container(web, "livenessProbe", json!({"tcpSocket": {"port": 80}})),
        with(set, "spec.updateStrategy.type", "OnDelete"),
        with(daemons, "spec.updateStrategy.type", "OnDelete"),
        service(
            "open",
            json!({"type": "ExternalName", "externalName": "web.example"}),
        ),
        service(
            "headless",
            json!({"clusterIP": "None", "ipFamilyPolicy": "SingleStack"}),
        ),
        service("refused", json!({"clusterIP": "None"})),
    ];
    skerry.apply("web", &after);
    assert_old_defaults_are_gone(&member);

    let mut immutable = after.clone();
    immutable[1]["spec"]["serviceName"] = "other".into();
    // With no selector the policy defaults to two families again, so removing the default does not
    // help.
    immutable[5]["spec"]["ipFamilies"] = json!(["IPv4"]);
    skerry.try_apply("web", &immutable).unwrap();
    eventually("STATE_FAILED", || {
        skerry.object("web", "StatefulSet")["state"].take()
    });
    skerry.await_status("web", "FAILED", "");
    // Each retry takes the field over for a moment, and gives it back when the apply is refused.
    eventually(None, || {
        let fields = member.applied_by("skerry", "service/refused");
        fields["f:spec"].get("f:ipFamilyPolicy").cloned()
    });
    assert_eq!(uids(), first_uids);
}

#[test]
fn what_kubectl_takes_twice_is_taken_with_its_meaning_and_a_warning() {
    let skerry = Skerry::start("repeats", &["a"]);
    let member = skerry.member("a");
    let manifest = |tag| {
        format!(
            "apiVersion: apps/v1
kind: Deployment
metadata: {{name: first, name: web}}
spec:
  selector: {{matchLabels: {{app: web}}}}
  template:
    metadata: {{labels: {{app: web}}}}
    spec:
      containers:
        - name: main
          image: example:{tag}
          env: [{{name: MODE, value: default}}, {{name: WAS, value: $(MODE)}}, {{name: MODE, value: mine}}]
          ports: [{{name: http, containerPort: 80}}, {{name: metrics, containerPort: 80}}]
"
        )
    };
    for tag in [1, 2] {
        let said = skerry.run("apply web --wait -f -", &manifest(tag)).unwrap();
        assert_says(&said, "line 3 repeats a key");
        assert_says(&said, "env MODE is given more than once");
    }
    let container = member.field("deployment/web", CONTAINER);
    assert_eq!(
        container["env"],
        json!([{"name": "WAS", "value": "default"}, {"name": "MODE", "value": "mine"}])
    );
    assert_eq!(
        each(container["ports"].clone(), "name"),
        json!(["http", "metrics"])
    );
    assert_eq!(
        skerry.object("web", "Deployment")["copies"][0]["drift"],
        Value::Null
    );

    let policy = "{apiVersion: skerry.dev/v1, kind: PlacementPolicy, metadata: {name: p}, spec: {}, spec: {}}";
    assert_says(
        skerry.run("apply web -f -", policy).unwrap_err(),
        "line 1 repeats a key; keep one",
    );
}
