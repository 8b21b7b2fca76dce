//! Decides each workload's replica count for the whole fleet when new manifests are applied.
//!
//! As a rule the manifest gives the count. But a workload inherits the count that an autoscaler had
//! chosen, or that was running when Skerry adopted the workload (took over what already ran in the
//! clusters). It keeps that count until its manifest gives a new one. Otherwise removing an
//! autoscaler would drop a busy service to 1 replica.

use skerry_model::{
    ObjectKey,
    plan::{contents::Contents, decision::Target},
    spec::{
        application::{Application, ReplicasByWorkload},
        policy::{PolicySpec, Strategy},
    },
};

use crate::manifest::Manifest;

/// What one apply of an application brings, and what is in force when it arrives.
pub struct ApplyInput<'a> {
    /// The new manifests.
    pub manifests: &'a [Manifest],
    /// The workloads and autoscalers that were found in the new manifests.
    pub contents: &'a Contents,
    pub policy: &'a PolicySpec,
    /// The replica counts that the planner last decided on.
    pub target: &'a Target,
    /// If the apply adopts workloads, the replicas that each one runs in each cluster.
    pub adopted: Option<&'a ReplicasByWorkload>,
}

/// What to tell the user about the counts that an apply has set.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct ResolvedReplicas {
    /// A sentence for each count that a manifest has changed.
    pub changes: Vec<String>,
    /// A sentence for each count that may not be what the user expects.
    pub warnings: Vec<String>,
}

/// Sets the application's replica counts for the new manifests, and records which of them are
/// autoscaled or inherited. A count that was set by scaling is replaced by the manifest's.
pub fn resolve_replicas(application: &mut Application, input: &ApplyInput<'_>) -> ResolvedReplicas {
    let before = application.clone();
    application.replicas.clear();
    application.scaled.clear();
    application.inherited.clear();
    application.autoscaled = input.contents.autoscalers.keys().cloned().collect();

    let mut resolved = ResolvedReplicas::default();
    for manifest in input.manifests {
        let Some(manifest_count) = manifest.replicas else {
            continue;
        };
        let key = &manifest.object.key;
        if application.autoscaled.contains(key) {
            application.replicas.insert(key.clone(), manifest_count);
            continue;
        }

        let stated = manifest.states_count.then_some(manifest_count);
        let inherited = inherited_count(key, stated, &before, input);
        let count = inherited.unwrap_or(manifest_count);
        application.replicas.insert(key.clone(), count);

        let label = key.label();
        if count != manifest_count {
            application.inherited.insert(key.clone(), stated);
            if stated.is_some() {
                resolved.warnings.push(format!(
                    "{label} keeps the {count} that it runs, until it is scaled or its manifest \
                     gives a new count"
                ));
            }
        } else if inherited.is_none()
            && let Some(&previous) = before.replicas.get(key)
            && previous != count
        {
            resolved
                .changes
                .push(format!("{label} scaled from {previous} to {count}"));
            if before.scaled.contains(key) {
                resolved.warnings.push(format!(
                    "{label} was scaled to {previous}; its manifest sets it to {count}"
                ));
            }
        }
    }
    resolved
}

/// The count that a workload without an autoscaler keeps in place of its manifest's, if there is
/// one. `stated` is the count that the user wrote in the new manifest.
fn inherited_count(
    key: &ObjectKey,
    stated: Option<u32>,
    before: &Application,
    input: &ApplyInput<'_>,
) -> Option<u32> {
    // A workload that is being adopted keeps the replicas that it runs.
    if let Some(running_by_cluster) = input.adopted.and_then(|adopted| adopted.get(key)) {
        let running = running_by_cluster.values().copied();
        if input.policy.strategy_for(key) == Strategy::Duplicate {
            return running.max();
        }
        return Some(running.fold(0, u32::saturating_add));
    }

    // A workload that has lost its autoscaler keeps the count that the autoscaler last asked for,
    // unless the same apply changes the count in the manifest.
    let previous = before.replicas.get(key).copied();
    if before.autoscaled.contains(key) && (stated.is_none() || stated == previous) {
        return Some(input.target.workloads.get(key)?.requested);
    }

    // A count that was inherited earlier lasts until the manifest states a new one.
    let stated_when_inherited = before.inherited.get(key)?;
    if stated.is_none() || stated == *stated_when_inherited {
        previous
    } else {
        None
    }
}
