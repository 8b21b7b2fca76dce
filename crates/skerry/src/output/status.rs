//! Status in words.

use serde_json::{Value, json};
use skerry_api::v1;

use super::{join, label, namespaced, table};

pub fn state(state: v1::State) -> String {
    format!("{state:?}")
}

/// "6/9, 3 unknown".
pub fn counts(replicas: Option<v1::ReplicaCounts>) -> String {
    let Some(v1::ReplicaCounts { desired, ready, unknown, unplaced }) = replicas else { return String::new() };
    let others = [(unknown, "unknown"), (unplaced, "unplaced")].into_iter().filter(|(count, _)| *count > 0);
    format!("{ready}/{desired}{}", join(others.map(|(count, word)| format!(", {count} {word}")), ""))
}

pub fn headline(status: &v1::Status) -> String {
    let [_, name] = namespaced(&status.name);
    let replicas = status.replicas.filter(|replicas| replicas.desired + replicas.ready > 0);
    let replicas = replicas.map(|replicas| format!(", ready {}", counts(Some(replicas)))).unwrap_or_default();
    let why = if status.message.is_empty() { String::new() } else { format!(" ({})", status.message) };
    format!("{name}: {}{replicas}{why}", state(status.state()))
}

pub fn detail(status: &v1::Status) -> String {
    let clusters = status.clusters.iter().map(|c| {
        let revision = if c.revision == 0 { String::new() } else { c.revision.to_string() };
        [c.cluster.clone(), state(c.state()), counts(c.replicas), revision, c.message.clone()]
    });
    let objects =
        status.objects.iter().map(|o| [label(&o.object), state(o.state()), counts(o.replicas), o.message.clone()]);
    let clusters = table(["CLUSTER", "STATE", "READY", "REVISION", "MESSAGE"], clusters);
    let objects = table(["OBJECT", "STATE", "READY", "MESSAGE"], objects);
    format!("{}\n\n{clusters}\n\n{objects}", headline(status))
}

/// The API's JSON, with each merged status opened.
pub fn document(status: &v1::Status) -> Value {
    let mut document = json!(status);
    for (i, object) in status.objects.iter().enumerate() {
        document["objects"][i]["mergedStatus"] = serde_json::from_slice(&object.merged_status).unwrap_or_default();
    }
    document
}

pub fn fleet(summary: &v1::FleetSummary) -> String {
    let clusters = summary.clusters.map_or("unknown".into(), |c| format!("{}/{} ready", c.ready, c.total));
    let states = summary.states.iter().map(|count| format!(", {} {}", count.applications, state(count.state())));
    let (applications, states, replicas) = (summary.applications, join(states, ""), counts(summary.replicas));
    format!("Clusters:        {clusters}\nApplications:    {applications}{states}\nReplicas ready:  {replicas}")
}
