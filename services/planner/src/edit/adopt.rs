//! Finds out how an application runs before Skerry takes it over.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt};
use skerry_api::{convert::parse, internal::FindWorkloadsRequest};
use skerry_model::{
    AppId, ClusterName, ObjectKey, Serial,
    application::ReplicasByWorkload,
    assignment::Placement,
    decision::Target,
    policy::{PolicySpec, Strategy},
    text,
};
use skerry_placement::policy_allows;
use skerry_runtime::{Component, ServiceError};

use super::Submitted;
use crate::{Planner, preview::PATIENCE, question::Needs};

pub(super) const CLUSTERS_AT_ONCE: usize = 32;

pub(super) fn unseen(cluster: &ClusterName, status: &tonic::Status) -> ServiceError {
    let why = status.message();
    ServiceError::Precondition(format!(
        "cannot see what runs in {cluster} ({why}); try again, or exclude it in the policy"
    ))
}

impl Planner {
    /// The counts of the workloads that run somewhere without being the application's, in the clusters that the policy
    /// allows. Every one of those must answer: replicas that were missed would be started a second time.
    pub(crate) async fn find_running(
        &self,
        id: &AppId,
        submitted: &Submitted,
        policy: &PolicySpec,
    ) -> Result<ReplicasByWorkload, ServiceError> {
        // A custom resource that may hold data is looked for too, lest an empty one be made elsewhere.
        let contents = &submitted.contents;
        let is_workload = |key: &ObjectKey| {
            contents.data.contains_key(key) || contents.workloads.iter().any(|it| it.key == *key)
        };
        let workloads = Vec::from_iter(
            submitted
                .objects
                .iter()
                .filter(|it| is_workload(&it.object.key))
                .map(Into::into),
        );
        let fleet = self.snapshot(&Needs::new(), PATIENCE).await?;
        let allowed = fleet
            .snapshots
            .values()
            .filter(|site| !workloads.is_empty() && policy_allows(policy, &site.cluster));
        let names = Vec::from_iter(allowed.map(|site| site.cluster.name.clone()));
        let ask = |name: ClusterName| {
            let request = FindWorkloadsRequest {
                cluster: name.to_string(),
                workloads: workloads.clone(),
            };
            async move {
                let found = self
                    .peers
                    .any(Component::ClusterWatcher)
                    .await?
                    .fleet()
                    .find_workloads(request)
                    .await;
                let found = found.map_err(|status| unseen(&name, &status))?;
                Ok::<_, ServiceError>((name, found.into_inner().workloads))
            }
        };
        let answers: Vec<_> = futures::stream::iter(names)
            .map(ask)
            .buffered(CLUSTERS_AT_ONCE)
            .try_collect()
            .await?;
        // After a restore, what bears the application's name is as new to it as anything else.
        let lineage = self
            .store
            .get::<Placement>(id)
            .await?
            .map(|placement| placement.assignments.serial_history);
        let is_known = |serial| {
            lineage
                .as_ref()
                .is_some_and(|lineage| lineage.knows(Serial(serial)))
        };
        let (mut running, mut own) = (ReplicasByWorkload::new(), ReplicasByWorkload::new());
        for (cluster, key, found) in answers.into_iter().flat_map(|(name, all)| {
            all.into_iter()
                .map(move |(key, it)| (name.clone(), key, it))
        }) {
            let key: ObjectKey = parse("key", &key)?;
            if !["", &id.to_string()].contains(&found.application.as_str()) {
                let (label, owner) = (key.label(), found.application);
                return Err(ServiceError::Precondition(format!(
                    "{label} in {cluster} belongs to the application {owner}"
                )));
            }
            if found.replicas > 0 {
                let counts = if found.application.is_empty() || !is_known(found.serial) {
                    &mut running
                } else {
                    &mut own
                };
                counts
                    .entry(key)
                    .or_default()
                    .insert(cluster, found.replicas);
            }
        }
        // What Skerry started before it was told to adopt must not add to the total.
        for workload in &submitted.contents.workloads {
            let Some(counts) = running.get_mut(&workload.key) else {
                continue;
            };
            let copied = policy.strategy_for(&workload.key) == Strategy::Duplicate;
            let mut left = counts
                .values()
                .fold(workload.replicas, |left, count| left.saturating_sub(*count));
            for (cluster, count) in own.remove(&workload.key).unwrap_or_default() {
                let kept = if copied { count } else { count.min(left) };
                left = left.saturating_sub(kept);
                counts.extend((kept > 0).then_some((cluster, kept)));
            }
        }
        Ok(running)
    }
}

fn list(counts: &BTreeMap<ClusterName, u32>) -> String {
    text::list_up_to(
        counts.iter().map(|(name, count)| format!("{name}={count}")),
        6,
    )
}

pub(crate) fn describe(running: &ReplicasByWorkload, id: &AppId) -> String {
    match text::list_up_to(
        running
            .iter()
            .map(|(key, counts)| format!("{} ({})", key.label(), list(counts))),
        4,
    ) {
        found if found.is_empty() => {
            format!(
                "no running workload was found to adopt; is {} the right namespace?",
                id.namespace
            )
        }
        found => format!("adopting {found}"),
    }
}

/// Fails if a target would take a running replica from its cluster.
pub(crate) fn keeps(
    target: &Target,
    notes: &[String],
    running: &ReplicasByWorkload,
) -> Result<(), ServiceError> {
    for (key, counts) in running
        .iter()
        .filter(|(key, _)| !target.data_clusters.contains_key(key))
    {
        let planned = target
            .workloads
            .get(key)
            .map(|share| share.replicas.clone())
            .unwrap_or_default();
        if counts
            .iter()
            .any(|(cluster, count)| planned.get(cluster).is_none_or(|planned| planned < count))
        {
            let [now, then] = [counts, &planned].map(list);
            return Err(ServiceError::Precondition(format!(
                "adopting would stop pods: {} runs as {now}, and the policy gives {}. Adopt it under a policy that \
                 allows it as it runs, and change the policy afterwards. An autoscaler's bounds are the fleet's, so they \
                 must cover the sum. {}",
                key.label(),
                if then.is_empty() { "none" } else { &then },
                [notes, &target.shortfalls].concat().join(" "),
            )));
        }
    }
    Ok(())
}
