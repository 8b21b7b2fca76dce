//! The applications that a run can choose from, with every version of their manifests. The real
//! `skerry_kinds` accepts these once, and all runs share the result.

use std::sync::{Arc, LazyLock};

use serde_json::{Value, json};
use skerry_kinds::{accept::accept, manifest::Manifest};
use skerry_model::{
    AppId, Digest, ObjectKey, RevisionNumber, hash, inventory::InventoryObject,
    spec::revision::RevisionObject,
};

pub const NAMESPACE: &str = "shop";

/// The number of each application's last version. The first is 1.
pub const LAST_VERSION: i64 = 8;

/// The most replicas that a workload is ever given.
pub const MAX_REPLICAS: u32 = 9;

/// The pods of these versions of the plain application never become ready.
const BROKEN_VERSIONS: [i64; 2] = [3, 6];

/// The hook that runs once for the fleet. The other hook runs in each cluster.
pub const FLEET_HOOK: &str = "announce";

/// What an application consists of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// A Deployment, a ConfigMap and a load balancer.
    Plain,
    /// A Deployment, a Helm hook before it in each cluster, and one after it for the fleet.
    WithHooks,
    /// A Deployment and a Job that is no hook.
    WithJob,
    /// A Deployment, a HorizontalPodAutoscaler and a load balancer.
    Autoscaled,
    /// A StatefulSet.
    Stateful,
}

/// One application that a user may apply.
pub struct CatalogApp {
    pub id: AppId,
    pub shape: Shape,
    /// Its Deployment or StatefulSet.
    pub workload: ObjectKey,
    /// The workload's pods as the inventory lists them. It is empty if they request no CPU.
    pub pods: Vec<ListedPod>,
    versions: Vec<Version>,
}

/// A pod that has a node, with its key in the inventory.
pub struct ListedPod {
    pub key: String,
    pub object: Arc<InventoryObject>,
}

/// One version of an application's manifests. The user applies them in order, so each is stored as
/// the revision of the same number.
pub struct Version {
    pub manifests: Vec<Manifest>,
    pub objects: Arc<[RevisionObject]>,
    pub workload_digest: Digest,
    /// Its pods never become ready.
    pub is_broken: bool,
}

pub static CATALOG: LazyLock<[CatalogApp; 5]> = LazyLock::new(|| {
    [
        CatalogApp::new("web", Shape::Plain),
        CatalogApp::new("api", Shape::WithHooks),
        CatalogApp::new("report", Shape::WithJob),
        CatalogApp::new("worker", Shape::Autoscaled),
        CatalogApp::new("db", Shape::Stateful),
    ]
});

/// The API groups that every member serves, as its inventory lists them.
pub static SERVED_KINDS: LazyLock<[Arc<InventoryObject>; 4]> = LazyLock::new(|| {
    [
        api_group("v1", &["ConfigMap", "Service"]),
        api_group("apps/v1", &["Deployment", "StatefulSet"]),
        api_group("batch/v1", &["Job"]),
        api_group("autoscaling/v2", &["HorizontalPodAutoscaler"]),
    ]
});

pub fn find(id: &AppId) -> &'static CatalogApp {
    let found = CATALOG.iter().find(|app| app.id == *id);
    found.expect("every application is from the catalog")
}

/// Names a stored manifest, as the planner does with its keyring.
pub fn digest(json: &[u8]) -> Digest {
    let text = String::from_utf8_lossy(json);
    Digest(hash::stable([&*text]).to_string().into())
}

/// A member's only node.
pub fn node(cpus: u32) -> Arc<InventoryObject> {
    inventory_object(json!({
        "apiVersion": "v1", "kind": "Node", "metadata": {"name": "node"},
        "status": {
            "allocatable": {"cpu": cpus, "memory": "256Gi", "pods": 110},
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    }))
}

impl CatalogApp {
    fn new(name: &str, shape: Shape) -> Self {
        let id: AppId = format!("{NAMESPACE}/{name}").parse().expect("a valid name");
        let workload = ObjectKey::new("apps", shape.workload_kind(), NAMESPACE, name);
        let mut pods = Vec::new();
        if shape.requests_cpu() {
            pods.extend((0..MAX_REPLICAS).map(|number| pod(name, number)));
        }
        let versions = (1..=LAST_VERSION)
            .map(|number| Version::new(&id, shape, &workload, number))
            .collect();
        Self {
            id,
            shape,
            workload,
            pods,
            versions,
        }
    }

    pub fn version(&self, revision: RevisionNumber) -> &Version {
        &self.versions[revision.0 as usize - 1]
    }

    /// Whether pods made from the workload's manifest with this digest never become ready.
    pub fn is_broken(&self, digest: &Digest) -> bool {
        let mut versions = self.versions.iter();
        versions.any(|version| version.is_broken && version.workload_digest == *digest)
    }
}

impl Shape {
    /// Whether each pod of the workload requests one CPU. An autoscaler may fill a cluster beyond
    /// what Skerry has reserved, so its pods request none, and the check of room stays exact.
    pub fn requests_cpu(self) -> bool {
        self != Self::Autoscaled
    }

    pub fn has_route(self) -> bool {
        matches!(self, Self::Plain | Self::Autoscaled)
    }

    fn workload_kind(self) -> &'static str {
        match self {
            Self::Stateful => "StatefulSet",
            _ => "Deployment",
        }
    }
}

