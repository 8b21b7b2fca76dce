//! Secrets reach the members, and nowhere else.

use std::fs;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use skerry_api::v1;
use sqlx::{AssertSqlSafe, Connection, PgConnection};

use crate::harness::{manifests::*, *};

/// Every row of every table, with binary columns in hex.
async fn dump(url: &str) -> String {
    let mut connection = PgConnection::connect(url).await.unwrap();
    let tables = sqlx::query_scalar("SELECT tablename::text FROM pg_tables WHERE schemaname = 'public'");
    let (tables, mut dump): (Vec<String>, String) = (tables.fetch_all(&mut connection).await.unwrap(), String::new());
    for table in tables {
        let rows = sqlx::query_scalar::<_, String>(AssertSqlSafe(format!("SELECT r::text FROM {table} r")));
        dump.extend(rows.fetch_all(&mut connection).await.unwrap());
    }
    dump
}

#[test]
fn secrets_and_credentials_are_in_no_table_reply_or_log() {
    let skerry = Skerry::start("secrets", &["a"]);
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}});
    skerry.apply("db", &[with(secret, "stringData.password", "correct-horse")]);
    let encoded = BASE64_STANDARD.encode("correct-horse");
    assert_eq!(skerry.member("a").get("secret/db")["data"]["password"], encoded);

    let request =
        v1::GetApplicationRequest { name: "namespaces/secrets/applications/db".into(), include_manifests: true };
    let manifests =
        RUNTIME.block_on(skerry.client().applications().get_application(request)).unwrap().into_inner().manifests;
    let mut seen = RUNTIME.block_on(dump(skerry.database.as_ref().unwrap()));
    assert_says(&seen, "Secret/secrets/db");
    seen.extend(manifests.into_iter().map(|json| String::from_utf8(json).unwrap()));
    seen.extend(["status db", "history db", "get clusters"].map(|words| skerry.json(words).to_string()));
    let logs = fs::read_dir(skerry.home.join("logs")).unwrap();
    seen.extend(logs.map(|log| fs::read_to_string(log.unwrap().path()).unwrap()));

    let kubeconfig: Value = serde_json::from_slice(&fs::read(skerry.home.join("a")).unwrap()).unwrap();
    for secret in ["correct-horse", &encoded, kubeconfig["users"][0]["user"]["token"].as_str().unwrap()] {
        assert!(!seen.contains(secret) && !seen.contains(&hex::encode(secret)), "{secret} is exposed");
    }
}

#[test]
fn a_kubeconfig_never_gets_a_program_run() {
    let skerry = Skerry::start("exec", &["a"]);
    let kubeconfig: Value = serde_json::from_slice(&fs::read(skerry.home.join("a")).unwrap()).unwrap();
    let exec = json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "touch", "args": ["ran"]}});
    fs::write(skerry.home.join("exec"), with(kubeconfig.clone(), "users.0.user", exec).to_string()).unwrap();
    assert_says(skerry.run("cluster add b --kubeconfig exec", "").unwrap_err(), "only a token or a client certificate");
    assert!(!skerry.home.join("ran").exists());

    fs::write(skerry.home.join("wrong"), with(kubeconfig, "users.0.user.token", "wrong").to_string()).unwrap();
    assert_says(skerry.run("cluster add b --kubeconfig wrong", "").unwrap_err(), "does not accept the credential");
    assert_says(skerry.run("cluster add b --kubeconfig a", "").unwrap_err(), "already in the fleet, as a");
}

#[test]
fn a_database_opens_only_with_its_own_key() {
    let skerry = Skerry::start("key", &[]);
    let mut other = program();
    other.args(["up", "--database-url", skerry.database.as_ref().unwrap(), "--dir"]).arg(scratch("other-key"));
    assert_says(String::from_utf8(other.output().unwrap().stderr).unwrap(), "the encryption key is not the one");
}
