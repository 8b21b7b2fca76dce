//! Tests of hooks and Jobs against the real Job controller. The planner's simulation covers their
//! logic.

use std::{fs, process::Command, thread};

use serde_json::{Value, json};
use skerry_sandbox::tools::HELM;

use crate::harness::{changes::Changes, manifests::*, served::SERVICES, *};

/// A Job that runs until the test ends it.
fn long_job(name: &str, spec: Value) -> Value {
    image(
        with(job(with(spec, "backoffLimit", 0)), "metadata.name", name),
        "example:unready",
    )
}

/// Annotates `object` as a Helm hook. `policy` is its delete policy, and may be empty.
fn hook(object: Value, events: &str, weight: i32, policy: &str) -> Value {
    let mut annotations =
        json!({"helm.sh/hook": events, "helm.sh/hook-weight": weight.to_string()});
    if !policy.is_empty() {
        annotations["helm.sh/hook-delete-policy"] = policy.into();
    }
    annotated(object, annotations)
}

/// The objects of a Helm chart with hooks, at this version.
fn chart(version: &str) -> Vec<Value> {
    let quick = |name: &str| with(job(json!({})), "metadata.name", name);
    let plain = |api_version, kind, name| json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}});
    let every = "pre-install,post-install,pre-upgrade,post-upgrade,pre-rollback,post-rollback,pre-delete,post-delete";
    let test = object(
        "v1",
        "Pod",
        "smoke",
        quick("")["spec"]["template"]["spec"].take(),
    );
    vec![
        hook(
            plain("v1", "ServiceAccount", "hooks"),
            every,
            -5,
            "before-hook-creation,hook-succeeded",
        ),
        hook(
            config_map("seed", version),
            "pre-install,pre-upgrade",
            -5,
            "",
        ),
        hook(quick("prepare"), "pre-install", 1, "hook-succeeded"),
        hook(quick("announce"), "post-install,post-upgrade", 0, ""),
        hook(
            quick("backup"),
            "pre-upgrade,pre-rollback",
            2,
            "before-hook-creation",
        ),
        hook(
            long_job("migrate", json!({})),
            "pre-upgrade",
            10,
            "hook-succeeded,hook-failed",
        ),
        hook(
            plain("rbac.authorization.k8s.io/v1", "Role", "migrate"),
            "pre-upgrade",
            10,
            "hook-succeeded",
        ),
        hook(quick("repair"), "post-rollback", 0, "hook-succeeded"),
        hook(quick("drain"), "pre-delete", 0, "hook-succeeded"),
        hook(quick("wipe"), "post-delete", 0, ""),
        hook(test, "test", 0, "hook-succeeded"),
        annotated(
            plain("v1", "Secret", "signing-key"),
            json!({"helm.sh/resource-policy": "keep"}),
        ),
        plain("v1", "ServiceAccount", "web"),
        config_map(&format!("only-in-{version}"), ""),
        object("v1", "Service", "web", json!({"ports": [{"port": 80}]})),
        image(deployment("web", 2), &format!("example:{version}")),
    ]
}

