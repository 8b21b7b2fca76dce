//! A hub on the cluster `c`, with only the permissions that the chart gives it.

use std::{
    fs::{self, File},
    process::Command,
    sync::{Mutex, MutexGuard, PoisonError},
};

use serde_json::Value;
use skerry_sandbox::tools::HELM;

use super::*;

/// A hub acts on every namespace of its cluster, so tests take turns.
static TURN: Mutex<()> = Mutex::new(());

pub struct Hub {
    /// The test's namespace in the hub's cluster.
    pub api: Member,
    pub daemon: Option<Daemon>,
    command: Command,
    _turn: MutexGuard<'static, ()>,
}

impl Hub {
    pub fn start(skerry: &Skerry, flags: &str) -> Self {
        let (_turn, api) = (
            TURN.lock().unwrap_or_else(PoisonError::into_inner),
            skerry.member("c"),
        );
        let home = api.within("hub-home");
        [&api, &home].iter().for_each(|it| it.create_namespace());
        api.run("apply -f -", &skerry.ok("crds"));
        let values = "secretName=x,tls.plaintext=true,hub.enabled=true,hub.inventory.namespace=x,hub.inventory.publishDecisions=true";
        let mut helm = Command::new(HELM.locate().unwrap().join("helm"));
        helm.args([
            "template",
            "skerry",
            "-n",
            "hub-home",
            "-s",
            "templates/hub-rbac.yaml",
            "--set",
            values,
        ]);
        home.run(
            "apply -f -",
            &finish(helm.arg(repository("deploy/helm/skerry")), "").unwrap(),
        );
        _ = home.attempt("create serviceaccount skerry-hub", "");
        fs::write(
            skerry.home.join("hub.kubeconfig"),
            home.kubeconfig_of("skerry-hub"),
        )
        .unwrap();
        api.kubectl(
            "wait --for condition=Established crd/fleetdeployments.skerry.dev crd/placementpolicies.skerry.dev",
        );

        let mut command = skerry.command(&format!(
            "serve hub --kubeconfig hub.kubeconfig --secret-namespace hub-home {flags}"
        ));
        command.stderr(File::create(skerry.home.join("hub.log")).unwrap());
        let mut hub = Self {
            api,
            daemon: None,
            command,
            _turn,
        };
        hub.restart();
        hub
    }

    pub fn restart(&mut self) {
        self.daemon = None;
        self.daemon = Some(Daemon(self.command.spawn().unwrap()));
    }

    pub fn apply(&self, objects: &[Value]) {
        self.api.run(
            "apply -f -",
            &objects.iter().map(Value::to_string).collect::<String>(),
        );
    }

    #[track_caller]
    pub fn await_ready(&self, object: &str) {
        let waited = self.api.attempt(
            &format!("wait --for=condition=Ready --timeout 150s {object}"),
            "",
        );
        assert!(
            waited.is_ok(),
            "{waited:?}: {}",
            self.api.field(object, "/status")
        );
    }

    /// Waits until the Ready condition of the present generation gives this reason, and says this.
    #[track_caller]
    pub fn await_reason(&self, object: &str, reason: &str, message: &str) -> Value {
        let mut status = Value::Null;
        eventually(Ok::<_, Value>(()), || {
            let object = self.api.get(object);
            let ready = object["status"]["conditions"]
                .as_array()
                .and_then(|all| all.iter().find(|it| it["type"] == "Ready"));
            let is_so = ready.is_some_and(|it| {
                (&it["reason"], &it["observedGeneration"])
                    == (&reason.into(), &object["metadata"]["generation"])
                    && it["message"].as_str().unwrap().contains(message)
            });
            status = object["status"].clone();
            if is_so { Ok(()) } else { Err(status.clone()) }
        });
        status
    }
}

/// Leaves nothing for the next test's hub, by the documented way to release finalizers.
impl Drop for Hub {
    fn drop(&mut self) {
        self.daemon = None;
        let template = "{range.items[*]}{.kind}.v1.skerry.dev/{.metadata.name},{.metadata.namespace}{\"\\n\"}{end}";
        let listed = self
            .api
            .attempt(&format!("get skerry -A -o jsonpath={template}"), "")
            .unwrap_or_default();
        for (object, namespace) in listed.lines().filter_map(|line| line.split_once(',')) {
            let api = self.api.within(if namespace.is_empty() {
                "default"
            } else {
                namespace
            });
            _ = api.attempt(
                &format!("patch {object} --type merge -p {{\"metadata\":{{\"finalizers\":null}}}}"),
                "",
            );
            _ = api.attempt(&format!("delete {object} --ignore-not-found"), "");
        }
    }
}
