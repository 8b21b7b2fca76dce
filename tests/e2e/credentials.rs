//! Tests of the credentials for members: service accounts, exec plugins, renewal, and what `skerry
//! doctor` reports about them.

use std::{fs, os::unix::fs::PermissionsExt};

use serde_json::{Value, json};
use skerry_sandbox::tools::KUBECTL;

use crate::harness::{manifests::*, *};

/// Writes an executable shell script, and returns its path.
fn script(skerry: &Skerry, name: &str, body: &str) -> String {
    let path = skerry.home.join(name);
    fs::write(&path, format!("#!/bin/sh\n{body}\n")).unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o700)).unwrap();
    path.display().to_string()
}

/// The health that Skerry reports for the cluster `a`.
fn health(skerry: &Skerry) -> Value {
    skerry.json("get cluster a")["health"].clone()
}

#[test]
fn an_exec_kubeconfig_makes_an_account_whose_revocation_shows_and_is_mended_with_no_restart() {
    let skerry = Skerry::up("enrolled", &[]);
    let member = skerry.member("a");
    let link = Link::open(&skerry, "a");
    let kubeconfig: Value =
        serde_json::from_slice(&fs::read(skerry.home.join("a")).unwrap()).unwrap();
    let answer = json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": kubeconfig["users"][0]["user"]});
    let command = script(&skerry, "sign-in", &format!("echo '{answer}'"));
    let exec = json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": command, "interactiveMode": "Never"}});
    fs::write(
        skerry.home.join("a"),
        with(kubeconfig, "users.0.user", exec).to_string(),
    )
    .unwrap();

    assert_says(
        skerry.ok("cluster add --print-rbac"),
        "kind: ClusterRoleBinding",
    );
    assert_says(
        skerry.run("cluster add a --kubeconfig a", "").unwrap_err(),
        "--create-service-account",
    );
    for _ in 0..2 {
        skerry.ok("cluster add a --kubeconfig a --create-service-account");
    }
    skerry.apply("web", &[deployment("web", 1)]);
    assert_says(skerry.ok("doctor"), "ok       cluster a: Kubernetes v1.");
    let pids = served::SERVICES.map(|service| skerry.pid(service));

    // The account still answers probes, but may no longer watch.
    member.kubectl("create clusterrole enrolled --verb=get,list --resource=*.*");
    member.kubectl("create clusterrolebinding enrolled --clusterrole=enrolled --serviceaccount=skerry-member:skerry");
    member.kubectl("delete clusterrolebinding skerry-member");
    link.cut();
    link.mend();
    eventually(true, || {
        health(&skerry)["failedWatches"]["Pod"]
            .as_str()
            .is_some_and(|why| why.contains("cannot watch"))
    });
    assert_says(skerry.ok("get clusters"), "Ready, watches failing");
    let doctor = skerry.command("doctor").output().unwrap();
    assert!(!doctor.status.success());
    assert_says(
        String::from_utf8(doctor.stdout).unwrap(),
        "PROBLEM  cluster a: its credential may not watch nodes",
    );

    member.kubectl("delete serviceaccount skerry --namespace skerry-member");
    eventually(json!("the cluster does not accept the credential"), || {
        health(&skerry)["message"].clone()
    });
    skerry.ok("scale web --replicas 2");
    skerry.ok("cluster update a --kubeconfig a --create-service-account");
    skerry.await_status("web", "READY", "");
    assert_eq!(
        (
            member.field("deployment/web", "/spec/replicas"),
            &health(&skerry)["failedWatches"]
        ),
        (json!(2), &json!({}))
    );
    assert_eq!(served::SERVICES.map(|service| skerry.pid(service)), pids);
}

#[test]
fn only_the_operators_plugins_run_and_their_tokens_are_renewed() {
    let skerry = Skerry::bare("plugins", database());
    let member = skerry.member("a");
    let anchor = |name| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}});
    member.create(&[anchor("first"), anchor("second")]);
    member.kubectl("create serviceaccount plugged");
    member.kubectl("create clusterrolebinding plugged --clusterrole=cluster-admin --serviceaccount=plugins:plugged");
    fs::copy(&member.cluster.kubeconfig, skerry.home.join("a")).unwrap();

    // Each token lasts as long as the Secret that it is bound to, and claims to last six seconds.
    let body = r#"token=$("$KUBECTL" --kubeconfig "$1" -n plugins create token plugged --bound-object-kind Secret --bound-object-name "$(cat anchor)")
        printf '{"status": {"token": "%s", "expirationTimestamp": "%s"}}' "$token" "$(date -u -d '+6 seconds' +%FT%TZ)""#;
    let command = script(&skerry, "plugin", body);
    let kubectl = KUBECTL.locate().unwrap().join("kubectl");
    let plugin = |host| json!({"command": command, "args": ["${cluster.name}"], "env": {"KUBECTL": kubectl}, "hosts": [host]});
    fs::write(
        skerry.home.join("plugins.yaml"),
        json!({"local": plugin("127.0.0.1"), "cloud": plugin("*.example.com")}).to_string(),
    )
    .unwrap();
    fs::write(skerry.home.join("anchor"), "first").unwrap();
    let served = skerry.serve_all("--credential-plugins plugins.yaml");

    let add = |plugin| {
        skerry.run(
            &format!("cluster add a --kubeconfig a --plugin {plugin}"),
            "",
        )
    };
    assert_says(add("sh").unwrap_err(), "has no plugin sh");
    assert_says(
        add("cloud").unwrap_err(),
        "does not list 127.0.0.1 among its hosts",
    );
    add("local").unwrap();
    skerry.apply("web", &[deployment("web", 1)]);

    let anchored = [
        "--bound-object-kind",
        "Secret",
        "--bound-object-name",
        "first",
    ]
    .join(" ");
    let old = member.kubectl(&format!("create token plugged {anchored}"));
    skerry_sandbox::secret::write(&skerry.home.join("anchor"), "second").unwrap();
    member.kubectl("delete secret first");
    let kubeconfig: Value =
        serde_json::from_slice(&fs::read(skerry.home.join("a")).unwrap()).unwrap();
    fs::write(
        skerry.home.join("old"),
        with(kubeconfig, "users.0.user.token", old.trim()).to_string(),
    )
    .unwrap();
    eventually(true, || {
        skerry
            .run("cluster add b --kubeconfig old", "")
            .unwrap_err()
            .contains("does not accept the credential")
    });

    eventually(true, || {
        let refused = served.metric("skerry_member_requests_total{result=\"refused\"");
        let value = format!("{:?}", std::time::Instant::now());
        skerry.apply("web", &[config_map("web", &value)]);
        // The reconciler learns of a new token only by being refused the old.
        served.metric("skerry_member_requests_total{result=\"refused\"") > refused
    });
    assert_eq!(skerry.json("get cluster a")["generation"], "1");
}
