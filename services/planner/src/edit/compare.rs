//! Checks what an adoption would change in the objects that exist, before anything is stored.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt};
use skerry_api::{convert::parse, internal};
use skerry_kinds::{
    overrides::{self, OverriddenByCluster},
    render, secret,
};
use skerry_model::{
    ClusterName, ObjectKey, Serial, access::Role as UserRole, decision::Target, text,
};
use skerry_runtime::{Component, ServiceError};

use super::{Edit, Submitted, adopt};
use crate::{Planner, question::DryRunResult};

/// A call to the cluster-watcher takes no more manifests once it has this many bytes of them.
const REQUEST_BYTES: usize = 1 << 20;
const OBJECTS_NAMED: usize = 20;

/// Whether a target puts an object in one of its clusters.
fn is_placed_in(target: &Target, key: &ObjectKey, cluster: &ClusterName) -> bool {
    if let Some(homes) = target.data_clusters.get(key) {
        return homes.contains(cluster);
    }
    for (workload, share) in &target.workloads {
        if workload == key
            || share
                .autoscaler
                .as_ref()
                .is_some_and(|autoscaler| autoscaler.object == *key)
        {
            return share.replicas.contains_key(cluster);
        }
    }
    true
}

/// The manifests that one cluster would get, in batches.
fn batches(
    submitted: &Submitted,
    tailored: &OverriddenByCluster,
    target: &Target,
    cluster: &ClusterName,
) -> Vec<Vec<internal::WantedObject>> {
    let variants = match tailored.get(cluster) {
        Some(Ok(variants)) => variants.as_slice(),
        // An override fails there, so it gets nothing.
        Some(Err(_)) => return Vec::new(),
        None => &[],
    };
    let mut batches = Vec::new();
    let mut batch = Vec::new();
    let mut bytes = 0;
    for (entry, manifest) in submitted.objects.iter().zip(&submitted.manifests) {
        let key = &entry.object.key;
        if entry.hook.is_some() || !is_placed_in(target, key, cluster) {
            continue;
        }
        let variant = variants.iter().find(|variant| variant.object.key == *key);
        let mut body = variant
            .map_or(&manifest.body, |variant| &variant.body)
            .clone();
        render::set_replicas(
            entry,
            &mut body,
            target
                .workloads
                .get(key)
                .map(|share| share.replicas_in(cluster)),
        );
        secret::encode(key, &mut body);
        let manifest = body.to_string().into_bytes();
        bytes += manifest.len();
        batch.push(internal::WantedObject {
            object: Some(entry.into()),
            manifest,
        });
        if bytes >= REQUEST_BYTES {
            batches.push(std::mem::take(&mut batch));
            bytes = 0;
        }
    }
    if !batch.is_empty() {
        batches.push(batch);
    }
    batches
}

/// What the members hold of an application's objects, each in words.
#[derive(Default)]
struct Findings {
    adopted: BTreeSet<String>,
    overwritten: Vec<String>,
    restarted: Vec<String>,
    taken: Vec<String>,
}

