//! Tests of a database that was restored to a state older than the fleet's. The planner's
//! simulation covers restores at random points.

use std::{collections::BTreeSet, fs, process::Command};

use serde_json::{Value, json};
use skerry_sandbox::{
    Postgres,
    simulated::{Behavior, Fixtures},
    tools,
};

use crate::harness::{manifests::*, session::*, *};

const SUSPENDED: &str = "writes are suspended";

/// One of Postgres' clients. It must be of the server's version, so it is taken from beside the
/// server's programs.
fn client(program: &str, url: &str) -> Command {
    let initdb = tools::POSTGRES
        .locate()
        .unwrap()
        .join("initdb")
        .canonicalize()
        .unwrap();
    let url = url
        .split('&')
        .filter(|parameter| !parameter.starts_with("statement-cache"))
        .collect::<Vec<_>>()
        .join("&");
    let mut command = Command::new(initdb.with_file_name(program));
    command.args(["--dbname", &url]);
    command
}

/// The differences that `restore status` lists, each as "application cluster object kind".
fn differences(skerry: &Skerry) -> BTreeSet<String> {
    let listed = skerry.json("restore status");
    let mut lines = BTreeSet::new();
    for application in listed["applications"]
        .as_array()
        .unwrap_or_else(|| panic!("{listed}"))
    {
        let name = application["name"]
            .as_str()
            .unwrap()
            .rsplit('/')
            .next()
            .unwrap();
        for difference in application["differences"].as_array().unwrap() {
            let cluster = difference["cluster"].as_str().unwrap();
            let object = difference["object"]["name"].as_str().unwrap();
            let kind = difference["kind"].as_str().unwrap();
            lines.insert(format!(
                "{name} {cluster} {object} {}",
                kind.trim_start_matches("KIND_")
            ));
        }
    }
    lines
}

/// The lines as a set, to compare with what `differences` returns.
fn lines<const N: usize>(lines: [&str; N]) -> BTreeSet<String> {
    lines.map(String::from).into()
}

/// A movable StatefulSet `db`, and a policy that places it in `cluster`.
fn database_in(cluster: &str) -> [Value; 2] {
    let rules = with(
        only(&[cluster]),
        "spec.workloads",
        json!([{"name": "db", "movable": true}]),
    );
    [with(deployment("db", 1), "kind", "StatefulSet"), rules]
}

fn service_account(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}})
}

/// Checks that the differences between the restored database and the members are listed, and that
/// neither a viewer nor a plain apply resolves them.
fn assert_differences_await_a_choice(skerry: &Skerry) {
    let expected = lines([
        "created a created UNKNOWN",
        "created b created UNKNOWN",
        "deleted a deleted WOULD_CREATE",
        "deleted b deleted WOULD_CREATE",
        "grown a added UNKNOWN",
        "grown b added UNKNOWN",
        "moved a db WOULD_CREATE",
        "moved b db UNKNOWN",
        "shrunk a removed WOULD_CREATE",
        "shrunk b removed WOULD_CREATE",
        "web a web LATER",
        "web b web LATER",
    ]);
    assert_eq!(differences(skerry), expected);
    assert_says(
        skerry.ok("status"),
        "has lost, in 6 applications (5 suspended); see `skerry restore status`",
    );
    let doctor = skerry.command("doctor").output().unwrap();
    assert_says(
        String::from_utf8(doctor.stdout).unwrap(),
        "PROBLEM  fleet: the members have seen work",
    );
    assert_says(
        skerry.ok("restore accept --all --dry-run"),
        "would accept the database for 5 applications",
    );
    let viewer = skerry.as_bearer(&skerry.create_token("viewer", "--role viewer:elsewhere"));
    assert_eq!(differences(&viewer), lines([]));
    viewer.run("restore accept shrunk", "").unwrap_err();
    eventually(true, || {
        skerry
            .run("status created", "")
            .is_ok_and(|status| status.contains("the database does not know it"))
    });
    // A plain apply, such as a pipeline makes, does not resolve a difference.
    assert_says(
        skerry
            .try_apply("created", &[deployment("created", 2)])
            .unwrap(),
        "suspended after a restore",
    );
    skerry.await_status("created", "FAILED", SUSPENDED);
    let under_the_old_policy = skerry.try_apply("moved --adopt", &database_in("a"));
    assert_says(
        under_the_old_policy.unwrap_err(),
        "StatefulSet/db was last seen in b",
    );
}

