//! Resolves a pod template's `matchLabelKeys` and `mismatchLabelKeys`, as the API server does when
//! it admits a pod. They may name labels that the template lacks and that a controller adds.

use std::sync::Arc;

use skerry_model::LabelSet;

use super::FitContext;

/// Whether the controller of a kind gives this label, with one value, to all pods of a revision.
fn is_added_by_controller(kind: &str, key: &str) -> bool {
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
    /// Gives the pod the controller's labels that it names, and merges all the named labels into
    /// its selectors.
    pub(super) fn apply_label_keys(&mut self) {
        if self.pod.label_keys().next().is_none() {
            return;
        }
        let mut labels = self.pod.metadata.labels.to_map();
        for key in self.pod.label_keys() {
            if is_added_by_controller(self.workload().key.kind(), key) {
                labels.insert(key.clone(), self.controller_label(key));
            }
        }
        let pod = Arc::make_mut(&mut self.pod);
        pod.metadata.labels = Arc::new(LabelSet::from(labels));
        pod.merge_label_keys();
    }

    /// The label's value on the workload's newest pod. If there is no pod yet, any value will do
    /// that no other workload's pods have.
    fn controller_label(&self, key: &str) -> String {
        let workload = self.workload();
        let pods = self.cluster.inventory.pods_of(workload);
        let newest = pods.max_by_key(|pod| pod.created);
        match newest.and_then(|pod| pod.template.metadata.labels.get(key)) {
            Some(value) => value.into(),
            None => workload.key.to_string(),
        }
    }
}
