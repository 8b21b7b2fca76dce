//! Gives each cluster's HorizontalPodAutoscaler its part of a metric that every cluster sees whole, such as a queue.
//!
//! With an `AverageValue` target an autoscaler runs `metric / target` replicas, so three clusters would run three times
//! what is needed. Each cluster's target is therefore raised in inverse proportion to its part of `maxReplicas`. A
//! `Value` target multiplies the cluster's own count, and needs no change.
//!
//! Only the metrics in the manifest's annotation are shared. A stored manifest that lacks it is written as it was.

use serde_json::Value;
use skerry_model::quantity::Quantity;

use crate::{accept::Manifest, autoscaler, fleet_wide};

/// The names of the shared metrics, separated by commas.
const ANNOTATION: &str = "skerry.dev/shared-metrics";
/// Among those names, this stands for every External metric. It is the default.
const EVERY_EXTERNAL: &str = "External";
/// The fields of a metric whose value does not come from the workload's own pods.
const SOURCES: [&str; 2] = ["external", "object"];

/// The names of the metrics from this source that have an `AverageValue` target.
fn averaged<'a>(autoscaler: &'a Value, source: &str) -> Vec<&'a str> {
    let mut names = Vec::new();
    for metric in autoscaler["spec"]["metrics"]
        .as_array()
        .into_iter()
        .flatten()
    {
        if metric[source]["target"].get("averageValue").is_some() {
            names.extend(metric[source]["metric"]["name"].as_str());
        }
    }
    names
}

fn declared(autoscaler: &Value) -> Vec<String> {
    let list = autoscaler["metadata"]["annotations"][ANNOTATION]
        .as_str()
        .unwrap_or_default();
    let mut names = Vec::new();
    for name in list.split(',').map(str::trim) {
        match name {
            "" => {}
            EVERY_EXTERNAL => names.extend(averaged(autoscaler, "external")),
            name => names.push(name),
        }
    }
    names.into_iter().map(String::from).collect()
}

/// Whether it is an autoscaler whose annotation has the default.
pub fn has_default(manifest: &Manifest) -> bool {
    let annotation = &manifest.body["metadata"]["annotations"][ANNOTATION];
    fleet_wide::is_autoscaler(&manifest.object.key) && annotation == EVERY_EXTERNAL
}

/// What an autoscaler may have been before it was given the default: it had empty annotations, or none.
pub fn forms_without_default(autoscaler: &Value) -> Vec<Value> {
    let mut body = autoscaler.clone();
    let Some(annotations) = body["metadata"]["annotations"].as_object_mut() else {
        return Vec::new();
    };
    annotations.remove(ANNOTATION);
    if !annotations.is_empty() {
        return vec![body];
    }
    let mut bare = body.clone();
    if let Some(metadata) = bare["metadata"].as_object_mut() {
        metadata.remove("annotations");
    }
    vec![body, bare]
}

pub(crate) fn has_any(autoscaler: &Value) -> bool {
    !declared(autoscaler).is_empty()
}

/// Gives the annotation its default, which is every External metric, and returns warnings.
///
/// An Object metric describes something in the autoscaler's own cluster, such as the requests through its Ingress, so
/// it is shared only if the user says so.
pub(crate) fn declare(manifests: &mut [Manifest]) -> Vec<String> {
    let keys = Vec::from_iter(manifests.iter().map(|manifest| manifest.object.key.clone()));
    let mut warnings = Vec::new();
    for Manifest { object, body, .. } in manifests {
        if !fleet_wide::is_autoscaler(&object.key)
            || !keys
                .iter()
                .any(|key| autoscaler::targets(&body["spec"], key))
        {
            continue;
        }
        let label = object.key.label();
        let external = averaged(body, "external").join(",");
        if body["metadata"]["annotations"].get(ANNOTATION).is_none() && !external.is_empty() {
            warnings.push(format!(
                "{label}: {external} is taken to be one metric for the whole fleet, so each cluster scales on its \
                 part; if each cluster has its own, set the annotation {ANNOTATION} to \"\""
            ));
            body["metadata"]["annotations"][ANNOTATION] = EVERY_EXTERNAL.into();
        }
        for name in declared(body) {
            if !SOURCES
                .iter()
                .any(|source| averaged(body, source).contains(&name.as_str()))
            {
                warnings.push(format!(
                    "{label}: {ANNOTATION} names {name}, which is no External or Object metric with an averageValue"
                ));
            }
        }
    }
    warnings
}

