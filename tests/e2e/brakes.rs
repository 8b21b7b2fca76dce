//! Tests of the safeguards around a change: forecasting its effect, and stopping it.

use serde_json::{Value, json};

use crate::harness::{manifests::*, observer::*, pool::*, *};

/// For each application, the target counts and the unplaced replicas of its first workload.
fn placed(skerry: &Skerry) -> Vec<Value> {
    let placements = skerry.json("get placements")["placements"].take();
    placements
        .as_array()
        .unwrap()
        .iter()
        .map(|placement| {
            json!([
                placement["workloads"][0]["target"],
                placement["workloads"][0]["unplaced"]
            ])
        })
        .collect()
}

/// For each application in a forecast, the planned and unplaced replicas of its first workload.
fn foreseen(forecast: &str) -> Vec<Value> {
    let forecast: Value = serde_json::Deserializer::from_str(forecast)
        .into_iter()
        .next()
        .unwrap()
        .unwrap();
    let workloads = forecast["applications"]
        .as_array()
        .unwrap()
        .iter()
        .map(|application| &application["plan"]["workloads"][0]);
    workloads
        .map(|workload| json!([workload["replicas"], workload["unplaced"]]))
        .collect()
}

#[test]
fn what_a_dry_run_predicts_is_what_then_happens() {
    let skerry = Skerry::start("foresight", &[]);
    for (cluster, cpu) in [("a", "12"), ("b", "5"), ("c", "4")] {
        add_node(&skerry, cluster, "only", cpu, |node| node);
        skerry.join(cluster, "--label use=yes");
    }
    let rules = |names: &[&str]| with(only(names), "spec.clusters.selector.matchLabels.use", "yes");
    let app = |name, replicas| pooled(&skerry, name, replicas, json!({"cpu": 1}), json!({}));
    for name in ["one", "three", "two"] {
        skerry.apply(name, &[app(name, 4), rules(&["a"])]);
    }
    let decisions = || skerry.count("SELECT count(*) FROM decisions");
    let check = |words: &str, input: String, settles: bool| {
        let before = decisions();
        let expected = foreseen(
            &skerry
                .run(&format!("{words} --dry-run -o json"), &input)
                .unwrap(),
        );
        assert_eq!(decisions(), before);
        skerry.run(&format!("{words} --confirm"), &input).unwrap();
        eventually(true, || {
            expected
                .iter()
                .all(|counts| placed(&skerry).contains(counts))
                && decisions() == before + expected.len() as i64
        });
        if settles {
            for name in ["one", "three", "two"] {
                skerry.await_status(name, "READY", "");
            }
        }
        expected
    };
    let wide = rules(&CLUSTERS).to_string();
    assert_says(
        skerry.run("policy apply -f -", &wide).unwrap_err(),
        "go ahead with --confirm",
    );
    assert_eq!(check("policy apply -f -", wide, true), placed(&skerry));
    assert_eq!(
        check("apply one -f -", app("one", 5).to_string(), true)[0],
        placed(&skerry)[0]
    );
    check("cluster label c use-", String::new(), true);

    assert_says(
        skerry.run("cluster drain a", "").unwrap_err(),
        "of the fleet's 13 replicas",
    );
    let expected = check("cluster drain a", String::new(), false);
    assert_eq!(expected, placed(&skerry));
    assert_eq!(
        expected
            .iter()
            .map(|counts| counts[1].as_u64().unwrap())
            .sum::<u64>(),
        8,
        "b has room for 5 of the 13"
    );
}

/// The forecast's entry for `app`, or null if it has none.
fn entry(forecast: &Value, app: &str) -> Value {
    let is_named = |entry: &&Value| {
        entry["name"]
            .as_str()
            .is_some_and(|name| name.ends_with(&format!("/{app}")))
    };
    forecast["applications"]
        .as_array()
        .unwrap()
        .iter()
        .find(is_named)
        .cloned()
        .unwrap_or_default()
}

#[test]
fn a_forecast_counts_what_runs_and_names_what_cannot_leave_or_be_read() {
    let skerry = Skerry::start("what-runs", &["a", "b"]);
    let in_a = |name: &str| with(only(&["a"]), "metadata.name", name);
    skerry.apply("stuck", &[deployment("stuck", 2), in_a("stuck")]);
    skerry.apply(
        "db",
        &[with(deployment("db", 1), "kind", "StatefulSet"), in_a("db")],
    );
    skerry.apply("web", &[deployment("web", 2)]);
    skerry.apply("broken", &[deployment("broken", 2)]);
    let drain = skerry.ok("cluster drain a --dry-run");
    assert_says(&drain, "StatefulSet/db stays in a");
    assert_says(&drain, "These would not leave: what-runs/db.");

    skerry.ok("freeze");
    skerry.ok("cluster drain a --confirm");
    eventually(json!([{}, {"b": 2}]), || {
        json!([skerry.target("stuck"), skerry.target("web")])
    });
    skerry.count("WITH gone AS (DELETE FROM manifests WHERE application = 'what-runs/broken') SELECT 0::bigint");
    let forecast = skerry.json("simulate --lose a");
    let stuck = &entry(&forecast, "stuck")["plan"]["workloads"][0];
    assert_eq!(
        [&stuck["current"], &stuck["unplaced"]],
        [&json!({"a": 2}), &json!(2)]
    );
    let web = entry(&forecast, "web");
    assert_eq!(
        [&web["strandedIn"], &web["heldBy"]],
        [&json!(["a"]), &json!("the fleet is frozen")]
    );
    assert_eq!(
        web["plan"]["workloads"][0]["replicas"],
        json!({"a": 1, "b": 1})
    );
    let said = skerry.ok("simulate --lose a");
    assert_says(&said, "nothing would fail over until `skerry unfreeze`");
    assert_says(&said, "Not met for what-runs/stuck: no cluster can take it");
    assert_says(
        &said,
        "No forecast for what-runs/broken: the manifest of Deployment/broken",
    );
}

