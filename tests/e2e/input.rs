//! Tests that the CLI reads files as users write them, and explains the mistakes that users make.

use std::{fs, thread};

use serde_json::json;
use skerry_api::v1;

use crate::harness::{manifests::*, *};

#[test]
fn every_form_of_the_same_objects_is_the_same_application() {
    let skerry = Skerry::start("forms", &["a"]);
    let objects = [deployment("web", 2), config_map("settings", "1")];
    skerry.apply("web", &objects);

    let [web, settings] = objects
        .each_ref()
        .map(|object| serde_saphyr::to_string(object).unwrap());
    let rendered = format!("\u{feff}---\n# Source: empty.yaml\n---\n{settings}---\n{web}")
        .replace('\n', "\r\n");
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string();
    for text in [rendered, list] {
        assert_eq!(
            skerry.run("apply web -f -", &text).unwrap(),
            "web: unchanged\n"
        );
    }
    fs::create_dir_all(skerry.home.join("app/nested")).unwrap();
    let kustomization = "resources: [web.yml]".to_owned();
    let files = [
        ("web.yml", web),
        ("nested/s.YAML", settings),
        ("README.md", "# [".into()),
        ("kustomization.yaml", kustomization),
    ];
    for (name, text) in &files {
        fs::write(skerry.home.join("app").join(name), text).unwrap();
    }
    assert_eq!(skerry.ok("apply web -R -f app"), "web: unchanged\n");
}

#[test]
fn an_export_from_one_cluster_runs_in_another() {
    let skerry = Skerry::start("export", &["b"]);
    let spec = json!({"selector": {"app": "web"}, "ports": [{"port": 80}]});
    let service =
        json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}, "spec": spec});
    skerry.member("a").create(&[deployment("web", 2), service]);
    skerry.member("a").kubectl("rollout status deployment/web");

    let said = skerry
        .run(
            "apply web --wait -f -",
            &skerry.member("a").kubectl("get all -o yaml"),
        )
        .unwrap();
    assert_says(said, "left out, since another object here creates it");
    assert_eq!(
        skerry
            .member("b")
            .kubectl("get pods -o name")
            .lines()
            .count(),
        2
    );
}

#[test]
fn a_mistake_names_its_file_object_and_field_and_stores_nothing() {
    let skerry = Skerry::start("mistakes", &[]);
    let web = deployment("web", 1);
    let rules = only(&["a"]);
    let cases = [
        (
            with(web.clone(), "spec.replcas", 3),
            "bad.json:1: Deployment/web: spec.replcas: unknown field; did you mean",
        ),
        (
            with(web.clone(), "metadata", json!({})),
            "bad.json:1: Deployment: metadata.name: required",
        ),
        (
            policy(json!({"cluster": {}})),
            "bad.json:1: PlacementPolicy/rules: spec.cluster: unknown field; did you mean",
        ),
        (
            with(rules.clone(), "apiVersion", "v1"),
            "PlacementPolicy/rules: apiVersion: expected skerry.dev/v1",
        ),
        (
            with(rules.clone(), "metadata.name", "second"),
            "an application has one policy",
        ),
        (json!(null), "bad.json: it holds no objects"),
    ];
    for (object, expected) in cases {
        fs::write(skerry.home.join("bad.json"), object.to_string()).unwrap();
        assert_says(
            skerry
                .try_apply("web -f bad.json", &[config_map("fine", "1"), rules.clone()])
                .unwrap_err(),
            expected,
        );
    }
    assert_says(
        skerry.try_apply("web --policy absent", &[web]).unwrap_err(),
        "policy mistakes/absent does not exist",
    );
    assert_says(
        skerry.run("scale web --replicas -1", "").unwrap_err(),
        "-1 is not in 0..",
    );
    assert_eq!(
        [skerry.ok("get applications"), skerry.ok("get policies")],
        ["no applications\n", "no policies\n"]
    );
}

