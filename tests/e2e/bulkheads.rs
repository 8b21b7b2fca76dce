//! Tests that one slow, dead or huge cluster or client does not affect the others. Most members
//! here are simulated.

use std::process::Command;

use futures::{StreamExt, stream};
use prost::Message;
use serde_json::json;
use skerry_api::v1;
use skerry_sandbox::{port, simulated::Behavior};
use sqlx::{Connection, PgConnection};
use tonic::Code;

use crate::harness::{manifests::*, served::client, *};

#[test]
fn a_member_that_never_answers_holds_up_no_other_and_is_asked_little() {
    let skerry = Skerry::bare("hung", database());
    let _served = skerry.serve_all("SKERRY_LOG=warn");
    let fleet = simulated::join(&skerry, 5, Default::default());
    let client = skerry.client();
    let update = async |app: usize, value: usize| {
        let objects = [config_map(&format!("app-{app}"), &value.to_string())];
        simulated::apply(&client, &format!("hung/app-{app}"), &objects)
            .await
            .unwrap();
    };
    let holding = |value: &str| {
        let holds = |member: &&skerry_sandbox::simulated::Member| {
            (0..10).all(|app| {
                member.object("configmaps", "hung", &format!("app-{app}"))["data"]["key"] == value
            })
        };
        fleet.members.iter().filter(holds).count()
    };
    RUNTIME.block_on(stream::iter(0..10).for_each_concurrent(None, |app| update(app, 0)));
    eventually(5, || holding("0"));

    let hung = &fleet.members[0];
    let before = fleet.members[0].traffic();
    hung.set_behavior(Behavior::Hung);
    let updates = |app| stream::iter(1..=30).for_each(move |value| update(app, value));
    RUNTIME.block_on(stream::iter(0..10).for_each_concurrent(None, updates));
    eventually(4, || holding("30"));
    let after = hung.traffic();
    assert!(
        after.requests - before.requests < 100 && after.most_waiting <= 32,
        "{before:?}, and then {after:?}"
    );

    hung.set_behavior(Behavior::Normal);
    eventually(5, || holding("30"));
    assert!(
        hung.traffic().writes - before.writes <= 30,
        "only the last of the 300 updates are owed to it"
    );
}

#[test]
fn a_member_that_asks_for_a_pause_gets_it_and_is_not_taken_for_dead() {
    let skerry = Skerry::bare("throttled", database());
    let served = skerry.serve_all("");
    let fleet = simulated::join(&skerry, 1, Default::default());
    let apply = |value: &str| {
        for app in (0..20).map(|i| format!("app-{i}")) {
            RUNTIME
                .block_on(simulated::apply(
                    &skerry.client(),
                    &format!("throttled/{app}"),
                    &[config_map(&app, value)],
                ))
                .unwrap();
        }
    };
    apply("1");
    eventually(20, || served.metric("skerry_applications{state=\"ready\""));

    let member = &fleet.members[0];
    let before = fleet.members[0].traffic().requests;
    let started = std::time::Instant::now();
    member.set_behavior(Behavior::Throttling(4));
    apply("2");
    skerry.await_status("app-0", "UNKNOWN", "last seen");
    // After each pause come at most the eight writes of the cluster's worker and a probe. A slow
    // machine only makes them fewer.
    let requests = member.traffic().requests - before;
    let pauses = started.elapsed().as_secs() as usize / 4 + 1;
    assert!(
        requests <= 10 * pauses,
        "{requests} requests in {pauses} pauses"
    );
    assert_eq!(skerry.json("get cluster sim-0")["health"]["ready"], true);
    member.set_behavior(Behavior::Normal);
    eventually(20, || served.metric("skerry_applications{state=\"ready\""));
}

#[test]
fn a_flood_of_errors_is_summed_up_and_its_detail_paged() {
    let skerry = Skerry::bare("errors", database());
    let _served = skerry.serve_all("SKERRY_LOG=error");
    let fleet = simulated::join(&skerry, 12, Default::default());
    for member in &*fleet.members {
        member.set_behavior(Behavior::Refusing("no ".repeat(342)));
    }
    skerry
        .try_apply(
            "big",
            &(0..200)
                .map(|i| config_map(&format!("part-{i}"), "1"))
                .collect::<Vec<_>>(),
        )
        .unwrap();

    let failed = |flags: &str| {
        let copies = skerry.json(&format!("status big --copies {flags}"))["copies"]
            .as_array()
            .cloned()
            .unwrap_or_default();
        let failed = copies
            .iter()
            .filter(|entry| entry["copy"]["state"] == "STATE_FAILED");
        failed
            .map(|entry| json!([entry["copy"]["cluster"], entry["object"]]).to_string())
            .collect::<std::collections::BTreeSet<_>>()
            .len()
    };
    eventually(2400, || failed(""));
    assert_eq!(failed("--cluster sim-3"), 200);
    let status = call(skerry.client().statuses().get_status(v1::GetStatusRequest {
        name: "namespaces/errors/applications/big".into(),
    }))
    .unwrap();
    assert_eq!(
        status
            .objects
            .iter()
            .map(|object| object.copies.len())
            .sum::<usize>(),
        2000
    );
    assert!(status.encoded_len() < 2 << 20);
}

