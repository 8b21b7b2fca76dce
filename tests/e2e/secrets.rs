//! Tests that the values of Secrets are sent to the members and are exposed nowhere else.

use std::fs;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use skerry_api::v1;
use skerry_sandbox::secret;
use sqlx::{AssertSqlSafe, Connection, PgConnection};

use crate::harness::{collector::Collector, manifests::*, *};

/// Every row of every table, with binary columns in hex.
async fn dump(url: &str) -> String {
    let mut connection = PgConnection::connect(url).await.unwrap();
    let tables =
        sqlx::query_scalar("SELECT tablename::text FROM pg_tables WHERE schemaname = 'public'");
    let tables: Vec<String> = tables.fetch_all(&mut connection).await.unwrap();
    let mut dump = String::new();
    for table in tables {
        let rows = sqlx::query_scalar::<_, String>(AssertSqlSafe(format!(
            "SELECT r::text FROM {table} r"
        )));
        dump.extend(rows.fetch_all(&mut connection).await.unwrap());
    }
    dump
}

/// Makes the member `a` refuse labelled Secrets with a message that quotes their password.
fn install_quoting_admission_policy(skerry: &Skerry) {
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["*"], "resources": ["secrets"]});
    let version = "admissionregistration.k8s.io/v1";
    let selector = json!({"matchLabels": {"quote": "secrets"}});
    let quoting = json!({
        "matchConstraints": {"resourceRules": [rule], "objectSelector": selector},
        "validations": [{"expression": "false", "messageExpression": "'weak: ' + string(object.data.password)"}],
    });
    skerry.member("a").create(&[
        object(version, "ValidatingAdmissionPolicy", "quoting", quoting),
        object(
            version,
            "ValidatingAdmissionPolicyBinding",
            "quoting",
            json!({"policyName": "quoting", "validationActions": ["Deny"]}),
        ),
    ]);
}

/// Checks that `seen` holds no planted value, token, key or password, in plain text, base64 or hex.
fn assert_no_secret_in(seen: &str, skerry: &Skerry, planted: [&str; 3], token: &str) {
    let kubeconfig: Value =
        serde_json::from_slice(&fs::read(skerry.home.join("a")).unwrap()).unwrap();
    let admin = fs::read_to_string(skerry.home.join("token")).unwrap();
    let key = fs::read_to_string(skerry.home.join("key")).unwrap();
    let password = skerry
        .database
        .as_ref()
        .unwrap()
        .split([':', '@'])
        .nth(2)
        .unwrap();
    let member = kubeconfig["users"][0]["user"]["token"].as_str().unwrap();
    for secret in planted
        .into_iter()
        .chain([member, token, &admin, &key, password])
    {
        for form in [secret.to_owned(), BASE64_STANDARD.encode(secret)] {
            assert!(
                !seen.contains(&form) && !seen.contains(&hex::encode(&form)),
                "{secret} is exposed"
            );
        }
    }
}

#[test]
fn a_planted_secret_is_in_no_dump_log_trace_diff_or_error() {
    let skerry = Skerry::bare("secrets", database());
    let collector = Collector::start();
    let mut served = skerry.serve_all(&format!("SKERRY_LOG=debug {}", collector.environment));
    skerry.join("a", "");
    let token = skerry.create_token("dev", "--role editor:secrets");
    let dev = skerry.as_bearer(&token);
    let planted = ["correct-horse", "battery-staple", "not*base64*hunter2"];
    let secret = |field, value: &str| {
        with(
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}}),
            field,
            value,
        )
    };
    let mut seen = dev.apply("db", &[secret("stringData.password", planted[0])]);
    assert_eq!(
        skerry.member("a").get("secret/db")["data"]["password"],
        BASE64_STANDARD.encode(planted[0])
    );
    seen += &dev.apply("db", &[secret("stringData.password", planted[1])]);
    let diff = dev.ok("history db --diff");
    assert_says(&diff, "Secret/db");

    // One error is Skerry's own, and the other a member's, whose rule quotes the value.
    seen += &dev
        .try_apply("db", &[secret("data.password", planted[2])])
        .unwrap_err();
    install_quoting_admission_policy(&skerry);
    let mut attempts = 0..;
    eventually(true, || {
        let labels = json!({"quote": "secrets", "attempt": attempts.next().unwrap().to_string()});
        let refused = dev.try_apply(
            "db --wait",
            &[with(
                secret("stringData.password", planted[1]),
                "metadata.labels",
                labels,
            )],
        );
        refused.inspect_err(|error| seen += error).is_err()
    });
    assert_says(&seen, "weak: <redacted by skerry>");

    let request = v1::GetApplicationRequest {
        name: "namespaces/secrets/applications/db".into(),
        include_manifests: true,
    };
    let manifests = call(skerry.client().applications().get_application(request))
        .unwrap()
        .manifests;
    seen.extend(
        manifests
            .into_iter()
            .map(|json| String::from_utf8(json).unwrap())
            .chain([diff]),
    );
    let commands = [
        "status db",
        "status db --copies",
        "history db",
        "render db --cluster a",
        "get clusters",
        "audit",
        "token list",
        "doctor",
    ];
    seen.extend(
        commands
            .map(|words| skerry.ok(&format!("{words} -o json")))
            .into_iter()
            .chain([skerry.ok("fleet export")]),
    );
    served.signal(rustix::process::Signal::TERM);
    served.daemon.0.wait().unwrap();
    let parts = [
        RUNTIME.block_on(dump(skerry.database.as_ref().unwrap())),
        served.log(),
        format!("{:?}", collector.received()),
    ];
    for part in parts {
        assert_says(&part, "Secret/secrets/db");
        seen += &part;
    }

    assert_no_secret_in(&seen, &skerry, planted, &token);
}

