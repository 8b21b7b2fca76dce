//! Tests of which objects Skerry deletes from a member, when it does so, and which it leaves.

use serde_json::{Value, json};

use crate::harness::{manifests::*, *};

/// A custom resource of this group and kind.
fn resource(group: &str, kind: &str, name: &str) -> Value {
    object(&format!("{group}/v1"), kind, name, json!({"size": 1}))
}

fn set_finalizers(member: &Member, object: &str, finalizers: Value) {
    member.kubectl(&format!(
        "patch {object} --type merge -p {}",
        json!({"metadata": {"finalizers": finalizers}})
    ));
}

#[test]
fn what_is_marked_to_keep_is_left_on_prune_move_and_delete() {
    let skerry = Skerry::start("keeping", &["a", "b"]);
    let a = skerry.member("a");
    let b = skerry.member("b");
    let marked = |name: String, annotation: &str, value| {
        annotated(config_map(&name, ""), json!({annotation: value}))
    };
    let set = |prefix: &str| {
        vec![
            marked(format!("{prefix}-keep"), "helm.sh/resource-policy", "keep"),
            marked(
                format!("{prefix}-no-prune"),
                "argocd.argoproj.io/sync-options",
                "Prune=false",
            ),
            marked(
                format!("{prefix}-no-delete"),
                "argocd.argoproj.io/sync-options",
                "Delete=false",
            ),
            config_map(&format!("{prefix}-plain"), ""),
        ]
    };
    let left = |member: &Member, prefix: &str| {
        ["keep", "no-prune", "no-delete", "plain"]
            .map(|name| member.has(&format!("configmap/{prefix}-{name}")))
    };
    skerry.apply(
        "web",
        &[set("old"), set("new"), vec![only(&["a"])]].concat(),
    );
    skerry.apply("web", &set("new"));
    assert_eq!(left(&a, "old"), [true, true, false, false]);
    skerry.apply("web", &[set("new"), vec![only(&["b"])]].concat());
    eventually([true, true, true, false], || left(&a, "new"));
    skerry.ok("delete web --wait");
    assert_eq!(left(&b, "new"), [true, false, true, false]);
}

#[test]
fn what_serving_pods_need_stays_until_their_successors_are_ready() {
    let skerry = Skerry::start("pruning-late", &["a"]);
    let a = skerry.member("a");
    let release = |name, settings: &str, image_name| {
        let source = json!([{"configMapRef": {"name": settings}}]);
        let web = with(
            image(deployment(name, 1), image_name),
            "spec.template.spec.containers.0.envFrom",
            source,
        );
        [
            web,
            config_map(settings, ""),
            config_map(&format!("unused-{settings}"), ""),
        ]
    };
    skerry.apply("web", &release("web", "one", "example:1"));
    skerry
        .try_apply("web", &release("web", "two", "example:unready"))
        .unwrap();
    eventually(false, || a.has("configmap/unused-one"));
    assert!(a.has("configmap/one"));
    skerry.apply("web", &release("web", "two", "example:2"));
    assert!(!a.has("configmap/one"));

    skerry
        .try_apply("web", &release("front", "three", "example:unready"))
        .unwrap();
    eventually(false, || a.has("configmap/unused-two"));
    assert!(a.has("deployment/web") && a.has("configmap/two"));
    skerry.apply("web", &release("front", "three", "example:3"));
    assert!(!a.has("deployment/web") && !a.has("configmap/two"));
}

#[test]
fn an_operator_goes_only_once_its_resources_have() {
    let skerry = Skerry::start("operator", &["a"]);
    let a = skerry.member("a");
    let group = "operator.example.com";
    let operator = [
        definition(group, "Realm", "realms", json!({})),
        stateless(group, "Realm"),
        deployment("operator", 1),
    ];
    let applied = skerry.apply(
        "operator",
        &[
            &operator[..],
            &[resource(group, "Realm", "main"), only(&["a"])],
        ]
        .concat(),
    );
    assert_says(&applied, "operator: Applied");
    assert_says(
        &applied,
        "no sign of health that Skerry understands: Realm/main",
    );
    skerry.apply("tenant", &[resource(group, "Realm", "other")]);
    for realm in ["realm/main", "realm/other"] {
        set_finalizers(&a, realm, json!(["example.com/operator"]));
    }

    skerry.ok("delete tenant");
    eventually(true, || {
        a.field("realm/other", "/metadata/deletionTimestamp")
            .is_string()
    });
    assert_says(
        skerry
            .run("delete operator --wait --timeout 3s", "")
            .unwrap_err(),
        "gave up waiting",
    );
    skerry.await_status(
        "operator",
        "DELETING",
        "Realm/main: it has been deleted, and is still terminating",
    );
    set_finalizers(&a, "realm/main", json!([]));
    skerry.await_status(
        "operator",
        "DELETING",
        "its operator stays until Realm/other of operator/tenant has gone",
    );
    assert!(a.has("deployment/operator"));
    set_finalizers(&a, "realm/other", json!([]));
    eventually(json!({"applications": []}), || {
        skerry.json("get applications")
    });
    assert!(!a.has("deployment/operator"));
}

