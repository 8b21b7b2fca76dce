//! Compares room with a real cluster in generated cases. `SKERRY_ROOM_SEEDS=100..400` runs other
//! seeds, or more.

use std::{collections::BTreeSet, ops::Range};

use serde_json::{Value, json};

use super::{
    api::Api,
    bound,
    case::{self, Case},
    placed,
};
use crate::harness::{
    Skerry, eventually,
    manifests::{deployment, object, with},
};

const SEEDS: Range<u64> = 0..40;
/// How many cases have their nodes in the cluster at once.
const BATCH: usize = 20;
/// More replicas than the nodes of any case can hold.
const REPLICAS: u32 = 60;

fn seeds() -> Range<u64> {
    let Ok(range) = std::env::var("SKERRY_ROOM_SEEDS") else {
        return SEEDS;
    };
    let (start, end) = range
        .split_once("..")
        .expect("SKERRY_ROOM_SEEDS is a range, such as 0..500");
    start.parse().unwrap()..end.parse().unwrap()
}

fn create_namespace(api: &Api<'_>, name: &str) {
    api.create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
}

fn create_nodes_and_pods(api: &Api<'_>, cases: &[Case]) {
    for case in cases {
        create_namespace(api, &case.namespace);
        for object in case.nodes_and_pods() {
            api.create(object);
        }
    }
    // A watch is in order, so a scheduler that has bound the sentinel knows every node and pod
    // before it.
    for case in cases {
        eventually(true, || {
            api.get(&case.sentinel)["spec"]["nodeName"].is_string()
        });
    }
}

fn create_rules<'a>(api: &Api<'_>, cases: impl Iterator<Item = &'a Case>) {
    for rule in cases.flat_map(|case| &case.rules) {
        api.create(rule);
    }
}

/// Waits until admission enforces the cases' rules. It reads them from a cache, so once it enforces
/// two that were made last, it has all the others.
fn await_admission(api: &Api<'_>, cases: &[Case]) {
    let quotas = cases
        .iter()
        .flat_map(|case| &case.rules)
        .filter(|rule| rule["kind"] == "ResourceQuota");
    for quota in quotas {
        eventually(true, || api.get(quota)["status"]["hard"].is_object());
    }
    let namespace = format!("{}-last", cases[0].namespace);
    create_namespace(api, &namespace);
    let pod = case::pod(
        &namespace,
        "probe",
        json!({}),
        json!({"containers": [{"name": "main", "image": "example:1"}]}),
    );
    let rules = [
        (
            "ResourceQuota",
            json!({"hard": {"pods": "0"}}),
            "exceeded quota",
        ),
        (
            "LimitRange",
            json!({"limits": [{"type": "Pod", "min": {"cpu": "1"}}]}),
            "per Pod",
        ),
    ];
    for (kind, spec, refusal) in rules {
        api.create(&with(
            object("v1", kind, "last", spec),
            "metadata.namespace",
            namespace.as_str(),
        ));
        eventually(true, || {
            api.dry_run(&pod)
                .is_err_and(|message| message.contains(refusal))
        });
    }
}

/// An object's kind, namespace and name.
fn identity(object: &Value) -> String {
    format!(
        "{}/{}/{}",
        object["kind"], object["metadata"]["namespace"], object["metadata"]["name"]
    )
}

/// Waits until Skerry's inventory has the cases' objects, with each pod bound.
fn await_inventory(skerry: &Skerry, cases: &[Case]) {
    let mut expected = BTreeSet::new();
    for case in cases {
        expected.extend(case.nodes_and_pods().map(identity));
        if !case.bundles_rules {
            expected.extend(case.rules.iter().map(identity));
        }
    }
    eventually(BTreeSet::new(), || {
        let export = skerry.ok("fleet export");
        let cluster: Value = serde_json::from_str(export.lines().next().unwrap()).unwrap();
        let mut missing = expected.clone();
        for object in cluster["snapshot"]["objects"]
            .as_array()
            .into_iter()
            .flatten()
        {
            if object["kind"] != "Pod" || object["spec"]["nodeName"].is_string() {
                missing.remove(&identity(object));
            }
        }
        missing
    });
}

