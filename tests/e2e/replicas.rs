//! Tests of the services' replicas as they join, leave, start early and resume after a pause.

use std::{net::TcpListener, thread, time::Duration};

use rustix::process::Signal;
use serde_json::json;
use skerry_api::v1;
use skerry_model::ClusterName;
use skerry_sandbox::Postgres;

use crate::harness::{manifests::*, served::*, *};

/// The distinct numbers of shards that the replicas' services hold, in ascending order.
fn shards(replicas: &[&Served]) -> Vec<u64> {
    let mut held: Vec<_> = replicas
        .iter()
        .flat_map(|replica| {
            SERVICES
                .map(|service| replica.metric(&format!("skerry_shards{{component=\"{service}\"")))
        })
        .collect();
    held.sort();
    held.dedup();
    held
}

#[test]
fn work_is_shared_evenly_and_only_what_changes_hands_starts_again() {
    let skerry = Skerry::bare("sharing", database());
    let first = skerry.serve_all("");
    let fleet = simulated::join(&skerry, 16, Default::default());
    for i in 0..8 {
        skerry.apply(&format!("app-{i}"), &[deployment(&format!("app-{i}"), 16)]);
    }
    let traffic = || {
        fleet
            .members
            .iter()
            .map(|member| (member.traffic().listings, member.traffic().writes))
            .collect::<Vec<_>>()
    };
    let before = traffic();

    let second = skerry.serve("all --drain-delay 2s");
    eventually(vec![32], || shards(&[&first, &second]));
    let holders = skerry.holders("cluster-watcher");
    let moved: Vec<_> = fleet
        .members
        .iter()
        .map(|member| {
            holders[&(&member.name.parse::<ClusterName>().unwrap()).into()] == second.internal
        })
        .collect();
    assert!(moved.contains(&true) && moved.contains(&false));
    eventually(moved, || {
        traffic()
            .iter()
            .zip(&before)
            .map(|(now, before)| now.0 != before.0)
            .collect::<Vec<_>>()
    });
    eventually(8, || {
        first.metric("skerry_applications{state=\"ready\"")
            + second.metric("skerry_applications{state=\"ready\"")
    });
    assert!(
        traffic()
            .iter()
            .zip(&before)
            .all(|(now, before)| now.1 == before.1),
        "a handover writes nothing"
    );

    let third = skerry.serve("all");
    eventually(vec![21, 22], || shards(&[&first, &second, &third]));
    for i in 0..8 {
        skerry.ok(&format!("scale app-{i} --replicas 32 --wait"));
    }

    // While the replica drains, it is unready and has no work, but still answers calls.
    let mut watch = call(
        client(&second.public, &skerry.token())
            .placements()
            .watch_placements(v1::WatchPlacementsRequest::default()),
    )
    .unwrap();
    second.signal(Signal::TERM);
    let end = std::iter::repeat_with(|| RUNTIME.block_on(watch.message()))
        .find_map(|next| next.map(Option::unwrap).err());
    assert_says(end.unwrap().message(), "this replica is shutting down");
    assert_says(second.log(), "shards=0");
    eventually(vec![32], || shards(&[&first, &third]));
    for i in 0..8 {
        skerry.ok(&format!("scale app-{i} --replicas 16 --wait"));
    }
    assert_eq!(
        [&first, &third].map(|replica| replica.metric("skerry_work_restarts_total")),
        [0; 2]
    );
}

#[test]
fn a_late_replica_loses_its_row_before_it_expires_only_if_its_port_is_closed() {
    let skerry = Skerry::bare("late", database());
    let _served = skerry.serve_all("");
    let [open, closed] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    for (id, port) in [("slow", &open), ("dead", &closed)] {
        let address = port.local_addr().unwrap();
        skerry.execute(&format!(
            "INSERT INTO replicas VALUES ('{id}', 'reconciler', '{address}', '{id}', now() + '1 hour')"
        ));
    }
    drop(closed);

    // Both stay overdue, and neither expires.
    let count = |id| skerry.count(&format!("SELECT count(*) FROM replicas WHERE id = '{id}'"));
    eventually(0, || {
        skerry.execute("UPDATE replicas SET expires = now() + '5 s' WHERE id IN ('slow', 'dead')");
        count("dead")
    });
    assert_eq!(count("slow"), 1);
}

#[test]
fn a_read_only_replica_takes_no_work_and_answers_reads_by_itself() {
    let skerry = Skerry::bare("reading", database());
    let worker = skerry.serve("all --drain-delay 60s");
    let reader = skerry.serve_all("--read-only");
    skerry.join("a", "");
    skerry.apply("web", &[deployment("web", 2)]);
    assert_says(skerry.ok("doctor"), "planner: 1 replica, and 1 read-only");
    assert_eq!(
        (
            worker.metric("skerry_shards"),
            reader.metric("skerry_shards")
        ),
        (256, 0)
    );

    worker.signal(Signal::TERM);
    eventually((Some(503), 0), || {
        (worker.probe("readyz"), worker.metric("skerry_shards"))
    });
    call(
        client(&worker.public, &skerry.token())
            .policies()
            .list_policies(v1::ListPoliciesRequest::default()),
    )
    .unwrap();
    worker.signal(Signal::KILL);
    assert_eq!(skerry.target("web"), json!({"a": 2}));
    let doctor = String::from_utf8(skerry.command("doctor").output().unwrap().stdout).unwrap();
    assert_says(
        doctor,
        "PROBLEM  planner: no replica is working\n         To fix: start one with `skerry serve planner`",
    );
}

