//! Adds to the input of a decision what the manifests cannot say: which clusters hold the
//! application's data, and which of its Jobs have ended.
//!
//! Both facts come from the previous *target*, which says where the application should run, and
//! from the *assignments*, which say what each cluster must hold now. The assignments also keep a
//! *run* for each execution of a Job or a Pod.

use std::collections::BTreeSet;

use skerry_kinds::table;
use skerry_model::{
    ClusterName, ObjectKey,
    plan::{
        contents::{Contents, Ended},
        decision::Target,
        placement::Assignments,
        run::Run,
    },
    spec::revision::Revision,
};

/// Fills in `contents.data` and `contents.ended` from the previous target and the assignments.
/// `contents` describes `revision`, which may not have been stored yet.
pub fn add_recorded_state(
    contents: &mut Contents,
    revision: &Revision,
    previous: &Target,
    assignments: &Assignments,
) {
    for (key, clusters) in &mut contents.data {
        *clusters = clusters_with_data(key, previous, assignments);
    }
    if assignments.jobs.is_empty() {
        return;
    }
    for entry in revision.regular_objects() {
        let key = &entry.object.key;
        if !table::of(key).runs_once {
            continue;
        }
        let runs: Vec<&Run> = assignments
            .jobs
            .iter()
            .filter(|run| run.key == *key)
            .collect();
        if runs.is_empty() || !runs.iter().all(|run| run.state.has_ended()) {
            continue;
        }
        // A run that a later manifest has superseded counts again only in a rollback.
        let has_this_manifest_run = runs.iter().any(|run| {
            run.digest == entry.digest && (!run.superseded || revision.restores.is_some())
        });
        let ended = if has_this_manifest_run {
            Ended::ThisManifest
        } else {
            Ended::EarlierManifest
        };
        contents.ended.insert(key.clone(), ended);
    }
}

/// Returns the clusters that have the object `key`, a custom resource that may hold data.
fn clusters_with_data(
    key: &ObjectKey,
    previous: &Target,
    assignments: &Assignments,
) -> BTreeSet<ClusterName> {
    // The previous target lists the object as a workload if an adoption found it, or if an earlier
    // kind rule made it one.
    if let Some(workload) = previous.workloads.get(key) {
        return workload.replicas.keys().cloned().collect();
    }
    for (other, clusters) in &previous.data_clusters {
        if other.is_same_object(key) {
            return clusters.clone();
        }
    }
    // The object was not known to hold data before, so it went to all of the application's
    // clusters.
    let mut clusters = BTreeSet::new();
    for (cluster, assignment) in &assignments.clusters {
        if previous.clusters.contains(cluster)
            && assignments
                .objects(assignment)
                .any(|entry| entry.object.key.is_same_object(key))
        {
            clusters.insert(cluster.clone());
        }
    }
    clusters
}
