//! Pods whose scheduling depends on something that Skerry does not see: devices, another scheduler, or a controller.

use skerry_model::{
    inventory::{ASSUME_SCHEDULABLE, Pod},
    workload::Workload,
};

/// Why no room is counted for more of these pods.
pub(super) fn refusal(pod: &Pod) -> Option<String> {
    let field = pod.unmodelled_field()?;
    if pod.is_assumed_schedulable() {
        return None;
    }
    Some(format!(
        "its {field}, which Skerry does not model (see the annotation {ASSUME_SCHEDULABLE})"
    ))
}

/// What an explanation says of such a workload, whether or not it is placed.
pub(crate) fn note(workload: &Workload) -> Option<String> {
    let mut assumed = None;
    for pod in workload.pods() {
        let Some(field) = pod.unmodelled_field() else {
            continue;
        };
        let fact = format!(
            "{} sets {field}, which Skerry does not model",
            workload.key.label()
        );
        if !pod.is_assumed_schedulable() {
            return Some(format!(
                "{fact}, so no room is counted for more replicas. To count the nodes' room, annotate it with \
                 {ASSUME_SCHEDULABLE}: \"true\", and have its policy select clusters that can run it."
            ));
        }
        assumed = Some(format!(
            "{fact}. It is annotated {ASSUME_SCHEDULABLE}, so its room is only that of the nodes."
        ));
    }
    assumed
}