/// How many of a case's pods Skerry would place.
fn room(skerry: &Skerry, case: &Case) -> usize {
    let template = json!({"metadata": {"labels": case::labels()}, "spec": case.spec});
    let mut manifests = vec![with(deployment("web", REPLICAS), "spec.template", template)];
    if case.bundles_rules {
        manifests.extend(case.rules.clone());
    }
    placed(skerry, &format!("web -n {}", case.namespace), &manifests)
}

/// Creates pods as a ReplicaSet would, until one is refused. Returns that refusal.
fn create_pods(api: &Api<'_>, case: &Case, count: usize) -> Option<String> {
    let labels = with(case::labels(), "pod-template-hash", "current");
    for i in 0..count {
        let pod = case::pod(
            &case.namespace,
            &format!("web-{i}"),
            labels.clone(),
            case.spec.clone(),
        );
        if let Err(refusal) = api.try_create(&pod) {
            return Some(refusal);
        }
    }
    None
}

fn remove(api: &Api<'_>, case: &Case) {
    api.delete_pods(&case.namespace);
    for object in &case.cluster_objects {
        api.delete(object);
    }
}

/// What Skerry predicted for one case, and what the cluster did.
struct Outcome {
    seed: u64,
    /// How many pods Skerry found room for.
    room: usize,
    /// How many pods kube-scheduler bound.
    bound: usize,
    /// The message with which admission refused a pod, if it did.
    refusal: Option<String>,
}

/// Sets up a batch of cases, asks Skerry for their room, creates the pods, and then cleans up.
fn compare(skerry: &Skerry, api: &Api<'_>, cases: &[Case]) -> Vec<Outcome> {
    create_nodes_and_pods(api, cases);
    create_rules(api, cases.iter().filter(|case| !case.bundles_rules));
    await_inventory(skerry, cases);
    let rooms: Vec<usize> = cases.iter().map(|case| room(skerry, case)).collect();
    create_rules(api, cases.iter().filter(|case| case.bundles_rules));
    await_admission(api, cases);

    let mut outcomes = Vec::new();
    for (case, room) in cases.iter().zip(rooms) {
        // The pods are alike, so one more than the room shows whether the room is too small.
        let refusal = create_pods(api, case, room + 1);
        outcomes.push(Outcome {
            seed: case.seed,
            room,
            bound: 0,
            refusal,
        });
    }
    for (case, outcome) in cases.iter().zip(&mut outcomes) {
        eventually(true, || {
            let count = bound(&api.pods(&case.namespace, "app%3Dweb"));
            outcome.bound = count.unwrap_or(0);
            count.is_some()
        });
    }
    for case in cases {
        remove(api, case);
    }
    outcomes
}

#[test]
fn room_is_what_admission_and_the_scheduler_allow_in_generated_cases() {
    let skerry = Skerry::start("seeded", &["c"]);
    let api = Api(skerry.member("c").cluster);
    let cases: Vec<Case> = seeds().map(Case::new).collect();
    let mut outcomes = Vec::new();
    for batch in cases.chunks(BATCH) {
        outcomes.extend(compare(&skerry, &api, batch));
    }

    let mut mismatches = Vec::new();
    for (case, outcome) in cases.iter().zip(&outcomes) {
        let Outcome {
            seed,
            room,
            bound,
            refusal,
        } = outcome;
        if room != bound {
            let rules = json!(case.rules);
            mismatches.push(format!(
                "seed {seed}: room for {room}, and {bound} bound; refusal: {refusal:?}\n  {}\n  {rules}",
                case.spec
            ));
        }
    }
    let pods: usize = outcomes.iter().map(|outcome| outcome.bound).sum();
    let roomless = outcomes.iter().filter(|outcome| outcome.bound == 0).count();
    let refused = outcomes
        .iter()
        .filter(|outcome| outcome.refusal.is_some())
        .count();
    println!(
        "{} cases, {} mismatches: {pods} pods bound, {roomless} cases with no room, {refused} limited by admission",
        outcomes.len(),
        mismatches.len()
    );
    assert!(mismatches.is_empty(), "{}", mismatches.join("\n"));
}
