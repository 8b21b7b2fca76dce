//! Tests the checks of a rollout against a real Prometheus, which scrapes a stand-in for the
//! application's metrics.

use std::{
    fs,
    net::SocketAddr,
    sync::{Arc, Mutex},
};

use serde_json::{Value, json};
use skerry_sandbox::{Launch, port, tools::PROMETHEUS};

use crate::harness::{manifests::*, served::http_get, *};

const RATIO: &str = r#"error_ratio{cluster="${cluster.name}"}"#;
/// Prometheus asks for the password `hunter2`, of which this is the bcrypt hash.
const PASSWORD_HASH: &str = "$2b$04$I9LGqHpMZny4hjpt8jbsLeLh.6J3kgMg7yy3SZ8RXvUA8GMpJI7ue";

/// A Prometheus below a path prefix and behind a password. It stops when it is dropped.
struct Prometheus {
    address: SocketAddr,
    /// The error ratio that it scrapes for the cluster `a`.
    ratio: Arc<Mutex<f64>>,
    _process: skerry_sandbox::Process,
}

impl Prometheus {
    fn start(skerry: &Skerry) -> Self {
        let ratio = Arc::new(Mutex::new(0.0));
        let scraped = ratio.clone();
        let metrics = move || {
            let text = format!(
                "error_ratio{{cluster=\"a\"}} {}\nerror_ratio{{cluster=\"b\"}} 0\n",
                scraped.lock().unwrap()
            );
            async move { text }
        };
        let target = port::free().unwrap();
        let listener = RUNTIME
            .block_on(tokio::net::TcpListener::bind(target))
            .unwrap();
        let router = axum::Router::new().route("/metrics", axum::routing::get(metrics));
        RUNTIME.spawn(async move { axum::serve(listener, router).await });

        let home = &skerry.home;
        let job = json!({"job_name": "web", "static_configs": [{"targets": [target]}]});
        let config = json!({"global": {"scrape_interval": "1s"}, "scrape_configs": [job]});
        fs::write(home.join("prometheus.yaml"), config.to_string()).unwrap();
        fs::write(
            home.join("web.yaml"),
            json!({"basic_auth_users": {"skerry": PASSWORD_HASH}}).to_string(),
        )
        .unwrap();
        fs::write(home.join("password"), "hunter2\r\n").unwrap();
        let address = port::free().unwrap();
        let launch = Launch::new(
            PROMETHEUS.locate().unwrap().join("prometheus"),
            home.join("prometheus.log"),
        )
        .option("--config.file", home.join("prometheus.yaml"))
        .option("--web.config.file", home.join("web.yaml"))
        .option("--storage.tsdb.path", home.join("prometheus"))
        .option("--web.external-url", format!("http://{address}/prefix"))
        .option("--web.listen-address", address.to_string());
        let prometheus = Self {
            address,
            ratio,
            _process: RUNTIME.block_on(async { launch.start() }).unwrap(),
        };
        prometheus.set_ratio(0.0);
        skerry.ok(&format!(
            "metric-source set prod --url http://{address}/prefix/ --username skerry --password-file password"
        ));
        prometheus
    }

    /// Returns once Prometheus has scraped it.
    fn set_ratio(&self, ratio: f64) {
        *self.ratio.lock().unwrap() = ratio;
        let url = format!(
            "http://skerry:hunter2@{}/prefix/api/v1/query?query=max(error_ratio)",
            self.address
        );
        eventually(json!(ratio.to_string()), || {
            let body = http_get(&url).unwrap_or_default().1;
            serde_json::from_str::<Value>(&body).unwrap_or_default()["data"]["result"][0]["value"]
                [1]
            .clone()
        });
    }
}

/// The application at this image tag. Its first stage is `a`, and has one check.
fn release(tag: u32, query: &str, count: u32) -> [Value; 2] {
    let check = json!({"name": "errors", "source": "prod", "query": query, "max": 0.01, "interval": "1s", "count": count});
    let stage = json!({"clusters": {"names": ["a"]}, "checks": [check]});
    [
        image(deployment("web", 2), &format!("example:{tag}")),
        policy(json!({"rollout": {"stages": [stage], "rollbackOnFailure": true}})),
    ]
}

