//! Takes over what runs in real clusters, with the files that an import has made.

use serde_json::json;

use super::{karmada, lines};
use crate::harness::{manifests::*, *};

/// Karmada itself does not run here. The members hold what it would have written, and the input is
/// an export.
#[test]
fn a_running_fleet_changes_hands_with_no_pod_restarted() {
    let skerry = Skerry::start("handover", &["a", "b"]);
    let marked = |replicas| {
        with(
            deployment("web", replicas),
            "metadata.labels",
            json!({"karmada.io/managed": "true"}),
        )
    };
    for (cluster, workload) in [
        ("a", marked(4)),
        ("b", image(marked(2), "mirror.example/example:1")),
    ] {
        skerry.member(cluster).create(&[workload]);
        skerry
            .member(cluster)
            .kubectl("rollout status deployment/web");
    }
    let pods = || ["a", "b"].map(|cluster| skerry.member(cluster).pods());
    let before = pods();
    let exported = with(skerry.member("a").get("deployment/web"), "spec.replicas", 6);
    let weights = "[{targetCluster: {clusterNames: [a]}, weight: 2}, {targetCluster: {clusterNames: [b]}, weight: 1}]";
    let placement = format!(
        "{{placement: {{replicaScheduling: {{weightPreference: {{staticWeightList: {weights}}}}}}}, conflictResolution: Overwrite, suspension: {{dispatching: true}}}}"
    );
    let other_registry = "overrideRules: [{targetCluster: {clusterNames: [b]}, overriders: {imageOverrider: [{component: Registry, operator: replace, value: mirror.example}]}}]";
    let source = lines(&[
        exported,
        karmada("PropagationPolicy", "web", &placement),
        karmada("OverridePolicy", "web", other_registry),
    ]);

    let printed = finish(&mut skerry.command("import -f - --out out"), &source).unwrap();
    for line in printed.lines() {
        skerry.ok(line.strip_prefix("skerry ").unwrap());
    }
    assert_eq!(skerry.json("get application web")["paused"], true);
    skerry.ok("resume web");
    skerry.await_status("web", "READY", "");
    assert_eq!(
        (skerry.target("web"), pods()),
        (json!({"a": 4, "b": 2}), before.clone())
    );
    skerry.ok("delete web --orphan --wait");
    assert_eq!(pods(), before);
}