impl Version {
    fn new(id: &AppId, shape: Shape, workload: &ObjectKey, number: i64) -> Self {
        let documents = documents(id.name.as_str(), shape, number);
        let json: Vec<String> = documents.iter().map(Value::to_string).collect();
        let accepted = accept(&id.namespace, &json, false).expect("the manifests are valid");
        let objects: Arc<[_]> = accepted.manifests.iter().map(revision_object).collect();
        let entry = objects.iter().find(|entry| entry.object.key == *workload);
        Self {
            workload_digest: entry.expect("it has a workload").digest.clone(),
            manifests: accepted.manifests,
            objects,
            is_broken: shape == Shape::Plain && BROKEN_VERSIONS.contains(&number),
        }
    }
}

fn revision_object(manifest: &Manifest) -> RevisionObject {
    let digest = digest(manifest.body.to_string().as_bytes());
    RevisionObject {
        hook: manifest.hook.clone(),
        wave: manifest.wave,
        ..RevisionObject::new(manifest.object.clone(), digest)
    }
}

/// The manifests of one version. All but the Service and the autoscaler differ from version to
/// version.
fn documents(name: &str, shape: Shape, version: i64) -> Vec<Value> {
    let image = format!("main:{version}");
    let mut container = json!({"name": "main", "image": image});
    if shape.requests_cpu() {
        container["resources"] = json!({"requests": {"cpu": "1"}});
    }
    let labels = json!({"app": name});
    let workload = json!({
        "apiVersion": "apps/v1", "kind": shape.workload_kind(), "metadata": {"name": name},
        "spec": {
            "replicas": 3,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {"containers": [container]}},
        },
    });
    let mut documents = vec![workload];
    if shape.has_route() {
        documents.push(json!({
            "apiVersion": "v1", "kind": "Service", "metadata": {"name": name},
            "spec": {"type": "LoadBalancer", "selector": labels, "ports": [{"port": 80}]},
        }));
    }
    match shape {
        Shape::Plain => documents.push(json!({
            "apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name},
            "data": {"image": image},
        })),
        Shape::WithHooks => {
            let before = json!({"helm.sh/hook": "pre-install,pre-upgrade"});
            let after = json!({
                "helm.sh/hook": "post-install,post-upgrade", "skerry.dev/hook-scope": "Fleet",
            });
            documents.push(job("migrate", &image, &before));
            documents.push(job(FLEET_HOOK, &image, &after));
        }
        Shape::WithJob => documents.push(job("export", &image, &json!({}))),
        Shape::Autoscaled => documents.push(json!({
            "apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler",
            "metadata": {"name": name},
            "spec": {
                "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": name},
                "minReplicas": 3, "maxReplicas": MAX_REPLICAS,
            },
        })),
        Shape::Stateful => {}
    }
    documents
}

/// A Job that its member deletes as soon as it may, so that only Skerry's records keep it from
/// running again.
fn job(name: &str, image: &str, annotations: &Value) -> Value {
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "main", "image": image}]});
    json!({
        "apiVersion": "batch/v1", "kind": "Job",
        "metadata": {"name": name, "annotations": annotations},
        "spec": {"ttlSecondsAfterFinished": 0, "template": {"spec": pod}},
    })
}

fn pod(workload: &str, number: u32) -> ListedPod {
    let container = json!({"name": "main", "resources": {"requests": {"cpu": "1"}}});
    let object = inventory_object(json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {
            "name": format!("{workload}-{number}"), "namespace": NAMESPACE,
            "labels": {"app": workload},
        },
        "spec": {"nodeName": "node", "containers": [container]},
    }));
    let key = object.key();
    ListedPod { key, object }
}

fn api_group(group_version: &str, kinds: &[&str]) -> Arc<InventoryObject> {
    let mut resources = Vec::new();
    for kind in kinds {
        let name = format!("{}s", kind.to_lowercase());
        resources.push(json!({"name": name, "kind": kind, "namespaced": true}));
    }
    inventory_object(json!({
        "apiVersion": "v1", "kind": "APIResourceList", "groupVersion": group_version,
        "resources": resources,
    }))
}

fn inventory_object(document: Value) -> Arc<InventoryObject> {
    let object = InventoryObject::read(document).expect("the object is valid");
    Arc::new(object.expect("the inventory holds this kind"))
}
