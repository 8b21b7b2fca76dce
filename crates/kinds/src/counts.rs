//! Settles each workload's fleet-wide count when new manifests arrive.
//!
//! As a rule the manifest says. But a count that came from an autoscaler, or was running at adoption, stands until the
//! manifest gives a new one: otherwise removing an autoscaler would drop a busy service to 1.

use skerry_model::{
    application::{Application, ReplicasByWorkload},
    decision::Target,
    policy::{PolicySpec, Strategy},
    workload::Contents,
};

use crate::accept::Manifest;

pub struct ApplyInput<'a> {
    pub manifests: &'a [Manifest],
    pub contents: &'a Contents,
    pub policy: &'a PolicySpec,
    /// The decision in force.
    pub target: &'a Target,
    pub adopted: Option<&'a ReplicasByWorkload>,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct ResolvedReplicas {
    pub changes: Vec<String>,
    pub warnings: Vec<String>,
}

pub fn resolve_replicas(
    application: &mut Application,
    arrival: &ApplyInput<'_>,
) -> ResolvedReplicas {
    let (before, mut settled) = (application.clone(), ResolvedReplicas::default());
    (
        application.replicas,
        application.scaled,
        application.inherited,
    ) = Default::default();
    application.autoscaled = arrival.contents.autoscalers.keys().cloned().collect();
    for manifest in arrival.manifests {
        let Some(written) = manifest.replicas else {
            continue;
        };
        let (key, stated) = (
            &manifest.object.key,
            manifest.states_count.then_some(written),
        );
        let (label, former) = (key.label(), before.replicas.get(key).copied());
        let running = arrival
            .adopted
            .and_then(|adopted| adopted.get(key))
            .map(|counts| counts.values().copied());
        let inherited = match running {
            _ if application.autoscaled.contains(key) => {
                application.replicas.insert(key.clone(), written);
                continue;
            }
            Some(counts) if arrival.policy.strategy_for(key) == Strategy::Duplicate => counts.max(),
            Some(counts) => Some(counts.fold(0, u32::saturating_add)),
            None if before.autoscaled.contains(key) && (stated.is_none() || stated == former) => {
                arrival
                    .target
                    .workloads
                    .get(key)
                    .map(|share| share.requested)
            }
            None => former.filter(|_| {
                before
                    .inherited
                    .get(key)
                    .is_some_and(|then| stated.is_none() || stated == *then)
            }),
        };
        let count = inherited.unwrap_or(written);
        application.replicas.insert(key.clone(), count);
        if count != written {
            application.inherited.insert(key.clone(), stated);
            let kept = || {
                format!(
                    "{label} keeps the {count} that it runs, until it is scaled or its manifest gives a new count"
                )
            };
            settled.warnings.extend(stated.map(|_| kept()));
        } else if let Some(former) = former.filter(|former| *former != count && inherited.is_none())
        {
            settled
                .changes
                .push(format!("{label} scaled from {former} to {count}"));
            let undone =
                || format!("{label} was scaled to {former}; its manifest sets it to {count}");
            settled
                .warnings
                .extend(before.scaled.contains(key).then(undone));
        }
    }
    settled
}
