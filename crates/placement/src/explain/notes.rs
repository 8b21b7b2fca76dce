//! Completes the notes that an explanation gives on the decision as a whole.
//!
//! A *decision* says where an application should run, and its explanation is shown to the user.

use skerry_kinds::contents::stateful::advice;
use skerry_model::{ObjectKey, text};

use crate::schedule::{SchedulingCycle, is_movable};

/// Takes the notes that were made during scheduling, and adds those on data and on hooks.
pub(super) fn take_notes(cycle: &mut SchedulingCycle<'_>) -> Vec<String> {
    let mut notes = std::mem::take(&mut cycle.notes);
    if let Some(note) = presumed_data_note(cycle) {
        notes.push(note);
    }
    let hooks = cycle.input.contents.hooks;
    if hooks > 0 {
        let hooks = text::count(hooks, "hook");
        notes.push(format!(
            "It has {hooks}. Hooks run where the application goes, and limit no placement."
        ));
    }
    notes
}

/// Names the custom resources that cannot move only because they are presumed to hold data.
fn presumed_data_note(cycle: &SchedulingCycle<'_>) -> Option<String> {
    let mut pinned: Vec<&ObjectKey> = Vec::new();
    for key in &cycle.input.contents.presumed_stateful {
        let mut workloads = cycle.workloads.iter();
        let is_free_workload =
            workloads.any(|workload| workload.key() == key && !workload.is_pinned);
        if !is_free_workload && !is_movable(cycle.policy, key) {
            pinned.push(key);
        }
    }
    let how_to_unpin = advice(pinned.first()?);
    let objects = text::list_up_to(pinned.iter().map(|key| key.label()), 3);
    Some(format!(
        "{objects} may hold data, so it is not divided, and no move, drain or failover takes it \
         from its cluster; {how_to_unpin}. So does movable, in its entry in workloads."
    ))
}
