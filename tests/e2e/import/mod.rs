//! Tests of `skerry import`, which converts Karmada's and KubeFed's objects. Placements are planned
//! with no server, against a fleet file of simulated clusters.

mod handover;
mod karmada;
mod kubefed;

use std::{fs, path::PathBuf};

use serde_json::{Value, json};
use skerry_kinds::{accept::accept, render::overrides};
use skerry_model::{input::documents, spec::policy::PolicySpec};
use skerry_placement::fleet::Fleet;

use crate::harness::{manifests::*, *};

/// Name, provider, region, zone, the label `env`, and how many pods of one core it has room for.
const FLEET: [(&str, &str, &str, &str, &str, u32); 4] = [
    ("a", "aws", "eu", "eu-a", "prod", 30),
    ("b", "aws", "eu", "eu-b", "prod", 20),
    ("c", "gcp", "us", "us-a", "prod", 10),
    ("d", "gcp", "ap", "ap-a", "test", 40),
];

/// The objects of the fleet file against which imported applications are planned.
fn fleet() -> Vec<Value> {
    let cluster =
        |(name, provider, region, zone, env, room): (&str, &str, &str, &str, &str, u32)| {
            let taints = if name == "d" {
                json!([{"key": "spot"}])
            } else {
                json!([])
            };
            let cluster = object(
                "skerry.dev/v1",
                "Cluster",
                name,
                json!({"provider": provider, "region": region, "zones": [zone], "taints": taints}),
            );
            with(
                with(cluster, "metadata.labels.env", env),
                "snapshot.objects",
                json!([skerry_sandbox::node("n", &room.to_string(), "1Ti")]),
            )
        };
    FLEET.map(cluster).into()
}

/// Parses the first YAML document in `text`.
fn yaml(text: &str) -> Value {
    documents::read_values(text.as_bytes())
        .unwrap()
        .remove(0)
        .value
}

/// The objects as JSON, one on each line.
fn lines(objects: &[Value]) -> String {
    objects.iter().map(|object| format!("{object}\n")).collect()
}

/// The Deployment `web`, whose pods request one CPU each.
fn web(replicas: u32) -> Value {
    with(
        deployment("web", replicas),
        "spec.template.spec.containers.0.resources.requests.cpu",
        1,
    )
}

/// A Karmada policy. It selects all Deployments unless `spec` has resource selectors.
fn karmada(kind: &str, name: &str, spec: &str) -> Value {
    let policy = object("policy.karmada.io/v1alpha1", kind, name, yaml(spec));
    let selectors = policy["spec"].get("resourceSelectors").cloned();
    with(
        policy,
        "spec.resourceSelectors",
        selectors.unwrap_or(json!([{"apiVersion": "apps/v1", "kind": "Deployment"}])),
    )
}

/// The result of `skerry import`: the directory in which it ran, and the JSON that it printed.
struct Imported {
    home: PathBuf,
    printed: Value,
}

/// Runs `skerry import` on `objects`, in a scratch directory named after `test`.
fn import(test: &str, objects: &[Value]) -> Imported {
    let home = scratch(&format!("import/{test}"));
    _ = fs::remove_dir_all(home.join("out"));
    fs::write(home.join("fleet.json"), lines(&fleet())).unwrap();
    let printed = finish(
        program()
            .current_dir(&home)
            .args("import -f - --out out -o json".split(' ')),
        &lines(objects),
    );
    Imported {
        home,
        printed: serde_json::from_str(&printed.unwrap()).unwrap(),
    }
}

impl Imported {
    /// The replica counts of the application's first workload, such as "a=2 b=1".
    fn placed(&self, app: &str) -> String {
        let words = format!("plan {app} -f out/default/{app} --fleet fleet.json -o json");
        let plan: Value = serde_json::from_str(
            &finish(program().current_dir(&self.home).args(words.split(' ')), "").unwrap(),
        )
        .unwrap();
        let counts = plan["workloads"][0]["replicas"]
            .as_object()
            .unwrap()
            .iter()
            .filter(|(_, count)| **count != 0);
        counts
            .map(|(name, count)| format!("{name}={count}"))
            .collect::<Vec<_>>()
            .join(" ")
    }

    fn read(&self, app: &str, file: &str) -> Vec<Value> {
        let bytes = fs::read(self.home.join(format!("out/default/{app}/{file}.yaml"))).unwrap();
        documents::read(&bytes)
            .unwrap()
            .into_iter()
            .map(|document| document.value)
            .collect()
    }

    /// The application's workload, which is its last object, as each of the four clusters would get
    /// it.
    fn rendered(&self, app: &str) -> Vec<Value> {
        let json: Vec<_> = self
            .read(app, "manifests")
            .iter()
            .map(Value::to_string)
            .collect();
        let manifests = accept(&"default".parse().unwrap(), &json, false)
            .unwrap()
            .manifests
            .split_off(json.len() - 1);
        let policy = PolicySpec::parse(self.read(app, "policy")[0]["spec"].clone()).unwrap();
        let mut clusters = Fleet::default();
        for manifest in fleet() {
            clusters.read(manifest).unwrap();
        }
        let by_cluster = overrides::apply_for_clusters(
            &manifests,
            &policy.overrides.into_iter().enumerate().collect::<Vec<_>>(),
            clusters.clusters(),
        );
        let body = |name| {
            by_cluster
                .get(name)
                .map_or(&manifests[0].body, |overridden| {
                    &overridden.as_ref().unwrap()[0].body
                })
                .clone()
                .into_value()
        };
        clusters
            .clusters()
            .map(|cluster| body(&cluster.name))
            .collect()
    }

    fn warnings(&self) -> String {
        self.printed["warnings"]
            .as_array()
            .unwrap()
            .iter()
            .map(|warning| format!("{}\n", warning.as_str().unwrap()))
            .collect()
    }
}
