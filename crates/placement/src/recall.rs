//! Tells a decision what has already happened: where data is, and which Jobs have ended.

use std::collections::BTreeSet;

use skerry_kinds::table;
use skerry_model::{
    ClusterName, ObjectKey,
    application::Revision,
    assignment::Assignments,
    decision::Target,
    workload::{Contents, Ended},
};

/// `contents` are those of `revision`, which may not have been stored yet.
pub fn add_recorded_state(
    contents: &mut Contents,
    revision: &Revision,
    previous: &Target,
    assignments: &Assignments,
) {
    for (key, homes) in &mut contents.data {
        *homes = homes_of(key, previous, assignments);
    }
    if assignments.jobs.is_empty() {
        return;
    }
    for entry in revision
        .regular_objects()
        .filter(|entry| table::of(&entry.object.key).runs_once)
    {
        let key = &entry.object.key;
        let runs = Vec::from_iter(assignments.jobs.iter().filter(|run| run.key == *key));
        if runs.is_empty() || !runs.iter().all(|run| run.state.has_ended()) {
            continue;
        }
        let has_run = runs.iter().any(|run| {
            run.digest == entry.digest && (!run.superseded || revision.restores.is_some())
        });
        contents.ended.insert(
            key.clone(),
            if has_run {
                Ended::ThisManifest
            } else {
                Ended::EarlierManifest
            },
        );
    }
}

fn homes_of(
    key: &ObjectKey,
    previous: &Target,
    assignments: &Assignments,
) -> BTreeSet<ClusterName> {
    // It was found by an adoption, or was a workload under an earlier rule.
    if let Some(share) = previous.workloads.get(key) {
        return share.replicas.keys().cloned().collect();
    }
    if let Some((_, homes)) = previous
        .data_clusters
        .iter()
        .find(|(other, _)| other.is_same_object(key))
    {
        return homes.clone();
    }
    // It was copied to each of the application's clusters before it was thought to hold data.
    let mut homes = BTreeSet::new();
    for (name, assignment) in &assignments.clusters {
        if previous.clusters.contains(name)
            && assignments
                .objects(assignment)
                .any(|it| it.object.key.is_same_object(key))
        {
            homes.insert(name.clone());
        }
    }
    homes
}
