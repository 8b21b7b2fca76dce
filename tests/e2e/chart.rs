//! Tests of the Helm chart, installed on a real API server. No container runs there, so each pod is
//! replaced by a process with the same arguments, environment and files, on a loopback address of
//! its own.

use std::{collections::BTreeSet, fs, net::SocketAddr, path::Path, process::Command};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use skerry_sandbox::{
    Launch, port, secret,
    tools::{HELM, PROMETHEUS},
};

use crate::harness::{authority::Authority, manifests::*, served::http_get, *};

const CHART: &str = "deploy/helm/skerry";

/// The elements of a JSON array, or none if the value is not an array.
fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// The string that a JSON value must be.
fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

/// Starts a process with the pod's arguments, environment and files, and waits for its probes to
/// pass. `ip` is the pod's address, and `service` is the address that the Service's name stands
/// for.
fn run_pod_as_process(
    cluster: &Member,
    pod: &Value,
    [ip, service]: [&str; 2],
    root: &Path,
) -> Daemon {
    let container = &pod["containers"][0];
    let mut command = program();
    let entry = |secret: &Value, key: &Value| {
        BASE64_STANDARD
            .decode(text(
                &cluster.get(&format!("secret/{}", text(secret)))["data"][text(key)],
            ))
            .unwrap()
    };
    for mount in items(&container["volumeMounts"]) {
        let volume = items(&pod["volumes"])
            .find(|volume| volume["name"] == mount["name"])
            .unwrap();
        let source = &volume["secret"];
        let map = &volume["configMap"];
        let folder = root.join(&text(&mount["mountPath"])[1..]);
        fs::create_dir_all(&folder).unwrap();
        for item in items(&source["items"]) {
            fs::write(
                folder.join(text(&item["path"])),
                entry(&source["secretName"], &item["key"]),
            )
            .unwrap();
        }
        for item in items(&map["items"]) {
            let held = cluster.get(&format!("configmap/{}", text(&map["name"])))["data"]
                [text(&item["key"])]
            .take();
            fs::write(
                folder.join(text(&item["path"])),
                text(&held).replace("skerry.chart.svc", service),
            )
            .unwrap();
        }
    }
    fs::write(
        root.join("kubeconfig"),
        cluster.kubeconfig_of(text(&pod["serviceAccountName"])),
    )
    .unwrap();
    command
        .env_clear()
        .env("KUBECONFIG", root.join("kubeconfig"));
    for variable in items(&container["env"]) {
        let from = &variable["valueFrom"];
        let secret = &variable["valueFrom"]["secretKeyRef"];
        let value = match variable["value"].as_str() {
            Some(value) => value.into(),
            None if from["fieldRef"]["fieldPath"] == "status.podIP" => ip.into(),
            None => String::from_utf8(entry(&secret["name"], &secret["key"])).unwrap(),
        };
        command.env(text(&variable["name"]), value);
    }
    let localize = |value: &Value| {
        text(value)
            .replace("$(POD_IP)", ip)
            .replace("0.0.0.0", ip)
            .replace("=/etc/", &format!("={}/etc/", root.display()))
    };
    let daemon = Daemon(
        command
            .args(items(&container["args"]).map(localize))
            .stderr(fs::File::create(root.join("log")).unwrap())
            .spawn()
            .unwrap(),
    );
    for probe in ["livenessProbe", "readinessProbe"].map(|name| &container[name]["httpGet"]) {
        let port = &items(&container["ports"])
            .find(|port| port["name"] == probe["port"])
            .unwrap()["containerPort"];
        eventually(Some(200), || {
            http_get(&format!("http://{ip}:{port}{}", text(&probe["path"])))
                .map(|(status, _)| status)
        });
    }
    daemon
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
        ("pdb", 5),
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
fn the_chart_installs_and_starts_working_services_that_prometheus_scrapes() {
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

    let deployments = cluster.get("deployments -l app.kubernetes.io/name=skerry");
    let network = port::free().unwrap().port().to_be_bytes();
    let ips: Vec<_> = (1..=5)
        .map(|i| format!("127.{}.{}.{i}", network[0], network[1]))
        .collect();
    let pods: Vec<_> = items(&deployments["items"])
        .zip(&ips)
        .map(|(deployment, ip)| {
            run_pod_as_process(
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
    let pod = cluster.field("deployment/skerry-hub", "/spec/template/spec");
    let ip = format!("127.{}.{}.6", network[0], network[1]);
    let hub = run_pod_as_process(&cluster, &pod, [&ip, &ips[0]], &at("hub"));
    cluster.create(&[fleet_deployment("web", 2)]);
    cluster.kubectl("wait --for=condition=Ready --timeout 150s fleetdeployment/web");
    eventually(true, || skerry.run("doctor", "").is_ok());

    let address = port::free().unwrap();
    let rules = repository(CHART).join("files/alerts.yaml");
    let _prometheus = start_prometheus(&skerry.home, address, &ips, &rules);
    assert_monitoring_works(&skerry, address, &rules);

    let running = skerry.member("a").pods();
    helm("uninstall skerry");
    assert_eq!(
        cluster.field("fleetdeployment/web", "/metadata/deletionTimestamp"),
        Value::Null
    );
    assert_eq!(
        cluster.kubectl("get skerry -o name"),
        "fleetdeployment.skerry.dev/web\n"
    );
    drop((pods, hub));
    assert_eq!(
        (cluster.kubectl("get deployments -o name"), running.len()),
        (String::new(), 2)
    );
    assert_eq!(skerry.member("a").pods(), running);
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
