//! Says what each cluster would hold of an application, for a preview.

use std::collections::BTreeMap;

use jiff::Timestamp;
use skerry_model::{
    plan::{assignment::SyncOptions, decision::Target, dependency::Users, placement::Assignments},
    spec::{application::RolloutControl, policy::PolicySpec, revision::Revision},
};

use super::{AdvanceInput, Requests, advance};

/// The assignments that a new application would get for this target. They say which objects and
/// which counts each cluster ends up with, whatever steps would lead there from what runs now.
pub fn first_assignments(target: &Target, revision: &Revision, now: Timestamp) -> Assignments {
    let target = Target {
        is_revision_blocked: false,
        override_digests: BTreeMap::new(),
        ..target.clone()
    };
    advance(&AdvanceInput {
        target: Some(&target),
        revision,
        present: &Assignments::default(),
        progress: &BTreeMap::new(),
        is_member: &|_| true,
        sync_options: &|_| SyncOptions::default(),
        draining: &|_, _, _| 0,
        stage: &|_| 0,
        closure: &|_| None,
        measurements: &[],
        users: &Users::default(),
        policy: &PolicySpec::default(),
        rollout_control: RolloutControl::default(),
        requests: Requests::default(),
        now,
    })
}
