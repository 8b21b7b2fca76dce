//! Resolves a template's `matchLabelKeys` and `mismatchLabelKeys`, which may name labels that a controller adds.

use std::sync::Arc;

use skerry_model::LabelSet;

use super::FitContext;

/// Whether the controller of a kind gives this label, with one value, to all the pods of a revision.
fn is_added_by(kind: &str, key: &str) -> bool {
    match kind {
        "Deployment" => key == "pod-template-hash",
        "StatefulSet" | "CloneSet" => key == "controller-revision-hash",
        "Rollout" => key == "rollouts-pod-template-hash",
        "Job" | "CronJob" => {
            let name = key.strip_prefix("batch.kubernetes.io/").unwrap_or(key);
            name == "controller-uid" || name == "job-name"
        }
        _ => false,
    }
}

impl FitContext<'_> {
    pub(super) fn apply_label_keys(&mut self) {
        if self.pod.label_keys().next().is_none() {
            return;
        }
        let mut labels = self.pod.metadata.labels.to_map();
        for key in self.pod.label_keys() {
            if is_added_by(self.workload_info.workload.key.kind(), key) {
                labels.insert(key.clone(), self.controller_label(key));
            }
        }
        let pod = Arc::make_mut(&mut self.pod);
        pod.metadata.labels = Arc::new(LabelSet::from(labels));
        pod.merge_label_keys();
    }

    /// The value on the workload's newest pod. With no pod yet, any value will do that no other workload's pods have.
    fn controller_label(&self, key: &str) -> String {
        let workload = self.workload_info.workload;
        let newest = self
            .cluster
            .inventory()
            .pods_of(workload)
            .max_by_key(|pod| pod.created);
        match newest.and_then(|pod| pod.template.metadata.labels.get(key)) {
            Some(value) => value.into(),
            None => workload.key.to_string(),
        }
    }
}