#[test]
fn a_caller_that_floods_a_replica_is_shed_and_costs_no_other() {
    let skerry = Skerry::bare("flood", database());
    let served = skerry.serve_all("--max-calls 8 --max-watches 8");
    let callers: Vec<_> = (0..4)
        .map(|i| {
            client(
                &served.public,
                &skerry.create_token(&format!("t{i}"), "--role viewer:*"),
            )
        })
        .collect();
    let watch = |caller: usize| {
        call(
            callers[caller]
                .clusters()
                .watch_clusters(v1::WatchClustersRequest::default()),
        )
    };
    let mut open = vec![watch(0).unwrap(), watch(0).unwrap(), watch(1).unwrap()];
    assert_eq!(
        (
            watch(0).unwrap_err().code(),
            served.metric("skerry_watches")
        ),
        (Code::ResourceExhausted, 3)
    );
    open.clear();
    eventually(true, || watch(0).is_ok());

    // While the table is locked, these calls stay in flight.
    let mut locker = RUNTIME
        .block_on(PgConnection::connect(skerry.database.as_ref().unwrap()))
        .unwrap();
    RUNTIME
        .block_on(sqlx::raw_sql("BEGIN; LOCK policies").execute(&mut locker))
        .unwrap();
    let stall = |caller: usize| {
        let mut policies = callers[caller].policies();
        RUNTIME.spawn(async move {
            policies
                .list_policies(v1::ListPoliciesRequest::default())
                .await
        })
    };
    let stalled = || {
        skerry.count("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'relation' AND query LIKE '%FROM policies%'")
    };
    let whoami = |client: &skerry_api::client::Client| {
        call(client.access().get_caller(v1::GetCallerRequest {}))
            .map(drop)
            .map_err(|status| status.message().to_owned())
    };
    let mut calls = vec![stall(0), stall(0)];
    eventually(2, stalled);
    assert_eq!(
        [whoami(&callers[0]), whoami(&callers[1])],
        [
            Err("you have too many calls in hand; try again".into()),
            Ok(())
        ]
    );
    calls.extend([1, 1, 2, 2, 3, 3].map(stall));
    eventually(8, stalled);
    assert_says(
        whoami(&skerry.client()).unwrap_err(),
        "this replica has too many calls in hand",
    );
    assert_eq!(
        served.probe("readyz"),
        Some(200),
        "leases have connections of their own"
    );
    drop(locker);
    for call in calls {
        RUNTIME.block_on(call).unwrap().unwrap();
    }

    // This request takes half a megabyte on the wire, and a hundred times that in memory.
    let swollen = v1::ApplyApplicationRequest {
        kind_rules: vec![Default::default(); 260_000],
        ..Default::default()
    };
    assert_says(
        call(skerry.client().applications().apply_application(swollen))
            .unwrap_err()
            .message(),
        "250,000 fields",
    );
    let huge = with(config_map("huge", ""), "data.key", "x".repeat(41 << 20));
    assert_says(
        RUNTIME
            .block_on(simulated::apply(&skerry.client(), "flood/huge", &[huge]))
            .unwrap_err()
            .message(),
        "the limit of 32 MiB",
    );
}

#[test]
fn a_label_a_taint_or_a_cordon_restarts_no_watch() {
    let skerry = Skerry::bare("edits", database());
    let _served = skerry.serve_all("");
    let fleet = simulated::join(&skerry, 1, Default::default());
    skerry.apply("web", &[deployment("web", 1)]);
    let before = fleet.members[0].traffic();

    for words in [
        "label sim-0 team=blue",
        "taint sim-0 spare:PreferNoSchedule",
        "cordon sim-0",
        "uncordon sim-0",
    ] {
        skerry.ok(&format!("cluster {words}"));
    }
    skerry.apply("web", &[image(deployment("web", 1), "example:2")]);
    assert_eq!(fleet.members[0].traffic().listings, before.listings);
}

#[test]
fn a_deep_object_costs_only_itself() {
    let skerry = Skerry::up("deep", &["a"]);
    let member = skerry.member("a");
    member.create(&[definition("deep.example.com", "Nest", "nests", json!({}))]);
    let nest = |name, spec| object("deep.example.com/v1", "Nest", name, spec);
    let nested = |depth| (0..depth).fold(json!(1), |inner, _| json!({"a": inner}));
    let lists = (0..126).fold(json!(1), |inner, _| json!([inner]));
    skerry.apply("maps", &[nest("maps", nested(124))]);
    skerry.apply("lists", &[nest("lists", json!({"a": lists}))]);
    skerry.apply("spoilt", &[nest("spoilt", json!({"size": 1}))]);

    let patch = json!({"spec": {"more": nested(200)}});
    member.kubectl(&format!(
        "patch nests.deep.example.com spoilt --type merge -p {patch}"
    ));
    skerry.await_status(
        "spoilt",
        "UNKNOWN",
        "Skerry cannot read it, since it is nested more than",
    );

    // A new cluster-watcher receives all of these objects in one listing.
    skerry.kill("cluster-watcher");
    skerry.apply("maps", &[nest("maps", nested(123))]);
    skerry.await_status("spoilt", "UNKNOWN", "Skerry cannot read it");
    skerry.ok("delete spoilt --wait");
    assert_eq!(
        member
            .kubectl("get nests.deep.example.com -o name")
            .lines()
            .count(),
        2
    );
}

#[test]
fn a_low_soft_limit_on_open_files_does_not_limit_the_fleet() {
    let skerry = Skerry::bare("open-files", migrated_database());
    let mut shell = Command::new("sh");
    shell.args(["-c", r#"ulimit -Sn 128 && exec "$0" "$@""#]);
    shell.arg(program().get_program());
    let served = skerry.launch_through(shell, port::free().unwrap().to_string(), "all");
    eventually(Some(200), || served.probe("readyz"));
    skerry.point_at([&served]);

    let fleet = simulated::join(&skerry, 40, Default::default());
    skerry.apply("web", &[deployment("web", 40)]);
    for member in fleet.members.iter() {
        let deployment = member.object("deployments", "open-files", "web");
        assert_eq!(deployment["spec"]["replicas"], 1, "{}", member.name);
    }
}
