//! Tests of the Helm chart, installed on a real API server. That has no kubelet, so the test runs
//! each pod itself, as a container of Skerry's image.

use std::{collections::BTreeSet, fs, net::SocketAddr, path::Path, process::Command};

use serde_json::{Value, json};
use skerry_sandbox::{
    Launch, port, secret,
    tools::{HELM, PROMETHEUS},
};

use crate::harness::{authority::Authority, container::*, manifests::*, served::http_get, *};

const CHART: &str = "deploy/helm/skerry";

/// Adds the cluster `c` by an agent, which runs as a container with the printed manifests' account.
fn join_by_agent(skerry: &Skerry, image: &Image, ip: &str) -> Daemon {
    let printed = skerry.json("cluster add c --agent");
    let (deployment, others) = printed["manifests"]
        .as_array()
        .unwrap()
        .split_last()
        .unwrap();
    let member = skerry.member("c").within("skerry-member");
    member.run(
        "apply -f -",
        &others.iter().map(Value::to_string).collect::<String>(),
    );
    let pod = &deployment["spec"]["template"]["spec"];
    image.run_pod(&member, pod, [ip, ip], &skerry.home.join("agent"))
}

/// Every `expr` in a rule file or a dashboard.
fn expressions(value: &Value) -> Vec<String> {
    let within = value
        .as_object()
        .into_iter()
        .flat_map(|fields| fields.values())
        .chain(items(value))
        .flat_map(expressions);
    within
        .chain(value["expr"].as_str().map(Into::into))
        .collect()
}

/// Checks that the chart has created each kind of object, and that its pods are admitted.
fn assert_installed(cluster: &Member) {
    for (kind, count) in [
        ("deployments", 6),
        ("hpa", 5),
        ("pdb", 6),
        ("networkpolicies", 6),
    ] {
        assert_eq!(
            cluster
                .kubectl(&format!("get {kind} -o name"))
                .lines()
                .count(),
            count,
            "{kind}"
        );
    }
    assert_eq!(
        cluster
            .kubectl("get services,ingresses -o name")
            .lines()
            .count(),
        2
    );
    // The restricted level admits the pods.
    eventually(true, || {
        items(&cluster.get("deployments")["items"])
            .all(|deployment| deployment["status"]["readyReplicas"].as_u64() >= Some(1))
    });
}

/// Starts a Prometheus on `address` that scrapes the pods at `ips` and evaluates `rules`. It runs
/// until the result is dropped.
fn start_prometheus(
    home: &Path,
    address: SocketAddr,
    ips: &[String],
    rules: &Path,
) -> impl Sized + use<> {
    let job = json!({"job_name": "skerry", "static_configs": [{"targets": ips.iter().map(|ip| format!("{ip}:7402")).collect::<Vec<_>>()}]});
    let config = json!({"global": {"scrape_interval": "1s", "evaluation_interval": "1s"}, "rule_files": [rules], "scrape_configs": [job]});
    fs::write(home.join("prometheus.yaml"), config.to_string()).unwrap();
    let prometheus = Launch::new(
        PROMETHEUS.locate().unwrap().join("prometheus"),
        home.join("prometheus.log"),
    )
    .option("--config.file", home.join("prometheus.yaml"))
    .option("--storage.tsdb.path", home.join("prometheus"))
    .option("--web.listen-address", address.to_string());
    RUNTIME.block_on(async { prometheus.start() }).unwrap()
}

/// Checks that Prometheus scrapes every pod, that each alert and panel is a valid query over
/// metrics that exist, and that a freeze raises its alert.
fn assert_monitoring_works(skerry: &Skerry, address: SocketAddr, rules: &Path) {
    let ask = |path: &str, query: &str| {
        let url = reqwest::Url::parse_with_params(
            &format!("http://{address}/api/v1/{path}"),
            [("query", query)],
        )
        .unwrap();
        http_get(url.as_str())
            .and_then(|(_, body)| serde_json::from_str::<Value>(&body).ok())
            .unwrap_or_default()
    };
    eventually(json!("5"), || {
        ask("query", "sum(up)")["data"]["result"][0]["value"][1].clone()
    });

    let alerts = expressions(&serde_saphyr::from_str(&fs::read_to_string(rules).unwrap()).unwrap());
    let panels = expressions(
        &serde_json::from_slice(&fs::read(rules.with_file_name("dashboard.json")).unwrap())
            .unwrap(),
    );
    assert!(alerts.len() > 10 && panels.len() > 10);
    let loaded = || {
        items(&ask("rules", "")["data"]["groups"])
            .flat_map(|group| items(&group["rules"]))
            .cloned()
            .collect::<Vec<_>>()
    };
    eventually(alerts.len(), || {
        loaded()
            .iter()
            .filter(|rule| rule["health"] == "ok" && rule["state"] == "inactive")
            .count()
    });
    let mut metrics = BTreeSet::new();
    for expression in alerts.iter().chain(&panels) {
        let answer = ask("query", &expression.replace("$__rate_interval", "1m"));
        assert_eq!(answer["status"], "success", "{expression}: {answer}");
        let words = expression.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        metrics.extend(
            words.filter(|word| word.starts_with("skerry_") || word.starts_with("process_")),
        );
    }
    for metric in metrics {
        assert!(
            items(&ask("query", metric)["data"]["result"])
                .next()
                .is_some(),
            "{metric} does not exist"
        );
    }
    skerry.ok("freeze");
    eventually(true, || {
        loaded().iter().any(|rule| {
            text(&rule["query"]).contains("skerry_frozen") && rule["state"] != "inactive"
        })
    });
    skerry.ok("unfreeze");
}

