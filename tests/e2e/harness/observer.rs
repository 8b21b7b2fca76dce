//! Counts ready pods straight from the API servers, with none of Skerry's code.

use std::{thread, time::Duration};

use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value, json};

use super::{RUNTIME, Skerry};

pub const CLUSTERS: [&str; 3] = ["a", "b", "c"];

/// Those that are not being deleted.
pub fn ready_pods(skerry: &Skerry, cluster: &str) -> Vec<Value> {
    let pods = kube::Api::<Pod>::namespaced(
        skerry.member(cluster).cluster.client.clone(),
        &skerry.namespace,
    );
    let pods = RUNTIME
        .block_on(pods.list(&Default::default()))
        .unwrap()
        .into_iter()
        .map(|pod| json!(pod));
    let is_ready = |it: &Value| it["type"] == "Ready" && it["status"] == "True";
    pods.filter(|pod| pod["metadata"]["deletionTimestamp"].is_null())
        .filter(|pod| {
            pod["status"]["conditions"]
                .as_array()
                .is_some_and(|all| all.iter().any(is_ready))
        })
        .collect()
}

pub fn ready_in_each(skerry: &Skerry) -> [usize; 3] {
    CLUSTERS.map(|cluster| ready_pods(skerry, cluster).len())
}

/// Three clusters cannot be read at one instant. A pod that is down in two sweeps was down between them.
pub fn ready(skerry: &Skerry) -> usize {
    ready_in_each(skerry)
        .into_iter()
        .zip(ready_in_each(skerry))
        .map(|(first, second)| first.max(second))
        .sum()
}

/// The fewest pods that are ready in the fleet while something is done.
pub fn fewest_ready(skerry: &Skerry, during: impl FnOnce() + Send) -> usize {
    thread::scope(|scope| {
        let (work, mut fewest) = (scope.spawn(during), usize::MAX);
        while !work.is_finished() {
            fewest = fewest.min(ready(skerry));
            thread::sleep(Duration::from_millis(100));
        }
        work.join().unwrap();
        fewest.min(ready(skerry))
    })
}
