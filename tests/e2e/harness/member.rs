//! Reads and changes a real member cluster with kubectl and plain requests, independently of
//! Skerry's code.

use std::{path::PathBuf, process::Command, sync::LazyLock};

use serde_json::{Value, json};
use skerry_sandbox::{Cluster, tools::KUBECTL};

use super::{MEMBERS, RUNTIME, eventually, finish, manifests::with};

static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| KUBECTL.locate().unwrap().join("kubectl"));

/// The API path and the resource of the kinds that tests read most, by kubectl's names for them.
/// These are read without kubectl, which takes a tenth of a CPU second to start.
fn common_resource(kind: &str) -> Option<(&'static str, &'static str)> {
    match kind {
        "configmap" => Some(("api/v1", "configmaps")),
        "secret" => Some(("api/v1", "secrets")),
        "service" => Some(("api/v1", "services")),
        "serviceaccount" => Some(("api/v1", "serviceaccounts")),
        "pvc" => Some(("api/v1", "persistentvolumeclaims")),
        "deployment" => Some(("apis/apps/v1", "deployments")),
        "statefulset" => Some(("apis/apps/v1", "statefulsets")),
        "job" => Some(("apis/batch/v1", "jobs")),
        "cronjob" => Some(("apis/batch/v1", "cronjobs")),
        "pdb" => Some(("apis/policy/v1", "poddisruptionbudgets")),
        "hpa" => Some(("apis/autoscaling/v2", "horizontalpodautoscalers")),
        "fleetdeployment" => Some(("apis/skerry.dev/v1", "fleetdeployments")),
        "dnsendpoint" => Some(("apis/externaldns.k8s.io/v1alpha1", "dnsendpoints")),
        _ => None,
    }
}

/// One namespace of a cluster, seen without any of Skerry's code.
pub struct Member {
    pub cluster: &'static Cluster,
    namespace: String,
}

impl Member {
    pub(super) fn new(name: &str, namespace: &str) -> Self {
        let cluster = MEMBERS
            .clusters
            .iter()
            .find(|cluster| cluster.name == name)
            .unwrap();
        Self {
            cluster,
            namespace: namespace.into(),
        }
    }

    /// Runs kubectl with this standard input, and returns its output. Panics if it fails.
    pub fn run(&self, words: &str, input: &str) -> String {
        self.attempt(words, input).unwrap()
    }

    /// Runs kubectl with arguments that single spaces separate. Returns its stdout, or its stderr
    /// if it fails.
    pub fn attempt(&self, words: &str, input: &str) -> Result<String, String> {
        let mut command = Command::new(&*PROGRAM);
        // kubectl ends too soon to gain from Go's garbage collector, or from a second core.
        command.env("GOGC", "off").env("GOMAXPROCS", "1");
        command
            .arg("--kubeconfig")
            .arg(&self.cluster.kubeconfig)
            .args(["-n", &self.namespace]);
        command
            .arg("--cache-dir")
            .arg(self.cluster.kubeconfig.with_extension("cache"));
        finish(command.args(words.split(' ')), input)
    }

    /// Runs kubectl with no input, and returns its output. Panics if it fails.
    pub fn kubectl(&self, words: &str) -> String {
        self.run(words, "")
    }

    /// Returns an object such as `deployment/web`, or null if there is none.
    pub fn get(&self, object: &str) -> Value {
        if let Some((kind, name)) = object.split_once('/')
            && let Some((api, resource)) = common_resource(kind)
        {
            return self.read(api, &format!("{resource}/{name}"));
        }
        let words = format!("get {object} --ignore-not-found --show-managed-fields -o json");
        let json = match self.attempt(&words, "") {
            // A new CRD takes a moment to appear in discovery.
            Err(error) if error.contains("doesn't have a resource type") => String::new(),
            answer => answer.unwrap(),
        };
        if json.is_empty() {
            Value::Null
        } else {
            serde_json::from_str(&json).unwrap()
        }
    }