/// Raises the targets of the shared metrics for a cluster that has `cluster_max` of the fleet's `fleet_max` replicas.
pub(crate) fn divide(autoscaler: &mut Value, cluster_max: u64, fleet_max: u64) {
    if cluster_max == 0 || cluster_max >= fleet_max {
        return;
    }
    let shared = declared(autoscaler);
    let Some(metrics) = autoscaler
        .pointer_mut("/spec/metrics")
        .and_then(Value::as_array_mut)
    else {
        return;
    };
    for metric in metrics {
        for source in SOURCES {
            if !shared
                .iter()
                .any(|name| metric[source]["metric"]["name"] == *name)
            {
                continue;
            }
            let Ok(Quantity(target)) =
                Quantity::from_json(&metric[source]["target"]["averageValue"])
            else {
                continue;
            };
            let Ok(target) = u128::try_from(target) else {
                continue;
            };
            let raised = (target * u128::from(fleet_max)).div_ceil(cluster_max.into());
            let raised = Quantity(raised.try_into().unwrap_or(i64::MAX));
            metric[source]["target"]["averageValue"] = raised.to_string().into();
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::accept::accept;

    /// Accepts an autoscaler on an External and an Object metric, and gives the targets for 4 of 10 replicas.
    fn divided(annotations: Value) -> ([Value; 2], Vec<String>) {
        let target = json!({"type": "AverageValue", "averageValue": "30"});
        let ingress = json!({"kind": "Ingress", "name": "web"});
        let hits =
            json!({"describedObject": ingress, "metric": {"name": "hits"}, "target": target});
        let spec = json!({
            "scaleTargetRef": {"apiVersion": "example.com/v1", "kind": "Worker", "name": "web"},
            "maxReplicas": 10,
            "metrics": [
                {"type": "External", "external": {"metric": {"name": "queue"}, "target": target}},
                {"type": "Object", "object": hits},
            ],
        });
        let metadata = json!({"name": "web", "annotations": annotations});
        let kind = "HorizontalPodAutoscaler";
        let objects = [
            json!({"apiVersion": "autoscaling/v2", "kind": kind, "metadata": metadata, "spec": spec}),
            json!({"apiVersion": "example.com/v1", "kind": "Worker", "metadata": {"name": "web"}}),
        ];
        let accepted = accept(
            &"default".parse().unwrap(),
            &objects.map(|it| it.to_string()),
            false,
        )
        .unwrap();
        let mut body = accepted
            .manifests
            .into_iter()
            .find(|it| fleet_wide::is_autoscaler(&it.object.key))
            .unwrap()
            .body;
        divide(&mut body, 4, 10);
        let metrics = &body["spec"]["metrics"];
        let targets = [&metrics[0]["external"], &metrics[1]["object"]]
            .map(|it| it["target"]["averageValue"].clone());
        (targets, accepted.warnings)
    }

    #[test]
    fn an_external_metric_is_shared_by_default_with_a_warning() {
        let (targets, warnings) = divided(json!({}));
        assert_eq!(targets, ["75", "30"]);
        assert!(
            warnings[0].contains("queue is taken to be one metric for the whole fleet"),
            "{warnings:?}"
        );
    }

    #[test]
    fn the_annotation_says_which_metrics_are_shared() {
        assert_eq!(
            divided(json!({ANNOTATION: ""})),
            ([json!("30"), json!("30")], vec![])
        );
        assert_eq!(
            divided(json!({ANNOTATION: "queue, hits"})),
            ([json!("75"), json!("75")], vec![])
        );
        assert!(divided(json!({ANNOTATION: "qeueu"})).1[0].contains("names qeueu"));
    }
}