impl Planner {
    /// Fails if an adoption would stop or restart a pod, or overwrite a value without being asked to. Otherwise it
    /// returns warnings that say what would be taken over.
    pub(crate) async fn check_adoption(
        &self,
        edit: &Edit,
        answer: &DryRunResult,
    ) -> Result<Vec<String>, ServiceError> {
        let (Some(running), Some(submitted)) = (&edit.adopted, &edit.manifests) else {
            return Ok(Vec::new());
        };
        adopt::keeps(&answer.plan.target, &answer.plan.explanation.notes, running)?;
        // The answer tells whether a guess at a Secret's value is right.
        if !edit
            .caller
            .holds(UserRole::Editor, Some(&edit.id.namespace))
        {
            return Ok(vec![
                "the members' objects were not compared with the manifests; that takes an editor"
                    .into(),
            ]);
        }
        let findings = self.compare_with_members(submitted, answer).await?;
        if !findings.restarted.is_empty() {
            return Err(ServiceError::Precondition(format!(
                "{}; adopt it as it runs, and change it afterwards",
                text::list_up_to(&findings.restarted, OBJECTS_NAMED),
            )));
        }
        let overwritten = text::list_up_to(&findings.overwritten, OBJECTS_NAMED);
        if !overwritten.is_empty() && !edit.overwrite {
            return Err(ServiceError::Precondition(format!(
                "adopting would overwrite other values: {overwritten}. Put the members' values in the manifests, or \
                 replace them with --overwrite"
            )));
        }
        let mut warnings = Vec::new();
        if !findings.adopted.is_empty() {
            warnings.push(format!(
                "these exist, and are taken over: {}",
                text::list_up_to(&findings.adopted, OBJECTS_NAMED)
            ));
        }
        if !overwritten.is_empty() {
            warnings.push(format!("these values are overwritten: {overwritten}"));
        }
        if !findings.taken.is_empty() {
            warnings.push(format!(
                "these are left alone: {}",
                text::list_up_to(&findings.taken, OBJECTS_NAMED)
            ));
        }
        Ok(warnings)
    }

    async fn compare_with_members(
        &self,
        submitted: &Submitted,
        answer: &DryRunResult,
    ) -> Result<Findings, ServiceError> {
        let DryRunResult {
            question,
            plan,
            fleet,
        } = answer;
        let clusters = fleet
            .clusters()
            .filter(|cluster| plan.target.clusters.contains(&cluster.name));
        let tailored = overrides::apply_for_clusters(
            &submitted.manifests,
            &question.revision.overrides,
            clusters,
        );
        let ignore_drift = Vec::from_iter(
            question
                .policy
                .iter()
                .flat_map(|it| &it.ignore_drift)
                .map(Into::into),
        );

        let compare_in = |cluster: ClusterName| {
            let batches = batches(submitted, &tailored, &plan.target, &cluster);
            let ignore_drift = &ignore_drift;
            async move {
                let mut found = Vec::new();
                for objects in batches {
                    let request = internal::CompareObjectsRequest {
                        cluster: cluster.to_string(),
                        objects,
                        ignore_drift: ignore_drift.clone(),
                    };
                    let reply = self
                        .peers
                        .any(Component::ClusterWatcher)
                        .await?
                        .fleet()
                        .compare_objects(request)
                        .await;
                    found.extend(
                        reply
                            .map_err(|status| adopt::unseen(&cluster, &status))?
                            .into_inner()
                            .objects,
                    );
                }
                Ok::<_, ServiceError>((cluster, found))
            }
        };
        let compared = futures::stream::iter(plan.target.clusters.clone()).map(compare_in);
        let compared: Vec<_> = compared
            .buffered(adopt::CLUSTERS_AT_ONCE)
            .try_collect()
            .await?;

        let assignments = &question.assignments;
        let was_planned = assignments.serial != Serial::default();
        let mut findings = Findings::default();
        for (cluster, objects) in compared {
            for object in objects {
                let label = parse::<ObjectKey>("key", &object.key)?.label();
                let is_own = object.application == question.id.to_string();
                if is_own && was_planned && assignments.serial_history.knows(Serial(object.serial))
                {
                    // A change to it is an ordinary update.
                    continue;
                }
                if !is_own && !object.application.is_empty() {
                    findings.taken.push(format!(
                        "{label} in {cluster} (of the application {})",
                        object.application
                    ));
                    continue;
                }
                if !object.restarts.is_empty() {
                    findings.restarted.push(format!(
                        "adopting {label} in {cluster} would restart its pods, since {} differs",
                        text::sanitize(&object.restarts),
                    ));
                } else if !object.overwritten.is_empty() {
                    findings.overwritten.push(format!(
                        "{label} in {cluster} ({})",
                        text::list_up_to(&object.overwritten, 10)
                    ));
                }
                findings.adopted.insert(label);
            }
        }
        Ok(findings)
    }
}
