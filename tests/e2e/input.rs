//! Files as users write them, and mistakes as users make them.

use std::fs;

use serde_json::json;

use crate::harness::{manifests::*, *};

#[test]
fn every_form_of_the_same_objects_is_the_same_application() {
    let skerry = Skerry::start("forms", &["a"]);
    let objects = [deployment("web", 2), config_map("settings", "1")];
    skerry.apply("web", &objects);

    let [web, settings] = objects.each_ref().map(|object| serde_saphyr::to_string(object).unwrap());
    let rendered = format!("\u{feff}---\n# Source: empty.yaml\n---\n{settings}---\n{web}").replace('\n', "\r\n");
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string();
    for text in [rendered, list] {
        assert_eq!(skerry.run("apply web -f -", &text).unwrap(), "web: unchanged\n");
    }
    fs::create_dir_all(skerry.home.join("app/nested")).unwrap();
    let kustomization = "resources: [web.yml]".to_owned();
    let files = [
        ("web.yml", web),
        ("nested/s.YAML", settings),
        ("README.md", "# [".into()),
        ("kustomization.yaml", kustomization),
    ];
    files.iter().for_each(|(name, text)| fs::write(skerry.home.join("app").join(name), text).unwrap());
    assert_eq!(skerry.ok("apply web -R -f app"), "web: unchanged\n");
}

#[test]
fn an_export_from_one_cluster_runs_in_another() {
    let skerry = Skerry::start("export", &["b"]);
    let spec = json!({"selector": {"app": "web"}, "ports": [{"port": 80}]});
    let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}, "spec": spec});
    skerry.member("a").create(&[deployment("web", 2), service]);
    skerry.member("a").kubectl("rollout status deployment/web");

    let said = skerry.run("apply web --wait -f -", &skerry.member("a").kubectl("get all -o yaml")).unwrap();
    assert_says(said, "left out, since another object here creates it");
    assert_eq!(skerry.member("b").kubectl("get pods -o name").lines().count(), 2);
}

#[test]
fn a_mistake_names_its_file_object_and_field_and_stores_nothing() {
    let skerry = Skerry::start("mistakes", &[]);
    let (web, rules) = (deployment("web", 1), only(&["a"]));
    let cases = [
        (with(web.clone(), "spec.replcas", 3), "bad.json:1: Deployment/web: spec.replcas: unknown field; did you mean"),
        (with(web.clone(), "metadata", json!({})), "bad.json:1: Deployment: metadata.name: required"),
        (
            policy(json!({"cluster": {}})),
            "bad.json:1: PlacementPolicy/rules: spec.cluster: unknown field; did you mean",
        ),
        (with(rules.clone(), "apiVersion", "v1"), "PlacementPolicy/rules: apiVersion: expected skerry.dev/v1"),
        (with(rules.clone(), "metadata.name", "second"), "an application has one policy"),
        (json!(null), "bad.json: it holds no objects"),
    ];
    for (object, expected) in cases {
        fs::write(skerry.home.join("bad.json"), object.to_string()).unwrap();
        assert_says(
            skerry.try_apply("web -f bad.json", &[config_map("fine", "1"), rules.clone()]).unwrap_err(),
            expected,
        );
    }
    assert_says(skerry.try_apply("web --policy absent", &[web]).unwrap_err(), "policy mistakes/absent does not exist");
    assert_says(skerry.run("scale web --replicas -1", "").unwrap_err(), "-1 is not in 0..");
    assert_eq!([skerry.ok("get applications"), skerry.ok("get policies")], ["no applications\n", "no policies\n"]);
}

#[test]
fn a_shared_policy_is_not_changed_or_deleted_by_accident() {
    let skerry = Skerry::start("shared", &["a", "b"]);
    skerry.apply("one", &[deployment("one", 1), only(&["a"])]);
    skerry.apply("two --policy rules", &[deployment("two", 1)]);

    assert_says(skerry.try_apply("one", &[only(&["b"])]).unwrap_err(), "also used by two");
    assert_says(skerry.run("policy delete rules", "").unwrap_err(), "is used by one, two");
    skerry.apply("one --update-policy --confirm", &[only(&["b"])]);
    eventually(json!({"b": 1}), || skerry.target("two"));

    skerry.apply("one --no-policy", &[deployment("one", 1)]);
    skerry.ok("delete two --wait");
    skerry.ok("policy delete rules");
}
