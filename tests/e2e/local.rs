//! Tests of running Skerry locally: the demo, the README's commands, and all services in one
//! process.

use std::{fs, process::Command};

use rustix::process::{Pid, Signal, kill_process};
use skerry_sandbox::{port, secret, tools::GRPCURL};

use crate::harness::{manifests::*, *};

/// Every process, as its id, its parent's id and its group's. One that only waits to be reaped is
/// left out.
fn processes() -> Vec<[u32; 3]> {
    let listing = Command::new("ps")
        .args(["-A", "-o", "pid=,ppid=,pgid=,stat="])
        .output()
        .unwrap()
        .stdout;
    let listing = String::from_utf8(listing).unwrap();
    let rows = listing
        .lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>());
    rows.filter(|row| !row[3].starts_with('Z'))
        .map(|row| [0, 1, 2].map(|i| row[i].parse().unwrap()))
        .collect()
}

#[test]
fn the_demo_answers_the_readme_and_leaves_nothing_behind_when_killed() {
    let home = scratch("demo");
    let directory = home.join(".skerry/demo");
    let log = home.join("log");
    let demo = Daemon::start(
        &[&"demo", &"--dir", &directory],
        &log,
        &directory.join("env"),
    );
    assert_says(fs::read_to_string(&log).unwrap(), "pods are stand-ins");
    assert_says(fs::read_to_string(&log).unwrap(), "web: Ready, ready 9/9");

    let printed = fs::read_to_string(&log).unwrap();
    let browser = browser::Browser::start(&home);
    browser.open(
        printed
            .lines()
            .find_map(|line| line.strip_prefix("The dashboard is at "))
            .unwrap(),
    );
    browser.await_text(".totals", "9 of 9 replicas ready");
    drop(browser);

    let readme = fs::read_to_string(repository("README.md")).unwrap();
    let blocks = readme
        .split("```sh\n")
        .skip(1)
        .map(|rest| rest.split("```").next().unwrap());
    let script: String = blocks
        .filter(|block| block.contains(".skerry/demo/") || block.contains("grpcurl"))
        .collect();
    let path = format!(
        "{}:{}",
        GRPCURL.locate().unwrap().display(),
        std::env::var("PATH").unwrap()
    );
    let ran = Command::new("bash")
        .args(["-ec", &script])
        .env("HOME", &home)
        .env("PATH", path)
        .output()
        .unwrap();
    assert!(
        ran.status.success(),
        "{}",
        String::from_utf8_lossy(&ran.stderr)
    );
    for expected in [
        "eu-1=8 us-1=4",
        "skerry.v1.PlacementService",
        "\"eu-1\": 8",
        "\"state\": \"STATE_READY\"",
        "\"applications\":1",
        "Service/shop  ap-1     2       33%",
        "Service/shop  us-1     6       100%",
    ] {
        assert_says(String::from_utf8_lossy(&ran.stdout), expected);
    }

    let children: Vec<_> = processes()
        .into_iter()
        .filter(|[_, parent, _]| *parent == demo.0.id())
        .collect();
    assert_eq!(
        children.len(),
        16,
        "etcd, three clusters of three programs, an agent, Postgres and four services"
    );
    let related = |[_, parent, group]: &[u32; 3]| {
        children
            .iter()
            .any(|[child, ..]| child == parent || child == group)
    };
    let family: Vec<_> = processes()
        .into_iter()
        .filter(related)
        .map(|[id, ..]| id)
        .collect();
    kill_process(Pid::from_child(&demo.0), Signal::KILL).unwrap();
    eventually(0, || {
        processes()
            .iter()
            .filter(|[id, ..]| family.contains(id))
            .count()
    });
}

#[test]
fn one_process_can_run_all_four_services() {
    let home = scratch("all");
    let address = port::free().unwrap().to_string();
    let url = database();
    let file = home.join("secret");
    let config = home.join("config.yaml");
    fs::write(
        config,
        format!(
            "{{addresses: ['{address}'], token: '{}'}}",
            secret::read_or_create(&file).unwrap()
        ),
    )
    .unwrap();
    let serve = |listen: &str| {
        let mut command = program();
        command
            .args(["serve", "all", "--database-url", &url, "--listen", listen])
            .env("SKERRY_LOG", "error");
        command
            .arg("--token-file")
            .arg(&file)
            .arg("--key-file")
            .arg(&file);
        command
    };
    assert_says(
        String::from_utf8(serve("0.0.0.0:0").output().unwrap().stderr).unwrap(),
        "--allow-plaintext",
    );

    let daemon = Some(Daemon(serve(&address).spawn().unwrap()));
    let skerry = Skerry {
        namespace: "all".into(),
        home,
        database: None,
        daemon,
    };
    eventually(true, || skerry.run("status", "").is_ok());
    skerry.join("a", "");
    assert_says(
        skerry.apply("web", &[deployment("web", 2)]),
        "web: Ready, ready 2/2",
    );
}

#[test]
fn with_no_programs_and_no_installer_the_demo_says_what_to_install() {
    let home = scratch("bare");
    let mut demo = program();
    demo.args(["demo", "--dir"])
        .arg(home.join("demo"))
        .env("PATH", &home)
        .env("SKERRY_CACHE", home.join("cache"));
    let error = String::from_utf8(demo.output().unwrap().stderr).unwrap();
    assert_says(
        &error,
        "cannot find kube-apiserver, kube-controller-manager, kube-scheduler",
    );
    assert_says(&error, "install micromamba, mamba or conda");
}