#[test]
fn after_a_restore_nothing_is_made_or_removed_until_a_person_has_chosen() {
    let mut skerry = Skerry::up("restore", &["a", "b"]);
    let a = skerry.member("a");
    let b = skerry.member("b");
    skerry.apply("steady", &[deployment("steady", 2)]);
    skerry.apply("web", &[deployment("web", 2)]);
    skerry.apply("moved", &database_in("a"));
    skerry.apply("deleted", &[deployment("deleted", 2)]);
    skerry.apply("grown", &[config_map("grown", "1")]);
    skerry.apply(
        "shrunk",
        &[config_map("kept", "1"), config_map("removed", "1")],
    );
    let backup = finish(
        &mut client("pg_dump", skerry.database.as_ref().unwrap()),
        "",
    )
    .unwrap();

    let newer = [
        image(deployment("web", 2), "example:2"),
        job(json!({"ttlSecondsAfterFinished": 0})),
    ];
    skerry.apply("web", &newer);
    skerry.apply("moved", &database_in("b"));
    skerry.ok("delete deleted --wait");
    skerry.apply(
        "grown",
        &[config_map("grown", "1"), service_account("added")],
    );
    skerry.apply("shrunk", &[config_map("kept", "1")]);
    skerry.apply("created", &[deployment("created", 2)]);
    eventually(false, || {
        a.has("statefulset/db") || a.has("job/work") || b.has("job/work")
    });
    let objects = || {
        let columns = "custom-columns=:kind,:metadata.name,:metadata.uid,:metadata.generation";
        [&a, &b].map(|member| {
            member.kubectl(&format!(
                "get deploy,statefulsets,jobs,configmaps,serviceaccounts -o {columns}"
            ))
        })
    };
    let before = objects();

    skerry.daemon = None;
    let restored = database();
    finish(
        client("psql", &restored).args(["-q", "-v", "ON_ERROR_STOP=1"]),
        &backup,
    )
    .unwrap();
    skerry.database = Some(restored);
    skerry.restart();
    for app in ["deleted", "moved", "grown", "shrunk", "web"] {
        skerry.await_status(app, "FAILED", SUSPENDED);
    }
    skerry.await_status("steady", "READY", "");
    // This has a later serial than anything in the members, and the old image.
    skerry.ok("scale web --replicas 3");
    assert_differences_await_a_choice(&skerry);
    assert_eq!(objects(), before);

    // For these applications, the user chooses what the members run over what the database says.
    let pods = [&a, &b].map(|member| member.kubectl("get pods -l app -o name"));
    skerry.try_apply("web --adopt --wait", &newer).unwrap();
    skerry
        .try_apply("moved --adopt --wait", &database_in("b"))
        .unwrap();
    skerry
        .try_apply("created --adopt --wait", &[deployment("created", 2)])
        .unwrap();
    skerry.ok("delete deleted --wait");
    assert_eq!(
        [&a, &b].map(|member| member.kubectl("get pods -l app -o name")),
        pods
    );
    assert_eq!(
        skerry.object("web", "Job")["state"],
        "STATE_APPLIED",
        "it has not run again"
    );
    assert!(!a.has("statefulset/db"));

    skerry.ok("delete grown --wait");
    assert!(!a.has("serviceaccount/added") && !b.has("serviceaccount/added"));
    skerry.ok("restore accept shrunk");
    eventually(true, || {
        a.has("configmap/removed") && b.has("configmap/removed")
    });
    assert_says(
        skerry.ok("history shrunk"),
        "the database was accepted over 2 differences",
    );
    assert_says(skerry.ok("audit"), "AcceptDifferences");
    eventually(json!([]), || skerry.json("status")["alerts"].take());
}