#[test]
fn an_object_is_the_same_whatever_its_namespace_or_version_and_a_lost_version_hides_nothing() {
    let skerry = Skerry::start("identity", &["a"]);
    let a = skerry.member("a");
    let group = "identity.example.com";
    let mut crd = with(
        definition(group, "Tenant", "tenants", json!({})),
        "spec.scope",
        "Cluster",
    );
    let second = with(
        with(crd["spec"]["versions"][0].clone(), "name", "v2"),
        "storage",
        false,
    );
    crd["spec"]["versions"].as_array_mut().unwrap().push(second);
    let tenant = resource(group, "Tenant", "blue");
    // Its scope is not known yet, so it is stored under its namespace.
    skerry
        .try_apply(
            "tenants",
            &[with(tenant.clone(), "metadata.namespace", "team")],
        )
        .unwrap();
    skerry.apply("kinds", std::slice::from_ref(&crd));
    skerry.await_status("tenants", "APPLIED", "");
    let uid = a.field("tenant/blue", "/metadata/uid");
    for next in [
        tenant.clone(),
        with(tenant.clone(), "apiVersion", format!("{group}/v2")),
        tenant,
    ] {
        skerry.apply("tenants", &[with(next, "spec.size", 2)]);
        assert_eq!(a.field("tenant/blue", "/metadata/uid"), uid);
    }

    let serving = |v1: bool, v2: bool| {
        with(
            with(crd.clone(), "spec.versions.0.served", v1),
            "spec.versions.1.served",
            v2,
        )
    };
    skerry.apply("kinds", &[serving(false, false)]);
    skerry.ok("delete tenants");
    skerry.await_status("tenants", "DELETING", "its CRD serves no version");
    skerry.apply("kinds", &[serving(false, true)]);
    skerry.ok("delete tenants --wait --ignore-not-found");
    let left: Value =
        serde_json::from_str(&a.kubectl(&format!("get --raw /apis/{group}/v2/tenants"))).unwrap();
    assert_eq!(left["items"], json!([]));
}

#[test]
fn a_purge_takes_nothing_that_another_application_holds() {
    let skerry = Skerry::start("purging", &["a"]);
    let shop = skerry.member("a").within("purging-shop");
    let namespace =
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "purging-shop"}});
    let storage =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let claim = with(
        object("v1", "PersistentVolumeClaim", "data", storage),
        "metadata.namespace",
        "purging-shop",
    );
    let group = "purging.example.com";
    let unshared = definition(group, "Spare", "spares", json!({}));
    skerry.apply(
        "first",
        &[
            namespace.clone(),
            definition(group, "Ledger", "ledgers", json!({})),
            unshared,
        ],
    );
    skerry.apply(
        "second",
        &[namespace, claim, resource(group, "Ledger", "books")],
    );
    skerry.ok("delete first --purge --wait");
    assert!(shop.has("pvc/data") && skerry.member("a").has("ledger/books"));
    assert_eq!(
        shop.field("namespace/purging-shop", "/status/phase"),
        "Active"
    );
    assert!(!shop.has(&format!("crd/spares.{group}")));
}

#[test]
fn a_drain_leaves_a_resource_that_may_hold_data_until_a_rule_frees_it() {
    let skerry = Skerry::start("data", &["a", "b"]);
    let group = "data.example.com";
    let scale =
        json!({"scale": {"specReplicasPath": ".spec.size", "statusReplicasPath": ".status.size"}});
    let database = with(resource(group, "Vault", "db"), "spec.size", 3);
    let applied = skerry
        .try_apply(
            "db",
            &[definition(group, "Vault", "vaults", scale), database],
        )
        .unwrap();
    assert_says(applied, "Vault/db may hold data");
    eventually(true, || skerry.target("db").is_object());
    let (home, other) = if skerry.target("db") == json!({"a": 3}) {
        ("a", "b")
    } else {
        ("b", "a")
    };
    assert_eq!(skerry.target("db"), json!({home: 3}));
    eventually(3, || skerry.member(home).field("vault/db", "/spec/size"));

    skerry.ok(&format!("cluster drain {home} --confirm"));
    skerry.await_status(
        "db",
        "DEGRADED",
        "a KindRule for Vault.data.example.com with `stateless: true` frees it",
    );
    assert_says(skerry.ok("explain db"), "Vault/db may hold data");
    assert_eq!(skerry.member(home).field("vault/db", "/spec/size"), 3);
    skerry
        .run(
            "kind-rule apply -f -",
            &stateless(group, "Vault").to_string(),
        )
        .unwrap();
    eventually(json!({other: 3}), || skerry.target("db"));
}
