//! The Helm chart, installed on a real API server. No container runs there, so each pod that it describes is played by
//! a process with the same arguments, environment and files, on a loopback address of its own.

use std::{collections::BTreeSet, fs, path::Path, process::Command};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use skerry_sandbox::{
    Launch, port, secret,
    tools::{HELM, PROMETHEUS},
};

use crate::harness::{authority::Authority, manifests::*, served::http_get, *};

const CHART: &str = "deploy/helm/skerry";

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

/// `service` is the address that the Service's name stands for.
fn play(host: &Member, pod: &Value, [ip, service]: [&str; 2], root: &Path) -> Daemon {
    let (container, mut command) = (&pod["containers"][0], program());
    let entry = |secret: &Value, key: &Value| {
        BASE64_STANDARD
            .decode(text(
                &host.get(&format!("secret/{}", text(secret)))["data"][text(key)],
            ))
            .unwrap()
    };
    for mount in items(&container["volumeMounts"]) {
        let volume = items(&pod["volumes"])
            .find(|it| it["name"] == mount["name"])
            .unwrap();
        let (source, map) = (&volume["secret"], &volume["configMap"]);
        let folder = root.join(&text(&mount["mountPath"])[1..]);
        fs::create_dir_all(&folder).unwrap();
        items(&source["items"]).for_each(|it| {
            fs::write(
                folder.join(text(&it["path"])),
                entry(&source["secretName"], &it["key"]),
            )
            .unwrap()
        });
        for it in items(&map["items"]) {
            let held = host.get(&format!("configmap/{}", text(&map["name"])))["data"]
                [text(&it["key"])]
            .take();
            fs::write(
                folder.join(text(&it["path"])),
                text(&held).replace("skerry.chart.svc", service),
            )
            .unwrap();
        }
    }
    fs::write(
        root.join("kubeconfig"),
        host.kubeconfig_of(text(&pod["serviceAccountName"])),
    )
    .unwrap();
    command
        .env_clear()
        .env("KUBECONFIG", root.join("kubeconfig"));
    for variable in items(&container["env"]) {
        let (from, secret) = (
            &variable["valueFrom"],
            &variable["valueFrom"]["secretKeyRef"],
        );
        let value = match variable["value"].as_str() {
            Some(value) => value.into(),
            None if from["fieldRef"]["fieldPath"] == "status.podIP" => ip.into(),
            None => String::from_utf8(entry(&secret["name"], &secret["key"])).unwrap(),
        };
        command.env(text(&variable["name"]), value);
    }
    let localize = |it: &Value| {
        text(it)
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
            .find(|it| it["name"] == probe["port"])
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

#[test]
fn the_chart_installs_and_starts_working_services_that_prometheus_scrapes() {
    let (skerry, authority) = (Skerry::bare("chart", database()), Authority::new("public"));
    let (host, at) = (skerry.member("b"), |name: &str| skerry.home.join(name));
    let (certificate, key) = authority.issue("skerry.example.com");
    let named = |name, entries: Value| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": entries});
    host.create(&[
        named("base", json!({"database-url": skerry.database, "token": skerry.token(), "key": secret::random()})),
        named("public", json!({"tls.crt": certificate, "tls.key": key, "ca.crt": authority.pem()})),
    ]);
    host.kubectl("label namespace chart pod-security.kubernetes.io/enforce=restricted");
    let helm = |words: &str| {
        let mut command = Command::new(HELM.locate().unwrap().join("helm"));
        command
            .env("KUBECONFIG", &host.cluster.kubeconfig)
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
    for (kind, count) in [
        ("deployments", 6),
        ("hpa", 5),
        ("pdb", 5),
        ("networkpolicies", 6),
    ] {
        assert_eq!(
            host.kubectl(&format!("get {kind} -o name")).lines().count(),
            count,
            "{kind}"
        );
    }
    assert_eq!(
        host.kubectl("get services,ingresses -o name")
            .lines()
            .count(),
        2
    );
    // The restricted level admits the pods.
    eventually(true, || {
        items(&host.get("deployments")["items"])
            .all(|it| it["status"]["readyReplicas"].as_u64() >= Some(1))
    });

    let (deployments, network) = (
        host.get("deployments -l app.kubernetes.io/name=skerry"),
        port::free().unwrap().port().to_be_bytes(),
    );
    let ips = Vec::from_iter((1..=5).map(|i| format!("127.{}.{}.{i}", network[0], network[1])));
    let pods = Vec::from_iter(
        items(&deployments["items"])
            .zip(&ips)
            .map(|(it, ip)| play(&host, &it["spec"]["template"]["spec"], [ip, ip], &at(ip))),
    );
    fs::write(at("ca.crt"), authority.pem()).unwrap();
    let (addresses, tls) = (
        Vec::from_iter(ips.iter().map(|ip| format!("{ip}:7400"))),
        json!({"caFile": "ca.crt", "serverName": "skerry.example.com"}),
    );
    fs::write(
        at("config.yaml"),
        json!({"addresses": addresses, "token": skerry.token(), "tls": tls}).to_string(),
    )
    .unwrap();
    skerry.join("a", "");
    let (pod, ip) = (
        host.field("deployment/skerry-hub", "/spec/template/spec"),
        format!("127.{}.{}.6", network[0], network[1]),
    );
    let hub = play(&host, &pod, [&ip, &ips[0]], &at("hub"));
    host.create(&[fleet_deployment("web", 2)]);
    host.kubectl("wait --for=condition=Ready --timeout 150s fleetdeployment/web");
    eventually(true, || skerry.run("doctor", "").is_ok());

    let (address, rules) = (
        port::free().unwrap(),
        repository(CHART).join("files/alerts.yaml"),
    );
    let job = json!({"job_name": "skerry", "static_configs": [{"targets": Vec::from_iter(ips.iter().map(|ip| format!("{ip}:7402")))}]});
    let config = json!({"global": {"scrape_interval": "1s", "evaluation_interval": "1s"}, "rule_files": [rules], "scrape_configs": [job]});
    fs::write(at("prometheus.yaml"), config.to_string()).unwrap();
    let prometheus = Launch::new(
        PROMETHEUS.locate().unwrap().join("prometheus"),
        at("prometheus.log"),
    )
    .option("--config.file", at("prometheus.yaml"))
    .option("--storage.tsdb.path", at("prometheus"))
    .option("--web.listen-address", address.to_string());
    let _prometheus = RUNTIME.block_on(async { prometheus.start() }).unwrap();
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

    let alerts =
        expressions(&serde_saphyr::from_str(&fs::read_to_string(&rules).unwrap()).unwrap());
    let panels = expressions(
        &serde_json::from_slice(&fs::read(rules.with_file_name("dashboard.json")).unwrap())
            .unwrap(),
    );
    assert!(alerts.len() > 10 && panels.len() > 10);
    let loaded = || {
        Vec::from_iter(
            items(&ask("rules", "")["data"]["groups"])
                .flat_map(|it| items(&it["rules"]))
                .cloned(),
        )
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

    let running = skerry.member("a").pods();
    helm("uninstall skerry");
    assert_eq!(
        host.field("fleetdeployment/web", "/metadata/deletionTimestamp"),
        Value::Null
    );
    assert_eq!(
        host.kubectl("get skerry -o name"),
        "fleetdeployment.skerry.dev/web\n"
    );
    drop((pods, hub));
    assert_eq!(
        (host.kubectl("get deployments -o name"), running.len()),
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
            .map(|it| &it.value)
            .filter(move |it| it["kind"] == kind)
    };

    let mut total = 0;
    for deployment in of_kind("Deployment") {
        let name = &deployment["metadata"]["name"];
        let autoscaler = of_kind("HorizontalPodAutoscaler")
            .find(|it| it["spec"]["scaleTargetRef"]["name"] == *name);
        let most = autoscaler.unwrap()["spec"]["maxReplicas"].as_u64().unwrap();
        let surge = deployment["spec"]["strategy"]["rollingUpdate"]["maxSurge"]
            .as_u64()
            .unwrap();
        let mut arguments =
            items(&deployment["spec"]["template"]["spec"]["containers"][0]["args"]).map(text);
        let each = arguments
            .find_map(|it| it.strip_prefix("--database-connections="))
            .unwrap();
        total += (most + surge) * each.parse::<u64>().unwrap();
    }
    // max_connections is 100, of which 3 are kept for superusers.
    assert!((1..=97).contains(&total), "{total}");
}
