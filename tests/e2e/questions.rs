//! Tests that common questions about the fleet each take one paged call. The members are simulated.

use serde_json::{Value, json};
use skerry_sandbox::simulated::{Behavior, Fixtures};

use crate::harness::{manifests::*, served::*, *};

/// Every item of a listing, fetched one to a page.
fn walk(skerry: &Skerry, path: &str, token: &str) -> Vec<Value> {
    let address = skerry.address("planner");
    let mut all = Vec::new();
    let mut next = String::new();
    loop {
        let (code, page) = get_json(
            &address,
            &format!("/v1/{path}&pageSize=1&pageToken={next}"),
            token,
        );
        assert_eq!(code, 200, "{page}");
        all.extend(
            page.as_object()
                .unwrap()
                .values()
                .find_map(Value::as_array)
                .unwrap()
                .clone(),
        );
        next = page["nextPageToken"].as_str().unwrap().into();
        if next.is_empty() {
            return all;
        }
    }
}

/// The last names of applications or clusters.
fn names(items: &[Value]) -> String {
    let each = items.iter().map(|item| {
        item["name"]
            .as_str()
            .unwrap()
            .split('/')
            .take(4)
            .last()
            .unwrap()
    });
    each.collect::<Vec<_>>().join(" ")
}

#[test]
fn what_runs_where_what_is_wrong_and_what_changed_are_each_one_listing() {
    let skerry = Skerry::up("questions", &[]);
    let fleet = simulated::join(&skerry, 2, Fixtures::default());
    let place = |app: &str, cluster: &str, workload: Value, rollout: Value| {
        let rules = policy(json!({"clusters": {"names": [cluster]}, "rollout": rollout}));
        skerry
            .try_apply(app, &[workload, with(rules, "metadata.name", app)])
            .unwrap();
    };
    let ask = |path: &str| names(&walk(&skerry, path, &skerry.token()));
    fleet.members[1].set_behavior(Behavior::Refusing("no".into()));
    place(
        "api",
        "sim-0",
        deployment("api", 1),
        json!({"stages": [{"approval": true}]}),
    );
    place(
        "big",
        "sim-0",
        with(
            deployment("big", 1),
            "spec.template.spec.containers.0.resources.requests.cpu",
            99,
        ),
        json!({}),
    );
    place("cart", "sim-0", deployment("cart", 2), json!({}));
    place("db", "sim-1", deployment("db", 1), json!({}));
    for (app, state) in [
        ("api", "READY"),
        ("big", "DEGRADED"),
        ("cart", "READY"),
        ("db", "FAILED"),
    ] {
        skerry.await_status(app, state, "");
    }

    assert_eq!(ask("statuses?"), "api big cart db");
    assert_eq!(ask("statuses?worstFirst=true"), "db big api cart");
    assert_eq!(
        ask("statuses?worstFirst=true&states=STATE_DEGRADED&states=STATE_FAILED"),
        "db big"
    );
    assert_eq!(ask("statuses?unplaced=true"), "big");
    assert_eq!(
        [
            ask("statuses?query=+Questions/CA"),
            ask("statuses?query=%25")
        ],
        ["cart", ""]
    );
    let there = walk(&skerry, "statuses?cluster=sim-1", &skerry.token());
    assert_eq!(
        (&*names(&there), &there[0]["clusters"][0]["cluster"]),
        ("db", &json!("sim-1"))
    );

    let then = jiff::Timestamp::now();
    skerry
        .try_apply("api", &[image(deployment("api", 1), "example:2")])
        .unwrap();
    eventually("api", || ask("statuses?awaitingApproval=true"));
    skerry.ok("delete cart --wait");
    assert_eq!(ask(&format!("statuses?sinceTime={then}")), "api");
    assert_eq!(
        ask(&format!(
            "namespaces/-/applications/-/decisions?sinceTime={then}"
        )),
        "cart api"
    );
    assert_eq!(
        ask(&format!(
            "namespaces/questions/applications/db/decisions?sinceTime={then}"
        )),
        ""
    );
    assert_eq!(
        walk(
            &skerry,
            "namespaces/questions/applications/-/decisions?",
            &skerry.token()
        )
        .len(),
        6
    );

    let outsider = skerry.create_token("bank", "--role viewer:bank");
    for path in [
        "namespaces/-/applications/-/decisions?",
        "statuses?worstFirst=true",
    ] {
        assert_eq!(names(&walk(&skerry, path, &outsider)), "");
    }
    let theirs = "/v1/namespaces/questions/applications/-/decisions";
    assert_eq!(
        get_json(&skerry.address("planner"), theirs, &outsider).0,
        403
    );
}

#[test]
fn clusters_are_found_and_their_room_is_added_up_by_region() {
    let skerry = Skerry::up("regions", &[]);
    // Nodes of 32 and 40 cores, and three pods of 100m and 256Mi.
    let fleet = simulated::join(
        &skerry,
        3,
        Fixtures {
            nodes: 2,
            pods: 3,
            pod_bytes: 0,
        },
    );
    for name in ["sim-0", "sim-1"] {
        skerry.ok(&format!(
            "cluster update {name} --provider aws --region eu-1"
        ));
    }
    skerry.ok("cluster label sim-1 env=Prod");
    let ask = |path: &str| walk(&skerry, path, &skerry.token());
    let room = |clusters: u64| {
        let amounts = |cpu: u64, mebibytes: u64, pods: u64| {
            let cpu = (cpu * clusters).to_string();
            let memory = ((mebibytes << 20) * clusters).to_string();
            let pods = (pods * clusters).to_string();
            json!({"cpuMillis": cpu, "memoryBytes": memory, "pods": pods})
        };
        json!({"nodes": 2 * clusters, "allocatable": amounts(72_000, 512 << 10, 220), "requested": amounts(300, 768, 3)})
    };
    let regions = |ready: u64| {
        vec![
            json!({"provider": "", "region": "", "clusters": {"total": 1, "ready": 1, "cordoned": 0}, "room": room(1), "countedClusters": 1}),
            json!({"provider": "aws", "region": "eu-1", "clusters": {"total": 2, "ready": ready, "cordoned": 0}, "room": room(ready), "countedClusters": ready}),
        ]
    };
    eventually(regions(2), || ask("regions?"));
    for (filter, found) in [
        ("region=eu-1", "sim-0 sim-1"),
        ("provider=", "sim-2"),
        ("query=env%3Dpr", "sim-1"),
        ("troubled=true", ""),
    ] {
        assert_eq!(
            names(&ask(&format!("clusters?{filter}"))),
            found,
            "{filter}"
        );
    }

    fleet.members[0].set_behavior(Behavior::Hung);
    eventually(regions(1), || ask("regions?"));
    let lost = ask("clusters?troubled=true");
    assert_eq!((&*names(&lost), &lost[0]["room"]), ("sim-0", &room(1)));
    skerry.ok("cluster remove sim-2");
    assert_eq!(ask("regions?"), regions(1)[1..]);
}