#[test]
fn services_start_before_their_database_and_are_unready_but_alive_without_it() {
    let home = scratch("early-postgres");
    let mut postgres = RUNTIME
        .block_on(Postgres::start_for(
            &home.join("server"),
            home.join("log"),
            4,
        ))
        .unwrap();
    RUNTIME.block_on(postgres.process.stop());
    let skerry = Skerry::bare("early", postgres.url.clone());
    let served = skerry.launch("all");
    skerry.point_at([&served]);
    let probes = || ["readyz", "livez"].map(|path| served.probe(path));
    eventually([Some(503), Some(200)], probes);
    RUNTIME.block_on(postgres.process.restart()).unwrap();
    eventually([Some(200); 2], probes);

    RUNTIME.block_on(postgres.process.stop());
    eventually([Some(503), Some(200)], probes);
    assert_says(
        String::from_utf8(skerry.command("doctor").output().unwrap().stdout).unwrap(),
        "PROBLEM  database",
    );
    RUNTIME.block_on(postgres.process.restart()).unwrap();
    skerry.join("a", "");
    skerry.apply("web", &[deployment("web", 1)]);
}

#[test]
fn a_call_that_was_held_up_in_a_paused_replica_undoes_nothing() {
    let skerry = Skerry::bare("lapsed", database());
    let paused = skerry.serve("planner");
    let _other = skerry.serve_all("");
    skerry.try_apply("web", &[deployment("web", 1)]).unwrap();
    // A client that sends no pings, and so waits.
    let channel = RUNTIME.block_on(
        tonic::transport::Endpoint::from_shared(format!("http://{}", paused.public))
            .unwrap()
            .connect(),
    );
    let patient = skerry_api::client::Client {
        channel: channel.unwrap(),
        ..skerry.client()
    };
    let scale = |replicas| v1::ScaleApplicationRequest {
        name: "namespaces/lapsed/applications/web".into(),
        replicas: Some(replicas),
        ..Default::default()
    };
    call(patient.applications().scale_application(scale(2))).unwrap();

    paused.signal(Signal::STOP);
    thread::scope(|scope| {
        let held_up = scope.spawn(|| call(patient.applications().scale_application(scale(3))));
        eventually(1, || {
            skerry.count("SELECT count(*) FROM replicas WHERE service = 'planner'")
        });
        skerry.ok("scale web --replicas 4");
        paused.signal(Signal::CONT);
        assert_says(
            held_up.join().unwrap().unwrap_err().message(),
            "lost touch with the database",
        );
    });
    assert_eq!(
        skerry.json("get application web")["workloads"][0]["replicas"],
        4
    );
    eventually(true, || {
        call(patient.applications().scale_application(scale(5))).is_ok()
    });
}

#[test]
fn what_a_stale_replica_makes_again_is_swept_and_what_the_database_never_removed_is_not() {
    let skerry = Skerry::up("remade", &["a"]);
    let member = skerry.member("a");
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "gone"}});
    skerry.apply("gone", &[secret]);
    let account =
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "late"}});
    skerry.apply(
        "web",
        &[
            config_map("kept", "1"),
            config_map("early", "1"),
            account.clone(),
        ],
    );
    // These objects are exactly what a write that was in flight would create.
    let mut stale = ["secret/gone", "configmap/early", "serviceaccount/late"].map(|name| {
        let live = member.get(name);
        let name = &live["metadata"]["name"];
        let labels = &live["metadata"]["labels"];
        let annotations = &live["metadata"]["annotations"];
        json!({"apiVersion": "v1", "kind": live["kind"], "metadata": {"name": name, "labels": labels, "annotations": annotations}})
    }).to_vec();
    skerry.ok("delete gone --wait");
    skerry.apply("web", &[config_map("kept", "1"), account]);
    skerry.apply("web", &[config_map("kept", "1")]);

    // As after a restore: one that was never removed, and one that was written again since it was.
    stale.push(with(stale[1].clone(), "metadata.name", "unknown"));
    skerry.apply("again", &[config_map("again", "1")]);
    let mut later = member.get("configmap/again");
    skerry.ok("delete again --wait");
    later["metadata"]["annotations"]["skerry.dev/assignment"] = i64::MAX.to_string().into();
    stale.push(with(later, "metadata.resourceVersion", ""));
    member.create(&stale);

    let names = || {
        member.kubectl("get configmaps,secrets,serviceaccounts -l skerry.dev/installation -o name")
    };
    eventually(
        "configmap/again\nconfigmap/kept\nconfigmap/unknown\n",
        names,
    );
    // A deletion is logged once it has been answered. The third object is pruned again instead.
    eventually(2, || {
        let log = skerry.log("reconciler");
        log.matches("made again after its removal").count()
    });
}

#[test]
fn a_watch_that_outlives_its_client_still_notices_a_replica_that_hangs() {
    let skerry = Skerry::bare("hanging", database());
    let planner = skerry.serve("planner");
    let request = v1::WatchPlacementsRequest::default();
    let mut watch = call(
        client(&planner.public, &skerry.token())
            .placements()
            .watch_placements(request),
    )
    .unwrap();
    RUNTIME.block_on(watch.message()).unwrap();

    planner.signal(Signal::STOP);
    let end = RUNTIME
        .block_on(async { tokio::time::timeout(Duration::from_secs(60), watch.message()).await });
    planner.signal(Signal::CONT);
    assert!(matches!(end, Ok(Err(_))), "{end:?}");
}