#[test]
fn a_chart_makes_and_deletes_the_same_objects_in_the_same_order_as_under_helm() {
    let skerry = Skerry::up("hooks", &["a"]);
    let ours = skerry.member("a");
    let helms = ours.within("hooks-helm");
    for version in ["1", "2"] {
        let home = skerry.home.join(format!("v{version}"));
        fs::create_dir_all(home.join("templates")).unwrap();
        fs::write(
            home.join("Chart.yaml"),
            format!("{{apiVersion: v2, name: web, version: {version}.0.0}}"),
        )
        .unwrap();
        for (i, object) in chart(version).iter().enumerate() {
            fs::write(
                home.join(format!("templates/{i:02}.yaml")),
                serde_saphyr::to_string(object).unwrap(),
            )
            .unwrap();
        }
    }
    let program = HELM.locate().unwrap().join("helm");
    let helm = |words: &str| {
        let mut command = Command::new(&program);
        command
            .current_dir(&skerry.home)
            .env("HOME", &skerry.home)
            .env("KUBECONFIG", &helms.cluster.kubeconfig);
        finish(
            command.args(words.split(' ')).args(["-n", "hooks-helm"]),
            "",
        )
        .unwrap()
    };
    helms.create_namespace();
    let expected = Changes::watch(&helms, "hooks-helm");
    let changes = Changes::watch(&ours, "hooks");

    thread::scope(|scope| {
        scope.spawn(|| helms.end_job("migrate", "Succeeded"));
        scope.spawn(|| {
            for words in [
                "install web ./v1",
                "upgrade web ./v2",
                "test web",
                "rollback web 1",
                "uninstall web",
            ] {
                helm(words);
            }
        });
        skerry
            .run("apply web --wait -f -", &helm("template web ./v1"))
            .unwrap();
        skerry
            .run("apply web -f -", &helm("template web ./v2"))
            .unwrap();
        ours.running_pod("migrate");
        for service in SERVICES {
            skerry.kill(service);
        }
        assert_eq!(
            ours.field("deployment/web", "/spec/template/spec/containers/0/image"),
            "example:1"
        );
        ours.end_job("migrate", "Succeeded");
        skerry.await_status("web", "READY", "");
        assert_says(skerry.ok("test web"), "Pod/smoke");
        skerry.ok("rollback web --to 1 --wait");
        skerry.ok("delete web --wait");
    });
    eventually(true, || {
        expected
            .all()
            .ends_with(&["+Job/wipe".into(), "-ServiceAccount/hooks".into()])
    });
    eventually(expected.all(), || changes.all());
    assert!(expected.all().len() > 40, "{:?}", expected.all());
    assert!(ours.has("secret/signing-key"));
}

#[test]
fn a_hook_that_fails_and_vanishes_while_skerry_is_down_has_failed_until_it_is_applied_again() {
    let mut skerry = Skerry::up("hooks-failing", &["a", "b"]);
    let a = skerry.member("a");
    let b = skerry.member("b");
    let migrate = hook(
        long_job("migrate", json!({"ttlSecondsAfterFinished": 0})),
        "pre-install",
        0,
        "",
    );
    let smoke = hook(long_job("smoke", json!({})), "test", 0, "");
    let objects = [migrate, smoke, deployment("web", 2)];
    skerry.try_apply("web", &objects).unwrap();
    eventually(true, || a.has("job/migrate") || b.has("job/migrate"));
    let (first, second) = if a.has("job/migrate") {
        (&a, &b)
    } else {
        (&b, &a)
    };

    skerry.daemon = None;
    first.end_job("migrate", "Failed");
    eventually(true, || {
        first
            .field("job/migrate", "/metadata/deletionTimestamp")
            .is_string()
    });
    skerry.restart();
    skerry.await_status("web", "FAILED", "the pre-install hook Job/migrate failed");
    eventually(false, || first.has("job/migrate"));
    assert!(
        !second.has("job/migrate") && !first.has("deployment/web") && !second.has("deployment/web")
    );
    assert_says(skerry.run("test web", "").unwrap_err(), "has not ended");

    assert_says(skerry.try_apply("web", &objects).unwrap(), "tried again");
    first.end_job("migrate", "Succeeded");
    second.end_job("migrate", "Succeeded");
    skerry.await_status("web", "READY", "");

    thread::scope(|scope| {
        scope.spawn(|| {
            [
                a.end_job("smoke", "Succeeded"),
                b.end_job("smoke", "Failed"),
            ]
        });
        assert_says(
            skerry.run("test web", "").unwrap_err(),
            "did not pass: Job/smoke in b",
        );
    });
    skerry.await_status("web", "READY", "");
}

#[test]
fn a_job_stays_failed_after_its_ttl_and_a_finished_one_does_not_keep_a_cluster() {
    let mut skerry = Skerry::up("jobs-ttl", &["a"]);
    let a = skerry.member("a");
    skerry
        .try_apply(
            "failing",
            &[long_job("migrate", json!({"ttlSecondsAfterFinished": 0}))],
        )
        .unwrap();
    skerry.apply("done", &[job(json!({})), config_map("settings", "")]);
    a.end_job("migrate", "Failed");
    eventually(false, || a.has("job/migrate"));
    skerry.restart();
    skerry.await_status("failing", "FAILED", "backoff limit");

    skerry.join("b", "");
    skerry.ok("cluster remove a --purge --confirm");
    let b = skerry.member("b");
    eventually(true, || b.has("configmap/settings"));
    skerry.await_status("done", "READY", "");
    skerry.await_status("failing", "FAILED", "backoff limit");
    assert!(
        b.has("configmap/settings")
            && !b.has("job/work")
            && !b.has("job/migrate")
            && !a.has("job/work")
    );
}

