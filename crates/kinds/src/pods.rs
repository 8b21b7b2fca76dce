//! Why a pod is not running, and whose it is.

use serde_json::Value;
use skerry_model::{ObjectKey, object::ApiKind, text};

/// The reasons for a container's waiting that pass by themselves.
const STARTING: [&str; 2] = ["ContainerCreating", "PodInitializing"];

/// How the trouble of a pod that has no node begins.
pub(crate) const UNSCHEDULABLE: &str = "a pod is unschedulable";

pub fn problem(pod: &Value) -> Option<String> {
    let list = |field: &str| pod["status"][field].as_array().into_iter().flatten();
    let said = |at: &Value| {
        at["message"]
            .as_str()
            .map(|message| format!(": {message}"))
            .unwrap_or_default()
    };
    let unschedulable =
        list("conditions").find(|it| it["reason"] == "Unschedulable" && it["status"] == "False");
    let waiting = list("initContainerStatuses")
        .chain(list("containerStatuses"))
        .find_map(|container| {
            let waiting = &container["state"]["waiting"];
            let reason = waiting["reason"]
                .as_str()
                .filter(|reason| !STARTING.contains(reason))?;
            // A kubelet goes back and forth between these, and status should not.
            Some(match reason {
                "ErrImagePull" | "ImagePullBackOff" => {
                    format!("cannot pull the image {}", container["image"].as_str()?)
                }
                "CrashLoopBackOff" => format!(
                    "has a container, {}, that keeps crashing",
                    container["name"].as_str()?
                ),
                reason => format!("waits on {reason}{}", said(waiting)),
            })
        });
    let trouble = unschedulable.map(|condition| format!("{UNSCHEDULABLE}{}", said(condition)));
    let trouble = trouble.or(waiting.map(|waiting| format!("a pod {waiting}")))?;
    pod["metadata"]
        .get("deletionTimestamp")
        .is_none()
        .then(|| text::sanitize(&trouble))
}

/// The objects that a pod's trouble could be told of: the pod, its controller, and what makes such controllers.
pub fn owners(pod: &Value) -> Vec<ObjectKey> {
    let field = |at: &Value, name: &str| at[name].as_str().unwrap_or_default().to_owned();
    let namespace = field(&pod["metadata"], "namespace");
    let mut keys = vec![ObjectKey::new(
        "",
        "Pod",
        &namespace,
        &field(&pod["metadata"], "name"),
    )];
    for owner in pod["metadata"]["ownerReferences"]
        .as_array()
        .into_iter()
        .flatten()
    {
        let (kind, name) = (
            ApiKind::new(&field(owner, "apiVersion"), &field(owner, "kind")),
            field(owner, "name"),
        );
        keys.push(ObjectKey::new(&kind.group, &kind.kind, &namespace, &name));
        let maker = [("ReplicaSet", "Deployment"), ("Job", "CronJob")]
            .into_iter()
            .find(|(made, _)| *made == kind.kind);
        let maker = maker.zip(name.rsplit_once('-'));
        keys.extend(
            maker.map(|((_, maker), (stem, _))| {
                ObjectKey::new(&kind.group, maker, &namespace, stem)
            }),
        );
    }
    keys
}
