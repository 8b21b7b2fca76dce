//! Tests of Secrets that have different values in each cluster.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::harness::{manifests::*, *};

/// The Secret `db` for the clusters that `selector` matches, or for all if it is empty.
fn secret(selector: &str, password: &str) -> Value {
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}, "stringData": {"password": password}});
    if selector.is_empty() {
        secret
    } else {
        annotated(secret, json!({"skerry.dev/clusters": selector}))
    }
}

/// The decoded password in each member, which is empty where the Secret is absent.
fn passwords(skerry: &Skerry) -> Vec<String> {
    let decode = |field: &Value| {
        String::from_utf8(
            BASE64_STANDARD
                .decode(field.as_str().unwrap_or(""))
                .unwrap(),
        )
        .unwrap()
    };
    skerry
        .fields("secret/db", "/data/password")
        .as_array()
        .unwrap()
        .iter()
        .map(decode)
        .collect()
}

#[test]
fn each_cluster_gets_its_own_values_and_none_is_shown() {
    let skerry = Skerry::start("values", &[]);
    for (cluster, flags) in [
        ("a", "--label site=eu"),
        ("b", "--label site=us"),
        ("c", ""),
    ] {
        skerry.join(cluster, flags);
    }
    let europe = secret("site=eu", "hunter-eu");
    let america = secret("site in (us, ca)", "hunter-us");
    skerry.apply("web", &[europe.clone(), america.clone()]);
    assert_eq!(passwords(&skerry), ["hunter-eu", "hunter-us", ""]);
    assert_says(skerry.ok("explain web"), "Secret/db has no values for it");
    assert_says(
        skerry.apply("web", &[america.clone(), europe.clone()]),
        "unchanged",
    );

    skerry.apply(
        "web",
        &[
            secret("site=eu", "hunter-new"),
            america.clone(),
            secret("", "hunter-any"),
        ],
    );
    assert_eq!(
        passwords(&skerry),
        ["hunter-new", "hunter-us", "hunter-any"]
    );
    for words in [
        "render web --cluster b",
        "history web --diff",
        "status web -o json",
        "explain web",
    ] {
        let shown = skerry.ok(words);
        assert!(
            !shown.contains("hunter") && !shown.contains("aHVudGVy"),
            "{shown}"
        );
    }
    assert_says(skerry.ok("render web --cluster b"), "site in (us, ca)");
    assert_says(skerry.ok("history web --diff"), "for site=eu");

    skerry
        .try_apply(
            "web",
            &[europe.clone(), america, secret("site", "hunter-both")],
        )
        .unwrap();
    skerry.await_status("web", "DEGRADED", "Secret/db has two sets of values for it");
    assert_eq!(passwords(&skerry)[..2], ["hunter-new", "hunter-us"]);

    let regions = [
        secret("skerry.dev/name=a", "hunter-a"),
        secret("region=eu", "hunter-eu"),
        secret("", "hunter-any"),
    ];
    let warnings = skerry.apply("web", &regions);
    assert_says(&warnings, "Secret/db: no cluster matches \"region=eu\"");
    assert_eq!(warnings.matches("no cluster matches").count(), 1);
    assert_eq!(passwords(&skerry), ["hunter-a", "hunter-any", "hunter-any"]);

    let refusal = |objects: &[Value]| skerry.try_apply("web", objects).unwrap_err();
    assert_says(
        refusal(&[europe, secret("site=eu", "other")]),
        "given twice",
    );
    assert_says(refusal(&[secret("site: eu", "x")]), "is not a selector");
    assert_says(
        refusal(&[annotated(
            config_map("c", ""),
            json!({"skerry.dev/clusters": "site"}),
        )]),
        "this is for Secrets",
    );
}
