//! A database that is older than the fleet.

use std::process::Command;

use serde_json::{Value, json};
use skerry_sandbox::tools;

use crate::harness::{manifests::*, *};

#[test]
fn after_a_restore_nothing_is_deleted_or_downgraded_and_all_can_be_adopted() {
    let mut skerry = Skerry::start("restore", &["a", "b"]);
    // These must be of the server's version, so they are taken from beside its own programs.
    let initdb = tools::POSTGRES.locate().unwrap().join("initdb").canonicalize().unwrap();
    let postgres = |program, url: &str| {
        let mut command = Command::new(initdb.with_file_name(program));
        command
            .arg("--dbname")
            .arg(Vec::from_iter(url.split('&').filter(|it| !it.starts_with("statement-cache"))).join("&"));
        command
    };
    skerry.apply("web", &[deployment("web", 2), config_map("retired", "1")]);
    skerry.apply("steady", &[deployment("steady", 2)]);
    skerry.apply("moved", &[deployment("moved", 1), only(&["a"])]);
    skerry.apply(
        "doomed",
        &[
            deployment("doomed", 2),
            with(policy(json!({"rollout": {"stages": [{"approval": true}]}})), "metadata.name", "gated"),
        ],
    );
    let backup = finish(&mut postgres("pg_dump", skerry.database.as_ref().unwrap()), "").unwrap();

    let (newer, forgotten) =
        (image(deployment("web", 4), "example:2"), Vec::from_iter((0..10).map(|i| format!("new-{i}"))));
    forgotten.iter().for_each(|name| _ = skerry.try_apply(name, &[deployment(name, 1)]).unwrap());
    skerry.apply("web", std::slice::from_ref(&newer));
    forgotten.iter().for_each(|name| skerry.await_status(name, "READY", ""));
    skerry.ok("scale doomed --replicas 4 --wait");
    skerry.apply("moved", &[only(&["b"])]);
    eventually(Value::Null, || skerry.member("a").get("deployment/moved"));
    let members = ["a", "b"].map(|name| skerry.member(name));
    let pods = || members.each_ref().map(|it| it.kubectl("get pods -l app!=moved -o name"));
    let objects = || {
        members
            .each_ref()
            .map(|it| it.kubectl("get deployments,configmaps --field-selector metadata.name!=moved -o custom-columns=:metadata.uid,:metadata.generation"))
    };
    let (pods_before, objects_before) = (pods(), objects());

    skerry.daemon = None;
    let restored = database();
    finish(postgres("psql", &restored).args(["-q", "-v", "ON_ERROR_STOP=1"]), &backup).unwrap();
    skerry.database = Some(restored);
    skerry.restart();
    // This has a later serial than anything in the members, and the old image.
    skerry.ok("scale web --replicas 3");
    skerry.await_status(
        "web",
        "FAILED",
        "writes are suspended: a member holds an assignment that the database does not know",
    );
    eventually(10, || skerry.json("status")["alerts"].to_string().matches("restore/new-").count());
    assert_says(skerry.ok("status new-0"), "the database does not know it");
    skerry.await_status("steady", "READY", "");
    assert_eq!(objects(), objects_before);
    skerry.await_status("moved", "DEGRADED", "b: it holds objects of an assignment that the database does not know");
    skerry.try_apply("moved --adopt --wait", &[deployment("moved", 1), only(&["b"])]).unwrap();

    skerry.await_status("doomed", "FAILED", "writes are suspended");
    assert_says(skerry.run("delete doomed", "").unwrap_err(), "adopt it, or delete it with --orphan");
    skerry
        .try_apply(
            "doomed --adopt --overwrite --wait",
            &[with(deployment("doomed", 4), "spec.revisionHistoryLimit", 3)],
        )
        .unwrap();

    skerry.try_apply("web --adopt --wait", &[newer]).unwrap();
    forgotten
        .iter()
        .for_each(|name| _ = skerry.try_apply(&format!("{name} --adopt --wait"), &[deployment(name, 1)]).unwrap());
    assert_eq!((pods(), skerry.json("status")["alerts"].take()), (pods_before, json!([])));
    assert_eq!(skerry.fields("configmap/retired", "/kind"), Value::from(vec![Value::Null; 3]));
}
