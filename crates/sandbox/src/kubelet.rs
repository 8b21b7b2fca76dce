//! Stands in for the kubelet and the cloud: pods become ready, load balancers get an address, claims get a volume.

use std::fmt::Debug;

use futures::StreamExt;
use k8s_openapi::{
    NamespaceResourceScope,
    api::{
        core::v1::{PersistentVolume, PersistentVolumeClaim, Pod, Service},
        networking::v1::Ingress,
    },
    serde::{Serialize, de::DeserializeOwned},
};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{DeleteParams, Patch, PatchParams},
    runtime::{WatchStreamExt, watcher},
};
use serde_json::{Value, json};

/// A pod with an image of this tag never becomes ready.
pub const UNREADY_TAG: &str = ":unready";

/// An image of this tag cannot be pulled.
const MISSING_TAG: &str = ":missing";

/// A pod with an image of this tag takes a while to start, as real ones do.
const SLOW_TAG: &str = ":slow";
const SLOW_START: std::time::Duration = std::time::Duration::from_secs(2);

enum Action {
    SetStatus(Value),
    Delete,
    Provide(Value),
}

pub(crate) async fn stand_in(client: Client) {
    tokio::join!(
        tend::<Pod>(&client, pod),
        tend::<Service>(&client, |service| address(service)
            .filter(|_| service["spec"]["type"] == "LoadBalancer")),
        tend::<Ingress>(&client, address),
        tend::<PersistentVolumeClaim>(&client, claim),
    );
}

async fn tend<K>(client: &Client, decide: fn(&Value) -> Option<Action>)
where
    K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>,
    K: Clone + Debug + Serialize + DeserializeOwned + Send + 'static,
{
    let objects = watcher(Api::<K>::all(client.clone()), watcher::Config::default());
    let act = |object: Result<K, _>| async move {
        let Ok(object) = object else { return };
        let api = Api::<K>::namespaced(client.clone(), &object.namespace().unwrap_or_default());
        let (name, parameters) = (object.name_any(), PatchParams::default());
        // An object may be gone by now, so a failure is no news.
        _ = match decide(&json!(object)) {
            None => Ok(()),
            Some(Action::SetStatus(status)) => {
                if status["containerStatuses"][0]["image"]
                    .as_str()
                    .is_some_and(|image| image.ends_with(SLOW_TAG))
                {
                    tokio::time::sleep(SLOW_START).await;
                }
                api.patch_status(&name, &parameters, &Patch::Merge(json!({"status": status})))
                    .await
                    .map(drop)
            }
            Some(Action::Delete) => api
                .delete(&name, &DeleteParams::default().grace_period(0))
                .await
                .map(drop),
            Some(Action::Provide(volume)) => {
                let (volumes, name) = (
                    Api::<PersistentVolume>::all(client.clone()),
                    object.uid().unwrap_or_default(),
                );
                volumes
                    .patch(
                        &name,
                        &PatchParams::apply("stand-in"),
                        &Patch::Apply(volume),
                    )
                    .await
                    .map(drop)
            }
        };
    };
    objects
        .default_backoff()
        .applied_objects()
        .for_each_concurrent(64, act)
        .await;
}

fn pod(pod: &Value) -> Option<Action> {
    pod["spec"].get("nodeName")?;
    if let Some(grace) = pod["metadata"]["deletionGracePeriodSeconds"].as_i64() {
        return (grace > 0).then_some(Action::Delete);
    }
    let containers = pod["spec"]["containers"]
        .as_array()
        .filter(|_| pod["status"]["phase"] == "Pending")?;
    let uses = |tag| {
        containers.iter().any(|c| {
            c["image"]
                .as_str()
                .is_some_and(|image| image.ends_with(tag))
        })
    };
    let stuck = uses(UNREADY_TAG) || uses(MISSING_TAG);
    if !pod["status"]["containerStatuses"].is_null() {
        return None;
    }
    let finished = !stuck && pod["spec"]["restartPolicy"] != "Always";
    let (ready, now) = (
        !stuck && !finished,
        format!("{:.0}", jiff::Timestamp::now()),
    );
    let (phase, state) = match (finished, uses(MISSING_TAG)) {
        (true, _) => ("Succeeded", json!({"terminated": {"exitCode": 0}})),
        (_, true) => (
            "Pending",
            json!({"waiting": {"reason": "ImagePullBackOff"}}),
        ),
        _ => ("Running", json!({"running": {"startedAt": now}})),
    };
    let statuses = containers.iter().map(|c| {
        json!({"name": c["name"], "image": c["image"], "imageID": "", "ready": ready, "restartCount": 0, "state": state})
    });
    let conditions = [
        ("PodScheduled", true),
        ("Initialized", true),
        ("ContainersReady", ready),
        ("Ready", ready),
    ];
    let conditions = conditions.map(
        |(name, holds)| json!({"type": name, "status": if holds { "True" } else { "False" }, "lastTransitionTime": now}),
    );
    Some(Action::SetStatus(json!({
        "phase": phase,
        "startTime": now, "conditions": conditions, "containerStatuses": Vec::from_iter(statuses),
    })))
}

fn address(object: &Value) -> Option<Action> {
    let ip = format!("192.0.2.{}", rand::random_range(1..255));
    let status = json!({"loadBalancer": {"ingress": [{"ip": ip}]}});
    object["status"]["loadBalancer"]["ingress"]
        .is_null()
        .then_some(Action::SetStatus(status))
}

fn claim(claim: &Value) -> Option<Action> {
    let (metadata, spec) = (&claim["metadata"], &claim["spec"]);
    let volume = json!({
        "apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": metadata["uid"]},
        "spec": {
            "capacity": spec["resources"]["requests"], "accessModes": spec["accessModes"],
            "storageClassName": spec["storageClassName"].as_str().unwrap_or_default(),
            "hostPath": {"path": "/stand-in"},
            "claimRef": {"namespace": metadata["namespace"], "name": metadata["name"], "uid": metadata["uid"]},
        },
    });
    spec["volumeName"]
        .is_null()
        .then_some(Action::Provide(volume))
}
