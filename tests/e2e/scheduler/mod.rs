//! Compares Skerry's room with the pods that a real API server admits and a real kube-scheduler
//! binds.

mod api;
mod case;
mod rules;
mod seeded;

use serde_json::Value;

use crate::harness::Skerry;

/// How many replicas of the first workload a plan places, in a fleet of one cluster.
fn placed(skerry: &Skerry, words: &str, manifests: &[Value]) -> usize {
    let plan = skerry.plan(words, manifests);
    let counts = plan["workloads"][0]["replicas"]
        .as_object()
        .into_iter()
        .flatten();
    counts
        .map(|(_, count)| count.as_u64().unwrap() as usize)
        .sum()
}

/// How many of these pods are bound to a node. It is `None` until kube-scheduler has tried them
/// all.
fn bound(pods: &[Value]) -> Option<usize> {
    let mut bound = 0;
    for pod in pods {
        if pod["spec"]["nodeName"].is_string() {
            bound += 1;
        } else if pod["status"]["conditions"][0]["reason"] != "Unschedulable" {
            return None;
        }
    }
    Some(bound)
}