    /// Returns what the API server has at a path within the namespace, or null if it has nothing.
    fn read(&self, api: &str, path: &str) -> Value {
        let url = format!("/{api}/namespaces/{}/{path}", self.namespace);
        let request = http::Request::get(url).body(Vec::new()).unwrap();
        match RUNTIME.block_on(self.cluster.client.request(request)) {
            Err(kube::Error::Api(status)) if status.code == 404 => Value::Null,
            answer => answer.unwrap(),
        }
    }

    /// Returns the field at a JSON pointer, or null if there is none.
    pub fn field(&self, object: &str, pointer: &str) -> Value {
        self.get(object)
            .pointer(pointer)
            .cloned()
            .unwrap_or_default()
    }

    /// The pods that are not terminating.
    pub fn live_pods(&self) -> Vec<Value> {
        let list = self.read("api/v1", "pods");
        let mut pods = list["items"].as_array().unwrap().clone();
        pods.retain(|pod| pod["metadata"]["deletionTimestamp"].is_null());
        pods
    }

    /// The uids of the pods that are not terminating.
    pub fn pods(&self) -> Vec<Value> {
        self.live_pods()
            .iter()
            .map(|pod| pod["metadata"]["uid"].clone())
            .collect()
    }

    /// What a manager has applied to an object, as `managedFields` lists it.
    pub fn applied_by(&self, manager: &str, object: &str) -> Value {
        let entries = self.field(object, "/metadata/managedFields");
        for entry in entries.as_array().unwrap() {
            if entry["manager"] == manager {
                return entry["fieldsV1"].clone();
            }
        }
        Value::Null
    }

    /// Changes a count the way that a HorizontalPodAutoscaler does. With no metrics here, a real
    /// one only enforces bounds.
    pub fn autoscale(&self, object: &str, count: u32) {
        let patch = format!(r#"{{"spec":{{"replicas":{count}}}}}"#);
        self.kubectl(&format!(
            "patch {object} --subresource scale --type merge --field-manager kube-controller-manager -p {patch}"
        ));
    }

    /// Waits for a pod of this Job to run, as one of an `:unready` image does for ever, and returns
    /// its name.
    pub fn running_pod(&self, job: &str) -> String {
        let list = || {
            let selectors =
                format!("labelSelector=job-name%3D{job}&fieldSelector=status.phase%3DRunning");
            self.read("api/v1", &format!("pods?{selectors}"))["items"].take()
        };
        eventually(1, || list().as_array().unwrap().len());
        format!("pod/{}", list()[0]["metadata"]["name"].as_str().unwrap())
    }

    /// Ends the running pod of a Job as a kubelet would, with the phase `Succeeded` or `Failed`.
    pub fn end_job(&self, job: &str, phase: &str) {
        let pod = self.running_pod(job);
        self.kubectl(&format!(
            r#"patch {pod} --subresource status --type merge -p {{"status":{{"phase":"{phase}"}}}}"#
        ));
    }

    pub fn has(&self, object: &str) -> bool {
        !self.get(object).is_null()
    }

    /// The same cluster, as seen from another namespace.
    pub fn within(&self, namespace: &str) -> Self {
        Self {
            cluster: self.cluster,
            namespace: namespace.into(),
        }
    }

    /// Creates the namespace if it is missing.
    pub fn create_namespace(&self) {
        let namespace = json!({"metadata": {"name": self.namespace}});
        let request = http::Request::post("/api/v1/namespaces")
            .header("content-type", "application/json")
            .body(namespace.to_string().into_bytes())
            .unwrap();
        match RUNTIME.block_on(self.cluster.client.request_text(request)) {
            Err(kube::Error::Api(status)) if status.code == 409 => {}
            answer => drop(answer.unwrap()),
        }
    }

    /// A kubeconfig for a service account in this namespace.
    pub fn kubeconfig_of(&self, account: &str) -> String {
        let config =
            serde_json::from_slice(&std::fs::read(&self.cluster.kubeconfig).unwrap()).unwrap();
        let token = self.kubectl(&format!("create token {account}"));
        with(config, "users.0.user.token", token.trim()).to_string()
    }

    /// Creates the namespace if it is missing, and then the objects.
    pub fn create(&self, objects: &[Value]) {
        self.create_namespace();
        self.run(
            "create -f -",
            &objects.iter().map(Value::to_string).collect::<String>(),
        );
    }
}