#[test]
fn the_chart_installs_and_its_containers_place_an_application_and_are_scraped() {
    let skerry = Skerry::bare("chart", database());
    let authority = Authority::new("public");
    let cluster = skerry.member("b");
    let at = |name: &str| skerry.home.join(name);
    let (certificate, key) = authority.issue("skerry.example.com");
    let named = |name, entries: Value| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": entries});
    cluster.create(&[
        named("base", json!({"database-url": skerry.database, "token": skerry.token(), "key": secret::random()})),
        named("public", json!({"tls.crt": certificate, "tls.key": key, "ca.crt": authority.pem()})),
    ]);
    cluster.kubectl("label namespace chart pod-security.kubernetes.io/enforce=restricted");
    let helm = |words: &str| {
        let mut command = Command::new(HELM.locate().unwrap().join("helm"));
        command
            .env("KUBECONFIG", &cluster.cluster.kubeconfig)
            .env("HOME", &skerry.home)
            .current_dir(repository(""));
        finish(
            command.args(words.split_whitespace()).args(["-n", "chart"]),
            "",
        )
        .unwrap()
    };
    let values = "--set secretName=base,tls.secretName=public,readOnly.planner.enabled=true,monitoring.dashboard.enabled=true \
        --set route.enabled=true,route.kind=Ingress,route.hostname=skerry.example.com \
        --set hub.enabled=true,hub.tls.serverName=skerry.example.com,hub.tls.caSecretName=public";
    helm(&format!("lint --strict {CHART} {values}"));
    helm(&format!("install skerry {CHART} {values}"));
    assert_installed(&cluster);

    let image = Image::build();
    let deployments = cluster.get("deployments -l app.kubernetes.io/name=skerry");
    let network = port::free().unwrap().port().to_be_bytes();
    let ips: Vec<_> = (1..=5)
        .map(|i| format!("127.{}.{}.{i}", network[0], network[1]))
        .collect();
    let pods: Vec<_> = items(&deployments["items"])
        .zip(&ips)
        .map(|(deployment, ip)| {
            image.run_pod(
                &cluster,
                &deployment["spec"]["template"]["spec"],
                [ip, ip],
                &at(ip),
            )
        })
        .collect();
    fs::write(at("ca.crt"), authority.pem()).unwrap();
    let addresses: Vec<_> = ips.iter().map(|ip| format!("{ip}:7400")).collect();
    let tls = json!({"caFile": "ca.crt", "serverName": "skerry.example.com"});
    fs::write(
        at("config.yaml"),
        json!({"addresses": addresses, "token": skerry.token(), "tls": tls}).to_string(),
    )
    .unwrap();
    skerry.join("a", "");
    let more_ips = [6, 7, 8].map(|i| format!("127.{}.{}.{i}", network[0], network[1]));
    let agent = join_by_agent(&skerry, &image, &more_ips[0]);
    let hub = cluster.field("deployment/skerry-hub", "/spec");
    assert_eq!(hub["replicas"], 2);
    let hubs = [&more_ips[1], &more_ips[2]]
        .map(|ip| image.run_pod(&cluster, &hub["template"]["spec"], [ip, &ips[0]], &at(ip)));
    cluster.create(&[fleet_deployment("web", 2)]);
    cluster.kubectl("wait --for=condition=Ready --timeout 150s fleetdeployment/web");
    eventually(true, || skerry.run("doctor", "").is_ok());

    let address = port::free().unwrap();
    let rules = repository(CHART).join("files/alerts.yaml");
    let _prometheus = start_prometheus(&skerry.home, address, &ips, &rules);
    assert_monitoring_works(&skerry, address, &rules);

    let running = || ["a", "c"].map(|name| skerry.member(name).pods());
    let before = running();
    helm("uninstall skerry");
    assert_eq!(
        cluster.field("fleetdeployment/web", "/metadata/deletionTimestamp"),
        Value::Null
    );
    assert_eq!(
        cluster.kubectl("get skerry -o name"),
        "fleetdeployment.skerry.dev/web\n"
    );
    drop((hubs, agent, pods));
    assert_eq!(cluster.kubectl("get deployments -o name"), "");
    assert_eq!(before.each_ref().map(Vec::len), [1, 1]);
    assert_eq!(running(), before);
}

#[test]
fn the_charts_defaults_fit_the_connections_that_postgres_has_by_default() {
    let mut helm = Command::new(HELM.locate().unwrap().join("helm"));
    helm.current_dir(repository("")).args([
        "template",
        "skerry",
        CHART,
        "--set",
        "secretName=base,tls.plaintext=true",
    ]);
    let rendered =
        skerry_model::input::documents::read(finish(&mut helm, "").unwrap().as_bytes()).unwrap();
    let of_kind = |kind: &'static str| {
        rendered
            .iter()
            .map(|document| &document.value)
            .filter(move |object| object["kind"] == kind)
    };

    let mut total = 0;
    for deployment in of_kind("Deployment") {
        let name = &deployment["metadata"]["name"];
        let autoscaler = of_kind("HorizontalPodAutoscaler")
            .find(|autoscaler| autoscaler["spec"]["scaleTargetRef"]["name"] == *name);
        let most = autoscaler.unwrap()["spec"]["maxReplicas"].as_u64().unwrap();
        let surge = deployment["spec"]["strategy"]["rollingUpdate"]["maxSurge"]
            .as_u64()
            .unwrap();
        let mut arguments =
            items(&deployment["spec"]["template"]["spec"]["containers"][0]["args"]).map(text);
        let each = arguments
            .find_map(|argument| argument.strip_prefix("--database-connections="))
            .unwrap();
        total += (most + surge) * each.parse::<u64>().unwrap();
    }
    // max_connections is 100, of which 3 are kept for superusers.
    assert!((1..=97).contains(&total), "{total}");
}
