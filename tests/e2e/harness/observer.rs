//! Counts ready pods straight from the API servers, with none of Skerry's code.

use std::{thread, time::Duration};

use serde_json::Value;

use super::Skerry;

pub const CLUSTERS: [&str; 3] = ["a", "b", "c"];

/// The ready pods in the test's namespace of one cluster, without those that are terminating.
pub fn ready_pods(skerry: &Skerry, cluster: &str) -> Vec<Value> {
    let mut pods = skerry.member(cluster).live_pods();
    pods.retain(is_ready);
    pods
}

fn is_ready(pod: &Value) -> bool {
    let Some(conditions) = pod["status"]["conditions"].as_array() else {
        return false;
    };
    conditions
        .iter()
        .any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
}

/// The number of ready pods in each of [`CLUSTERS`].
pub fn ready_in_each(skerry: &Skerry) -> [usize; 3] {
    CLUSTERS.map(|cluster| ready_pods(skerry, cluster).len())
}

/// The number of ready pods in the fleet. Three clusters cannot be read at one instant, so each is
/// read twice and its higher count is used: a pod that is down in both reads was down between them.
pub fn ready(skerry: &Skerry) -> usize {
    ready_in_each(skerry)
        .into_iter()
        .zip(ready_in_each(skerry))
        .map(|(first, second)| first.max(second))
        .sum()
}

/// The fewest pods that are ready in the fleet, from just before something is done until its end.
pub fn fewest_ready(skerry: &Skerry, during: impl FnOnce() + Send) -> usize {
    let mut fewest = ready(skerry);
    thread::scope(|scope| {
        let work = scope.spawn(during);
        while !work.is_finished() {
            fewest = fewest.min(ready(skerry));
            thread::sleep(Duration::from_millis(100));
        }
        work.join().unwrap();
        fewest.min(ready(skerry))
    })
}
