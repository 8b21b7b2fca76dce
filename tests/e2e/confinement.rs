//! Tests that a caller with the editor role cannot affect anything outside its namespace.

use serde_json::{Value, json};

use crate::harness::{manifests::*, *};

/// Checks that an editor's overrides can neither move an object nor make a pod privileged.
fn assert_overrides_are_confined(editor: &Skerry) {
    let moving =
        policy(json!({"overrides": [{"patch": {"metadata": {"namespace": "kube-public"}}}]}));
    assert_says(
        editor
            .try_apply("web", &[deployment("web", 1), moving])
            .unwrap_err(),
        "an object's identity",
    );
    let escaping = policy(
        json!({"overrides": [{"jsonPatch": [{"op": "add", "path": "/spec/template/spec/hostNetwork", "value": true}]}]}),
    );
    assert_says(
        editor
            .try_apply("web", &[deployment("web", 1), escaping])
            .unwrap_err(),
        "access to the node",
    );
}

/// Checks that an editor cannot change, by any command, an application in which an admin has put
/// the object `elsewhere`, which is in another namespace.
fn assert_admins_application_is_protected(skerry: &Skerry, editor: &Skerry, elsewhere: Value) {
    skerry.apply("wide", &[deployment("wide", 1), elsewhere, only(&["a"])]);
    let patching = policy(
        json!({"overrides": [{"target": {"kind": "ConfigMap"}, "patch": {"data": {"key": "2"}}}]}),
    );
    for (words, input) in [
        ("apply wide -f -", deployment("wide", 1)),
        ("policy apply -f -", patching.clone()),
        ("apply web --update-policy -f -", patching),
        ("scale wide --replicas 0", json!(null)),
        ("pause wide", json!(null)),
        ("delete wide", json!(null)),
    ] {
        assert_says(
            editor.run(words, &input.to_string()).unwrap_err(),
            "confined/wide takes an admin",
        );
    }
    skerry.apply("wide", &[deployment("wide", 1)]);
    assert_says(
        editor.run("delete wide --purge", "").unwrap_err(),
        "takes an admin",
    );
    editor.ok("scale wide --replicas 2");
    assert_says(
        editor.run("rollback wide", "").unwrap_err(),
        "takes an admin",
    );
}

#[test]
fn an_editor_reaches_nothing_outside_its_namespace() {
    let skerry = Skerry::start("confined", &["a"]);
    let editor = skerry.as_bearer(&skerry.create_token("dev", "--role editor:confined"));
    editor.apply("web", &[deployment("web", 1)]);

    let named = |version, kind| json!({"apiVersion": version, "kind": kind, "metadata": {"name": "confined-x"}});
    let elsewhere = with(
        config_map("taken", "1"),
        "metadata.namespace",
        "kube-public",
    );
    let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"});
    for (object, why) in [
        (elsewhere.clone(), "is in the namespace kube-public"),
        (named("v1", "Namespace"), "is cluster-scoped"),
        (
            named("rbac.authorization.k8s.io/v1", "ClusterRole"),
            "is cluster-scoped",
        ),
        (named("v1", "Node"), "is cluster-scoped"),
        (
            named("flowcontrol.apiserver.k8s.io/v1", "FlowSchema"),
            "is cluster-scoped",
        ),
        (
            annotated(elsewhere.clone(), json!({"helm.sh/hook": "post-delete"})),
            "is in the namespace kube-public",
        ),
        (
            with(
                named("rbac.authorization.k8s.io/v1", "RoleBinding"),
                "roleRef",
                role,
            ),
            "could widen",
        ),
        (
            with(deployment("x", 1), "spec.template.spec.hostPID", true),
            "is privileged",
        ),
        (
            with(
                deployment("x", 1),
                "spec.template.spec.volumes",
                json!([{"name": "x", "hostPath": {"path": "/"}}]),
            ),
            "is privileged",
        ),
        (
            with(
                deployment("x", 1),
                "spec.template.spec.containers.0.securityContext.capabilities.add",
                json!(["SYS_ADMIN"]),
            ),
            "is privileged",
        ),
    ] {
        for words in [
            "apply more -f -",
            "apply more --adopt -f -",
            "plan more --adopt -f -",
        ] {
            assert_says(editor.run(words, &object.to_string()).unwrap_err(), why);
        }
    }
    assert_overrides_are_confined(&editor);
    let everywhere = skerry.as_bearer(&skerry.create_token("all", "--role editor:*"));
    assert_says(
        everywhere
            .try_apply("web -n skerry-member", &[deployment("web", 1)])
            .unwrap_err(),
        "takes an admin",
    );
    let rule = object(
        "skerry.dev/v1",
        "KindRule",
        "rule",
        json!({"group": "example.com", "kind": "Widget"}),
    );
    assert_says(
        editor
            .try_apply("web", &[deployment("web", 1), rule])
            .unwrap_err(),
        "takes an admin",
    );
    editor.apply(
        "lease",
        &[object("coordination.k8s.io/v1", "Lease", "mine", json!({}))],
    );

    assert_admins_application_is_protected(&skerry, &editor, elsewhere);
}