/// Replacing the data under a stopped Postgres is, to Skerry, a failover to a standby that lagged.
#[test]
fn a_restart_is_no_restore_and_a_database_that_goes_back_under_running_services_is_one() {
    let home = scratch("rewind-postgres");
    let mut postgres = RUNTIME
        .block_on(Postgres::start(&home.join("server"), home.join("log")))
        .unwrap();
    let skerry = Skerry::up_on(Some(postgres.url.clone()), "rewind", &[]);
    let fleet = simulated::join(&skerry, 3, Fixtures::default());
    let [near, far, narrow] = &*fleet.members else {
        unreachable!()
    };
    narrow.set_behavior(Behavior::ForbiddingLeases);
    let apply_in = |cluster: &str, app: &str| {
        skerry.apply(
            app,
            &[
                deployment(app, 1),
                with(only(&[cluster]), "metadata.name", app),
            ],
        );
    };
    for (cluster, app) in [
        ("sim-0", "steady"),
        ("sim-0", "near"),
        ("sim-1", "far"),
        ("sim-1", "quiet"),
    ] {
        apply_in(cluster, app);
    }
    apply_in("sim-2", "narrow");
    let has = |member: &skerry_sandbox::simulated::Member, app| {
        !member.object("deployments", "rewind", app).is_null()
    };
    let data = home.join("server/data");
    let copy = home.join("copy");

    RUNTIME.block_on(postgres.process.stop());
    finish(Command::new("cp").arg("-a").args([&data, &copy]), "").unwrap();
    let far_writes = far.traffic().writes;
    near.delete("deployments", "rewind", "steady");
    RUNTIME.block_on(postgres.process.restart()).unwrap();
    eventually(true, || has(near, "steady"));
    assert_eq!(differences(&skerry), lines([]));
    assert_eq!(
        far.traffic().writes,
        far_writes,
        "a member that is as it should be is not written to"
    );

    for app in ["near", "far", "narrow"] {
        skerry.ok(&format!("delete {app} --wait"));
    }
    RUNTIME.block_on(postgres.process.stop());
    fs::remove_dir_all(&data).unwrap();
    fs::rename(&copy, &data).unwrap();
    far.set_behavior(Behavior::Hung);
    RUNTIME.block_on(postgres.process.restart()).unwrap();
    skerry.await_status("near", "FAILED", SUSPENDED);
    let with_far_away = [
        "far sim-1 far UNSEEN",
        "narrow sim-2 narrow WOULD_CREATE",
        "near sim-0 near WOULD_CREATE",
        "quiet sim-1 quiet UNSEEN",
    ];
    assert_eq!(differences(&skerry), lines(with_far_away));
    skerry.ok("scale steady --replicas 2 --wait");

    far.set_behavior(Behavior::Normal);
    let with_far_back = [
        "far sim-1 far WOULD_CREATE",
        "narrow sim-2 narrow WOULD_CREATE",
        "near sim-0 near WOULD_CREATE",
    ];
    eventually(lines(with_far_back), || differences(&skerry));
    skerry.ok("scale quiet --replicas 2 --wait");
    assert!(!has(near, "near") && !has(far, "far") && !has(narrow, "narrow"));

    skerry.ok("restore accept --all");
    eventually(true, || {
        has(near, "near") && has(far, "far") && has(narrow, "narrow")
    });
    let object = near.object("deployments", "rewind", "near");
    let lease = format!(
        "skerry-{}",
        object["metadata"]["labels"]["skerry.dev/installation"]
            .as_str()
            .unwrap()
    );
    assert!(!near.object("leases", "default", &lease).is_null());
    skerry.ok("cluster remove sim-0");
    assert!(near.object("leases", "default", &lease).is_null());
}

#[test]
fn a_mark_that_is_raised_while_its_member_is_being_checked_shows_no_restore() {
    let skerry = Skerry::up("racing-mark", &[]);
    let _fleet = simulated::join(&skerry, 1, Fixtures::default());
    skerry.apply("web", &[deployment("web", 1)]);
    let checked_members = || skerry.count("SELECT count(*) FROM mark_checks");
    eventually(1, checked_members);

    // The checker reads this table after the database's history, and before the members' marks.
    let mut session = Session::open(skerry.database.as_ref().unwrap());
    session.run("BEGIN; LOCK mark_checks; DELETE FROM mark_checks");
    eventually(true, || skerry.count(WAITING_FOR_LOCKS) > 0);
    skerry.ok("scale web --replicas 2 --wait");
    session.run("COMMIT");

    eventually(1, checked_members);
    let log = skerry.log("planner");
    assert!(!log.contains("the database has lost"), "{log}");
}
