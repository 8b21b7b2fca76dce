//! Tests that an error in planning affects only the applications that it touches, and that an event
//! replans only the applications that it concerns.

use serde_json::json;
use skerry_model::plan::failover_clock::Outage;
use skerry_store::Store;
use sqlx::{Connection, PgConnection};

use crate::harness::{manifests::*, *};

#[test]
fn a_write_that_the_database_refuses_fails_one_application_and_a_broken_table_is_named() {
    let skerry = Skerry::bare("refused-write", database());
    let served = skerry.serve_all("");
    let _members = simulated::join(&skerry, 2, Default::default());
    for app in ["bad", "good"] {
        skerry.apply(app, &[deployment(app, 2), only(&["sim-0"])]);
    }

    // One change to their policy has both planned, and stored, together.
    skerry.execute("ALTER TABLE placements ADD CONSTRAINT no_bad CHECK (application <> 'refused-write/bad') NOT VALID");
    skerry
        .run("policy apply --confirm -f -", &only(&["sim-1"]).to_string())
        .unwrap();
    eventually(json!({"sim-1": 2}), || skerry.target("good"));
    skerry.await_status("bad", "FAILED", "no_bad");
    assert_eq!(skerry.target("bad"), json!({"sim-0": 2}));
    assert_says(
        skerry.failed_doctor(),
        "refused-write/bad cannot be planned",
    );

    skerry.execute(
        "ALTER TABLE placements DROP CONSTRAINT no_bad; ALTER TABLE ledgers RENAME TO lost",
    );
    skerry.ok("scale good --replicas 3");
    eventually([true, true], || {
        let report = skerry.failed_doctor();
        [r#"relation "ledgers" does not exist"#, "keeps failing"].map(|text| report.contains(text))
    });

    skerry.execute("ALTER TABLE lost RENAME TO ledgers");
    eventually([json!({"sim-1": 2}), json!({"sim-1": 3})], || {
        ["bad", "good"].map(|app| skerry.target(app))
    });
    skerry.await_status("bad", "READY", "");
    assert_eq!(served.metric("skerry_work_restarts_total"), 0);
}

#[test]
fn a_freeze_stops_writes_although_the_planner_can_store_nothing() {
    let skerry = Skerry::start("direct-freeze", &["a"]);
    let member = skerry.member("a");
    skerry.apply("web", &[config_map("web", "ours")]);
    let mut holder = RUNTIME
        .block_on(PgConnection::connect(skerry.database.as_ref().unwrap()))
        .unwrap();
    RUNTIME
        .block_on(
            sqlx::raw_sql("BEGIN; LOCK TABLE placements IN EXCLUSIVE MODE").execute(&mut holder),
        )
        .unwrap();

    assert_eq!(skerry.json("freeze")["freezeConfirmed"], true);
    member.kubectl(r#"patch configmap web -p {"data":{"key":"theirs"}}"#);
    eventually(true, || {
        skerry
            .ok("status web")
            .contains("waits for `skerry unfreeze`")
    });
    assert_eq!(member.field("configmap/web", "/data/key"), "theirs");

    skerry.ok("unfreeze");
    eventually(json!("ours"), || member.field("configmap/web", "/data/key"));
}

#[test]
fn a_failover_clock_outlasts_the_planner_and_its_connections() {
    let skerry = Skerry::up("clock", &["b"]);
    let link = Link::join(&skerry, "a");
    skerry.apply(
        "web",
        &[
            deployment("web", 2),
            policy(json!({"failover": {"after": "1h"}})),
        ],
    );
    link.cut();
    eventually(1, || {
        skerry.count("SELECT count(*) FROM failover_clocks WHERE counted > interval '0'")
    });

    // The stored times are put back, as if the cluster had been seen to be away for nearly the
    // hour.
    let paused = skerry.pause("planner");
    skerry.execute(
        r#"SELECT pg_terminate_backend(pid) FROM pg_stat_activity
           WHERE datname = current_database() AND pid <> pg_backend_pid();
           UPDATE clusters SET document = (document::jsonb || '{"createTime": "2020-01-01T00:00:00Z"}')::json;
           UPDATE clusters SET document = jsonb_set(document::jsonb, '{health,since}', '"2021-01-01T00:00:00Z"')::json;
           UPDATE failover_clocks
           SET counted = '59 minutes 55 seconds', outage = extract(epoch FROM timestamptz '2021-01-01Z') * 1000000"#,
    );
    skerry.kill("planner");
    drop(paused);
    eventually(json!({"b": 2}), || skerry.target("web"));
}

#[test]
fn a_failover_clock_counts_only_the_time_in_which_some_planner_saw_the_outage() {
    let skerry = Skerry::bare("clock-rows", database());
    let store = RUNTIME
        .block_on(Store::open(skerry.database.as_ref().unwrap()))
        .unwrap();
    let first = Outage {
        cluster: "a".parse().unwrap(),
        lost_time: "2026-01-01T00:00:00Z".parse().unwrap(),
        applications: 40,
        is_held: false,
    };
    // Returns the seconds counted and the number of applications when a planner advances a failover
    // clock that stood at ten minutes an hour ago.
    let advance = |outage: &Outage| {
        skerry.execute("UPDATE failover_clocks SET counted = '10 minutes', checked = now() - interval '1 hour'");
        let clocks = RUNTIME
            .block_on(store.advance_failover_clocks(std::slice::from_ref(outage)))
            .unwrap();
        clocks
            .first()
            .map(|clock| (clock.counted.as_secs(), clock.applications))
    };
    assert_eq!(advance(&first), Some((0, 40)));
    assert_eq!(
        advance(&Outage {
            applications: 7,
            ..first.clone()
        }),
        Some((605, 40))
    );

    assert_eq!(
        advance(&Outage {
            is_held: true,
            ..first.clone()
        }),
        None
    );
    assert_eq!(
        advance(&Outage {
            applications: 7,
            ..first.clone()
        }),
        Some((0, 7))
    );

    let second = Outage {
        lost_time: "2026-01-02T00:00:00Z".parse().unwrap(),
        ..first
    };
    assert_eq!(advance(&second), Some((0, 40)));
}

#[test]
fn what_happens_to_a_cluster_places_only_the_applications_that_it_concerns() {
    const BYSTANDERS: u64 = 20;
    let skerry = Skerry::bare("requeue", database());
    let served = skerry.serve_all("");
    let members = simulated::join(&skerry, 3, Default::default());
    let selecting = with(
        policy(json!({})),
        "spec.clusters.selector.matchLabels.wanted",
        "yes",
    );
    skerry
        .try_apply(
            "sentinel",
            &[
                deployment("sentinel", 1),
                with(selecting, "metadata.name", "selecting"),
            ],
        )
        .unwrap();
    for i in 0..BYSTANDERS {
        let app = format!("app-{i}");
        skerry.apply(&app, &[deployment(&app, 2), only(&["sim-0", "sim-1"])]);
    }
    let before = served.metric("skerry_placings_total");

    skerry.ok("cluster label sim-0 team=blue");
    skerry.ok("cluster cordon sim-2");
    skerry.ok("cluster uncordon sim-2");
    members.members[2].expire_watches();
    skerry
        .run(
            "profile apply unused -f -",
            r#"{"kind": "Policy", "apiVersion": "v1"}"#,
        )
        .unwrap();
    skerry.ok("retention --decisions 30");
    // The planner takes events in order, so once this has had its effect it has seen all of the
    // above.
    skerry.ok("cluster label sim-2 wanted=yes");
    skerry.await_status("sentinel", "READY", "");

    let placings = served.metric("skerry_placings_total") - before;
    assert!(
        (1..BYSTANDERS).contains(&placings),
        "{placings} applications were placed again"
    );
}