#[test]
fn a_kind_that_turns_out_to_be_cluster_scoped_is_not_written() {
    let skerry = Skerry::start("scopes", &["a"]);
    let editor = skerry.as_bearer(&skerry.create_token("dev", "--role editor:scopes"));
    let gadget = object("scopes.example.com/v1", "Gadget", "one", json!({}));
    let crd = definition("scopes.example.com", "Gadget", "gadgets", json!({}));
    let objects = [gadget, policy(json!({"replicas": {"rebalance": true}}))];
    let rule = with(
        stateless("scopes.example.com", "Gadget"),
        "spec.editable",
        true,
    );
    skerry
        .run("kind-rule apply -f -", &rule.to_string())
        .unwrap();
    assert_says(
        editor.try_apply("gadget", &objects).unwrap_err(),
        "no cluster serves yet",
    );

    skerry.member("a").create(std::slice::from_ref(&crd));
    eventually(true, || editor.try_apply("gadget", &objects).is_ok());
    skerry.await_status("gadget", "APPLIED", "");
    skerry
        .member("b")
        .create(&[with(crd, "spec.scope", "Cluster")]);
    skerry.join("b", "");
    skerry.await_status("gadget", "DEGRADED", "its kind is cluster-scoped here");
    assert_eq!(
        skerry.member("b").get("gadgets.scopes.example.com/one"),
        json!(null)
    );
    // Only the member can say that it has no namespace.
    assert_says(
        editor.try_apply("other", &objects[..1]).unwrap_err(),
        "Gadget/one is cluster-scoped",
    );
}

/// A custom resource of a kind that the `edit` role does not cover by default.
fn release(name: &str, version: u32) -> Value {
    object(
        "rights.example.com/v1",
        "Release",
        name,
        json!({"version": version}),
    )
}

/// Checks that an editor cannot write a Release, either directly or through an application of an
/// admin, who is not limited.
fn assert_uncovered_kind_is_refused(skerry: &Skerry, editor: &Skerry) {
    const NOT_IN_A: &str = "the `edit` role of cluster a does not cover Release.rights.example.com; an admin can allow";
    skerry.apply(
        "admins",
        &[deployment("admins", 1), release("admins", 1), only(&["a"])],
    );
    let patching = policy(
        json!({"overrides": [{"target": {"kind": "Release"}, "patch": {"spec": {"version": 2}}}]}),
    );
    for (words, input) in [
        ("apply own -f -", release("own", 1)),
        (
            "apply own -f -",
            annotated(release("own", 1), json!({"helm.sh/hook": "pre-install"})),
        ),
        ("apply own --adopt -f -", release("own", 1)),
        ("plan own --adopt -f -", release("own", 1)),
        ("policy apply -f -", patching),
        ("scale admins --replicas 2", json!(null)),
        ("delete admins", json!(null)),
    ] {
        assert_says(editor.run(words, &input.to_string()).unwrap_err(), NOT_IN_A);
    }
    skerry.apply("admins", &[deployment("admins", 1), only(&["a"])]);
    assert_says(
        editor.run("rollback admins --to 1", "").unwrap_err(),
        NOT_IN_A,
    );
    let template = json!({"apiVersion": "v1", "kind": "PodTemplate", "metadata": {"name": "own"}});
    assert_says(
        editor.try_apply("own", &[template]).unwrap_err(),
        "does not cover PodTemplate",
    );
}

#[test]
fn an_editor_writes_a_kind_only_where_the_edit_role_covers_it_or_an_admin_allows_it() {
    const GROUP: &str = "rights.example.com";
    let skerry = Skerry::start("rights", &["a"]);
    let editor = skerry.as_bearer(&skerry.create_token("dev", "--role editor:rights"));
    for cluster in ["a", "b"] {
        skerry
            .member(cluster)
            .create(&[definition(GROUP, "Release", "releases", json!({}))]);
    }
    let version_in = |cluster| {
        skerry
            .member(cluster)
            .field("releases.rights.example.com/own", "/spec/version")
    };
    let rule = stateless(GROUP, "Release");
    skerry
        .run("kind-rule apply -f -", &rule.to_string())
        .unwrap();

    assert_uncovered_kind_is_refused(&skerry, &editor);

    // Cluster a adds the kind to its role. Cluster b, which joins later, does not.
    let labels = json!({"rbac.authorization.k8s.io/aggregate-to-edit": "true"});
    skerry.member("a").create(&[json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole",
        "metadata": {"name": "rights-releases", "labels": labels},
        "rules": [{"apiGroups": [GROUP], "resources": ["releases"], "verbs": ["*"]}],
    })]);
    let everywhere = with(
        policy(json!({"replicas": {"rebalance": true}})),
        "metadata.name",
        "everywhere",
    );
    eventually(true, || {
        editor
            .try_apply("own", &[release("own", 1), everywhere.clone()])
            .is_ok()
    });
    eventually(json!(1), || version_in("a"));
    skerry.join("b", "");
    eventually(true, || {
        skerry
            .ok("plan own")
            .contains("the `edit` role of cluster b does not cover")
    });
    assert_eq!(version_in("b"), json!(null));

    skerry
        .run(
            "kind-rule apply -f -",
            &with(rule.clone(), "spec.editable", true).to_string(),
        )
        .unwrap();
    editor.apply("own", &[release("own", 2), everywhere.clone()]);
    eventually(json!(2), || version_in("b"));

    // Once the right is withdrawn the object stays, and the reconciler writes it again only for an
    // admin.
    skerry
        .run("kind-rule apply -f -", &rule.to_string())
        .unwrap();
    assert_says(
        editor.try_apply("own", &[release("own", 3)]).unwrap_err(),
        "cluster b does not cover",
    );
    eventually(true, || {
        skerry.member("b").kubectl(
            r#"patch releases.rights.example.com own --type merge -p {"spec":{"version":9}}"#,
        );
        skerry.ok("status own").contains("cluster b does not cover")
    });
    assert_eq!(version_in("b"), 9);
    skerry
        .try_apply("own", &[release("own", 2), everywhere])
        .unwrap();
    eventually(json!(2), || version_in("b"));
}
