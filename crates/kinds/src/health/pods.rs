//! Tells why a live pod is not running, and which workloads it may belong to.

use serde_json::Value;
use skerry_model::{ObjectKey, names::object::ApiKind, text};

use crate::untyped::{is_terminating, items, string};

/// A container that waits for one of these reasons is starting normally.
const STARTING_REASONS: [&str; 2] = ["ContainerCreating", "PodInitializing"];

/// How the message of [`problem`] begins for a pod that the scheduler cannot place.
pub(crate) const UNSCHEDULABLE_PREFIX: &str = "a pod is unschedulable";

/// Why a pod is not running, if it is unschedulable or one of its containers is stuck waiting.
pub fn problem(pod: &Value) -> Option<String> {
    if is_terminating(pod) {
        return None;
    }
    let status = &pod["status"];
    for condition in items(&status["conditions"]) {
        if condition["reason"] == "Unschedulable" && condition["status"] == "False" {
            let problem = format!("{UNSCHEDULABLE_PREFIX}{}", message_suffix(condition));
            return Some(text::sanitize(&problem));
        }
    }
    let problem = items(&status["initContainerStatuses"])
        .iter()
        .chain(items(&status["containerStatuses"]))
        .find_map(container_problem)?;
    Some(text::sanitize(&format!("a pod {problem}")))
}

/// Why a container is stuck waiting, in words that follow "a pod".
fn container_problem(container_status: &Value) -> Option<String> {
    let waiting = &container_status["state"]["waiting"];
    match waiting["reason"].as_str()? {
        reason if STARTING_REASONS.contains(&reason) => None,
        // The kubelet alternates between these two reasons. They share one message so that the
        // application's status does not change each time.
        "ErrImagePull" | "ImagePullBackOff" => {
            let image = container_status["image"].as_str()?;
            Some(format!("cannot pull the image {image}"))
        }
        "CrashLoopBackOff" => {
            let name = container_status["name"].as_str()?;
            Some(format!("has a container, {name}, that keeps crashing"))
        }
        reason => Some(format!("waits on {reason}{}", message_suffix(waiting))),
    }
}

/// A colon and the `message` of a condition or a container state, or nothing if it has none.
fn message_suffix(source: &Value) -> String {
    match source["message"].as_str() {
        Some(message) => format!(": {message}"),
        None => String::new(),
    }
}

/// The objects on which a pod's problem could be reported: the pod itself, its owners, and the
/// Deployment or CronJob that an owner's name points to.
pub fn owners(pod: &Value) -> Vec<ObjectKey> {
    let metadata = &pod["metadata"];
    let namespace = string(&metadata["namespace"]);
    let mut keys = vec![ObjectKey::new(
        "",
        "Pod",
        namespace,
        string(&metadata["name"]),
    )];
    for owner in items(&metadata["ownerReferences"]) {
        let ApiKind { group, kind, .. } =
            ApiKind::new(string(&owner["apiVersion"]), string(&owner["kind"]));
        let name = string(&owner["name"]);
        keys.push(ObjectKey::new(&group, &kind, namespace, name));

        // A Deployment names its ReplicaSets, and a CronJob its Jobs, by adding a suffix to its own
        // name.
        let parent_kind = match kind.as_str() {
            "ReplicaSet" => "Deployment",
            "Job" => "CronJob",
            _ => continue,
        };
        if let Some((parent_name, _suffix)) = name.rsplit_once('-') {
            keys.push(ObjectKey::new(&group, parent_kind, namespace, parent_name));
        }
    }
    keys
}
