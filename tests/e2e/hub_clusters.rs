//! Tests that a hub adds members from Cluster objects and from SIG Multicluster's ClusterProfiles.

use std::fs;

use serde_json::{Value, json};

use crate::harness::{hub::Hub, manifests::*, *};

#[test]
fn a_cluster_joins_from_a_secret_follows_its_labels_and_leaves_its_workloads_running() {
    let skerry = Skerry::start("joining", &[]);
    let hub = Hub::start(&skerry, "");
    let member = skerry.member("a");
    let cluster = "cluster.skerry.dev/a";
    let store = |kubeconfig: String| {
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}, "stringData": {"kubeconfig": kubeconfig}});
        hub.api
            .within("hub-home")
            .run("apply -f -", &secret.to_string());
    };
    hub.apply(&[object(
        "skerry.dev/v1",
        "Cluster",
        "a",
        json!({"region": "eu-1", "credential": {"secretName": "a"}}),
    )]);
    hub.await_reason(cluster, "Refused", "there is no Secret a in hub-home");
    let kubeconfig: Value =
        serde_json::from_slice(&fs::read(&member.cluster.kubeconfig).unwrap()).unwrap();
    store(
        with(
            kubeconfig.clone(),
            "users.0.user",
            json!({"tokenFile": "token"}),
        )
        .to_string(),
    );
    hub.await_reason(cluster, "Refused", "it names a file");
    store("token: [hunter2".into());
    assert!(
        !hub.await_reason(cluster, "Refused", "it is not a kubeconfig")
            .to_string()
            .contains("hunter2")
    );
    store(kubeconfig.to_string());
    hub.await_ready(cluster);
    skerry.apply("web", &[deployment("web", 1)]);

    for words in [
        "cluster label a env=dev",
        "cluster remove a",
        "cluster remove a --purge",
    ] {
        assert_says(
            skerry.run(words, "").unwrap_err(),
            "cluster a is managed by hub",
        );
    }
    skerry.ok("cluster cordon a");
    hub.api.kubectl("label cluster.skerry.dev/a env=prod");
    eventually(json!({"env": "prod"}), || {
        skerry.json("get cluster a")["labels"].clone()
    });
    let stored = skerry.json("get cluster a");
    assert_eq!(
        stored["spec"],
        json!({"region": "eu-1", "taints": [{"key": "skerry.dev/cordoned", "effect": "NoSchedule"}]})
    );

    member.kubectl("create serviceaccount next");
    member.kubectl("create clusterrolebinding joining --clusterrole cluster-admin --serviceaccount joining:next");
    store(member.kubeconfig_of("next"));
    eventually(true, || {
        skerry.json("get cluster a")["generation"] != stored["generation"]
    });

    hub.api.kubectl("delete cluster.skerry.dev/a");
    assert_eq!(
        (skerry.json("get clusters"), member.pods().len()),
        (json!({"clusters": []}), 1)
    );
}

#[test]
fn cluster_profiles_are_imported_and_placement_decisions_published() {
    let skerry = Skerry::bare("inventory", database());
    let kubeconfig = |name| {
        serde_json::from_slice::<Value>(&fs::read(&skerry.member(name).cluster.kubeconfig).unwrap())
            .unwrap()
    };
    let plugin = |name| {
        let status = json!({"token": kubeconfig(name)["users"][0]["user"]["token"]});
        let reply = json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status});
        json!({"command": "echo", "args": [reply.to_string()], "hosts": ["127.0.0.1"]})
    };
    fs::write(
        skerry.home.join("plugins.yaml"),
        json!({"for-a": plugin("a"), "for-b": plugin("b")}).to_string(),
    )
    .unwrap();
    let _served = skerry.serve_all("--credential-plugins plugins.yaml");
    // These two CRDs have the real names, but no schema.
    let group = "multicluster.x-k8s.io";
    let api = skerry.member("c");
    let definitions = [
        ("ClusterProfile", "clusterprofiles"),
        ("PlacementDecision", "placementdecisions"),
    ];
    api.create(&definitions.map(|(kind, plural)| {
        with(
            definition(group, kind, plural, json!({})),
            "spec.versions.0.name",
            "v1alpha1",
        )
    }));
    api.kubectl(&format!(
        "wait --for condition=Established crd/clusterprofiles.{group} crd/placementdecisions.{group}"
    ));
    let hub = Hub::start(
        &skerry,
        "--inventory-namespace inventory --access-provider for-a,for-b --publish-decisions",
    );

    for (name, field, provider) in [
        ("a", "accessProviders", "for-a"),
        ("b", "credentialProviders", "for-b"),
        ("odd", "accessProviders", "other"),
    ] {
        let profile = object(
            &format!("{group}/v1alpha1"),
            "ClusterProfile",
            name,
            json!({"clusterManager": {"name": "test"}}),
        );
        hub.apply(&[with(profile, "metadata.labels.env", "prod")]);
        let offer = json!({"name": provider, "cluster": kubeconfig(if name == "b" { "b" } else { "a" })["clusters"][0]["cluster"]});
        let properties = json!([{"name": "region", "value": format!("{name}-1")}, {"name": "note", "value": "not a label!"}]);
        let patch = json!({"status": {field: [offer], "properties": properties}});
        api.run(
            &format!("patch clusterprofile/{name} --subresource status --type merge --patch-file /dev/stdin"),
            &patch.to_string(),
        );
    }
    eventually(json!({"env": "prod", "region": "a-1"}), || {
        skerry.json("get cluster a")["labels"].clone()
    });
    eventually(json!("b-1"), || {
        skerry.json("get cluster b")["spec"]["region"].clone()
    });
    eventually(true, || {
        api.kubectl("get events")
            .contains("none of its access providers (other)")
    });

    let decided = |names: &[&str]| {
        let each = names
            .iter()
            .map(|name| json!({"clusterProfileRef": {"name": name, "namespace": "inventory"}}));
        eventually(each.collect::<Value>(), || {
            api.field("placementdecision/web-0", "/decisions")
        });
    };
    hub.apply(&[fleet_deployment("web", 2)]);
    decided(&["a", "b"]);
    let metadata = api.field("placementdecision/web-0", "/metadata");
    assert_eq!(
        [
            &metadata["labels"][format!("{group}/placement-key")],
            &metadata["ownerReferences"][0]["name"]
        ],
        ["web"; 2]
    );
    api.kubectl("delete clusterprofile/b");
    decided(&["a"]);
    assert_eq!(
        skerry.json("get clusters")["clusters"]
            .as_array()
            .unwrap()
            .len(),
        1
    );

    api.kubectl(&format!("delete crd clusterprofiles.{group}"));
    assert_eq!(skerry.json("get cluster a")["manager"], "hub.profiles");
}