fn generations(skerry: &Skerry) -> Value {
    skerry.fields("deployment/web", "/metadata/generation")
}

#[test]
fn a_release_with_ready_pods_and_errors_is_rolled_back_and_one_with_no_data_is_held() {
    let skerry = Skerry::up("checks", &["a", "b"]);
    let prometheus = Prometheus::start(&skerry);
    skerry.apply("web", &release(1, RATIO, 2));

    prometheus.set_ratio(0.25);
    let failure = "rolled back to revision 1, since check errors failed in a: 0.25 is above 0.01";
    assert_says(
        skerry
            .try_apply("web --wait", &release(2, RATIO, 2))
            .unwrap_err(),
        failure,
    );
    eventually(json!([3, 1, null]), || generations(&skerry));
    assert_says(skerry.ok("history web"), failure);
    let browser = browser::Browser::start(&skerry.home);
    browser.sign_in(&skerry, &skerry.token(), "applications/checks/web");
    browser.await_text(".heading", "Rolled back");
    browser.await_text(".facts", "Revision 1 Latest revision 2, in no cluster");
    browser.await_text(".lanes", "a 1/1 rev 1 Ready b 1/1 rev 1 Ready");
    browser.await_text(".check", "Check errors, at revision 2 at most 0.01 0.25 0");
    browser.await_text(".check", "a Fail 0.25 is above 0.01");
    browser.assert_usable("checks");
    drop(browser);
    assert_says(
        skerry.run("restart web", "").unwrap_err(),
        "has not reached every cluster",
    );

    prometheus.set_ratio(0.0);
    for (query, reason) in [
        ("no_such_series", "the query matched no series"),
        ("vector(0)/0", "the query gave NaN"),
        ("(", "Prometheus refused the query: "),
        (
            r#"up{team="${cluster.labels.team}"}"#,
            "the cluster has no label team",
        ),
    ] {
        skerry.try_apply("web", &release(3, query, 2)).unwrap();
        skerry.await_status(
            "web",
            "PROGRESSING",
            &format!("check errors has no data for a, since {reason}"),
        );
    }

    // The count goes on from where a killed planner left it, and each measurement is counted once.
    skerry.try_apply("web", &release(3, RATIO, 1000)).unwrap();
    let check = || skerry.json("status web")["rollout"]["checks"][0].clone();
    eventually(true, || check()["passes"].as_u64() >= Some(2));
    skerry.kill("planner");
    let before = check()["passes"].as_u64().unwrap();
    eventually(true, || check()["passes"].as_u64() > Some(before + 1));
    let counted = check();
    let history = skerry.json("history web --measurements");
    let all = history["measurements"].as_array().unwrap();
    let last = all.iter().position(|one| *one == counted["last"]).unwrap();
    let passes = all[..=last]
        .iter()
        .filter(|one| one["outcome"] == "OUTCOME_PASS");
    assert_eq!(counted["passes"], passes.count());
    assert_eq!(generations(&skerry)[1], 1);

    assert_says(skerry.ok("key rotate"), "2");
    assert_eq!(
        skerry.count("SELECT count(*) FROM metric_sources WHERE get_byte(sealed_headers, 0) = 2"),
        1
    );
    let listed = skerry.json("get metric-sources").to_string();
    assert!(
        listed.contains("authorization") && !listed.contains("Basic"),
        "{listed}"
    );
    skerry.apply("web", &release(3, RATIO, 2));
    assert_eq!(generations(&skerry)[1], 2);

    drop(prometheus);
    skerry.try_apply("web", &release(4, RATIO, 2)).unwrap();
    skerry.await_status("web", "PROGRESSING", "since Prometheus cannot be reached");
    assert_says(skerry.ok("status web"), "NoData");
    skerry.ok("metric-source set prod --url http://127.0.0.1:1 --namespaces other");
    skerry.await_status(
        "web",
        "PROGRESSING",
        "namespace checks has no metric source prod",
    );
    assert_says(
        skerry.try_apply("web", &release(4, RATIO, 2)).unwrap(),
        "a rollout would be held",
    );
    assert_eq!(generations(&skerry)[1], 2);
}