#[test]
fn a_shared_policy_is_not_changed_or_deleted_by_accident() {
    let skerry = Skerry::start("shared", &["a", "b"]);
    skerry.apply("one", &[deployment("one", 1), only(&["a"])]);
    skerry.apply("two --policy rules", &[deployment("two", 1)]);

    assert_says(
        skerry.try_apply("one", &[only(&["b"])]).unwrap_err(),
        "also used by two",
    );
    assert_says(
        skerry.run("policy delete rules", "").unwrap_err(),
        "is used by one, two",
    );
    skerry.apply("one --update-policy --confirm", &[only(&["b"])]);
    eventually(json!({"b": 1}), || skerry.target("two"));

    skerry.apply("one --no-policy", &[deployment("one", 1)]);
    skerry.ok("delete two --wait");
    skerry.ok("policy delete rules");
}

/// A custom resource of so many `{"a":1}`, each of which takes a hundred times its length once it
/// is parsed.
fn maps(name: &str, count: usize) -> String {
    let list = vec![r#"{"a":1}"#; count].join(",");
    format!(
        r#"{{"apiVersion":"example.com/v1","kind":"Widget","metadata":{{"name":"{name}"}},"spec":{{"maps":[{list}]}}}}"#
    )
}

#[test]
fn too_many_values_are_refused_before_they_are_parsed_and_the_most_that_is_accepted_fits_the_planner()
 {
    let skerry = Skerry::up("too-many", &[]);
    let apply = |name: &str, manifests: Vec<String>| {
        let name = format!("namespaces/too-many/applications/{name}");
        let manifests = manifests.into_iter().map(String::into_bytes).collect();
        let application = Some(v1::Application {
            name,
            manifests,
            ..Default::default()
        });
        let request = v1::ApplyApplicationRequest {
            application,
            ..Default::default()
        };
        call(skerry.client().applications().apply_application(request))
    };
    for count in [375_000, 21_000] {
        let refusal = apply("refused", vec![maps("w", count)]).unwrap_err();
        assert_eq!(refusal.code(), tonic::Code::InvalidArgument);
        assert_says(refusal.message(), "0,000 values");
    }
    assert_says(
        skerry
            .run("apply refused -f -", &maps("w", 2_000_000))
            .unwrap_err(),
        "limit of 3,200,000 values",
    );

    let most: Vec<_> = (0..7).map(|i| maps(&format!("w{i}"), 19_000)).collect();
    thread::scope(|scope| {
        for name in ["one", "two", "three", "four"] {
            scope.spawn(|| apply(name, most.clone()).unwrap());
        }
    });
    let status = fs::read_to_string(format!(
        "/proc/{}/status",
        skerry.pid("planner").as_raw_nonzero()
    ))
    .unwrap();
    let peak = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))
        .unwrap();
    let kibibytes: u64 = peak.trim_end_matches("kB").trim().parse().unwrap();
    assert!(kibibytes < 300 << 10, "the planner took {peak}");
}

#[test]
fn overrides_that_would_copy_too_much_for_each_simulated_cluster_are_refused() {
    let skerry = Skerry::start("fan-out", &[]);
    let _fleet = simulated::join(&skerry, 12, Default::default());
    let large = config_map("large", &"x".repeat(3_000_000));
    let copying =
        policy(json!({"overrides": [{"patch": {"data": {"cluster": "${cluster.name}"}}}]}));
    let refusal = || {
        skerry
            .try_apply("web --dry-run", &[large.clone(), copying.clone()])
            .err()
            .unwrap_or_default()
    };
    eventually(true, || {
        refusal()
            .contains("in web, the clusters' own copies of the objects would be past the limit")
    });
    assert_says(
        skerry
            .run("plan web -f -", &format!("{large}{copying}"))
            .unwrap_err(),
        "past the limit of 32 MiB",
    );

    skerry
        .try_apply(
            "web",
            &[large, policy(json!({"clusters": {"names": ["absent"]}}))],
        )
        .unwrap();
    assert_says(
        skerry
            .run("policy apply --confirm -f -", &copying.to_string())
            .unwrap_err(),
        "past the limit of 32 MiB",
    );
}