#[test]
fn the_key_is_rotated_with_no_outage_and_the_old_one_then_opens_nothing() {
    let skerry = Skerry::bare("rotation", database());
    let file = skerry.home.join("key");
    let first = skerry.serve_all("");
    skerry.join("a", "");
    skerry.apply("web", &[config_map("web", "kept")]);
    let old = fs::read_to_string(&file).unwrap();
    let new = secret::random();
    let before = skerry.member("a").get("configmap/web");

    fs::write(&file, format!("\u{feff}{new}\r\n{old}\r\n")).unwrap();
    assert_says(skerry.ok("key status"), "one key, which is still needed");
    let second = skerry.serve_all("");
    assert_says(skerry.ok("doctor"), "started with different keys");
    assert_says(
        skerry.run("key rotate", "").unwrap_err(),
        "restart all with the new file",
    );
    let third = skerry.serve("all");
    drop(first);
    assert_says(skerry.ok("key status"), "is not in use yet");
    assert_says(
        skerry.ok("key rotate"),
        "data key 2: everything is encrypted with it",
    );
    assert_eq!(skerry.count("SELECT count(*) FROM manifests, clusters WHERE get_byte(sealed, 0) = 2 AND get_byte(sealed_credential, 0) = 2"), 1);
    drop(second);
    skerry.point_at([&third]);
    skerry.apply("more", &[config_map("more", "1")]);
    drop(third);

    fs::write(&file, old).unwrap();
    let mut refused = skerry.launch("planner");
    refused.daemon.0.wait().unwrap();
    assert_says(refused.log(), "the encryption key is not the one");
    fs::write(&file, new).unwrap();
    let _served = skerry.serve_all("");
    assert_says(
        skerry.apply("web", &[config_map("web", "kept")]),
        "unchanged",
    );
    assert_says(skerry.ok("render web --cluster a"), "kept");
    assert_eq!(skerry.member("a").get("configmap/web"), before);
}

#[test]
fn a_kubeconfig_never_gets_a_program_run() {
    let skerry = Skerry::up("exec", &["a"]);
    let kubeconfig: Value =
        serde_json::from_slice(&fs::read(skerry.home.join("a")).unwrap()).unwrap();
    let exec = json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "touch", "args": ["ran"]}});
    fs::write(
        skerry.home.join("exec"),
        with(kubeconfig.clone(), "users.0.user", exec).to_string(),
    )
    .unwrap();
    assert_says(
        skerry
            .run("cluster add b --kubeconfig exec", "")
            .unwrap_err(),
        "only a token or a client certificate",
    );
    assert!(!skerry.home.join("ran").exists());

    fs::write(
        skerry.home.join("wrong"),
        with(kubeconfig, "users.0.user.token", "wrong").to_string(),
    )
    .unwrap();
    assert_says(
        skerry
            .run("cluster add b --kubeconfig wrong", "")
            .unwrap_err(),
        "does not accept the credential",
    );
    assert_says(
        skerry.run("cluster add b --kubeconfig a", "").unwrap_err(),
        "already in the fleet, as a",
    );
}

#[test]
fn a_database_opens_only_with_its_own_key() {
    let skerry = Skerry::up("key", &[]);
    let mut other = program();
    other
        .args([
            "up",
            "--database-url",
            skerry.database.as_ref().unwrap(),
            "--dir",
        ])
        .arg(scratch("other-key"));
    assert_says(
        String::from_utf8(other.output().unwrap().stderr).unwrap(),
        "the encryption key is not the one",
    );
}