#[test]
fn argo_cds_phases_and_waves_hold_on_a_real_member() {
    let skerry = Skerry::start("waves", &["a"]);
    let a = skerry.member("a");
    let changes = Changes::watch(&a, "waves");
    let wave =
        |object, wave: &str| annotated(object, json!({"argocd.argoproj.io/sync-wave": wave}));
    let generated = |phase| {
        let annotations = json!({"argocd.argoproj.io/hook": phase, "argocd.argoproj.io/hook-delete-policy": "HookSucceeded"});
        with(
            job(json!({})),
            "metadata",
            json!({"generateName": "run-", "annotations": annotations}),
        )
    };
    let skipped = annotated(
        config_map("skipped", ""),
        json!({"argocd.argoproj.io/hook": "Skip"}),
    );
    let objects = |image_name| {
        let database = wave(image(deployment("database", 1), image_name), "-1");
        [
            generated("PreSync"),
            generated("PostSync"),
            database,
            wave(config_map("late", ""), "1"),
            skipped.clone(),
        ]
    };
    assert_says(
        skerry
            .try_apply("web", &objects("example:unready"))
            .unwrap(),
        "ConfigMap/skipped: left out",
    );
    skerry.await_status("web", "PROGRESSING", "to be healthy");
    assert!(!a.has("configmap/late"));
    skerry.apply("web", &objects("example:1"));
    skerry.ok("delete web --wait");
    let expected = "+Job/run-presync +Deployment/database -Job/run-presync +Job/run-presync +ConfigMap/late \
                    +Job/run-postsync -Job/run-postsync -Job/run-presync -ConfigMap/late -Deployment/database";
    eventually(expected, || changes.all().join(" "));
}

#[test]
fn a_refused_manifest_holds_up_neither_its_correction_nor_the_application_when_it_is_a_test() {
    let skerry = Skerry::up("hooks-refused", &["a"]);
    let early = annotated(
        config_map("early", ""),
        json!({"argocd.argoproj.io/sync-wave": "-1"}),
    );
    let service = |port: u32| object("v1", "Service", "web", json!({"ports": [{"port": port}]}));
    let test = hook(
        with(job(json!({})), "spec.template.spec.restartPolicy", "Always"),
        "test",
        0,
        "",
    );
    assert_says(
        skerry
            .try_apply("web --wait", &[early.clone(), service(70_000)])
            .unwrap_err(),
        "70000",
    );
    skerry.apply("web", &[early, service(80), test]);
    assert_says(
        skerry.run("test web", "").unwrap_err(),
        "did not pass: Job/work in a",
    );
    assert_says(skerry.ok("status web"), "Job/work cannot be made");
    assert_eq!(skerry.log("planner").matches("a hook ended").count(), 1);
    skerry.await_status("web", "READY", "");
}

#[test]
fn a_hook_replaces_neither_a_strangers_object_nor_data_that_a_move_left_behind() {
    let skerry = Skerry::start("hooks-careful", &["a", "b"]);
    let a = skerry.member("a");
    let database = hook(
        object("careful.example.com/v1", "Store", "db", json!({})),
        "pre-install",
        0,
        "",
    );
    let objects = [
        definition("careful.example.com", "Store", "stores", json!({})),
        database,
        config_map("web", ""),
    ];
    let place = |cluster| skerry.apply("web", &[&objects[..], &[only(&[cluster])]].concat());
    place("a");
    let uid = a.field("store/db", "/metadata/uid");
    place("b");
    eventually(json!([]), || {
        skerry.json("get placement web")["leavingClusters"].take()
    });
    place("a");
    assert_eq!(a.field("store/db", "/metadata/uid"), uid);

    let token = |value| hook(config_map("token", value), "post-install", 0, "");
    a.create(&[token("helms")]);
    skerry
        .try_apply("other", &[token("ours"), config_map("other", "")])
        .unwrap();
    skerry.await_status("other", "DEGRADED", "it exists and is not Skerry's");
    assert_eq!(a.field("configmap/token", "/data/key"), "helms");
}