#[test]
fn a_label_is_checked_only_against_the_applications_that_read_it() {
    let skerry = Skerry::start("readers", &[]);
    skerry.join("a", "--label site=x --label tier=y");
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}, "stringData": {"k": "v"}});
    skerry.apply(
        "by-secret",
        &[
            deployment("one", 1),
            annotated(secret, json!({"skerry.dev/clusters": "site=x"})),
        ],
    );
    let selector = json!([{"key": "tier", "operator": "in", "values": ["y"]}]).to_string();
    let federated = annotated(
        deployment("two", 1),
        json!({"federation.alpha.kubernetes.io/cluster-selector": selector}),
    );
    skerry.apply("by-annotation", &[federated]);
    // This is how release 0.1.0 left its revisions.
    skerry.count(
        "WITH old AS (UPDATE revisions SET cluster_labels = NULL WHERE application = 'readers/by-annotation') SELECT 0::bigint",
    );
    assert_says(
        skerry.ok("cluster label a site- --dry-run"),
        "readers/by-secret",
    );
    assert_says(
        skerry.ok("cluster label a tier- --dry-run"),
        "readers/by-annotation",
    );

    // Loading any application would wait for this lock.
    RUNTIME.block_on(async {
        let pool = sqlx::PgPool::connect(skerry.database.as_ref().unwrap())
            .await
            .unwrap();
        let mut holder = pool.begin().await.unwrap();
        sqlx::query("LOCK TABLE manifests, placements")
            .execute(&mut *holder)
            .await
            .unwrap();
        assert_says(skerry.ok("cluster label a team=blue"), "labelled");
    });
}

#[test]
fn a_freeze_stops_every_write_until_it_ends() {
    let skerry = Skerry::start("freeze", &["a"]);
    let member = skerry.member("a");
    let values = || {
        ["kept", "gone", "new"].map(|name| member.field(&format!("configmap/{name}"), "/data/key"))
    };
    for name in ["kept", "gone"] {
        skerry.apply(name, &[config_map(name, "1")]);
    }
    skerry.ok("freeze");
    skerry
        .try_apply("kept", &[config_map("kept", "2")])
        .unwrap();
    skerry.try_apply("new", &[config_map("new", "1")]).unwrap();
    skerry.ok("delete gone");
    assert_says(
        skerry.run("delete gone --purge", "").unwrap_err(),
        "already being deleted without a purge",
    );
    for app in ["kept", "gone", "new"] {
        eventually(true, || {
            skerry
                .ok(&format!("status {app}"))
                .contains("waits for `skerry unfreeze`")
        });
    }
    assert_eq!(values(), [json!("1"), json!("1"), Value::Null]);
    assert_says(skerry.ok("status"), "Alert: the fleet is frozen");
    skerry.ok("unfreeze");
    eventually([json!("2"), Value::Null, json!("1")], values);
}

#[test]
fn a_policy_that_200_applications_use_is_not_deleted() {
    let skerry = Skerry::start("popular", &["a"]);
    skerry.apply("app-0", &[config_map("app-0", "1"), policy(json!({}))]);
    let client = skerry.client();
    for i in 1..200 {
        let application = skerry_api::v1::Application {
            name: format!("namespaces/popular/applications/app-{i}"),
            manifests: vec![config_map(&format!("app-{i}"), "1").to_string().into()],
            policy: "namespaces/popular/policies/rules".into(),
            ..Default::default()
        };
        let request = skerry_api::v1::ApplyApplicationRequest {
            application: Some(application),
            ..Default::default()
        };
        RUNTIME
            .block_on(client.applications().apply_application(request))
            .unwrap();
    }
    eventually(
        json!([{"state": "STATE_READY", "applications": 200}]),
        || skerry.json("status")["states"].take(),
    );
    let before = skerry.member("a").get("configmaps");
    assert_says(
        skerry.run("policy delete rules", "").unwrap_err(),
        "is used by app-0, app-1, ",
    );
    assert_eq!(skerry.member("a").get("configmaps"), before);
}
