//! A database that is older than the fleet.

use std::process::Command;

use serde_json::{Value, json};
use skerry_sandbox::tools;

use crate::harness::{manifests::*, *};

#[test]
fn after_a_restore_nothing_is_deleted_or_downgraded_and_all_can_be_adopted() {
    let mut skerry = Skerry::start("restore", &["a", "b"]);
    let postgres = |program| Command::new(tools::POSTGRES.locate().unwrap().join(program));
    skerry.apply("web", &[deployment("web", 2), config_map("retired", "1")]);
    skerry.apply("steady", &[deployment("steady", 2)]);
    let backup = finish(postgres("pg_dump").arg(skerry.database.as_ref().unwrap()), "").unwrap();

    let (newer, forgotten) =
        (image(deployment("web", 4), "example:2"), Vec::from_iter((0..10).map(|i| format!("new-{i}"))));
    forgotten.iter().for_each(|name| _ = skerry.try_apply(name, &[deployment(name, 1)]).unwrap());
    skerry.apply("web", std::slice::from_ref(&newer));
    forgotten.iter().for_each(|name| skerry.await_status(name, "READY", ""));
    let members = ["a", "b"].map(|name| skerry.member(name));
    let pods = || members.each_ref().map(Member::pods);
    let objects = || {
        members
            .each_ref()
            .map(|it| it.kubectl("get deployments,configmaps -o custom-columns=:metadata.uid,:metadata.generation"))
    };
    let (pods_before, objects_before) = (pods(), objects());

    skerry.daemon = None;
    let restored = database();
    finish(postgres("psql").args(["-q", "-v", "ON_ERROR_STOP=1", &restored]), &backup).unwrap();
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

    skerry.try_apply("web --adopt --wait", &[newer]).unwrap();
    forgotten
        .iter()
        .for_each(|name| _ = skerry.try_apply(&format!("{name} --adopt --wait"), &[deployment(name, 1)]).unwrap());
    assert_eq!((pods(), skerry.json("status")["alerts"].take()), (pods_before, json!([])));
    assert_eq!(skerry.fields("configmap/retired", "/kind"), Value::from(vec![Value::Null; 3]));
}
