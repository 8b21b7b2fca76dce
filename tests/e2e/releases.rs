//! Tests that this release reads everything that each earlier one stored. `scripts/freeze` records
//! a release.

use std::fs;

use serde_json::Value;
use skerry_store::{Keyring, Store};
use sqlx::{AssertSqlSafe, Connection, PgConnection};

use crate::harness::{manifests::*, *};

/// Every field that a release showed must still be there. More may be.
#[track_caller]
fn assert_keeps(now: &Value, then: &Value, path: &str) {
    match (now, then) {
        (_, Value::Object(fields)) => {
            for (name, value) in fields {
                assert_keeps(&now[name], value, &format!("{path}.{name}"));
            }
        }
        (Value::Array(now), Value::Array(then)) if now.len() == then.len() => {
            for (now, then) in now.iter().zip(then) {
                assert_keeps(now, then, path);
            }
        }
        _ => assert_eq!(now, then, "{path}"),
    }
}

#[test]
fn the_database_of_every_release_opens_and_reads_as_it_did() {
    let releases: Vec<_> = fs::read_dir(repository("tests/e2e/frozen/releases"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    assert!(!releases.is_empty());
    for (i, release) in releases.iter().enumerate() {
        let url = database();
        let read = |name: &str| fs::read_to_string(release.join(name)).unwrap();
        RUNTIME.block_on(async {
            let mut connection = PgConnection::connect(&url).await.unwrap();
            sqlx::raw_sql(AssertSqlSafe(read("database.sql")))
                .execute(&mut connection)
                .await
                .unwrap();
        });
        let skerry = Skerry {
            namespace: "default".into(),
            ..Skerry::bare(&format!("release-{i}"), url.clone())
        };
        fs::write(skerry.home.join("key"), read("key")).unwrap();
        // Its clusters are long gone, so nothing may try to reach them: the working planner is left
        // with no watcher.
        let _served = (skerry.serve("planner"), skerry.serve_all("--read-only"));

        let names = fs::read_dir(release)
            .unwrap()
            .map(|entry| entry.unwrap().file_name().into_string().unwrap());
        let commands: Vec<_> = names
            .filter_map(|name| Some(name.strip_suffix(".json")?.to_owned()))
            .collect();
        assert!(commands.len() >= 8);
        for command in commands {
            let then = serde_json::from_str(&read(&format!("{command}.json"))).unwrap();
            assert_keeps(&skerry.json(&command.replace('_', " ")), &then, &command);
        }
        let secret = serde_json::json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "settings"}});
        let same = [
            with(
                config_map("settings", ""),
                "data",
                serde_json::json!({"value": "second"}),
            ),
            with(secret, "stringData.password", "second"),
        ];
        assert_says(skerry.try_apply("settings", &same).unwrap(), "unchanged");
        let credential = RUNTIME.block_on(async {
            let store = Store::open(&url).await.unwrap();
            let keyring = Keyring::open(&store, &[read("key")]).await.unwrap();
            store
                .cluster_record(&keyring, &"eu-1".parse().unwrap())
                .await
                .unwrap()
                .unwrap()
                .credential
        });
        assert_eq!(credential.token.len(), 64);
    }
}
