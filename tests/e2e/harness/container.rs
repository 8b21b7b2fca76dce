//! Builds Skerry's container image, and runs pods from it with podman, as a kubelet would.
//!
//! A pod shares the machine's network, so it gets a loopback address of its own in place of
//! `0.0.0.0`. Its request for memory is also its limit.

use std::{
    fs::{self, File},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use reqwest::Url;
use serde_json::Value;

use super::{Daemon, Member, eventually, finish, repository, served::http_get};

/// The elements of a JSON array, or none if the value is not an array.
pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// The string that a JSON value must be.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

/// The image of the binary under test. It is removed when it is dropped.
pub struct Image {
    tag: String,
}

impl Image {
    pub fn build() -> Self {
        let tag = format!("skerry-test:{}", std::process::id());
        let mut build = Command::new(repository("scripts/image"));
        finish(build.args([env!("CARGO_BIN_EXE_skerry"), &tag]), "").unwrap();
        Self { tag }
    }

    /// Starts the first container of a pod that is defined in `cluster`, and waits for its probes
    /// to pass. `service` is the address that the name of Skerry's Service stands for.
    pub fn run_pod(
        &self,
        cluster: &Member,
        pod: &Value,
        [ip, service]: [&str; 2],
        home: &Path,
    ) -> Daemon {
        let container = &pod["containers"][0];
        let mut podman = podman_run(container);
        podman.arg(format!("--user={}", pod["securityContext"]["runAsUser"]));
        podman.arg(format!("--add-host=skerry.chart.svc:{service}"));
        for mount in items(&container["volumeMounts"]) {
            let volume = items(&pod["volumes"]).find(|volume| volume["name"] == mount["name"]);
            let directory = home.join(text(&mount["name"]));
            write_volume(cluster, volume.unwrap(), &directory);
            podman.arg(format!(
                "--volume={}:{}:ro",
                directory.display(),
                text(&mount["mountPath"])
            ));
        }
        if pod["automountServiceAccountToken"] != false {
            mount_service_account(&mut podman, cluster, text(&pod["serviceAccountName"]), home);
        }
        for variable in items(&container["env"]) {
            if let Some(value) = variable_value(cluster, variable, ip) {
                podman.arg(format!("--env={}={value}", text(&variable["name"])));
            }
        }
        podman.arg(&self.tag);
        for argument in items(&container["args"]) {
            podman.arg(
                text(argument)
                    .replace("$(POD_IP)", ip)
                    .replace("0.0.0.0", ip),
            );
        }
        let log = home.join("log");
        let mut daemon = Daemon(podman.stderr(File::create(&log).unwrap()).spawn().unwrap());

        for probe in ["livenessProbe", "readinessProbe"].map(|name| &container[name]["httpGet"]) {
            let named = items(&container["ports"]).find(|port| port["name"] == probe["port"]);
            let port = named.map_or(&probe["port"], |port| &port["containerPort"]);
            eventually(Some(200), || {
                let has_exited = daemon.0.try_wait().unwrap().is_some();
                assert!(!has_exited, "{}", fs::read_to_string(&log).unwrap());
                let answer = http_get(&format!("http://{ip}:{port}{}", text(&probe["path"])));
                answer.map(|(status, _)| status)
            });
        }
        daemon
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        _ = finish(
            Command::new("podman").args(["rmi", "--force", &self.tag]),
            "",
        );
    }
}

/// `podman run`, with the container's confinement and memory.
fn podman_run(container: &Value) -> Command {
    let security = &container["securityContext"];
    assert_eq!(security["readOnlyRootFilesystem"], true);
    assert_eq!(security["allowPrivilegeEscalation"], false);
    assert_eq!(security["capabilities"]["drop"][0], "ALL");
    let memory = text(&container["resources"]["requests"]["memory"]).replace("Mi", "m");

    let mut podman = Command::new("podman");
    // crun does not work where both versions of cgroups are mounted.
    podman.args([
        "--runtime=runc",
        "--events-backend=none",
        "run",
        "--rm",
        "--pull=never",
    ]);
    podman.args([
        "--network=host",
        "--http-proxy=false",
        "--timeout=900",
        "--log-driver=none",
    ]);
    podman.args(["--read-only", "--read-only-tmpfs=false", "--cap-drop=all"]);
    podman.args([
        "--security-opt=no-new-privileges",
        "--ulimit=nofile=4096",
        "--ulimit=nproc=4096",
    ]);
    podman.args([
        format!("--memory={memory}"),
        format!("--memory-swap={memory}"),
    ]);
    // With version 1 of cgroups, this keeps the container within the limits of the test itself.
    let cgroups = fs::read_to_string("/proc/self/cgroup").unwrap();
    if let Some((_, own)) = cgroups.lines().find_map(|line| line.split_once(":memory:")) {
        podman.args(["--cgroup-manager=cgroupfs", "--cgroup-parent", own]);
    }
    podman
}

fn secret_value(cluster: &Member, name: &Value, key: &str) -> Option<String> {
    let secret = cluster.get(&format!("secret/{}", text(name)));
    let bytes = BASE64_STANDARD
        .decode(secret["data"][key].as_str()?)
        .unwrap();
    Some(String::from_utf8(bytes).unwrap())
}

/// Returns `None` for an optional key that its Secret lacks.
fn variable_value(cluster: &Member, variable: &Value, ip: &str) -> Option<String> {
    if let Some(value) = variable["value"].as_str() {
        return Some(value.into());
    }
    if variable["valueFrom"]["fieldRef"]["fieldPath"] == "status.podIP" {
        return Some(ip.into());
    }
    let reference = &variable["valueFrom"]["secretKeyRef"];
    let value = secret_value(cluster, &reference["name"], text(&reference["key"]));
    assert!(
        value.is_some() || reference["optional"] == true,
        "{variable}"
    );
    value
}

/// Writes a file that the container's user can read.
fn write_readable(path: PathBuf, contents: impl AsRef<[u8]>) {
    let directory = path.parent().unwrap();
    fs::create_dir_all(directory).unwrap();
    fs::set_permissions(directory, PermissionsExt::from_mode(0o755)).unwrap();
    fs::write(&path, contents).unwrap();
    fs::set_permissions(path, PermissionsExt::from_mode(0o644)).unwrap();
}

fn write_volume(cluster: &Member, volume: &Value, directory: &Path) {
    if let Some(name) = volume["configMap"]["name"].as_str() {
        let map = cluster.get(&format!("configmap/{name}"));
        for item in items(&volume["configMap"]["items"]) {
            let contents = text(&map["data"][text(&item["key"])]);
            write_readable(directory.join(text(&item["path"])), contents);
        }
        return;
    }
    let name = &volume["secret"]["secretName"];
    let secret = cluster.get(&format!("secret/{}", text(name)));
    let listed = &volume["secret"]["items"];
    for key in secret["data"].as_object().unwrap().keys() {
        let path = match items(listed).find(|item| item["key"] == **key) {
            Some(item) => text(&item["path"]),
            None if listed.is_null() => key,
            None => continue,
        };
        write_readable(
            directory.join(path),
            secret_value(cluster, name, key).unwrap(),
        );
    }
}

/// Gives the container what a pod needs to call its own cluster.
fn mount_service_account(podman: &mut Command, cluster: &Member, account: &str, home: &Path) {
    let directory = home.join("service-account");
    let token = cluster.kubectl(&format!("create token {account}"));
    write_readable(directory.join("token"), token.trim());
    let account = cluster.get(&format!("serviceaccount/{account}"));
    write_readable(
        directory.join("namespace"),
        text(&account["metadata"]["namespace"]),
    );

    let kubeconfig = fs::read(&cluster.cluster.kubeconfig).unwrap();
    let kubeconfig: Value = serde_json::from_slice(&kubeconfig).unwrap();
    let server = &kubeconfig["clusters"][0]["cluster"];
    let authority = BASE64_STANDARD.decode(text(&server["certificate-authority-data"]));
    write_readable(directory.join("ca.crt"), authority.unwrap());
    let port = Url::parse(text(&server["server"])).unwrap().port().unwrap();
    podman.args([
        format!(
            "--volume={}:/var/run/secrets/kubernetes.io/serviceaccount:ro",
            directory.display()
        ),
        "--env=KUBERNETES_SERVICE_HOST=127.0.0.1".into(),
        format!("--env=KUBERNETES_SERVICE_PORT={port}"),
    ]);
}
