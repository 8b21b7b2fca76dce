//! Handles pods whose scheduling depends on something that Skerry does not see, such as devices,
//! another scheduler or a controller. They get no room unless an annotation says that they fit.
//!
//! Room is how many replicas fit in a cluster. Pods that run already still count as fitting.

use skerry_model::{
    inventory::{ASSUME_SCHEDULABLE, Pod},
    plan::workload::Workload,
};

/// Why no room is counted for more of these pods. `None` if room is counted as usual.
pub(super) fn refusal(pod: &Pod) -> Option<String> {
    let field = pod.unmodelled_field()?;
    if pod.is_assumed_schedulable() {
        return None;
    }
    Some(format!(
        "its {field}, which Skerry does not model (see the annotation {ASSUME_SCHEDULABLE})"
    ))
}

/// Tells the user that a workload's pods set a field which estimates do not model, and what follows
/// from that. `None` if they set no such field.
pub fn unmodelled_note(workload: &Workload) -> Option<String> {
    let mut note = None;
    for pod in workload.pods() {
        let Some(field) = pod.unmodelled_field() else {
            continue;
        };
        let problem = format!(
            "{} sets {field}, which Skerry does not model",
            workload.key.label()
        );
        if !pod.is_assumed_schedulable() {
            return Some(format!(
                "{problem}, so no room is counted for more replicas. To count the nodes' room, \
                 annotate it with {ASSUME_SCHEDULABLE}: \"true\", and have its policy select \
                 clusters that can run it."
            ));
        }
        note = Some(format!(
            "{problem}. It is annotated {ASSUME_SCHEDULABLE}, so its room is only that of the \
             nodes."
        ));
    }
    note
}
